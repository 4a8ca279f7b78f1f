"""The cost model: how long one launch of an algorithm takes, and how much memory it needs."""

from math import prod
from typing import NamedTuple

from gemm_ext import dtypes
from gemm_ext.dtypes import DType
from gemm_ext.hardware import Algorithm, Device
from gemm_ext.layout import Layout

# Sums in float32 meet the bound for halves only so far; parts of k are then added in a wider type.
LONGEST_HALF_SUM = 1 << 18
SHORTEST_K_PART = 256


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

    @classmethod
    def of(cls, a: Layout, b: Layout, dtype: DType) -> "Size":
        *batch, m, k = a.shape
        count, n = prod(batch), b.shape[-1]
        a_count, b_count = prod(a.stored_shape[:-2]), prod(b.stored_shape[:-2])
        if b_count == 1 and a_count == count and a.is_dense:
            return cls(1, count * m, k, n, 1, 1, dtype)  # a stack times one matrix is one tall product
        return cls(count, m, k, n, a_count, b_count, dtype)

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
    tile_m, _, tile_n = algorithm.tile
    tiles = size.count * _ceil(size.m, tile_m) * _ceil(size.n, tile_n)
    fewest = most = 1
    if algorithm.splits_k and tiles and size.k:
        fewest = _ceil(size.k, LONGEST_HALF_SUM) if size.dtype in dtypes.HALVES else 1
        most = max(fewest, min(algorithm.slots // tiles, size.k // SHORTEST_K_PART))
    options = (_with_parts(device, algorithm, size, tiles, parts) for parts in {fewest, most})
    return min(options, key=lambda option: option.seconds)


def _with_parts(device: Device, algorithm: Algorithm, size: Size, tiles: int, parts: int) -> Estimate:
    tile_m, tile_k, tile_n = algorithm.tile
    depth = _round_up(_ceil(size.k, parts), tile_k)
    tile_work = 2 * tile_m * tile_n * (depth + algorithm.tile_overhead)
    arithmetic = _round_up(tiles * parts, algorithm.slots) * tile_work / algorithm.rates[size.dtype]
    padded = size._replace(m=_round_up(size.m, tile_m), k=depth * parts, n=_round_up(size.n, tile_n))
    partials = 0 if parts == 1 else parts * size._replace(dtype=dtypes.accumulator(size.dtype)).result_bytes
    streaming = (size.operand_bytes + size.result_bytes) / device.bandwidth
    passes = (algorithm.packing * padded.operand_bytes + 2 * partials) / device.bandwidth
    seconds = algorithm.latency * (1 if parts == 1 else 1.5) + passes + max(arithmetic, streaming)
    panel = padded._replace(k=min(padded.k, algorithm.scratch_depth))
    scratch = algorithm.operand_scratch * panel.operand_bytes + algorithm.result_scratch * size.result_bytes
    return Estimate(seconds, int(scratch) + partials, parts, algorithm)


def _ceil(total: int, part: int) -> int:
    return -(-total // part)


def _round_up(total: int, part: int) -> int:
    return _ceil(total, part) * part
