"""This machine's processor as the planner sees it: what it is, and what each algorithm costs on it."""

import os
import platform
import re
from pathlib import Path

from gemm_ext import dtypes
from gemm_ext.backends.cpu import booleans, exact, floats, integers
from gemm_ext.dtypes import DType
from gemm_ext.hardware import Algorithm, Device
from gemm_ext.plan import NUMPY

WIDENED = "widened"
COUNTING = "counting"
INTEGER_SLICES = "integer slices"
EXACT_SLICES = "exact slices"

WORKING_MEMORY = 1 << 30

# These two are the peaks of a recent server, so that a GPU is chosen only where it surely wins.
DOUBLE_RATE_PER_CORE = 60e9
BANDWIDTH = 100e9

# The other figures were measured on a Zen 3 core. Where they depend on the data they are taken at the end
# that favours NumPy's own loop, so that leaving it is never a loss.
EVERY_METHOD = ("auto", "exact", "kahan")


def describe() -> Device:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    description = f"{_processor_name()}, {cores} {'core' if cores == 1 else 'cores'}"
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    algorithms = _algorithms(cores * DOUBLE_RATE_PER_CORE)
    return Device("cpu", description, memory, min(WORKING_MEMORY, memory // 4), BANDWIDTH, algorithms)


def _processor_name() -> str:
    try:
        model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    except OSError:
        model = None
    return model[1].strip() if model else platform.machine()


def _algorithms(double_rate: float) -> tuple[Algorithm, ...]:
    blas = {dtypes.FLOAT32: 2.0, dtypes.FLOAT64: 1.0, dtypes.COMPLEX64: 0.5, dtypes.COMPLEX128: 0.25}
    integer_products = {1: 0.5, 2: 1.0, 4: 3.0, 8: 6.0}
    return (
        Algorithm(NUMPY, {x: share * double_rate for x, share in blas.items()}, packing=1),
        Algorithm(NUMPY, dict.fromkeys(dtypes.INTEGERS, 4e9), EVERY_METHOD),
        Algorithm(NUMPY, {dtypes.BOOL: 4e9}, EVERY_METHOD),
        Algorithm(NUMPY, {dtypes.FLOAT16: 0.5e9}, max_k=floats.LONGEST_SINGLE_SUM),
        *(
            _on_blas(WIDENED, x, 2 * double_rate, (2e-9, 3e-9), (4, 16), floats.LONGEST_SINGLE_SUM, ("auto",))
            for x in dtypes.HALVES
        ),
        _on_blas(COUNTING, dtypes.BOOL, 2 * double_rate, (1e-9, 3e-9), (4, 9), booleans.LONGEST_DEPTH),
        *(
            _on_blas(
                INTEGER_SLICES,
                x,
                double_rate / integer_products[x.itemsize],
                (2e-9 * integer_products[x.itemsize], 3e-9 * integer_products[x.itemsize]),
                (48, 24),
                integers.PANEL_DEPTH,
            )
            for x in dtypes.INTEGERS
        ),
        *(
            _on_blas(
                EXACT_SLICES,
                x,
                blas.get(x, 2) * double_rate / 10,
                (30e-9, 50e-9),
                (128, 160),
                2048,
                ("exact", "kahan"),
            )
            for x in dtypes.FLOATING
        ),
    )


def _on_blas(
    name: str,
    dtype: DType,
    rate: float,
    seconds: tuple[float, float],
    scratch: tuple[int, int],
    depth: int,
    methods: tuple[str, ...] = EVERY_METHOD,
) -> Algorithm:
    return Algorithm(
        name,
        {dtype: rate},
        methods,
        tile_overhead=round(seconds[1] * rate / 2),
        latency=150e-6,
        packing=seconds[0] * BANDWIDTH / dtype.itemsize,
        operand_scratch=scratch[0] / dtype.itemsize,
        result_scratch=scratch[1] / dtype.itemsize,
    )
