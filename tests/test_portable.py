"""What wgpu and Metal share: casts, runs of k, marks for subnormals, the pool and host copies."""

import dataclasses
import gc
import warnings

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import gemm_ext
from checks import assert_equal, assert_product, assert_same_bits, check_matmul
from gemm_ext import dtypes, launch, transfers
from gemm_ext.backends.portable import algorithms, host_copy, products
from gemm_ext.layout import Layout
from gemm_ext.view import layout_of
from samples import random, random_pair, resident, whole

pytestmark = pytest.mark.devices("metal", "wgpu")

REALS = ["float16", ml_dtypes.bfloat16, "float32", "float64"]
CASTS = [
    *((x, y) for x in REALS for y in REALS if x != y),
    *[("int8", "float16"), ("uint32", "float32"), ("int64", "float32"), ("uint64", "float64")],
    *[("int32", "complex128"), ("float32", "complex64"), ("complex128", "complex64"), ("bool", "float64")],
    *[("int8", "int64"), ("uint16", "int32"), ("int64", "int8"), ("uint32", "bool"), ("complex64", "bool")],
]


def hard_values(rng, dtype):
    """Random bits, cut short at any length and nudged: ties, near ties, subnormals, infinities and NaN."""
    if dtype.itemsize <= 2:
        return np.arange(2 if dtype.kind == "b" else 256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(
            dtype
        )
    word = np.dtype(f"u{dtype.itemsize // (2 if dtype.kind == 'c' else 1)}")
    bits = rng.integers(0, np.iinfo(word).max, 40_000, word, endpoint=True)
    if dtype.kind in "fc":  # half of them within reach of the narrower types
        bits[::2] = (
            (rng.standard_normal(20_000) * 2.0 ** rng.integers(-150, 125, 20_000))
            .astype(f"f{word.itemsize}")
            .view(word)
        )
    cut = rng.integers(0, 8 * word.itemsize, bits.size).astype(word)
    return ((bits >> cut << cut) + rng.integers(-1, 2, bits.size).astype(word)).view(dtype)


@pytest.mark.parametrize(("source", "target"), [tuple(map(np.dtype, x)) for x in CASTS], ids=str)
def test_casts_on_the_device_are_numpys(device, backend, rng, source, target):
    values = hard_values(rng, source)
    with warnings.catch_warnings(action="ignore"):
        if (source, target) == (dtypes.FLOAT64, dtypes.BFLOAT16):
            values = values.astype(np.float32).astype(source)  # ml_dtypes rounds twice otherwise
        expected = values.astype(target)
        actual = transfers.to_host(
            backend, transfers.duplicate(backend, backend.upload(values, source), target)
        )
        assert_equal(actual, expected)
        assert_same_bits(actual[expected == expected], expected[expected == expected])


@pytest.mark.methods("auto", "naive", "tiled", "kahan")
def test_no_term_is_lost_when_k_outlasts_a_loop(backend, algorithm):
    # Mesa 22 ends a thread's loops after 65,535 rounds in all, and says nothing.
    k = 66_000 * getattr(algorithms.RECIPES[algorithm.name], "lanes", 1)
    a, b = (backend.upload(np.ones(shape, np.float32), dtypes.FLOAT32) for shape in ((1, k), (k, 1)))
    c = backend.empty(Layout.dense((1, 1), dtypes.FLOAT32))
    planned = launch.prepare(backend.device, algorithm, *map(layout_of, (a, b, c)), False, False)
    backend.multiply(dataclasses.replace(planned, k_parts=1), a, b, c)
    assert transfers.to_host(backend, c) == k


def test_many_parts_of_k_are_all_added(device, backend, rng):
    a, b = whole(rng, (3, 40_000)), whole(rng, (40_000, 5))
    x, y, c = (backend.upload(z, z.dtype) for z in (a, b, np.ones((3, 5), np.float32)))
    row = next(row for row in device.algorithms_for(a.dtype, "auto") if row.name == "thin")
    planned = launch.prepare(device, row, *map(layout_of, (x, y, c)), True, False)
    backend.multiply(dataclasses.replace(planned, k_parts=3 * products.PLANE_LANES + 5), x, y, c)
    assert_equal(transfers.to_host(backend, c), a @ b + 1)


def test_one_subnormal_counts_wherever_it_lies(algorithm, rng):
    # It must mark its own matrix, panel and stretch of k, and the marks of the last product must not linger.
    m, k, n = algorithm.tile[0] + 2, min(algorithm.max_k, products.LONGEST_RUN + 40), algorithm.tile[2] + 2
    for matrix, line, depth in (0, 0, 0), (1, -1, k - 1), (1, 1, k // 2):
        a, b = np.zeros((2, m, k), np.float32), np.zeros((k, n), np.float32)
        a[..., depth], b[depth] = rng.integers(1, 9, (2, m)), 2.0**100
        a[matrix, line, depth] = 3 * 2.0**-149
        expected = a[..., depth, None] * b[depth]
        assert_equal(gemm_ext.matmul(a, b), expected)
        assert_equal(gemm_ext.matmul(b.T, a.mT), expected.mT)


@pytest.mark.methods("auto", "kahan")
def test_infinity_times_a_subnormal_is_infinite(device):
    a, b = np.full((40, 1), 1e-40, np.float32), np.full((1, 40), -np.inf, np.float32)
    assert_equal(gemm_ext.matmul(a, b), a * b)


def test_a_resident_array_above_the_buffer_limit_is_refused(device):
    column = gemm_ext.to_device(np.ones((int((device.buffer_limit / 4) ** 0.5) + 1, 1), np.float32))
    with pytest.raises(MemoryError, match=f"buffers end at {device.buffer_limit} bytes; pass NumPy arrays"):
        column @ column.T
    assert_equal(column.T @ column, np.float32([[column.size]]))


def test_packed_panels_stay_within_the_buffer_limit(device, alter_device, rng):
    a, b = map(gemm_ext.to_device, random_pair(rng, 130, 900, 130, np.float16))
    tiles = tuple(row for row in device.algorithms if row.name == "tiles_64x64")
    alter_device(buffer_limit=300_000, algorithms=tiles)  # the operands fit, but not once widened
    check_matmul(a, b)


def test_a_broadcast_k_is_cut_to_fit_32_bits(device, alter_device):
    alter_device(
        bandwidth=1e18,
        algorithms=tuple(
            dataclasses.replace(x, rates=dict.fromkeys(x.rates, 1e18)) for x in device.algorithms
        ),
    )
    x = np.broadcast_to(True, 2**33)
    assert gemm_ext.explain(x, x).schedule.block[-2] < 2**32


def test_a_resident_symmetric_result_is_mirrored_within_its_own_buffer(device, rng):
    x = random(rng, (300, 20), np.float32)
    with gemm_ext.config(memory_limit=40_000):
        out = gemm_ext.to_device(np.empty((300, 300), np.float32))
        assert gemm_ext.explain(x, x.T, out).blocks > 1
        gemm_ext.matmul(x, x.T, out)
    assert_product(out, x, x.T)
    assert_same_bits(out, out.T)


def test_one_dispatch_permutes_any_number_of_axes(device, rng):
    x, axes = random(rng, (2,) * 15, np.int16), rng.permutation(15)
    assert_equal(gemm_ext.transpose(gemm_ext.to_device(x), axes), x.transpose(axes))


@pytest.mark.parametrize("start", [1, 2, 3])
def test_bytes_come_back_from_any_offset(device, rng, start):
    memory = random(rng, 20, np.int8)
    assert_equal(resident(memory[start:-2])[0], memory[start:-2])


def test_a_buffer_is_reused_only_when_its_last_view_has_gone(device, backend):
    layout = Layout.dense((12_345,), dtypes.FLOAT32)
    backend.release_memory()
    first = backend.empty(layout)
    buffer, window = first.buffer.buffer, first[(slice(5),)]
    del first
    second = backend.empty(layout)
    assert second.buffer.buffer is not buffer
    del window
    assert backend.empty(layout).buffer.buffer is buffer


def test_a_buffer_that_dies_in_a_cycle_can_be_used_again(device, backend):
    x = np.arange(54_321, dtype=np.float32)
    backend.release_memory()
    cycle = [backend.empty(layout_of(x))]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert_equal(gemm_ext.to_device(x), x)


@pytest.mark.methods("kahan")
def test_k_is_cut_before_the_last_tile_is(device):
    depth = 2**34  # beyond what any of these devices can count
    a, b = np.broadcast_to(np.float32(1), (16, depth)), np.broadcast_to(np.float32(1), (depth, 16))
    m, k, n = gemm_ext.explain(a, b).schedule.block
    assert (m, n) == (16, 16) and k < depth


@pytest.mark.devices("cpu")
@given(shape=array_shapes(min_dims=0, max_dims=4), data=st.data())
def test_host_copies_take_any_run_of_any_layout(shape, data):
    base = np.arange(np.prod(shape), dtype=">i4").reshape(shape)
    array = base[(*(slice(None, None, data.draw(st.sampled_from([1, -1, 2]))) for _ in shape), ...)].T
    start = data.draw(st.integers(0, array.size - 1))
    flat = np.empty(data.draw(st.integers(1, array.size - start)), np.float32)
    run, expected = slice(start, start + flat.size), array.flatten()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(host_copy, "SMALLEST_SHARE", 8)
        host_copy.gather(array, start, flat)
        assert (flat == expected[run]).all()
        host_copy.scatter(array, start, -flat)
    expected[run] *= -1
    assert (array.flatten() == expected).all()
