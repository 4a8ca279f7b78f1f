"""True products, entry by entry, from nothing but NumPy and Python's integers."""

import math
from functools import cached_property

import ml_dtypes
import numpy as np


def is_floating(dtype):
    return np.dtype(dtype).kind not in "biu"


def unit_roundoff(dtype):
    return float(ml_dtypes.finfo(dtype).eps) / 2


def widened(x):
    return np.asarray(x).astype(np.complex128 if x.dtype.kind == "c" else np.float64)


class Truth:
    """The product of two stacks of floating-point matrices, with what is needed to judge a computed one.

    The finite part is `high + low`. It is off by less than k / 2^29 of the operands' unit roundoff
    times `magnitude`, which is |A||B|.
    """

    def __init__(self, a, b):
        self.a, self.b = widened(a), widened(b)
        self.dtype, self.k = a.dtype, a.shape[-1]
        self.is_finite = bool(np.isfinite(self.a).all() and np.isfinite(self.b).all())
        x, y = _finite_part(self.a), _finite_part(self.b)
        with np.errstate(all="ignore"):
            self.magnitude = abs(x) @ abs(y)
            if unit_roundoff(self.dtype) > 2.0**-53:
                self.high, self.low = x @ y, 0.0
            else:
                self.high, self.low = _by_components(_double_double, x, y)

    def error(self, c):
        with np.errstate(all="ignore"):
            return abs(widened(c) - self.high - self.low)

    @cached_property
    def has_terms(self):
        """Where some term is not zero, however small."""
        return _meet(self.a != 0, self.b != 0)

    @cached_property
    def non_finite(self):
        """NaN or an infinity where IEEE arithmetic takes one from the input, and zero elsewhere."""
        a, b = self.a, self.b
        if self.is_finite:
            return np.zeros(self.high.shape)
        if self.dtype.kind == "c":
            return np.where(_in_either_line(~np.isfinite(a), ~np.isfinite(b)), np.nan, 0)

        def infinite_terms(a, b):
            return (
                sum(_meet(x == np.inf, y > 0) | _meet(x > 0, y == np.inf) for x, y in ((a, b), (-a, -b))) > 0
            )

        above, below = infinite_terms(a, b), infinite_terms(a, -b)
        invalid = _meet(np.isinf(a), b == 0) | _meet(a == 0, np.isinf(b)) | (above & below)
        invalid |= _in_either_line(np.isnan(a), np.isnan(b))
        return np.select([invalid, above, below], [np.nan, np.inf, -np.inf])


def rounded_once(a, b):
    """The true product of finite matrices in their own type: wrapped, or rounded to nearest even."""
    if a.dtype == bool:
        return _meet(a, b)
    if not is_floating(a.dtype):
        return (a.astype(np.uint64) @ b.astype(np.uint64)).astype(a.dtype)

    def real_product(x, y):
        rounding = np.frompyfunc(_rounding_to(a.dtype), 2, 1)
        return (rounding(*_integers(x, y)).astype(np.float64),)

    with np.errstate(over="ignore"):
        return _by_components(real_product, widened(a), widened(b))[0].astype(a.dtype)


def _finite_part(x):
    return np.where(np.isfinite(x), x, 0)


def _meet(a, b):
    return a.astype(np.float32) @ b.astype(np.float32) > 0


def _in_either_line(a, b):
    return a.any(-1, keepdims=True) | b.any(-2, keepdims=True)


def _by_components(real_product, a, b):
    """Extends to complex operands a function that gives a tuple of real products."""
    if a.dtype.kind != "c":
        return real_product(a, b)
    rows = np.concatenate([a.real, a.imag], -1)
    real = real_product(rows, np.concatenate([b.real, -b.imag], -2))
    imaginary = real_product(rows, np.concatenate([b.imag, b.real], -2))
    return [np.stack(parts, -1).view(np.complex128)[..., 0] for parts in zip(real, imaginary, strict=True)]


def _slices(x, axis, bits):
    """Pairs (whole numbers below 2^bits, an exponent for each line) whose scaled sum is x."""
    while True:
        exponent = np.frexp(abs(x).max(axis, keepdims=True, initial=0))[1] - bits
        whole = np.trunc(np.ldexp(x, -exponent))
        yield whole, exponent
        x = x - np.ldexp(whole, exponent)
        if not x.any():
            return


def _partial_products(a, b):
    """Pairs (whole numbers, exponents) whose scaled sum is a @ b. No sum in BLAS can reach 2^53 and round."""
    bits = (53 - a.shape[-1].bit_length()) // 2
    columns = list(_slices(b, -2, bits))
    for x, row_exponent in _slices(a, -1, bits):
        for y, column_exponent in columns:
            yield x @ y, row_exponent + column_exponent


def _double_double(a, b):
    high = low = 0.0
    for whole, exponent in _partial_products(a, b):
        term = np.ldexp(whole, exponent)
        total = high + term
        absorbed = total - high
        high, low = total, low + ((high - (total - absorbed)) + (term - absorbed))
    return high, low


def _integers(a, b):
    """Python integers and exponents with a @ b = integer * 2^exponent."""
    parts = list(_partial_products(a, b))
    lowest = np.min([exponent for _, exponent in parts], 0)
    shifted = (
        x.astype(np.int64).astype(object) << (exponent - lowest).astype(object) for x, exponent in parts
    )
    return sum(shifted), lowest.astype(object)


def _rounding_to(dtype):
    info = ml_dtypes.finfo(dtype)
    digits, finest, limit = int(info.nmant) + 1, int(info.minexp - info.nmant), int(info.maxexp)

    def rounded(integer, exponent):
        size = abs(integer)
        dropped = max(size.bit_length() - digits, finest - exponent, 0)
        if dropped:
            size, rest = divmod(size, 1 << dropped)
            size += rest + (size & 1) > 1 << (dropped - 1)
        exponent += dropped
        value = math.inf if size and size.bit_length() + exponent > limit else math.ldexp(size, exponent)
        return -value if integer < 0 else value

    return rounded
