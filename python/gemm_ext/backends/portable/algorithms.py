"""The kernels that multiply, and what the planner is told about each."""

from collections.abc import Iterable
from typing import NamedTuple

from gemm_ext.backends.portable import formats
from gemm_ext.backends.portable.driver import THREADS, ceil_div
from gemm_ext.dtypes import DType
from gemm_ext.hardware import UNLIMITED, Algorithm


class Tiles(NamedTuple):
    """Packs both operands into panels, then keeps a tile of the result in each workgroup's registers."""

    rows: int
    columns: int
    step: int
    """How much of k is brought into shared memory at a time."""
    threads_down: int
    threads_across: int
    efficiency: float
    """Its share of the device's best rate."""
    kernel: str = "register_tiles"

    @property
    def threads(self) -> int:
        return self.threads_down * self.threads_across

    @property
    def constants(self) -> dict[str, int]:
        return {
            "ROWS": self.rows,
            "COLUMNS": self.columns,
            "STEP": self.step,
            "THREADS": self.threads,
            "THREADS_ACROSS": self.threads_across,
            # Each thread's share of the tile, and of the loads for a step, in fours of words.
            "QUADS_DOWN": self.rows // (4 * self.threads_down),
            "QUADS_ACROSS": self.columns // (4 * self.threads_across),
            "A_LOADS": ceil_div(self.step * self.rows, 4 * self.threads),
            "B_LOADS": ceil_div(self.step * self.columns, 4 * self.threads),
        }


class Dots(NamedTuple):
    """Reads the operands where they lie, a team of `lanes` threads to each small block of the result."""

    rows: int
    columns: int
    lanes: int
    unroll: int
    """How many values of k a thread loads at once."""
    efficiency: float
    max_k: int = UNLIMITED


class Textbook(NamedTuple):
    """One thread to each entry of a square tile. Serves the method of the same name."""

    kernel: str
    efficiency: float
    compensated: bool = False


Recipe = Tiles | Dots | Textbook

TEXTBOOK_EDGE = 16

# Efficiencies are from an H200 for the two largest square tiles, "thin" and "tiled"; the rest are guesses.
RECIPES: dict[str, Recipe] = {
    "small_batch": Dots(1, 1, lanes=1, unroll=4, efficiency=0.05, max_k=32),
    "short_vectors": Dots(1, 1, lanes=8, unroll=4, efficiency=0.06, max_k=512),
    "matrix_vector": Dots(1, 1, lanes=32, unroll=8, efficiency=0.06),
    "thin": Dots(4, 4, lanes=32, unroll=4, efficiency=0.12),
    "tiles_128x128": Tiles(128, 128, 8, 16, 16, efficiency=1.0),
    "tiles_64x64": Tiles(64, 64, 8, 16, 16, efficiency=0.7),
    "tiles_32x32": Tiles(32, 32, 8, 8, 8, efficiency=0.45),
    "tiles_128x16": Tiles(128, 16, 8, 32, 4, efficiency=0.45),
    "tiles_16x128": Tiles(16, 128, 8, 4, 32, efficiency=0.45),
    "simdgroup_64x64": Tiles(64, 64, 16, 8, 16, efficiency=1.5, kernel="simdgroup_tiles"),
    "naive": Textbook("naive", efficiency=0.05),
    "tiled": Textbook("shared_tiles", efficiency=0.07),
    "kahan": Textbook("shared_tiles", efficiency=0.03, compensated=True),
}

REGISTER_BYTES = 512  # of sums in one thread, beyond which they would spill
RESIDENT_THREADS = 2048  # on one compute unit
RESIDENT_SUMS = 2 * 128 * 128
WIDE_SLOWNESS = 16  # most GPUs have few units for 64 bits


class Capacity(NamedTuple):
    """A rough class of device. Neither API reports rates, and the planner must not depend on a timing."""

    flops: float
    """Of the best kernel, in float32."""
    bandwidth: float
    units: int
    """Multiprocessors, or whatever its maker calls them."""
    latency: float
    """Seconds to encode one dispatch."""
    wide_slowness: int = WIDE_SLOWNESS


def table(
    capacity: Capacity, types: Iterable[DType], shared_bytes: int, simdgroups: bool = False
) -> tuple[Algorithm, ...]:
    """The planner's rows: one for each recipe and each type that the device can run it in."""
    return tuple(
        _row(name, recipe, dtype, capacity)
        for dtype in types
        for name, recipe in RECIPES.items()
        if not isinstance(recipe, Tiles) or _fits(recipe, formats.sum_dtype(dtype), shared_bytes, simdgroups)
    )


def slowness(dtype: DType, wide: int = WIDE_SLOWNESS) -> int:
    """The cost of a term beside float32's."""
    sums, components = formats.sum_dtype(dtype), formats.components(dtype)
    return components**2 * (wide if sums.itemsize == 8 * components else 1) * (2 if sums.kind in "iu" else 1)


def _fits(tiles: Tiles, sums: DType, shared_bytes: int, simdgroups: bool) -> bool:
    word = sums.itemsize // formats.components(sums)
    if tiles.kernel == "simdgroup_tiles":
        return simdgroups and sums.kind in "fc"
    two_stages = 2 * tiles.step * (tiles.rows + tiles.columns) * word
    return two_stages < shared_bytes and tiles.rows * tiles.columns * word < REGISTER_BYTES * tiles.threads


def _row(name: str, recipe: Recipe, dtype: DType, capacity: Capacity) -> Algorithm:
    sums, components = formats.sum_dtype(dtype), formats.components(dtype)
    widening = sums.itemsize / dtype.itemsize
    wide_result = widening if sums != dtype else 0
    rate = capacity.flops / slowness(dtype, capacity.wide_slowness)

    match recipe:
        case Tiles():
            panels = widening * components * 1.05  # with their marks
            per_unit = min(
                RESIDENT_SUMS // (recipe.rows * recipe.columns), RESIDENT_THREADS // 2 // recipe.threads
            )
            return Algorithm(
                name,
                {dtype: rate * recipe.efficiency},
                tile=(recipe.rows, recipe.step // components, recipe.columns // components),
                slots=capacity.units * max(per_unit, 1),
                tile_overhead=32,
                latency=4 * capacity.latency,
                packing=1 + widening * components,
                operand_scratch=panels,
                result_scratch=wide_result,
                splits_k=True,
            )
        case Dots():
            return Algorithm(
                name,
                {dtype: rate * recipe.efficiency},
                tile=(recipe.rows, recipe.unroll * recipe.lanes, ceil_div(recipe.columns, components)),
                slots=capacity.units * RESIDENT_THREADS // 2 // recipe.lanes,
                tile_overhead=recipe.unroll * recipe.lanes,
                latency=capacity.latency,
                result_scratch=wide_result,
                max_k=recipe.max_k,
                splits_k=recipe.lanes > 1,
            )
        case Textbook():
            return Algorithm(
                name,
                {dtype: rate * recipe.efficiency},
                methods=(name,),
                tile=(TEXTBOOK_EDGE, TEXTBOOK_EDGE, TEXTBOOK_EDGE // components),
                slots=capacity.units * RESIDENT_THREADS // THREADS,
                latency=capacity.latency,
                result_scratch=wide_result + (2 * widening if recipe.compensated else 0),
                splits_k=recipe.compensated,
            )
