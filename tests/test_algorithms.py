"""Every row of every device's table, in every type that it lists, whatever the planner would pick."""

import dataclasses

import numpy as np
import pytest

import gemm_ext
from cases import depth_for
from checks import assert_equal, assert_product, assert_same_bits, check_matmul
from gemm_ext import dtypes, launch
from gemm_ext.hardware import UNLIMITED
from gemm_ext.settings import METHODS
from gemm_ext.view import layout_of
from samples import LAYOUTS, laid_out, poison, random, random_pair, resident, sized

pytestmark = pytest.mark.methods(*METHODS)


def tile_of(algorithm):
    """The tile, or for an algorithm without a real one a size that gives its loops some rounds."""
    m, k, n = (max(size, 8) for size in algorithm.tile)
    return m, max(k, algorithm.min_k), n


def ragged_shape(algorithm):
    m, k, n = tile_of(algorithm)
    return m + 3, depth_for(algorithm, k + 5), n + 1


def test_shapes_around_the_tile(algorithm, dtype, rng):
    m, k, n = tile_of(algorithm)
    for rows, depth, columns in [
        (1, 1, 1),
        (m, k, n),
        (m - 1, k + 1, n + 1),
        (2 * m + 1, k - 1, 3),
        (1, 9 * k + 3, 2 * n - 1),
        (m + 1, 2 * k, 1),
    ]:
        a, b = random_pair(rng, rows, depth_for(algorithm, depth), columns, dtype)
        assert gemm_ext.explain(a, b).algorithm == algorithm.name
        check_matmul(a, b)


@pytest.mark.parametrize("shape_of", [tile_of, ragged_shape], ids=["whole", "ragged"])
def test_layouts_in_device_memory(algorithm, dtype, rng, shape_of):
    m, k, n = shape_of(algorithm)
    a, b = random_pair(rng, min(m, 40), depth_for(algorithm, k), n, dtype)
    names = list(LAYOUTS)
    dense = [("rows", "columns", "rows"), ("columns", "rows", "rows"), ("columns", "columns", "columns")]
    mixed = [(names[i - 2], names[i - 1], name) for i, name in enumerate(names)]
    for layouts in dense + mixed:
        views = [laid_out(*x) for x in zip((a, b, poison((len(a), n), dtype)), layouts, strict=True)]
        (x, _), (y, _), (out, memory) = map(resident, views)
        gemm_ext.matmul(x, y, out)
        assert_product(out, a, b, note=f"layouts: {layouts}")
        views[2][...] = np.asarray(out)
        assert_equal(memory, views[2].base)  # the gaps are untouched


def test_stacks(algorithm, dtype, rng):
    m, k, n = ragged_shape(algorithm)
    check_matmul(random(rng, (3, m, k), dtype), random(rng, (3, k, n), dtype))
    for left, right in [((3,), ()), ((), (3,)), ((2, 1, 3, 1), (2, 1, 2)), ((2, 1, 2, 1, 2), (2, 1, 2, 1))]:
        check_matmul(random(rng, (*left, 5, k), dtype), random(rng, (*right, k, 7), dtype))


def test_a_matrix_times_its_own_transpose_is_symmetric(algorithm, dtype, rng):
    m, k, n = ragged_shape(algorithm)
    x = gemm_ext.to_device(random(rng, (max(m, n), k), dtype))
    y = gemm_ext.to_device(random(rng, (2, k, 9), dtype))
    for a, b in (x, x.mT), (y.mT, y):
        c = np.asarray(check_matmul(a, b))
        assert_same_bits(c, c.mT)


def test_the_same_bits_every_time(algorithm, dtype, rng):
    a, b = map(gemm_ext.to_device, random_pair(rng, 33, depth_for(algorithm, 1100), 17, dtype))
    first, *others = [a @ b for _ in range(3)]
    assert_product(first, a, b)
    for other in others:
        assert_same_bits(other, first)


def test_launches_that_add_to_c_or_cut_k_into_parts(backend, algorithm, dtype, rng):
    wide = dtypes.accumulator(dtype)
    adds = "exact" not in algorithm.methods
    # Nine parts of 2305, each rounded up to whole tiles, can leave the last one empty.
    for k, parts in [(70, 1), *[(1031, 2), (2305, 9)] * algorithm.splits_k]:
        if depth_for(algorithm, k) != k and parts > 1:
            continue
        a, b = random_pair(rng, 19, depth_for(algorithm, k), 21, dtype)
        for accumulate in {False, adds}:
            c = random(rng, (19, 21), dtype).astype(wide) if accumulate else poison((19, 21), dtype)
            x, y, z = (gemm_ext.to_device(array) for array in (a, b, c))
            data = x._data, y._data, z._data
            planned = launch.prepare(backend.device, algorithm, *map(layout_of, data), accumulate, False)
            backend.multiply(dataclasses.replace(planned, k_parts=parts), *data)
            # c + a @ b is the product of [1 a] and [c; b].
            left, right = (np.hstack([np.eye(19, dtype=dtype), a]), np.vstack([c.astype(dtype), b]))
            operands = (left, right) if accumulate else (a, b)
            assert_product(np.asarray(z).astype(dtype), *operands, note=f"{parts=}, {accumulate=}")


@pytest.mark.methods("kahan")
@pytest.mark.dtypes(*dtypes.FLOATING)
def test_compensated_error_does_not_grow_with_k(device, dtype, rng):
    pair = random_pair(rng, 8, sized(device, 100_000, 3000), 8, dtype)
    a, b = (abs(x).astype(dtype) / dtype.type(8) for x in pair)
    # One rounding of each term and two of the sum; a plain sum would give dozens.
    check_matmul(a, b, limit=None if dtype in dtypes.HALVES else 4)


@pytest.mark.methods("kahan")
@pytest.mark.dtypes(*dtypes.HALVES, "float32", "float64")
def test_infinities_survive_compensation(device, dtype):
    a = np.ones((3, 100), dtype)
    a[0, 0], a[1, 50] = np.inf, -np.inf
    assert_equal(gemm_ext.matmul(a, np.ones(100, dtype)), np.array([np.inf, -np.inf, 100], dtype))


def test_some_algorithm_takes_each_depth(case, device, dtype):
    reached = 0
    for row in sorted(device.algorithms_for(dtype, case.method), key=lambda row: row.min_k):
        assert row.min_k <= reached + 1
        reached = max(reached, row.max_k)
    assert reached == UNLIMITED


@pytest.mark.methods("auto")
@pytest.mark.parametrize("method", METHODS)
def test_what_a_device_lacks_is_refused_with_advice(device, method):
    for dtype in dtypes.NUMERIC:
        x, out = np.ones((2, 2), dtype), np.zeros((2, 2), dtype)
        if device.algorithms_for(dtype, method):
            assert gemm_ext.matmul(x, x, out, method=method).all()
        else:
            with pytest.raises(gemm_ext.DeviceError, match=f"not available on {device.name}.*; use "):
                gemm_ext.matmul(x, x, out, method=method)
            assert not out.any()
