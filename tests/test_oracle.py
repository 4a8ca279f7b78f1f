"""The oracle against fractions, and the checks against results that are known to be wrong."""

import itertools
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from checks import assert_equal, assert_product, assert_same_bits
from gemm_ext import dtypes
from oracle import Truth, rounded_once, unit_roundoff, widened
from samples import random_pair

as_fractions = np.frompyfunc(Fraction, 1, 1)


def wide_ranging_pair(rng, dtype):
    reach = ml_dtypes.finfo(dtype).maxexp // 3
    pair = random_pair(rng, 5, 37, 6, dtype)
    return [(widened(x) * 2.0 ** rng.integers(-reach, reach, x.shape)).astype(dtype) for x in pair]


def components_by_fractions(a, b):
    (p, q), (r, s) = ((as_fractions(x.real), as_fractions(x.imag)) for x in (widened(a), widened(b)))
    return {np.real: p @ r - q @ s, np.imag: p @ s + q @ r}


@pytest.mark.parametrize("kind", dtypes.FLOATING, ids=str)
def test_truth_is_far_closer_than_a_rounding_error(rng, kind):
    a, b = wide_ranging_pair(rng, kind)
    truth = Truth(a, b)
    for part, exact in components_by_fractions(a, b).items():
        error = abs(as_fractions(part(truth.high)) + as_fractions(part(truth.low)) - exact)
        assert (error <= truth.magnitude * unit_roundoff(kind) * 37 / 2**29).all()


@pytest.mark.parametrize("kind", dtypes.FLOATING, ids=str)
def test_no_neighbour_is_nearer_than_the_rounded_product(rng, kind):
    a, b = wide_ranging_pair(rng, kind)
    c = rounded_once(a, b)
    for part, exact in components_by_fractions(a, b).items():
        for side in -np.inf, np.inf:
            neighbour = np.nextafter(part(c), np.full_like(part(c), side))
            ours, theirs = (abs(as_fractions(widened(x)) - exact) for x in (part(c), neighbour))
            assert (ours <= theirs).all()


@pytest.mark.parametrize(
    ("row", "column", "expected"),
    [
        ([1, 2**-24], [1, 1], 1),
        ([1, 3 * 2**-24], [1, 1], 1 + 2**-22),
        ([1, 2**-24, 2**-140], [1, 1, 2**-140], 1 + 2**-23),
        ([2**-149], [0.5], 0.0),
        ([2**-149], [-0.5], -0.0),
        ([3 * 2**-149], [0.5], 2**-148),
        ([-1, 1], [0, -0.0], 0.0),
        ([2**127, 2**127], [-1, -1], -np.inf),
        ([2**127, 2**127, 1], [2**100, -(2**100), 1], 1),
    ],
)
def test_rounding_at_ties_and_at_the_ends_of_the_range(row, column, expected):
    assert_same_bits(rounded_once(np.float32([row]), np.float32([column]).T), np.float32([[expected]]))


def test_non_finite_entries_are_those_of_plain_arithmetic():
    lines = np.array(list(itertools.product([0, 1, -1, np.inf, -np.inf, np.nan], repeat=2)))
    with np.errstate(invalid="ignore"):
        plain = (lines[:, None] * lines).sum(-1)
    assert_equal(Truth(lines, lines.T).non_finite, np.where(np.isfinite(plain), 0, plain))


@pytest.mark.parametrize(
    ("row", "column", "wrong", "complaint"),
    [
        ([0.5], [0.5], 0.25 * (1 + 34 * 2**-24), "e > 32"),
        ([0.5], [0.5], np.nan, "e > 32"),
        ([0.5], [0.5], np.inf, "e > 32"),
        ([0.5, 0], [0, 0.5], 2**-149, "e > 32"),
        ([1e-40], [1e30], 0, "e > 32"),
        ([np.inf], [0], 0, "IEEE"),
        ([np.inf], [2], np.nan, "IEEE"),
        ([2049], [2049], 2049**2 - 1, "exact"),
        ([1 + 2**-23], [1], 1, "exact"),
    ],
)
def test_a_wrong_product_is_caught(row, column, wrong, complaint):
    with pytest.raises(pytest.fail.Exception, match=complaint):
        assert_product(np.float32([[wrong]]), np.float32([row]), np.float32([column]).T)


@pytest.mark.parametrize("other", [np.float32([1]), np.float32([np.nan]), np.float64([0]), np.float32([[0]])])
@pytest.mark.parametrize("check", [assert_equal, assert_same_bits])
def test_a_different_array_is_caught(check, other):
    with pytest.raises(AssertionError):
        check(np.float32([0]), other)
