"""The cost model: how long one launch of an algorithm takes, and how much memory it needs."""

from math import prod
from typing import NamedTuple

from gemm_ext import dtypes
from gemm_ext.dtypes import DType
from gemm_ext.hardware import UNLIMITED, Algorithm, Device, Order
from gemm_ext.layout import Layout

SHORTEST_K_PART = 128
COPY_LATENCY = 3e-6
TURNED_OVERHEAD = 1.3  # a turned tile is stored across the rows of the result
OVERLAP = 3  # arithmetic and memory traffic hide each other only in part: they add up as a norm of this order


class Size(NamedTuple):
    """A stack of products, as far as its cost depends on it."""

    count: int  # type: ignore[assignment]
    m: int
    k: int
    n: int
    a_count: int
    """How many of the matrices of `a` are distinct."""
    b_count: int
    dtype: DType
    symmetric: bool = False
    orders: tuple[Order, Order] = (Order.ALIGNED_ALONG_K, Order.ALIGNED_ALONG_K)

    @classmethod
    def of(cls, a: Layout, b: Layout, dtype: DType, symmetric: bool = False) -> "Size":
        *batch, m, k = a.shape
        count, n = prod(batch), b.shape[-1]
        a_count, b_count = prod(a.stored_shape[:-2]), prod(b.stored_shape[:-2])
        if b_count == 1 and a_count == count and a.is_dense:
            count, m, a_count = 1, count * m, 1  # a stack times one matrix is one tall product
        orders = _order_of(a, k_axis=-1), _order_of(b, k_axis=-2)
        return cls(count, m, k, n, a_count, b_count, dtype, symmetric and m == n, orders)

    @property
    def operand_bytes(self) -> int:
        return (self.a_count * self.m + self.b_count * self.n) * self.k * self.dtype.itemsize

    @property
    def result_bytes(self) -> int:
        return self.count * self.m * self.n * self.dtype.itemsize


class Estimate(NamedTuple):
    seconds: float
    scratch: int
    k_parts: int
    algorithm: Algorithm


def estimate(device: Device, algorithm: Algorithm, size: Size) -> Estimate:
    """The cost of a launch, with k split where the tiles alone would leave the device idle."""
    count, m, k, n, a_count, b_count, dtype, symmetric, (a_order, b_order) = size
    tile_m, tile_k, tile_n = algorithm.tile
    turned = algorithm.turns and n > m
    if turned:
        tile_m, tile_n = tile_n, tile_m
    rows, columns = _round_up(m, tile_m), _round_up(n, tile_n)
    tiles = count * (rows // tile_m) * (columns // tile_n)
    if algorithm.largest_matrix < UNLIMITED:
        tiles = count * max(m * k, k * n, m * n)
    halved = symmetric and device.link is not None
    if halved:  # a triangle, whose diagonal is up to two tiles wide
        tiles = min(tiles, _ceil(tiles * (m + 2 * max(tile_m, tile_n)), 2 * m))

    choices = {1}
    if algorithm.splits_k and tiles and k:
        fewest = _ceil(k, algorithm.longest_half_sum) if dtype in dtypes.HALVES else 1
        # Enough parts to fill the device once, or so often that a last, half-empty round matters little.
        fills = (
            (rounds * algorithm.slots // tiles for rounds in (1, 2, 6)) if tiles < 4 * algorithm.slots else ()
        )
        choices = {fewest, *(max(fewest, min(parts, k // SHORTEST_K_PART)) for parts in fills)}

    line_bytes = _round_up(k, tile_k) * dtype.itemsize
    lines = a_count * rows + b_count * columns
    copied = (
        (a_order < algorithm.reads) * a_count * m + (b_order < algorithm.reads) * b_count * n
    ) * line_bytes
    packed = (a_count * m + b_count * n) * line_bytes / (2 if halved else 1)
    fixed = algorithm.latency + count * algorithm.matrix_latency + COPY_LATENCY * bool(copied)
    fixed += (algorithm.packing * packed + 3 * copied) / device.bandwidth
    streaming = algorithm.streaming_cost * (size.operand_bytes + size.result_bytes) / device.bandwidth
    seconds_per_k = 2 * tile_m * tile_n / algorithm.rates[dtype]
    unaligned = (a_order < Order.ALIGNED) * tile_m + (b_order < Order.ALIGNED) * tile_n
    slowdown = 1 + (algorithm.unaligned_cost - 1) * unaligned / (tile_m + tile_n)
    used, padded = (m, rows) if turned else (n, columns)
    busy = 1 - algorithm.edge_saving * (1 - min(_round_up(used, 8), padded) / max(padded, 1))
    if max(m * k, k * n, m * n) > algorithm.largest_matrix:
        seconds_per_k *= 100
    scratch = algorithm.operand_scratch * lines * min(line_bytes, algorithm.scratch_depth * dtype.itemsize)
    scratch += algorithm.result_scratch * size.result_bytes + copied

    overhead = algorithm.tile_overhead * (TURNED_OVERHEAD if turned else 1)

    multiprocessors = _ceil(algorithm.slots, algorithm.residents)

    def with_parts(parts: int) -> Estimate:
        depth = busy * _round_up(_ceil(k, parts), tile_k) + overhead
        rounded = _round_up(tiles * parts, algorithm.slots) + _round_up(tiles * parts, multiprocessors)
        arithmetic = rounded / 2 * depth * seconds_per_k
        seconds = fixed + slowdown * (arithmetic**OVERLAP + streaming**OVERLAP) ** (1 / OVERLAP)
        partials = 0 if parts == 1 else parts * count * m * n * max(dtype.itemsize, 4)
        seconds += max(COPY_LATENCY, algorithm.latency / 2) * bool(partials) + 2 * partials / device.bandwidth
        return Estimate(seconds, int(scratch) + partials, parts, algorithm)

    return min(map(with_parts, sorted(choices)), key=lambda option: option.seconds)


def _order_of(x: Layout, k_axis: int) -> Order:
    size = x.dtype.itemsize
    if min(x.shape[-2:]) > 1 and size not in x.strides[-2:]:
        return Order.STRIDED
    steps = sorted(step for extent, step in zip(x.shape, x.strides, strict=True) if extent > 1 and step)
    if steps[:1] != [size] or any(step % 16 for step in steps[1:]):
        return Order.CONTIGUOUS
    return Order.ALIGNED_ALONG_K if x.strides[k_axis] == size else Order.ALIGNED


def _ceil(total: int, part: int) -> int:
    return -(-total // part)


def _round_up(total: int, part: int) -> int:
    return _ceil(total, part) * part
