"""The kinds of data on which accuracy and speed are measured.

A family draws float64 or int64 operands of shapes (m, k) and (k, n), to be cast to the type under test. It
uses only operators that NumPy and PyTorch share, so GPU tensors can come from the same code.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol

from gemm_ext import dtypes
from gemm_ext.dtypes import DType

Pair = tuple[Any, Any]


class Source(Protocol):
    """The part of `numpy.random.Generator` that the families draw from."""

    def standard_normal(self, size: tuple[int, ...], /) -> Any: ...
    def random(self, size: tuple[int, ...], /) -> Any: ...
    def integers(self, low: int, high: int, size: tuple[int, ...], /) -> Any: ...


Family = Callable[[Source, int, int, int], Pair]


def normal(rng: Source, m: int, k: int, n: int) -> Pair:
    """Independent standard normal entries."""
    return rng.standard_normal((m, k)), rng.standard_normal((k, n))


def positive(rng: Source, m: int, k: int, n: int) -> Pair:
    """Uniform on [0, 1). Nothing cancels, so rounding errors that lean one way pile up."""
    return rng.random((m, k)), rng.random((k, n))


def heavy_tailed(rng: Source, m: int, k: int, n: int) -> Pair:
    """Magnitudes spread over about seven decades within each row."""
    return _with_lognormal_factors(rng, normal(rng, m, k, n), sigma=2)


def very_heavy_tailed(rng: Source, m: int, k: int, n: int) -> Pair:
    """Magnitudes spread over about twelve decades within each row."""
    return _with_lognormal_factors(rng, normal(rng, m, k, n), sigma=4)


def softmax(rng: Source, m: int, k: int, n: int) -> Pair:
    """Sharply peaked attention weights times normal values."""
    logits, values = normal(rng, m, k, n)
    weights = math.e ** (10 * logits)
    return weights / weights.sum(1)[:, None], values


def sparse(rng: Source, m: int, k: int, n: int) -> Pair:
    """One entry in a hundred is not zero."""
    a, b = normal(rng, m, k, n)
    return a * (rng.random((m, k)) < 0.01), b * (rng.random((k, n)) < 0.01)


def outer_scaled(rng: Source, m: int, k: int, n: int) -> Pair:
    """Every row of A and column of B has its own unit, between 2^-50 and 2^50."""
    a, b = normal(rng, m, k, n)
    return a * 2.0 ** rng.integers(-50, 50, (m, 1)), b * 2.0 ** rng.integers(-50, 50, (1, n))


def inner_scaled(rng: Source, m: int, k: int, n: int) -> Pair:
    """Units that vary along k and cancel in the product: a row's tiniest entries count in full."""
    a, b = normal(rng, m, k, n)
    units = 2.0 ** rng.integers(-30, 30, (k,))
    return a * units, b / units[:, None]


def masked_outlier(rng: Source, m: int, k: int, n: int) -> Pair:
    """Each row of A is dominated by an entry that adds nothing, because B is zero there."""
    a, b = normal(rng, m, k, n)
    a[:, k // 2] = 1e18
    b[k // 2] = 0
    return a, b


def cancelling(rng: Source, m: int, k: int, n: int) -> Pair:
    """The second half of every sum undoes the first, to one part in a million."""
    a, b = normal(rng, m, k, n)
    first, second = slice(0, k // 2), slice(k // 2, k // 2 * 2)
    a[:, second] = a[:, first]
    b[second] = -b[first] * (1 + 1e-6 * rng.standard_normal((k // 2, n)))
    return a, b


def one_nan(rng: Source, m: int, k: int, n: int) -> Pair:
    """Normal entries, but for a NaN in the last row of A."""
    a, b = normal(rng, m, k, n)
    a[-1, k // 2] = math.nan
    return a, b


def small(rng: Source, m: int, k: int, n: int) -> Pair:
    """Whole numbers below 100."""
    return rng.integers(0, 100, (m, k)), rng.integers(0, 100, (k, n))


def full_range(rng: Source, m: int, k: int, n: int) -> Pair:
    """Random bits, which fill any integer type that they are cast to."""
    low, high = -(2**63), 2**63 - 1
    return rng.integers(low, high, (m, k)), rng.integers(low, high, (k, n))


def _with_lognormal_factors(rng: Source, operands: Pair, sigma: float) -> Pair:
    a, b = (x * math.e ** (sigma * rng.standard_normal(x.shape)) for x in operands)
    return a, b


EVERYDAY: list[Family] = [normal, positive, heavy_tailed, softmax, sparse, outer_scaled, cancelling]
HOSTILE: list[Family] = [very_heavy_tailed, inner_scaled, masked_outlier]
BY_NAME = {family.__name__: family for family in (*EVERYDAY, *HOSTILE, one_nan, small, full_range)}


def usual(dtype: DType) -> Family:
    """The family for a type when none is asked for."""
    if dtype in dtypes.FLOATING:
        return normal
    return sparse if dtype == dtypes.BOOL else full_range


def draw(family: Family, dtype: DType, rng: Source, m: int, k: int, n: int) -> Pair:
    """Operands ready to be cast to `dtype`: for a complex type, they have imaginary parts."""
    a, b = family(rng, m, k, n)
    if dtype.kind != "c":
        return a, b
    a_imaginary, b_imaginary = family(rng, m, k, n)
    return a + 1j * a_imaginary, b + 1j * b_imaginary
