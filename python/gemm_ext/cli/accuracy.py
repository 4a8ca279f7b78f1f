"""The error of a computed product, in the terms of the accuracy contract."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np

from gemm_ext import dtypes
from gemm_ext.dtypes import DType
from gemm_ext.view import HostArray


class Error(NamedTuple):
    """In units of the result's roundoff u. A wrong integer, or a NaN out of place, makes both infinite."""

    largest: float
    """Of |computed - true| / (|A||B|), entry by entry."""
    frobenius: float
    """The norm of computed - true over the norm of true."""


EXACT = Error(0.0, 0.0)
WRONG = Error(math.inf, math.inf)


class Reference:
    """The product of two arrays in arithmetic wider than `dtype`, or for integers and bool in `dtype`."""

    def __init__(self, a: HostArray, b: HostArray, dtype: DType) -> None:
        self._dtype, self._k = dtype, a.shape[-1]
        with np.errstate(invalid="ignore"):
            wide = _wider(dtype)
            a, b = a.astype(wide), b.astype(wide)
            self._true = a @ b
            self._magnitude = np.abs(a).astype(float) @ np.abs(b).astype(float)

    @property
    def bound(self) -> float:
        """What the contract allows for the largest error."""
        if self._dtype not in dtypes.FLOATING:
            return 0
        if self._dtype in dtypes.HALVES:
            return 2
        return max(self._k, 32) * (2 if self._dtype.kind == "c" else 1)

    def error(self, computed: HostArray) -> Error:
        if computed.shape != self._true.shape:
            return WRONG
        if self._dtype not in dtypes.FLOATING:
            return EXACT if np.array_equal(computed, self._true) else WRONG

        limits = ml_dtypes.finfo(self._dtype)
        finite = np.isfinite(computed)
        in_range = self._magnitude < float(limits.max) / 2
        if np.any(finite & ~np.isfinite(self._true)) or np.any(in_range & ~finite):
            return WRONG
        true = self._true[in_range]
        difference = np.abs(computed[in_range].astype(true.dtype) - true)
        if not difference.any():
            return EXACT
        # Below the smallest normal number, roundoff no longer shrinks with the value.
        u, floor = float(limits.eps) / 2, float(limits.smallest_normal)
        largest = np.max(difference / np.maximum(self._magnitude[in_range], floor))
        frobenius = np.linalg.norm(difference) / max(float(np.linalg.norm(true)), floor)
        return Error(float(largest / u), float(frobenius / u))


def _wider(dtype: DType) -> DType:
    if dtype not in dtypes.FLOATING:
        return dtype
    if dtype.kind == "c":
        return np.dtype(np.clongdouble if dtype == dtypes.COMPLEX128 else np.complex128)
    return np.dtype(np.longdouble if dtype == dtypes.FLOAT64 else np.float64)
