"""`to_device`, `Array`, and its side of DLPack."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gemm_ext
from checks import assert_equal, assert_same_bits
from gemm_ext import dtypes, to_device
from samples import LAYOUTS, laid_out, poison, random, whole

gpus = pytest.mark.devices("cuda", "metal", "wgpu")


def test_every_type_makes_the_round_trip(device, rng):
    for dtype in dtypes.NUMERIC:
        for shape in (), (0, 3), (7,), (2, 5, 3):
            x = random(rng, shape, dtype)
            array = to_device(x)
            assert (array.shape, array.dtype, array.ndim, array.size) == (shape, dtype, x.ndim, x.size)
            assert array.device is device
            assert_same_bits(array, x)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_to_device_takes_a_copy_of_any_layout(device, rng, layout):
    x = random(rng, (3, 20, 30), np.float32)
    source = laid_out(x, layout)
    array = to_device(source)
    source[...] = 0
    assert_equal(array, x)


@gpus
def test_a_round_trip_of_many_staging_buffers(device):
    x = np.arange(6000 * 4001, dtype=np.uint32).reshape(6000, 4001)[:, ::-1]
    x = x[:500] if device.software else x
    assert np.array_equal(to_device(x), x)


@gpus
def test_transfers_of_odd_sizes_in_both_directions_at_once(device):
    """They wrap around the staging memory at ever different places, while earlier ones are on the link."""
    values = np.arange(1 << (18 if device.software else 25), dtype=np.uint32)

    def work(seed):
        rng = np.random.default_rng(seed)
        for _ in range(4):
            parts = [
                values[i : i + int(values.size**power)] for i, power in enumerate(rng.uniform(0.6, 1, 4))
            ]
            for part, array in zip(parts, [to_device(x, device) for x in parts], strict=True):
                assert np.array_equal(array, part)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))


def test_to_device_moves_an_array_only_if_it_must(device):
    array = to_device(np.float32([1, 2]))
    assert to_device(array) is array
    assert to_device(array, "auto") is array
    assert to_device(array, "cpu").device.name == "cpu"
    assert_equal(to_device(to_device(array, "cpu")), array)


def test_to_device_refuses_objects(device):
    with pytest.raises(TypeError, match="object"):
        to_device([None])


def test_transposed_views(device, rng):
    x = random(rng, (2, 3, 4), np.float32)
    assert_equal(to_device(x).T, x.T)
    assert_equal(to_device(x).mT, x.mT)
    with pytest.raises(ValueError, match="2 dimensions"):
        _ = to_device(x[0, 0]).mT


def test_a_host_operand_follows_a_resident_one(device, rng):
    a, b = whole(rng, (9, 70)), whole(rng, (70, 5))
    x, y = to_device(a), to_device(b)
    with gemm_ext.config(device="auto"):
        assert gemm_ext.explain(a, y).device is device
        for c in x @ y, a @ y, x @ b, (y.T @ x.T).T:
            assert type(c) is gemm_ext.Array and c.device is device
            assert_equal(c, a @ b)


def test_out_may_live_elsewhere_than_the_operands(device, rng):
    a, b = whole(rng, (9, 70)), whole(rng, (70, 5))
    for name in "auto", "cpu":
        host, resident = poison((9, 5), a.dtype), to_device(poison((9, 5), a.dtype))
        assert_equal(gemm_ext.matmul(to_device(a), to_device(b), host, device=name), a @ b)
        assert_equal(gemm_ext.matmul(a, b, resident, device=name), a @ b)


def test_a_result_stays_with_its_operands_when_another_device_works(device):
    x = to_device(np.float64([[1 + 2**-40]]))
    for name in "auto", "cpu":
        c = gemm_ext.matmul(x, [[1.0]], device=name)
        assert c.device is device
        assert_equal(c, x)


def test_a_chain_of_queued_products_runs_in_order(device, rng):
    permutation = np.eye(100, dtype=np.float32)[rng.permutation(100)]
    step, x = to_device(permutation), to_device(np.eye(100, dtype=np.float32))
    for _ in range(15):
        gemm_ext.matmul(step, x @ step, out=x)
        gemm_ext.matmul(x, step, out=x)
    assert_equal(x, np.linalg.matrix_power(permutation, 45))


@gpus
def test_a_broadcast_array_cannot_be_out(device):
    x = np.ones((4, 4), np.float32)
    with pytest.raises(ValueError, match="broadcast"):
        gemm_ext.matmul(x, x, out=to_device(np.broadcast_to(x[0], x.shape)))


@gpus
def test_leaving_a_gpu_takes_a_copy(device):
    array = to_device(np.float32([1.5]))
    assert_equal(np.asarray(array, np.float64), np.float64([1.5]))
    assert repr(array) == f"Array(shape=(1,), dtype=float32, device='{device.name}')"
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(array, copy=False)


def test_dlpack_shares_memory_and_keeps_it_alive(rng):
    x = random(rng, (3, 4), np.float32)
    array = to_device(x, "cpu")
    shared = np.from_dlpack(array.T)
    assert np.shares_memory(shared, np.asarray(array))
    assert not np.shares_memory(np.from_dlpack(array, copy=True), shared)
    del array
    gc.collect()
    to_device(poison(x.shape, x.dtype), "cpu")
    assert_equal(shared, x.T)


@pytest.mark.devices("cuda")
def test_dlpack_brings_a_cuda_array_to_the_host_only_by_a_copy(device):
    array = to_device(np.float32([1, 2]))
    assert_equal(np.from_dlpack(array, device="cpu"), array)
    with pytest.raises(BufferError):
        np.from_dlpack(array, device="cpu", copy=False)


@pytest.mark.devices("metal", "wgpu")
def test_dlpack_is_refused_where_it_has_no_meaning(device):
    with pytest.raises(BufferError, match=r"numpy.asarray"):
        np.from_dlpack(to_device(np.float32([1])))
