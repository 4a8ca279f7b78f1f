"""Regroups the operands' chunks into blocks that fit in a worker and pay for their transfer."""

from math import prod
from typing import Any

import dask
from dask.utils import parse_bytes

from gemm_ext.blocking import K, M, N, halve
from gemm_ext.dtypes import DType
from gemm_ext.layout import Shape


def regroup(a: Any, b: Any, sum_dtype: DType, cuts_k: bool, symmetric: bool) -> tuple[Any, Any]:
    """Stacks of matrices of the same rank, rechunked so that their blocks match along k and the stack."""
    most_entries = max(
        parse_bytes(dask.config.get("array.chunk-size")) // sum_dtype.itemsize,
        *(prod(x.chunksize) for x in (a, b)),
    )
    # Where both have an axis, the boundaries are those of the larger operand, which then moves least.
    larger, smaller = (a, b) if a.size >= b.size else (b, a)
    stack = [x if sum(x) > 1 else y for x, y in zip(larger.chunks[:-2], smaller.chunks[:-2], strict=True)]
    inner = a.chunks[-1] if larger is a else b.chunks[-2]
    axes = [*stack, a.chunks[-2], inner, b.chunks[-1]]
    sides = _sides([sum(chunks) for chunks in axes], most_entries, cuts_k, symmetric)
    *stack, m, k, n = map(_merged, axes, sides)

    def rechunked(x: Any, *core: Shape) -> Any:
        own = (chunks if size > 1 else (1,) for chunks, size in zip(stack, x.shape, strict=False))
        return x.rechunk((*own, *core))

    return rechunked(a, m, k), rechunked(b, k, n)


def _sides(extents: list[int], most_entries: int, cuts_k: bool, symmetric: bool) -> list[int]:
    """Halves the stack, then the longest side of the largest block. Cubes move least for their work."""
    sides = list(extents)
    while True:
        stack = [axis for axis, side in enumerate(sides[:M]) if side > 1]
        too_large = [
            core
            for core in ((M, K), (K, N), (M, N))
            if prod(sides[:M]) * sides[core[0]] * sides[core[1]] > most_entries
        ]
        cuttable = [axis for core in too_large for axis in core if sides[axis] > 1 and (cuts_k or axis != K)]
        if not too_large or not (stack or cuttable):
            return sides
        cut = stack[0] if stack else max(cuttable, key=lambda axis: sides[axis])
        for axis in (M, N) if symmetric and cut in (M, N) else (cut,):
            sides[axis] = halve(sides[axis])


def _merged(chunks: Shape, side: int) -> Shape:
    """Joins neighbouring chunks up to `side`, and splits those that are longer."""
    merged = [0]
    for chunk in filter(None, chunks):
        count = -(-chunk // side)
        for part in range(count):
            length = (chunk + part) // count
            if merged[-1] + length > side:
                merged.append(0)
            merged[-1] += length
    return tuple(merged)
