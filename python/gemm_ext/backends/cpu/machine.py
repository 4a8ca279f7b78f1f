"""The CPU as the planner sees it: its algorithms, and what each costs in time and memory."""

from typing import NamedTuple

from gemm_ext import dtypes
from gemm_ext.backends.cpu import booleans, floats, integers, processor
from gemm_ext.backends.cpu.exact import fixed_point, slices
from gemm_ext.dtypes import DType
from gemm_ext.hardware import Algorithm, Device
from gemm_ext.plan import NUMPY

WIDENED = "widened"
COUNTING = "counting"
INTEGER_SLICES = "integer slices"
EXACT_SLICES = "exact slices"

WORKING_MEMORY = 1 << 30

# The peaks of a recent server, so that a GPU is chosen only where it surely wins.
DOUBLE_RATE_PER_CORE = 60e9
BANDWIDTH = 100e9

BLAS_PRODUCTS = {dtypes.FLOAT32: 0.5, dtypes.FLOAT64: 1, dtypes.COMPLEX64: 2, dtypes.COMPLEX128: 4}
"""The time of a product, in float64 products of the same shape."""

# The figures below were measured on Zen 3 cores and rounded in favour of NumPy's own loops, integers being
# taken at their full range, so that leaving those loops is not a loss.
INTEGER_LOOP_RATE = 4e9
BOOL_LOOP_RATE = 10e9  # as if it stopped half-way through k
HALF_LOOP_RATE = 0.6e9

ROUNDED_ONCE = ("exact", "kahan")
EVERY_METHOD = ("auto", *ROUNDED_ONCE)


class _Recipe(NamedTuple):
    """What an algorithm that is built on BLAS spends on one type."""

    products: float
    """As in BLAS_PRODUCTS."""
    operand_ns: float
    result_ns: float
    operand_bytes: int
    result_bytes: int
    """Time and working memory outside BLAS, for each entry of the operands and of the result."""
    latency: float = 60e-6


_WIDENING = _Recipe(0.5, 3.3, 4.5, 8, 20, latency=25e-6)
_COUNTING = _Recipe(0.25, 0.8, 2, 9, 16)
_INTEGER_SLICING = {
    1: _Recipe(0.5, 1.7, 2, 4, 12),
    2: _Recipe(1, 2, 6, 8, 24),
    4: _Recipe(3, 14, 15, 32, 24, latency=100e-6),
    8: _Recipe(6, 20, 28, 56, 24, latency=160e-6),
}
# The times are those of well-scaled data; the memory is that of the most digits, and a few temporaries.
_EXACT_BYTES = 8 * (slices.DEPTHS[-1] + 4), 8 * (slices.DEPTHS[-1] + slices.DEPTHS[-2] + 5)
_EXACT_SLICING = {
    **dict.fromkeys((*dtypes.HALVES, dtypes.FLOAT32), _Recipe(2, 5, 20, *_EXACT_BYTES)),
    dtypes.FLOAT64: _Recipe(10, 50, 200, *_EXACT_BYTES),
    dtypes.COMPLEX64: _Recipe(8, 20, 60, *_EXACT_BYTES),
    dtypes.COMPLEX128: _Recipe(40, 200, 500, *_EXACT_BYTES),
}


def describe() -> Device:
    cores, memory = processor.usable_cores(), processor.physical_memory()
    description = f"{processor.name()}, {cores} {'core' if cores == 1 else 'cores'}"
    algorithms = _algorithms(cores * DOUBLE_RATE_PER_CORE)
    return Device("cpu", description, memory, min(WORKING_MEMORY, memory // 4), BANDWIDTH, algorithms)


def _algorithms(double_rate: float) -> tuple[Algorithm, ...]:
    def on_blas(
        name: str, dtype: DType, recipe: _Recipe, methods: tuple[str, ...], depth: int, tile: int = 8
    ) -> Algorithm:
        rate = double_rate / recipe.products
        return Algorithm(
            name,
            {dtype: rate},
            methods,
            tile=(tile, tile, tile),  # stands for the cost of calling BLAS, once for each matrix and panel
            tile_overhead=round(recipe.result_ns * 1e-9 * rate / 2),
            latency=recipe.latency,
            packing=recipe.operand_ns * 1e-9 * BANDWIDTH / dtype.itemsize,
            operand_scratch=recipe.operand_bytes / dtype.itemsize,
            result_scratch=recipe.result_bytes / dtype.itemsize,
            scratch_depth=depth,
        )

    integer_loops = {dtypes.BOOL: BOOL_LOOP_RATE, **dict.fromkeys(dtypes.INTEGERS, INTEGER_LOOP_RATE)}
    return (
        Algorithm(NUMPY, {x: double_rate / products for x, products in BLAS_PRODUCTS.items()}, packing=1),
        Algorithm(NUMPY, integer_loops, EVERY_METHOD, tile_overhead=1),
        Algorithm(NUMPY, {dtypes.FLOAT16: HALF_LOOP_RATE}, tile_overhead=1, max_k=floats.LONGEST_LOOP),
        *(on_blas(WIDENED, x, _WIDENING, ("auto",), floats.DEEPEST_PANEL, 4) for x in dtypes.HALVES),
        on_blas(COUNTING, dtypes.BOOL, _COUNTING, EVERY_METHOD, booleans.LONGEST_DEPTH),
        *(
            on_blas(INTEGER_SLICES, x, _INTEGER_SLICING[x.itemsize], EVERY_METHOD, integers.PANEL_DEPTH)
            for x in dtypes.INTEGERS
        ),
        *(
            on_blas(EXACT_SLICES, x, recipe, ROUNDED_ONCE, fixed_point.PANEL_DEPTH, 1)
            for x, recipe in _EXACT_SLICING.items()
        ),
    )
