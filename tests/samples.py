"""Operands for tests: their values, and the ways in which they can lie in memory."""

import numpy as np

import gemm_ext
from gemm_ext.view import View
from oracle import is_floating


def sized(device, full, reduced):
    """`full`, or `reduced` on a GPU that the CPU emulates."""
    return reduced if device.software else full


def random(rng, shape, dtype):
    """Normal floats, integers of the type's whole range, or bool so sparse that sums are often False."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.1)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    real = rng.standard_normal(shape)
    return np.asarray(real + 1j * rng.standard_normal(shape) if dtype.kind == "c" else real).astype(dtype)


def random_pair(rng, m, k, n, dtype=np.float32):
    return random(rng, (m, k), dtype), random(rng, (k, n), dtype)


def whole(rng, shape, dtype=np.float32):
    """Whole numbers so small that every order of summation gives NumPy's bits."""
    return np.asarray(rng.integers(0, 4, shape)).astype(dtype)


def cast_pair(rng, pair, dtype):
    """Real operands in `dtype`. Complex ones get phases that keep each term's size and each cancellation."""
    a, b = pair
    if np.dtype(dtype).kind == "c":
        rows, inner, columns = (np.exp(2j * np.pi * rng.random(size)) for size in (*a.shape, b.shape[1]))
        a, b = a * rows[:, None] * inner, b / inner[:, None] * columns
    with np.errstate(over="ignore"):
        return a.astype(dtype), b.astype(dtype)


def poison(shape, dtype):
    """Values that show in a result if they are read."""
    return np.full(shape, np.nan if is_floating(dtype) else 77).astype(dtype)


# For each layout: whether the columns are the slow axis, the step along each axis, and the margin.
LAYOUTS = {
    "rows": (False, 1, 0),
    "columns": (True, 1, 0),
    "padded rows": (False, 1, 1),
    "padded columns": (True, 1, 1),
    "strided": (False, 2, 1),
    "reversed": (True, -2, 0),
}


def laid_out(x, layout):
    """A copy of a stack of matrices as a view of a larger array, its `base`, whose gaps hold poison."""
    by_columns, step, margin = LAYOUTS[layout]
    *stack, rows, columns = x.mT.shape if by_columns else x.shape
    base = poison((*stack, rows * abs(step) + margin, columns * abs(step) + margin), x.dtype)
    view = base[..., margin:, margin:][..., ::step, ::step]
    view = view.mT if by_columns else view
    view[...] = x
    return view


def resident(view):
    """An `Array` that lies in device memory as `view` does in its `base`, and an `Array` of all that base.

    The public interface gives such views only through PyTorch and CuPy, which most devices do not have.
    """
    base = gemm_ext.to_device(view.base)
    data, offset = base._data, view.ctypes.data - view.base.ctypes.data
    if isinstance(data, View):
        window = View(data.buffer, data.address + offset, view.shape, view.strides, view.dtype)
    else:
        window = np.ndarray(view.shape, view.dtype, data, offset, view.strides)
    return gemm_ext.Array(window, base._backend), base
