"""The public functions other than `matmul`."""

import doctest
import importlib
import itertools
import pkgutil
import subprocess
import sys

import numpy as np
import pytest

import gemm_ext
from checks import assert_equal, assert_same_bits
from samples import LAYOUTS, laid_out, poison, random, resident, whole


@pytest.mark.dtypes("int32", "float32", "complex64", "complex128")
@pytest.mark.parametrize("place", [np.asarray, gemm_ext.to_device])
@pytest.mark.parametrize("name", ["matvec", "vecmat"])
def test_vector_products_are_numpys(device, dtype, rng, name, place):
    def sample(shape):
        return whole(rng, shape, dtype) * dtype.type(1 + 2j if dtype.kind == "c" else 1)

    ours, theirs = getattr(gemm_ext, name), getattr(np, name)
    for vectors, stack in ((), ()), ((4,), ()), ((), (3,)), ((3,), (3,)), ((2, 1), (3,)), ((0,), ()):
        x, a = sample((*vectors, 70)), sample((*stack, 5, 70))
        operands = (a, x) if name == "matvec" else (x, a.mT)
        expected = theirs(*operands)
        assert_equal(ours(*map(place, operands)), expected)
        assert_equal(ours(*map(place, operands), out=place(poison(expected.shape, dtype))), expected)
    with pytest.raises(ValueError, match=name):
        ours(x[:, 0], x[:, 0])


def test_transpose_keeps_every_bit(device, dtype, rng):
    for shape in (1, 1), (32, 32), (31, 65), (130, 3):
        x = rng.integers(0, 2 if dtype.kind == "b" else 256, (*shape, dtype.itemsize), np.uint8)
        x = x.view(dtype)[..., 0]
        result = gemm_ext.transpose(x)
        assert_same_bits(result, x.T)
        assert result.flags.c_contiguous and not np.shares_memory(result, x)
        assert_same_bits(gemm_ext.transpose(gemm_ext.to_device(x)), x.T)


@pytest.mark.parametrize("shape", [(), (5,), (3, 0, 2), (3, 34, 35), (2, 3, 1, 4)], ids=str)
def test_transpose_takes_any_order_of_axes(device, rng, shape):
    x = random(rng, shape, np.float32)
    on_device = gemm_ext.to_device(x)
    for axes in None, *itertools.permutations(range(-x.ndim, 0)):
        assert_equal(gemm_ext.transpose(x, axes), np.transpose(x, axes))
        assert_equal(gemm_ext.transpose(on_device, axes), np.transpose(x, axes))


def test_transpose_of_many_axes_that_cannot_be_merged(device, rng):
    x = random(rng, (2, 3) * 5, np.float32)
    assert_equal(gemm_ext.transpose(gemm_ext.to_device(x)), x.T)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_transpose_of_strided_memory(device, rng, layout):
    x = laid_out(random(rng, (2, 70, 45), np.float32), layout)
    assert_equal(gemm_ext.transpose(resident(x)[0], (0, 2, 1)), x.mT)
    with gemm_ext.config(memory_limit=x.nbytes // 2):
        assert_equal(gemm_ext.transpose(x), x.T)


def test_transpose_of_an_array_is_a_new_array_where_it_lives(device, rng):
    x = gemm_ext.to_device(random(rng, (4, 6), np.float32))
    for name in "auto", "cpu":
        result = gemm_ext.transpose(x, device=name)
        assert (result.device, result._data.strides) == (device, (16, 4))
        assert_equal(result, np.asarray(x).T)


@pytest.mark.parametrize("axes", [(0,), (0, 0), (0, 2)], ids=str)
def test_transpose_refuses_wrong_axes(axes):
    with pytest.raises(ValueError, match="ax"):
        gemm_ext.transpose(np.ones((2, 2)), axes)


def test_explain_names_the_plan_and_computes_nothing(device):
    a, b, out = (np.broadcast_to(np.float32(1), shape) for shape in ((30, 40), (40, 50), (30, 50)))
    out = out.copy()
    plan = gemm_ext.explain(a, b, out)
    assert plan.device is device
    assert plan.algorithm in [x.name for x in device.algorithms_for(out.dtype, "auto")]
    assert all(x in str(plan) for x in ("30 x 40 by 40 x 50", device.name, plan.algorithm, "because"))
    assert (out == 1).all()


def test_devices_lists_each_one_by_a_name_that_finds_it(device):
    listed = gemm_ext.devices()
    assert device in listed and listed[-1].name == "cpu"
    assert device.description and device.memory > 0
    assert gemm_ext.to_device([1], device.name).device is device


@pytest.mark.parametrize("name", ["cuda:99", "metal:99", "wgpu:99"])
def test_an_absent_device_raises(name):
    with pytest.raises(gemm_ext.DeviceError, match=name.partition(":")[0]):
        gemm_ext.matmul([1.0], [1.0], device=name)


def test_profile_times_each_repeat():
    calls = []
    timing = gemm_ext.profile(lambda: calls.append(None), warmup=2, repeats=3)
    assert len(calls) == 5
    assert [timing.min_ms, timing.median_ms] == sorted(timing.samples_ms)[:-1]
    with pytest.raises(ValueError, match="repeats"):
        gemm_ext.profile(list, repeats=0)


@pytest.mark.devices("cuda", "metal", "wgpu")
def test_profile_waits_for_the_device(device, intercept):
    events = []
    intercept("wait", lambda: events.append("wait"))
    gemm_ext.profile(lambda: events.append("call"), warmup=0, repeats=2)
    assert [event for event, _ in itertools.groupby(events)] == ["wait", *["call", "wait"] * 2]


def test_arrays_outlive_release_memory(device, rng):
    a = whole(rng, (70, 70))
    x = gemm_ext.to_device(a)
    square = x @ x
    gemm_ext.release_memory()
    assert_equal(square @ a, a @ a @ a)


def test_importing_and_a_small_product_start_no_gpu_and_no_optional_library():
    script = """
import sys, gemm_ext
gemm_ext.matmul([[1.0]], [[2.0]])
names = "torch", "cupy", "jax", "dask", "tqdm", "wgpu"
print([name for name in names if name in sys.modules], gemm_ext.backends.started())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[] []"


def test_docstring_examples():
    names = [x.name for x in pkgutil.iter_modules(gemm_ext.__path__, "gemm_ext.") if "._" not in x.name]
    names = set(names) - {
        "gemm_ext.dask",
        "gemm_ext.torch",
    }  # they need their libraries, and have their own tests
    results = [doctest.testmod(importlib.import_module(name), extraglobs={"np": np}) for name in names]
    failed, attempted = np.sum(results, 0)
    assert attempted and not failed
