"""Inputs made to defeat a product that scales each line and splits its entries, on every algorithm."""

import numpy as np
import pytest

import gemm_ext
from cases import depth_for
from checks import assert_equal, assert_same_bits, check_matmul
from gemm_ext.cli.families import masked_outlier, normal
from samples import cast_pair, sized

pytestmark = pytest.mark.dtypes("float32", "complex64")
LARGEST = float(np.finfo(np.float32).max)

DOT_PRODUCTS = {
    "outliers_meet_zeros": ([2**40, 0, 1], [0, 2**40, 1]),
    "last_bits_of_a_small_entry": ([1, 2**-28 * (1 + 2**-22)], [0, 1]),
    "whole_number_beside_an_outlier": ([2**50, 2**22 + 1], [0, 1]),
    "entry_that_scales_to_zero": ([1e30, 1e-25], [0, 1]),
    "both_have_low_halves": ([2049], [2049]),
    "low_halves_that_cancel": ([2049, 2047], [2049, -2049]),
    "all_24_bits": ([2 - 2**-23], [1]),
    "high_half_rounds_up": ([1 - 2**-24, 65520 / 2**16], [1 - 2**-24, 1 - 2**-12]),
    "both_high_halves_subnormal": ([1, 0, 2**-29 * 1.2345678], [0, 1, 2**-29 * 1.7654321]),
    "one_high_half_subnormal": ([1, 2**-36 * 1.2345678], [0, 1.0004883]),
    "loss_beside_a_small_true_term": ([1, 2**-20, 2**-38 * 1.3], [0, 2**-20, 1]),
    "subnormal_times_huge": ([1e-40], [1e30]),
    "smallest_subnormal_times_largest": ([2**-149], [LARGEST]),
    "subnormal_beside_the_largest": ([LARGEST, 3 * 2**-149], [0, 2**100]),
    "largest_by_one": ([LARGEST], [1]),
    "scales_whose_product_overflows": ([2**100, 0, 3], [0, 2**100, 5]),
    "scales_whose_product_underflows": ([2**-60 * 1.1], [2**-60 * 1.3]),
    "infinity_times_an_entry_that_scales_to_zero": ([np.inf, 0], [1e-30, 1e30]),
    "infinity_times_an_entry_without_a_low_half": ([np.inf, 1, 1], [1, 1, 1]),
    "infinity_times_zero": ([np.inf, 1], [0, 1]),
    "opposite_infinities": ([np.inf, 1], [1, -np.inf]),
}

BACKGROUNDS = {
    "zeros": lambda rng, shape: np.zeros(shape),
    "whole": lambda rng, shape: rng.integers(-9, 10, shape).astype(float),
    "normal": lambda rng, shape: rng.standard_normal(shape),
}


@pytest.fixture
def shape(device, algorithm):
    m, k, n = sized(device, (260, 200, 136), (70, 70, 40))
    return m, depth_for(algorithm, k), n


def check_both_ways(a, b, dtype):
    """As given and transposed, since rows and columns are packed by different code."""
    a, b = a.astype(dtype), b.astype(dtype)
    check_matmul(a, b)
    check_matmul(b.T.copy(), a.T.copy())


@pytest.mark.parametrize("name", DOT_PRODUCTS)
def test_a_hard_dot_product_inside_a_large_product(shape, dtype, rng, name):
    (m, k, n), (row, column) = shape, DOT_PRODUCTS[name]
    for background in BACKGROUNDS.values():
        a, b = background(rng, (m, k)), background(rng, (k, n))
        i, j, terms = rng.integers(m), rng.integers(n), rng.choice(k, len(row), replace=False)
        a[i] = b[:, j] = 0
        a[i, terms], b[terms, j] = row, column
        check_both_ways(a, b, dtype)


@pytest.mark.parametrize(
    ("row_scale", "column_scale"),
    [(1e35, 1e-30), (2**-115, 2**100), (2**-140, 2**120), (2**-55, 2**-55), (2**58, 2**58), (2**-70, 2**-70)],
)
def test_lines_near_the_ends_of_the_range(shape, dtype, rng, row_scale, column_scale):
    a, b = normal(rng, *shape)
    check_both_ways(a * row_scale, b * column_scale, dtype)


@pytest.mark.parametrize("exponent", [12, 20, 24, 26, 28, 30, 33, 36, 40, 50, 100])
def test_an_outlier_that_meets_only_zeros(shape, dtype, rng, exponent):
    a, b = masked_outlier(rng, *shape)
    for values in a, (8 * a).round() + 0.5, (500 * a).round():
        values[:, shape[1] // 2] = 2.0**exponent
        check_both_ways(values, b, dtype)
    check_both_ways(values, (20 * b).round(), dtype)


@pytest.mark.parametrize("exponent", [-22, -27, -29, -31, -35, -38])
def test_small_losses_that_all_lean_one_way(shape, dtype, exponent):
    m, k, n = shape
    a, b = np.full((m, k), 2.0**exponent * (1 + 2**-11 - 2**-23)), np.full((k, n), 1 + 2**-11 - 2**-23)
    a[:, 0], b[0] = 1, 0
    check_both_ways(a, b, dtype)
    a[:, 1], b[1] = 0, 2.0**-exponent
    check_both_ways(a, b, dtype)


@pytest.mark.parametrize(
    ("rows", "columns"), [(1, 0), (0, 1), (1, 1), (3, 5), (0.25, 0), (0.5, 0.5), (1.0, 1.0)]
)
def test_few_and_many_lines_in_doubt_give_the_same_bits_each_time(shape, dtype, rng, rows, columns):
    a, b = cast_pair(rng, normal(rng, *shape), dtype)
    a[:, 1] = b[0] = 0
    for lines, count in (a[:, 0], rows), (b[1], columns):
        count = count if isinstance(count, int) else int(count * len(lines))
        lines[rng.choice(len(lines), count, replace=False)] = 2.0**45
    assert_same_bits(gemm_ext.matmul(a, b), check_matmul(a, b))


def test_doubt_in_one_matrix_of_a_stack(shape, dtype, rng):
    pairs = [cast_pair(rng, family(rng, *shape), dtype) for family in (normal, masked_outlier, normal)]
    a, b = map(np.stack, zip(*pairs, strict=True))
    a[2, -1, -1] = np.nan
    for left, right in (a, b), (a[1], b), (a, b[1]):
        check_matmul(left, right)


def test_each_matrix_of_a_stack_is_exact_in_its_own_way(shape, dtype, rng):
    _, k, _ = shape
    x, y = cast_pair(rng, normal(rng, k, k, k), dtype)
    eye = np.eye(k, dtype=dtype)
    c = check_matmul(np.stack([x, eye, 2049 * eye, x]), np.stack([eye, y, 2049 * eye, y]))
    assert_equal(c[:3], np.stack([x, y, 2049**2 * eye]))


def test_repaired_entries_stay_symmetric(shape, dtype, rng):
    x, _ = cast_pair(rng, normal(rng, *shape), dtype)
    x[:, :4] = 0
    x[[3, 17, 40, -1], range(4)] = 2.0**45
    c = check_matmul(x, x.T)
    assert_same_bits(c, c.T)


def test_doubt_in_a_long_sum(algorithm, dtype, rng):
    a, b = masked_outlier(rng, 20, depth_for(algorithm, 9000), 12)
    check_both_ways(a, b, dtype)
    a[1:, len(b) // 2], a[5, -1] = 1, np.inf
    check_both_ways(a, b, dtype)


@pytest.mark.dtypes("float64")
def test_float64_times_a_large_identity_is_unchanged(device, algorithm, rng):
    k = depth_for(algorithm, 2048 if device.link is None else 8192)
    a = 1 + rng.random((128, k))
    assert_equal(gemm_ext.matmul(a, np.eye(k, min(k, 256))), a[:, :256])
