"""A small ragged product through each main kernel, before a device is trusted with anything else."""

from dataclasses import replace

import numpy as np

from gemm_ext import dtypes, launch, transfers
from gemm_ext.backends.protocol import Backend
from gemm_ext.errors import DeviceError
from gemm_ext.layout import Layout
from gemm_ext.view import layout_of

ALGORITHMS = ("simdgroup_64x64", "tiles_64x64", "matrix_vector")
M, K, N = 67, 75, 69


def run(backend: Backend) -> None:
    """Raises a DeviceError that says which kernel was wrong."""
    generator, dtype = np.random.default_rng(0), dtypes.FLOAT32
    # Sums of whole numbers are exact in any order; and in the last row, a subnormal must count.
    a, b = (generator.integers(-8, 9, shape).astype(dtype) for shape in ((M, K), (K, N)))
    a[-1] *= np.float32(2.0**-140)
    b *= np.float32(2.0**40)
    expected = (a.astype(np.float64) @ b).astype(dtype)

    x, y = backend.upload(a, dtype), transfers.duplicate(backend, backend.upload(b.T, dtype).mT, dtype)
    for algorithm in backend.device.algorithms_for(dtype, "auto"):
        if algorithm.name in ALGORITHMS:
            c = backend.upload(np.full((M, N), np.nan), dtype)
            layouts = layout_of(x), layout_of(y), Layout.dense((M, N), dtype)
            planned = launch.prepare(backend.device, algorithm, *layouts, False, False)
            backend.multiply(replace(planned, k_parts=2), x, y, c)
            if wrong := np.count_nonzero(transfers.to_host(backend, c) != expected):
                raise DeviceError(f"{algorithm.name} got {wrong} of {expected.size} entries wrong")
