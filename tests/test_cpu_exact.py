"""Each stage of the CPU's correctly rounded product on its own, whichever of them the data would reach."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemm_ext
from checks import assert_same_bits
from gemm_ext import dtypes
from gemm_ext.backends.cpu.exact import dots, estimate, fixed_point, slices
from gemm_ext.backends.cpu.exact.fixed_point import DIGIT_BITS, PANEL_DEPTH
from gemm_ext.backends.cpu.exact.terms import Terms
from oracle import rounded_once

pytestmark = pytest.mark.devices("cpu")

REALS = (*dtypes.HALVES, dtypes.FLOAT32, dtypes.FLOAT64)


def settle_by_slices(depths):
    def settle(terms, c, is_open):
        sums = slices.LeadingSums(terms, c.shape)
        for depth in depths:
            sums.deepen(depth)
            sums.settle(c, is_open)

    return settle


STAGES = {
    "estimate": estimate.settle,
    "few slices": settle_by_slices([2]),
    "all slices": settle_by_slices(slices.DEPTHS),
    "dots": dots.settle,
}
STAGES_AND_TYPES = [(x, y) for x in STAGES for y in REALS if (x, y) != ("estimate", dtypes.FLOAT64)]


def settled_share(stage, a, b):
    """Checks every entry that the stage claims to have settled."""
    expected = rounded_once(a, b)
    c, is_open = np.empty_like(expected), np.ones(expected.shape, bool)
    with np.errstate(all="ignore"):
        STAGES[stage](Terms((a, b, 1)), c, is_open)
    is_settled = ~is_open | (stage == "dots")
    assert_same_bits(c[is_settled], expected[is_settled])
    return is_settled.mean()


@pytest.mark.parametrize(("stage", "real"), STAGES_AND_TYPES, ids=str)
@given(seed=st.integers(0, 2**32), k=st.integers(1, 12), spread=st.sampled_from([0, 3, 30, 90, 3000]))
def test_what_a_stage_settles_is_right(stage, real, seed, k, spread):
    """Short significands make ties and cancellation common; the scale reaches both ends of the range."""
    rng, info = np.random.default_rng(seed), ml_dtypes.finfo(real)
    lowest, highest = info.minexp - info.nmant, info.maxexp - 1

    def sample(shape):
        bits = int(rng.choice([1, 2, info.nmant // 2 + 2, info.nmant + 1]))
        significands = rng.integers(1 - 2**bits, 2**bits, shape) / 2**bits
        centre = rng.choice([0, lowest // 2, highest // 2, rng.integers(lowest, highest)])
        exponents = np.clip(centre + rng.integers(-spread, spread + 1, shape), lowest, highest)
        return np.ldexp(significands, exponents).astype(real)

    settled_share(stage, sample((2, 1, 4, k)), sample((1, 3, k, 5)))


@pytest.mark.parametrize(("stage", "real"), [x for x in STAGES_AND_TYPES if x[0] != "few slices"], ids=str)
def test_a_stage_settles_ordinary_data_across_panels(stage, real, rng):
    k = 2 * PANEL_DEPTH + 1
    a, b = rng.standard_normal((9, k)).astype(real), rng.standard_normal((k, 11)).astype(real)
    assert settled_share(stage, a, b) > 0.95


@pytest.mark.parametrize("stage", ["all slices", "dots"])
def test_levels_do_not_overflow_in_a_long_sum_of_the_largest_digits(stage):
    k, x = 3 << 19, 1 - 2.0**-53
    a = np.broadcast_to(x, (1, k))
    c = np.empty((1, 1))
    STAGES[stage](Terms((a, a.T, 1)), c, np.ones((1, 1), bool))
    assert c[0, 0] == float(Fraction(x) ** 2 * k)


@given(
    levels=st.lists(
        st.integers(-(2**55), 2**55) | st.sampled_from([0, 1, -1, 1 << 20, (1 << 21) - 1]), min_size=1
    ),
    top=st.integers(-1200, 900),
)
def test_levels_round_as_fractions_do(levels, top):
    value = sum(x * Fraction(2) ** (top - DIGIT_BITS * i) for i, x in enumerate(levels, 1))
    rounded = fixed_point.rounded(np.array(levels)[:, None], np.array([top]), dtypes.FLOAT64)
    assert_same_bits(rounded, np.array([float(value)]))


def test_bfloat16_is_not_rounded_by_way_of_float32():
    a = np.array([[1, 2.0**-8, 2.0**-30]]).astype(dtypes.BFLOAT16)
    assert settled_share("estimate", a, np.ones_like(a.T)) == 1


@pytest.mark.methods("exact")
@pytest.mark.dtypes(*REALS)
def test_an_infinity_meets_no_spurious_overflow_and_nan_is_canonical(dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    a = np.array([[largest, -np.inf], [np.inf, -np.inf], [-np.nan, 1]]).astype(dtype)
    b = np.array([[largest, 1], [1, 0]]).astype(dtype)
    expected = np.array([[-np.inf, np.nan], [np.nan, np.nan], [np.nan, np.nan]]).astype(dtype)
    assert_same_bits(gemm_ext.matmul(a, b), expected)


@pytest.mark.methods("exact")
@pytest.mark.dtypes(dtypes.COMPLEX64, dtypes.COMPLEX128)
def test_each_part_of_a_complex_entry_meets_its_own_infinities(dtype):
    a, b = np.array([[complex(1, np.inf)]], dtype), np.array([[2 + 3j, 3j]], dtype)
    expected = np.array([[complex(-np.inf, np.inf), complex(-np.inf, np.nan)]], dtype)
    assert_same_bits(gemm_ext.matmul(a, b), expected)
