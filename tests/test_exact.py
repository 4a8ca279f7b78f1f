"""`method="exact"`: under it `check_matmul` compares each bit with the true sum, rounded once."""

import ml_dtypes
import numpy as np
import pytest

import gemm_ext
from checks import assert_same_bits, check_matmul
from gemm_ext import dtypes
from gemm_ext.cli.families import EVERYDAY, HOSTILE
from oracle import widened
from samples import cast_pair, random, random_pair

pytestmark = [pytest.mark.methods("exact"), pytest.mark.dtypes(*dtypes.FLOATING)]


def spread(rng, shape, dtype, lowest, highest):
    with np.errstate(over="ignore"):
        x = (widened(random(rng, shape, dtype)) * 2.0 ** rng.integers(lowest, highest, shape)).astype(dtype)
    return np.where(np.isfinite(x), x, dtype.type(1))


@pytest.mark.parametrize("family", EVERYDAY + HOSTILE)
def test_each_family(algorithm, dtype, family, rng):
    pair = cast_pair(rng, family(rng, 33, 300, 18), dtype)
    check_matmul(*(np.where(np.isfinite(x), x, dtype.type(1)) for x in pair))


def test_ties_go_to_even_unless_a_far_smaller_term_breaks_them(algorithm, dtype):
    info = ml_dtypes.finfo(dtype)
    ulp, least = float(info.eps), float(info.smallest_subnormal)
    bases = 1, 1 + ulp, 2 - ulp, -1, -1 - ulp
    rows = [[base, half, nudge] for base in bases for half in (ulp, -ulp) for nudge in (0, least, -least)]
    check_matmul(np.array(rows, dtype), np.array([[1, 1], [0.5, 0.25], [least, 1]], dtype))


def test_subnormal_results_are_rounded_once(algorithm, dtype, rng):
    info = ml_dtypes.finfo(dtype)
    middle = (info.minexp - info.nmant // 2) // 2
    c = check_matmul(*(spread(rng, shape, dtype, middle - 3, middle) for shape in ((20, 30), (30, 20))))
    assert ((c != 0) & (abs(c) < info.smallest_normal)).any()
    least = float(info.smallest_subnormal)
    halves = np.array([[0.5, -0.5, 1.5, 2.5, 0.5], [0, 0, 0, 0, least]], dtype)
    check_matmul(np.full((1, 2), least, dtype), halves)


def test_only_the_final_sum_can_overflow(algorithm, dtype):
    info = ml_dtypes.finfo(dtype)
    largest, half_ulp = float(info.max), 2.0 ** (info.maxexp - info.nmant - 2)
    a = np.array([[largest, largest, 1], [largest, half_ulp, 0], [largest, half_ulp, -1]], dtype)
    check_matmul(a, np.array([[largest, 1, -1], [-largest, 1, -1], [1, 1, -1]], dtype))


def test_lines_that_span_the_whole_range(algorithm, dtype, rng):
    info = ml_dtypes.finfo(dtype)
    a = spread(rng, (5, 12), dtype, info.minexp - info.nmant, info.maxexp)
    check_matmul(a, spread(rng, (12, 4), dtype, info.minexp - info.nmant, 0))


def test_a_true_zero_is_positive(algorithm, dtype, rng):
    a, b = random_pair(rng, 9, 40, 7, dtype)
    a[0], b[:, 0] = -0.0, 1
    assert_same_bits(gemm_ext.matmul(np.hstack([a, a]), np.vstack([b, -b])), np.zeros((9, 7), dtype))


def test_nan_and_infinities_leave_the_other_entries_exact(algorithm, dtype, rng):
    a, b = random_pair(rng, 9, 40, 7, dtype)
    expected = check_matmul(a, b)
    a[0, 3], b[5, 0] = np.inf, np.nan
    assert_same_bits(check_matmul(a, b)[1:, 1:], expected[1:, 1:])


def test_the_bits_do_not_depend_on_batching_blocks_or_order(device, dtype, rng):
    a, b = spread(rng, (100, 300), dtype, -6, 3), spread(rng, (300, 24), dtype, -6, 3)
    expected, order = check_matmul(a, b), rng.permutation(300)
    assert_same_bits(gemm_ext.matmul(a[:, order], b[order]), expected)
    for rows in 2, 50:
        assert_same_bits(gemm_ext.matmul(a[:rows], b), expected[:rows])
        assert_same_bits(gemm_ext.matmul(a.reshape(-1, rows, 300), b).reshape(100, 24), expected)
    plan = gemm_ext.explain(a, b)
    while plan.blocks == 1:  # a tighter limit may first bring a leaner algorithm
        with gemm_ext.config(memory_limit=plan.schedule.memory * 3 // 4):
            plan = gemm_ext.explain(a, b)
            assert_same_bits(gemm_ext.matmul(a, b), expected)


def test_a_long_sum(algorithm, dtype, rng):
    check_matmul(*random_pair(rng, 2, min(2**17 + 1, algorithm.max_k), 3, dtype))


@pytest.mark.methods("auto")
@pytest.mark.dtypes("float32")
def test_auto_finds_a_device_that_has_it(device):
    row = gemm_ext.to_device(np.float32([2**60, 1, -(2**60)]))
    assert_same_bits(
        gemm_ext.matmul(row, np.ones(3, np.float32), device="auto", method="exact"), np.float32(1)
    )
