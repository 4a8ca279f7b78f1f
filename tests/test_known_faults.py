"""Kinds of fault that other matrix libraries have shipped, each as the input that showed it."""

import numpy as np
import pytest

import gemm_ext
from cases import depth_for
from checks import assert_equal, assert_product, assert_same_bits, peak_host_bytes
from gemm_ext import dtypes, matmul, to_device
from samples import poison, random, random_pair, resident, sized, whole

gpus = pytest.mark.devices("cuda", "metal", "wgpu")


def test_precision_does_not_drop_above_some_size(device, rng):
    for n in 10, 100, 300, *sized(device, (1024, 4096 if device.link else 2048), ()):
        x = rng.standard_normal((n, n), np.float32)
        assert_equal(matmul(np.eye(n, dtype=x.dtype), x), x)


@pytest.mark.dtypes(*dtypes.HALVES)
def test_partial_sums_of_halves_do_not_overflow(algorithm, dtype):
    k = depth_for(algorithm, 4096)
    b = np.resize([2250, 2250, -2250, -2250], (8, k)).T.astype(dtype)
    assert_equal(matmul(np.full((256, k), 16, dtype), b), np.zeros((256, 8), dtype))


@pytest.mark.dtypes("int64", "uint64")
@pytest.mark.parametrize("size", [1, 200])
def test_integers_do_not_pass_through_floats(algorithm, dtype, size):
    n = depth_for(algorithm, size)
    for x, y, product in (2**53 + 1, 1, 2**53 + 1), (2**62 + 1, 4, 4):
        a, b, expected = (np.eye(n, dtype=dtype) for _ in range(3))
        a[-1, -1], b[-1, -1], expected[-1, -1] = x, y, product
        assert_equal(matmul(a, b), expected)


@pytest.mark.dtypes(*dtypes.INTEGERS)
def test_long_sums_of_extreme_integers_wrap(device, dtype):
    limits = np.iinfo(dtype)
    a = np.repeat(np.array([[limits.min], [limits.max], [limits.max - 1]], dtype), 2**17 + 3, 1)
    assert_equal(matmul(a, a.T.copy()), a @ a.T)


@pytest.mark.dtypes("bool")
@pytest.mark.parametrize("k", [256, 65536])
def test_bool_is_not_a_wrapping_count(algorithm, k):
    k = depth_for(algorithm, k)
    assert_same_bits(matmul(np.ones((1, k), bool), np.ones((k, 1), bool)), np.array([[True]]))


def test_float64_is_never_narrowed(device):
    x = np.float64([[1 + 2**-40]])
    assert_equal(matmul(to_device(x), [[1]], device="auto"), x)


@pytest.mark.dtypes(*dtypes.FLOATING)
def test_zeros_are_not_skipped(device, dtype):
    assert np.isnan(matmul(np.zeros(1, dtype), np.full((1, 2), np.inf, dtype))).all()


def test_nothing_stale_reaches_the_result(device, dtype):
    for k in 0, 5:
        dirt = [to_device(poison((3, 2, 3), dtype)) for _ in range(8)]
        out = dirt.pop()
        dirt.clear()
        a, b = to_device(np.ones((3, 2, k), dtype)), to_device(np.ones((3, k, 3), dtype))
        for c in a @ b, matmul(a, b, out):
            assert_equal(c, np.full((3, 2, 3), k).astype(dtype))


@pytest.mark.parametrize("k", [32767, 32769])
def test_nothing_is_read_past_the_end(device, k):
    memory = poison((3, k + 129), np.float32)
    memory[:2, :k] = 1
    (row, _), (rows, _), (columns, _) = map(resident, (memory[0, :k], memory[:2, :k], memory[1::-1, :k].T))
    assert_equal(row @ row, np.float32(k))
    assert_equal(rows @ row, np.full(2, k, np.float32))
    assert_equal(rows @ columns, np.full((2, 2), k, np.float32))


@gpus
def test_offsets_beyond_32_bits_or_to_the_end_of_the_largest_buffer(device, lacking):
    n = 131_072
    m = min(33_000, device.buffer_limit // (4 * n))
    if device.software or device.memory < 2 * 4 * m * n:
        lacking("memory", f"{device.name} is emulated, or cannot spare the memory for {m} x {n} entries")
    values = np.arange(m, dtype=np.float32) % 7 + 1
    huge = to_device(values[:, None] * np.eye(1, 64, dtype=np.float32)) @ np.ones((64, n), np.float32)
    try:
        assert_equal(huge @ np.ones(n, np.float32), n * values)
        assert_equal(huge @ np.ones((n, 128), np.float32), np.tile(n * values, (128, 1)).T)
        assert_equal(np.ones(m, np.float32) @ huge, np.full(n, values.sum()))
    finally:
        del huge
        gemm_ext.release_memory()


def test_more_products_or_rows_than_a_grid_has_groups(device, rng):
    count = sized(device, 250_000, 66_000)
    a, b = (whole(rng, (count, *shape)) for shape in sized(device, ((4, 5), (5, 6)), ((1, 2), (2, 1))))
    assert_equal(matmul(to_device(a), to_device(b)), a @ b)
    assert_equal(gemm_ext.transpose(to_device(a), (0, 2, 1)), a.mT)
    column, two = whole(rng, (count * sized(device, 36, 1), 1)), np.float32([[2]])
    assert_equal(matmul(to_device(column), two), 2 * column)
    assert_equal(matmul(two, to_device(column).T), 2 * column.T)


@gpus
def test_an_operand_larger_than_any_buffer(device, alter_device, allocations, rng):
    a, b = whole(rng, (512, 512)), whole(rng, (512, 8))
    alter_device(buffer_limit=a.nbytes // 3)
    assert_equal(matmul(a, b), a @ b)
    assert_equal(gemm_ext.transpose(a), a.T)
    assert max(allocations) <= device.buffer_limit


@pytest.mark.parametrize("place", [np.array, to_device])
def test_squaring_in_place(device, place):
    n = sized(device, 999, 199)
    a = place(np.ones((2, n, n), np.float32))
    assert_equal(matmul(a, a, out=a), np.full((2, n, n), n, np.float32))


@pytest.mark.parametrize("given", ["float32", "int16"])
def test_a_broadcast_operand_is_not_expanded(device, allocations, rng, given):
    a, b = whole(rng, (sized(device, 256, 32), 16, 1, 100)), whole(rng, (16, 100, 100), given)
    c, expanded = poison(a.shape, a.dtype), np.broadcast_to(b, (len(a), *b.shape))
    peak = peak_host_bytes(lambda: matmul(a, expanded, c))
    assert max([peak, *allocations]) < expanded.nbytes / 4
    assert_equal(c, a @ b.astype(a.dtype))


def test_a_million_rows_times_a_broadcast_stack_need_little_memory(device):
    a, b = np.empty((4096, 256, 1, 100), np.float32), np.empty((256, 100, 100), np.float32)
    plan = gemm_ext.explain(a, b)
    assert plan.schedule.memory < 4 * a.nbytes, str(plan)


def test_parts_of_k_are_added_in_a_fixed_order(device, rng):
    a, b = map(to_device, random_pair(rng, 16, 65536, 16))
    first, *others = [a @ b for _ in range(sized(device, 100, 3))]
    for other in others:
        assert_same_bits(other, first)


def test_a_view_that_starts_one_entry_into_its_buffer(device, dtype, rng):
    memory = random(rng, 1 + 128 * 128, dtype)
    x, aligned = resident(memory[1:].reshape(128, 128))[0], to_device(memory[1:].reshape(128, 128))
    assert_product(x @ aligned, x, aligned)
    assert_product(aligned @ x, aligned, x)
