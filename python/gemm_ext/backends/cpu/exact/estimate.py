"""Settles the entries of a float32 or half product whose rounding one float64 product decides."""

import ml_dtypes
import numpy as np

from gemm_ext import dtypes
from gemm_ext.backends.cpu.exact.fixed_point import same_bits
from gemm_ext.backends.cpu.exact.terms import Terms
from gemm_ext.dtypes import DType
from gemm_ext.view import HostArray

PANEL_DEPTH = 512  # shorter panels tighten the bound, longer ones spare passes over the result
ROUNDOFF = 2.0**-53


def settle(terms: Terms, c: HostArray, is_open: HostArray) -> None:
    """Writes every entry of `c`, and closes those that are sure to be right."""
    total, bound, product = np.zeros(c.shape), np.zeros(c.shape), np.empty(c.shape)
    additions = min(terms.k, PANEL_DEPTH)
    for x, y in terms.panels(PANEL_DEPTH):
        total += np.matmul(x, y, out=product)
        bound += np.matmul(np.abs(x, out=x), np.abs(y, out=y), out=product)
        additions += 1
    # The terms are exact in float64 and far from the ends of its range, so only additions round. One more
    # roundoff pays for forming the interval, and the last factor for all that is of second order.
    bound *= (additions + 1) * ROUNDOFF * 1.01
    low = _narrow(np.subtract(total, bound, out=product), c.dtype)
    high = _narrow(np.add(total, bound, out=product), c.dtype)
    c[...] = low
    is_open &= ~same_bits(low, high)


def _narrow(x: HostArray, dtype: DType) -> HostArray:
    if dtype == dtypes.BFLOAT16:  # its cast goes by way of float32, and would round twice
        info = ml_dtypes.finfo(dtype)
        last_place = np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant
        x = np.ldexp(np.rint(np.ldexp(x, -last_place)), last_place)
    return x.astype(dtype)
