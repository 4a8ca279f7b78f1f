"""The products whose errors the accuracy contract promises not to exceed."""

import numpy as np

from gemm_ext import dtypes


def sequential_sum(a, b):
    """Adds one real product at a time, so a component of a complex entry has 2k of them."""
    if a.dtype.kind == "c":
        rows, columns = _interleaved(a.real, a.imag), _interleaved(b.T, 1j * b.T).T.copy()
        return sequential_sum(rows, columns.view(rows.dtype)).view(a.dtype)
    x, y = (z.astype(dtypes.accumulator(z.dtype)) for z in (a, b))
    total = np.zeros((len(a), b.shape[1]), x.dtype)
    for column, row in zip(x.T, y, strict=True):
        total += column[:, None] * row
    return total.astype(a.dtype)


def cublas(torch, a, b):
    torch.backends.cuda.matmul.allow_tf32 = False
    wide, dtype = dtypes.accumulator(a.dtype), getattr(torch, a.dtype.name)
    x, y = (torch.from_numpy(z.astype(wide)).to("cuda", dtype) for z in (a, b))
    return (x @ y).to("cpu", getattr(torch, wide.name)).numpy().astype(a.dtype)


def _interleaved(x, y):
    return np.stack([x, y], -1).reshape(len(x), -1)
