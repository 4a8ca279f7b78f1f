"""What is particular to the CPU: the limits of its slices, its panels of k, and its working memory."""

import os
import tracemalloc

import numpy as np
import pytest

import gemm_ext
from checks import assert_equal, assert_same_bits, check_matmul, peak_host_bytes
from gemm_ext import dtypes
from gemm_ext.backends.cpu import booleans, floats, integers, machine, stacks
from gemm_ext.plan import NUMPY
from samples import LAYOUTS, laid_out, poison, random, random_pair, whole

pytestmark = pytest.mark.devices("cpu")


def product_by(multiply, a, b):
    c = poison((*a.shape[:-1], b.shape[-1]), a.dtype)
    multiply(a, b, c, False)
    return c


def wrapped_product(a, b):
    exact = a.astype(object) @ b.astype(object)
    return (exact % 2**64).astype(np.uint64).astype(a.dtype)


@pytest.mark.parametrize("integer", dtypes.INTEGERS, ids=str)
@pytest.mark.parametrize("k", [1, 2, 255, 257, 1025, integers.PANEL_DEPTH, integers.PANEL_DEPTH + 1])
def test_integer_slices_are_exact_when_every_term_is_near_its_largest(integer, k, rng):
    def near_limit(shape, bits):
        sign = int(rng.choice([-1, 1]))
        return (sign * ((1 << bits) - rng.integers(0, 2, shape).astype(object)) % 2**64).astype(np.uint64)

    width = 8 * integer.itemsize
    for a_bits in range(width):
        # Around the points where float32, and then float64, can no longer hold the sum.
        edges = (limit - a_bits - (k - 1).bit_length() + step for limit in (24, 53) for step in (0, 1))
        for b_bits in {a_bits, *(bits for bits in edges if 0 <= bits < width)}:
            a, b = near_limit((1, k), a_bits).astype(integer), near_limit((k, 1), b_bits).astype(integer)
            assert_equal(product_by(integers.multiply, a, b), wrapped_product(a, b))


@pytest.mark.parametrize("pattern", [1 << 21, (1 << 21) - 1, (1 << 43) + (1 << 21) + 1, -(1 << 63)])
def test_integers_whose_every_slice_is_extreme(pattern):
    a = np.full((2, integers.PANEL_DEPTH), pattern)
    a[1, 1:], a[1, 0] = ~pattern, np.iinfo(np.int64).max
    assert_equal(product_by(integers.multiply, a, a.T), wrapped_product(a, a.T))


@pytest.mark.parametrize("density", [0, 0.003, 0.02, 0.1, 0.5, 1])
def test_bool_at_every_density(density, rng):
    a, b = rng.random((2, 131, 2300)) < density, rng.random((2, 2300, 129)) < density
    a[:, 5], b[..., 7] = False, False
    a[1, 5, -1] = b[1, -1, 7] = True  # an entry that only the very last term settles
    assert_equal(product_by(booleans.multiply, a, b), a @ b)


@pytest.mark.parametrize("count", [1, 7, 8, 15, 16, 255, 256])
def test_bool_counts_that_fill_their_field_do_not_spill(count):
    a, b = np.zeros((131, 400), bool), np.ones((400, 128), bool)
    a[:20, -count:] = a[-3:, -count:] = True
    assert_equal(product_by(booleans.multiply, a, b), a @ b)


@pytest.mark.dtypes(*dtypes.HALVES)
def test_halves_keep_terms_that_a_long_float32_sum_would_drop(dtype):
    a = np.full(1 << 20, 2.0**-13).astype(dtype)
    a[: floats.LONGEST_SINGLE_SUM] = 1
    assert gemm_ext.matmul(a, np.ones_like(a)) == dtype.type(4096 + 127.5)


@pytest.mark.parametrize("k", [floats.LONGEST_LOOP, floats.LONGEST_LOOP + 1, 12_000, 3 * floats.LONGEST_LOOP])
@pytest.mark.parametrize("side", [1, floats.THIN])
def test_float16_keeps_its_bound_when_a_float32_sum_drops_every_term_but_the_first(device, k, side):
    # The first term is a tie in float16, which then rounds down as well.
    a, b = np.full((side, k), 2.0**-12, np.float16), np.full((k, side), 2.0**-12, np.float16)
    a[:, 0], b[0] = 3 / 2, 683 / 1024
    check_matmul(a, b)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(1030, 1020), (64, 70_000)], ids=str)
def test_a_large_matrix_of_any_strides_times_a_vector(device, layout, shape, rng):
    dense = whole(rng, shape)
    dense[3, 4] = np.inf
    x, y = whole(rng, shape[1]), whole(rng, shape[0])
    x[4] = 0
    matrix = laid_out(dense, layout)
    with np.errstate(invalid="ignore"):
        assert_equal(gemm_ext.matmul(matrix, x[::-1].copy()[::-1]), dense @ x)
        assert_equal(gemm_ext.matmul(y, matrix, poison(shape[1], np.float32)), y @ dense)


@pytest.mark.parametrize("size", [1, stacks.MIRROR_BAND, 2 * stacks.MIRROR_BAND + 1])
def test_mirroring_keeps_the_upper_triangle(size, rng):
    c = random(rng, (2, size, size), np.float32)
    expected = np.triu(c) + np.triu(c, 1).mT
    stacks.mirror(c)
    assert_same_bits(c, expected)


@pytest.mark.dtypes(dtypes.BOOL, *dtypes.INTEGERS, dtypes.FLOAT16)
def test_numpy_keeps_the_products_that_blas_would_not_speed_up(dtype):
    def algorithm_for(a, b):
        return gemm_ext.explain(np.empty(a, dtype), np.empty(b, dtype)).algorithm

    assert algorithm_for((8, 8), (8, 8)) == NUMPY
    assert algorithm_for((100_000, 2, 2), (100_000, 2, 2)) == NUMPY
    assert algorithm_for((1024, 1024), (1024, 1024)) != NUMPY
    assert algorithm_for((1_000_000, 384), (384, 256)) != NUMPY  # whose scratch needs blocks


@pytest.mark.methods("auto", "exact")
@pytest.mark.parametrize("shape", [(300, 300, 300), (6, 60_000, 6)], ids=str)
def test_working_memory_stays_within_the_limit(dtype, shape, rng):
    limit = 4 << 20
    a, b = random_pair(rng, *shape, dtype)
    out = np.empty((shape[0], shape[2]), dtype)
    with gemm_ext.config(memory_limit=limit, progress=False):
        tracemalloc.start()
        try:
            gemm_ext.matmul(a, b, out)
            assert tracemalloc.get_traced_memory()[1] <= limit
        finally:
            tracemalloc.stop()
        check_matmul(a[:2], b[:, :2])


@pytest.mark.parametrize("shape", [(1, 60_000, 1), (8, 1500, 900)], ids=str)
def test_thin_float16_stays_within_a_low_limit(device, shape, rng):
    limit = 1 << 18
    a, b = random_pair(rng, *shape, dtypes.FLOAT16)
    out = np.empty((shape[0], shape[2]), np.float16)
    with gemm_ext.config(memory_limit=limit, progress=False):
        assert peak_host_bytes(lambda: gemm_ext.matmul(a, b, out)) <= limit


def test_a_machine_without_affinity_masks_is_described(monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 10)
    assert machine.describe().description.endswith(", 10 cores")
