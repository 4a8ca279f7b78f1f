"""The tasks of a product of blocks: one for each pair, and a binary tree that adds them along k."""

import itertools
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from gemm_ext import dtypes
from gemm_ext.dask import steering
from gemm_ext.dask.workers import Crew
from gemm_ext.dtypes import DType
from gemm_ext.layout import Shape
from gemm_ext.view import HostArray


def build(a: Any, b: Any, dtype: DType, symmetric: bool, crew: Crew) -> Any:
    """a @ b, for stacks of the same rank whose blocks match. If `symmetric`, only `b` is read."""
    token = dask.base.tokenize(a, b, dtype, symmetric, crew.settings, repr(crew.gpus))
    prefixes = steering.task_prefix(crew.owners), "gemm_ext_sum", "gemm_ext_matmul"
    product_name, sum_name, name = (f"{prefix}-{token}" for prefix in prefixes)
    stack = tuple(max(x, y, key=sum) for x, y in zip(a.chunks[:-2], b.chunks[:-2], strict=True))
    chunks, depth = (*stack, a.chunks[-2], b.chunks[-1]), a.numblocks[-1]
    sum_dtype = dtypes.accumulator(dtype) if depth > 1 else dtype
    tasks: dict[Any, Any] = {}

    def product(index: Shape, k: int) -> Any:
        *place, i, j = index
        left = _key(b, place, k, i) if symmetric else _key(a, place, i, k)
        # On the diagonal both are one block, and its transposed view makes the product exactly symmetric.
        operands = (left,) if symmetric and i == j else (left, _key(b, place, k, j))
        task = partial(_multiply, crew=crew, dtype=dtype, sum_dtype=sum_dtype, transposes=symmetric)
        tasks[product_name, *index, k] = (task, *operands)
        return product_name, *index, k

    def total(index: Shape, start: int, stop: int) -> Any:
        # Dask finishes one branch before it starts the next, so about log2(depth) partial sums are alive.
        if stop - start == 1:
            return product(index, start)
        middle = (start + stop) // 2
        tasks[sum_name, *index, start, stop] = _add, total(index, start, middle), total(index, middle, stop)
        return sum_name, *index, start, stop

    for index in itertools.product(*(range(len(axis)) for axis in chunks)):
        *place, i, j = index
        if symmetric and i > j:
            tasks[name, *index] = np.matrix_transpose, (name, *place, j, i)
        else:
            tasks[name, *index] = partial(_round, dtype=dtype), total(index, 0, depth)

    graph = HighLevelGraph.from_collections(name, tasks, [b] if symmetric else [a, b])
    return da.Array(graph, name, chunks, meta=np.empty((0,) * a.ndim, dtype))


def _key(x: Any, place: list[int], row: int, column: int) -> tuple[Any, ...]:
    stack = (index if count > 1 else 0 for index, count in zip(place, x.numblocks, strict=False))
    return x.name, *stack, row, column


def _multiply(*blocks: Any, crew: Crew, dtype: DType, sum_dtype: DType, transposes: bool) -> HostArray:
    a, b = blocks[0], blocks[-1]
    return crew.multiply(np.matrix_transpose(a) if transposes else a, b, dtype, sum_dtype)


def _add(x: HostArray, y: HostArray) -> HostArray:
    with np.errstate(all="ignore"):
        total: HostArray = x + y
    return total


def _round(total: HostArray, dtype: DType) -> HostArray:
    with np.errstate(all="ignore"):
        return total.astype(dtype, copy=False)
