"""The named tables of cases, and the random sweep."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gemm_ext.cli.bench.case import CUPY, LAYOUTS, NUMPY, TORCH, Case, Peer, Shape, cube
from gemm_ext.cli.families import EVERYDAY, HOSTILE

RAGGED = Shape(4097, 4099, 4095)
FAMILIES = [family.__name__ for family in (*EVERYDAY, *HOSTILE)]
BOTH = (TORCH, CUPY)

GEMM_EX = Peer("cublas", "cublasGemmEx")
NUMPY_FLOAT64 = Peer("numpy", "numpy-float64", {"dtype": "float64"})
DEVICE_COPY = Peer("torch", "copy", {"operation": "copy"})
DASK = Peer("dask", "dask.array")
TILED = Peer("gemm_ext", "tiled", {"method": "tiled"})
UNLIMITED = Peer("gemm_ext", "unlimited", {"memory_limit": None})
ALIGNED = Peer("gemm_ext", "4096^3", {"shape": cube(4096)})

_FLOAT32 = [
    *(Case(cube(n)) for n in (1024, 2048, 4096, 8192, 16384)),
    Case(RAGGED),
    *(Case(cube(4096), layout=layout) for layout in LAYOUTS[1:]),
    *(Case(cube(4096), family=family) for family in (*FAMILIES, "one_nan")),
    *(Case(cube(64), arrays=arrays, counts_calls=True) for arrays in ("resident", "torch")),
]

_HOST = [
    *(Case(cube(n), t, peers=BOTH) for t in ("float32", "float64") for n in (1024, 2048, 4096, 8192)),
    Case(Shape(1_000_000, 384, 256), peers=BOTH),
    Case(cube(16384), memory_limit="768MiB", peers=(UNLIMITED,)),  # a quarter of A, B and C
]

_AUTO = [
    *(Case(cube(n)) for n in (2, 16, 64, 128, 256, 512, 1024, 2048)),
    *(Case(cube(n), "float64") for n in (2, 64, 256, 512, 1024)),
    *(Case(Shape(n, n, 1)) for n in (16, 512, 8192)),
    *(Case(Shape(n, n, n, batch)) for n, batch in ((3, 10), (4, 100_000), (16, 1000), (64, 100))),
    Case(Shape(100_000, 64, 64)),
    Case(Shape(16, 100_000, 16)),
    *(Case(shape, "bool", "small") for shape in (cube(128), cube(256), Shape(64, 50_000, 64))),  # dense
    *(Case(Shape(1, k, 1), "float16") for k in (5000, 20_000)),
    *(Case(cube(n), "int32") for n in (16, 64, 256)),
]

_CPU = [
    *(Case(cube(1024), dtype, "small") for dtype in ("int32", "int64")),
    *(Case(cube(1024), dtype) for dtype in ("bool", "float16", "int64")),
]

_WGPU = [
    *(Case(cube(n), peers=(TORCH, TILED)) for n in (4096, 8192)),
    Case(RAGGED, peers=(ALIGNED,)),
    Case(Shape(16384, 16384, 1)),
    *(Case(cube(n), arrays="host", peers=(CUPY,)) for n in (4096, 8192)),
]

_HALVES = [
    *(Case(cube(n), dtype) for dtype in ("float16", "bfloat16") for n in (2048, 4096, 8192)),
    Case(RAGGED, "bfloat16"),
]

_FLOAT64 = [
    *(Case(cube(n), "float64") for n in (1024, 2048, 4096, 16384)),
    *(Case(cube(8192), "float64", family) for family in FAMILIES),
]

_COMPLEX = [*(Case(cube(n), "complex64") for n in (4096, 8192)), Case(cube(8192), "complex128")]

_INTEGERS = [
    # cuBLAS's fastest int8 kernels need both operands contiguous along k, which is NT.
    *(Case(cube(8192), "int8", layout=x, result_dtype="int32", peers=(GEMM_EX,)) for x in ("NT", "NN")),
    *(
        Case(cube(4096), t, data, peers=(CUPY,))
        for t in ("int32", "int64")
        for data in ("full_range", "small")
    ),
    Case(cube(4096), "bool", peers=(CUPY,)),
]

_EXACT = [
    *(Case(cube(8192), dtype) for dtype in ("float32", "float64")),
    Case(cube(1024), arrays="host", device="cpu", peers=(NUMPY_FLOAT64,)),
]

_SHAPES = [  # m, k, n, batch
    (1, 8192, 8192, 1),
    (8192, 8192, 1, 1),
    (16, 8192, 8192, 1),
    (64, 8192, 8192, 1),
    (1_000_000, 64, 64, 1),
    (64, 1_000_000, 64, 1),
    (8, 4_000_000, 8, 1),
    (100_000, 768, 1000, 1),
    (3, 3, 3, 4_000_000),
    (4, 4, 4, 4_000_000),
    (3, 3, 1, 4_000_000),
    (8, 8, 8, 1_000_000),
    (16, 16, 16, 200_000),
    (64, 64, 64, 10_000),
    (512, 64, 512, 256),
]

SUITES: dict[str, list[Case]] = {
    "float32": _FLOAT32,
    "host": [replace(case, arrays="host") for case in _HOST],
    "auto": [replace(case, arrays="host", device="auto", peers=(NUMPY,)) for case in _AUTO],
    "cpu": [replace(case, arrays="host", device="cpu", peers=(NUMPY,)) for case in _CPU],
    "wgpu": [replace(case, device="wgpu") for case in _WGPU],
    "halves": _HALVES,
    "float64": _FLOAT64,
    "complex": _COMPLEX,
    "integers": _INTEGERS,
    "exact": [replace(case, method="exact") for case in _EXACT],
    "training": [Case(Shape(8192, 4096, 4096), operation="training", arrays="torch")],
    "cluster": [Case(cube(16384), arrays="dask", peers=(DASK,))],
    "shapes": [
        *(Case(Shape(*shape), peers=BOTH) for shape in _SHAPES),
        Case(Shape(2048, 100_000, 2048), layout="TN", operation="gram", peers=BOTH),
        *(
            Case(Shape(m, k, 1), operation="transpose", peers=(DEVICE_COPY,))
            for m, k in ((8192, 8192), (8191, 8193))
        ),
    ],
}

SWEEP = "sweep"
SWEEP_WINDOW = (30e-6, 50e-3)
SWEEP_LONGEST_SIDE = 32768
SWEEP_MOST_ENTRIES = 2**29
# Above any card's rates, in FLOP/s: they only spare the sweep from running draws that it would drop.
HALF_RATE_CEILING, RATE_CEILING = 2e15, 1e14


def sweep(seed: int, types: Sequence[str]) -> Iterator[Case]:
    """Cases without end, whose sides are log-uniform. Half are stacks, of a size drawn in the same way."""
    rng = random.Random(seed)

    def side() -> int:
        return round(math.exp(rng.uniform(0, math.log(SWEEP_LONGEST_SIDE))))

    while True:
        m, k, n, batch = shape = Shape(side(), side(), side(), rng.choice((1, side())))
        case = Case(
            shape, rng.choice(types), layout=rng.choice(LAYOUTS), peers=BOTH, peer_window=SWEEP_WINDOW
        )
        ceiling = HALF_RATE_CEILING if case.numpy_dtype.itemsize <= 2 else RATE_CEILING
        if (
            batch * (m * k + k * n + m * n) <= SWEEP_MOST_ENTRIES
            and case.work[0] <= ceiling * SWEEP_WINDOW[1]
        ):
            yield case
