"""Products that NumPy does as they are, and halves by way of float32."""

import numpy as np

from gemm_ext import dtypes, plan
from gemm_ext.backends.cpu import stacks
from gemm_ext.view import HostArray, layout_of

# A float32 sum this long is off by at most 2^-12 |A||B|, half of float16's unit roundoff.
LONGEST_SINGLE_SUM = 1 << 12
# NumPy's loop adds in float32 too. The final rounding leaves room for a whole unit roundoff, and no more.
LONGEST_LOOP = 1 << 13
# With fewer rows or columns the time goes on widening, and NumPy widens float16 soonest to float64.
THIN = 64
DEEPEST_PANEL = 10_000  # for a longer dot product OpenBLAS wakes its threads, which takes longer still
GATHERED_ENTRIES = 1 << 16  # few enough to stay in the cache
SHALLOWEST_PIECE = 16


def multiply(a: HostArray, b: HostArray, c: HostArray, accumulate: bool) -> None:
    if c.dtype != a.dtype:  # partial sums of halves, which NumPy would round
        multiply_widened(a, b, c, accumulate)
    elif plan.escapes_blas(layout_of(a), layout_of(b)):
        _multiply_gathered(*((a, b, c) if c.shape[1] == 1 else (b.T, a.T, c.T)), accumulate)
    elif accumulate:
        c += a @ b
    else:
        np.matmul(a, b, out=c)


def _multiply_gathered(matrix: HostArray, vector: HostArray, c: HostArray, accumulate: bool) -> None:
    """Hands BLAS a compact copy of one piece of the matrix at a time, in the order in which it lies."""
    if not accumulate:
        c[...] = 0
    m, k = matrix.shape
    if abs(matrix.strides[0]) > abs(matrix.strides[1]):
        depth = min(k, GATHERED_ENTRIES)
    else:
        depth = max(GATHERED_ENTRIES // m, SHALLOWEST_PIECE)
    for x, y in stacks.panels(matrix, vector, depth):
        compact = y.copy()
        for rows in stacks.runs(m, GATHERED_ENTRIES // depth):
            c[rows] += x[rows].copy(order="K") @ compact


def multiply_widened(a: HostArray, b: HostArray, c: HostArray, accumulate: bool) -> None:
    """Sums each panel of k in float32 or better, and the panels in float64."""
    wide, depth = dtypes.FLOAT32, LONGEST_SINGLE_SUM
    if a.dtype == dtypes.FLOAT16 and min(c.shape[-2:]) < THIN:
        cached = GATHERED_ENTRIES * a.shape[-1] // (a.size + b.size)
        wide, depth = dtypes.FLOAT64, min(max(cached, depth // 2), DEEPEST_PANEL)
    products = (x.astype(wide) @ y.astype(wide) for x, y in stacks.panels(a, b, depth))
    total = next(products)
    for product in products:
        total = total.astype(np.float64, copy=False)
        total += product
    if accumulate:
        c += total
    else:
        c[...] = total
