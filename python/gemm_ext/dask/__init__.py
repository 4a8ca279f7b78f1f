"""`gemm_ext.matmul` for Dask arrays, on one machine or a cluster. Needs the `dask` extra."""

from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from gemm_ext import dtypes, operands, settings
from gemm_ext.dask import blocks, graph, workers
from gemm_ext.layout import Layout

__all__ = ["matmul"]


def matmul(
    a: Any, b: Any, /, *, dtype: DTypeLike | None = None, device: str | None = None, method: str | None = None
) -> Any:
    """The matrix product as a lazy Dask array, with the shapes, types and accuracy of `gemm_ext.matmul`.

    Call it while the client that will compute it is active: that is when GPUs are given to workers.

    Parameters
    ----------
    a, b : dask.array.Array or array_like
        In any chunks. They are regrouped into blocks of about Dask's `array.chunk-size`.
    dtype, device, method
        As for `gemm_ext.matmul`, on each worker. They default to the `gemm_ext.config` of the caller.

    Examples
    --------
    >>> x = da.ones((1000, 2), chunks=100)
    >>> matmul(x.T, x).compute()
    array([[1000., 1000.],
           [1000., 1000.]])
    """
    a, b = da.asarray(a), da.asarray(b)
    if np.isnan([*a.shape, *b.shape]).any():
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} are not known; call compute_chunk_sizes()")
    left, right = (Layout.dense(x.shape, x.dtype) for x in (a, b))
    problem = operands.describe(
        operands.MATMUL, left, right, None, dtype if dtype is None else np.dtype(dtype)
    )
    options = settings.current(device, method)._replace(progress=False)
    if problem.work == 0:
        return da.zeros(problem.result.shape, dtype=problem.dtype)

    symmetric = b.ndim > 1 and (a.name == _transposed(b).name or b.name == _transposed(a).name)
    rank = len(problem.c.shape)
    x, y = (z[(None,) * (rank - z.ndim)] for z in (a, b[:, None] if b.ndim == 1 else b))
    # Partial products are rounded, so "exact" takes the whole of k at once.
    cuts_k = options.method != "exact" or problem.dtype not in dtypes.FLOATING
    x, y = blocks.regroup(x, y, dtypes.accumulator(problem.dtype), cuts_k, symmetric)
    product = graph.build(x, y, problem.dtype, symmetric, workers.survey(options, problem.dtype))
    return product[..., 0 if a.ndim == 1 else slice(None), 0 if b.ndim == 1 else slice(None)]


def _transposed(x: Any) -> Any:
    return da.swapaxes(x, -1, -2) if x.ndim > 2 else x.T
