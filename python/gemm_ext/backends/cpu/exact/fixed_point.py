"""Arrays of long fixed-point numbers: cutting floats into digits, and rounding sums of them back."""

from collections.abc import Iterator

import ml_dtypes
import numpy as np

from gemm_ext.dtypes import DType
from gemm_ext.view import HostArray

DIGIT_BITS = 21
PANEL_DEPTH = 1 << (53 - 2 * DIGIT_BITS)
"""So many products of two digits add up in float64 without rounding, in any order."""

WINDOW_BITS = 61
FULL_WINDOW_BITS = 58  # with at least two bits beyond float64's, rounding to odd first is harmless


def peel_digits(x: HostArray, top: HostArray) -> Iterator[HostArray]:
    """Takes signed digits off `x`, in place, until nothing is left. Digit i counts 2^(top - 21 (i + 1))."""
    while x.any():
        top = top - DIGIT_BITS
        digit = np.ldexp(x, -top)  # rounds only what is truncated to zero anyway
        x -= np.ldexp(np.trunc(digit, out=digit), top)
        yield digit


def carry(levels: HostArray) -> None:
    """Brings all levels but the first into [0, 2^21), in place. Each counts 2^21 of the next."""
    for level in range(len(levels) - 1, 0, -1):
        levels[level - 1] += levels[level] >> DIGIT_BITS
        levels[level] &= (1 << DIGIT_BITS) - 1


def extend(levels: HostArray, count: int) -> HostArray:
    """The same numbers with at least `count` levels."""
    if count <= len(levels):
        return levels
    longer = np.zeros((count, *levels.shape[1:]), np.int64)
    longer[: len(levels)] = levels
    return longer


def rounded(levels: HostArray, top: HostArray, dtype: DType) -> HostArray:
    """The sum of levels[i] * 2^(top - 21 (i + 1)), rounded once to nearest even. Carries in place."""
    carry(levels)
    window, exponent = _leading_bits(levels, top - DIGIT_BITS)
    info = ml_dtypes.finfo(dtype)
    magnitude = np.abs(window)
    excess = np.maximum(_bit_length(magnitude) - (info.nmant + 1), info.minexp - info.nmant - exponent)
    excess = np.clip(excess, 0, WINDOW_BITS + 1)
    is_odd = (magnitude >> excess) & 1
    nearest = (magnitude + (((1 << excess) - 1 + is_odd) >> 1)) >> excess
    # The value is now one of the type's, or beyond its range, so neither the scaling nor the cast rounds.
    value: HostArray = np.ldexp(np.copysign(nearest, window), (exponent + excess).astype(np.int32))
    return value.astype(dtype, copy=False)


def same_bits(x: HostArray, y: HostArray) -> HostArray:
    """Equality that tells the two zeros apart."""
    same: HostArray = x.view(f"u{x.itemsize}") == y.view(f"u{y.itemsize}")
    return same


def _leading_bits(levels: HostArray, exponent: HostArray) -> tuple[HostArray, HostArray]:
    """Carried levels as window * 2^exponent, where the window is made odd if it leaves anything out."""
    window, left_out = levels[0], np.zeros_like(levels[0])
    for digit in levels[1:]:
        length = _bit_length(window)
        taken = np.minimum(WINDOW_BITS - length, DIGIT_BITS) * (length < FULL_WINDOW_BITS)
        skipped = DIGIT_BITS - taken
        head = digit >> skipped
        left_out |= digit ^ (head << skipped)
        window, exponent = (window << taken) | head, exponent - taken
    return window | (left_out != 0), exponent


def _bit_length(x: HostArray) -> HostArray:
    """Of the magnitude; one more where that rounds up to a power of two in float64, and -1022 for zero."""
    length: HostArray = ((x.astype(np.float64).view(np.int64) >> 52) & 0x7FF) - 1022
    return length
