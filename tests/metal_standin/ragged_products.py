"""Runs each kernel on ragged shapes in buffers without a byte to spare. Meant for AddressSanitizer."""

from dataclasses import replace

import numpy as np

import metal_standin
from gemm_ext import launch, transfers
from gemm_ext.backends.portable import pool
from gemm_ext.layout import Layout
from gemm_ext.view import layout_of
from portable_devices import standin_backend

pool.SMALLEST_BUFFER, pool.SIZES_PER_OCTAVE = 1, 1 << 40
backend = standin_backend(metal_standin.Gpu(sanitize=True))
dtype = np.dtype(np.complex64)
a = (np.arange(2 * 19 * 141).reshape(2, 19, 141) % 7 * (1 + 2j)).astype(dtype)
x = backend.upload(a, dtype)

for algorithm in sorted(backend.device.algorithms, key=lambda row: row.name):
    if dtype in algorithm.rates:
        for y, symmetric, parts in (x.mT, True, 1), (transfers.duplicate(backend, x.mT, dtype), False, 3):
            c = backend.empty(Layout.dense((2, 19, 19), dtype))
            planned = launch.prepare(backend.device, algorithm, *map(layout_of, (x, y, c)), False, symmetric)
            backend.multiply(replace(planned, k_parts=parts), x, y, c)
            assert (transfers.to_host(backend, transfers.duplicate(backend, c, dtype)) == a @ a.mT).all()
        print(algorithm.name)
