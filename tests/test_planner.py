"""The choice of device, algorithm and blocks, on devices that exist only as tables."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemm_ext
from gemm_ext import backends, blocking, launch, placement
from gemm_ext.dtypes import FLOAT16, FLOAT32
from gemm_ext.hardware import Algorithm, Device, Link
from gemm_ext.layout import Layout
from gemm_ext.settings import METHODS
from gemm_ext.view import View

PLAIN = Algorithm(
    "plain", dict.fromkeys((FLOAT16, FLOAT32), 40e12), METHODS, (64, 16, 64), 200, latency=5e-6, splits_k=True
)
FAST = Algorithm(
    "fast", {FLOAT32: 200e12}, tile=(128, 64, 128), slots=100, latency=30e-6, operand_scratch=1, min_k=64
)
GPU = Device("cuda:0", "imaginary", 1 << 36, 1 << 35, 3e12, (PLAIN, FAST), Link(25e9, 15e9, 50e-6))
CPU = Device(
    "cpu", "imaginary", 1 << 36, 1 << 30, 50e9, (Algorithm("numpy", {FLOAT32: 5e11, np.dtype(float): 2e11}),)
)


@pytest.fixture(autouse=True)
def install(monkeypatch):
    """Makes the given GPUs the only ones. Their back ends can do nothing, so planning must not need them."""

    def put(*devices):
        found = {
            family: [Mock([], device=x) for x in devices if x.name.startswith(family)] or "absent"
            for family in backends.GPU_FAMILIES
        }
        monkeypatch.setattr(backends, "_found", found)
        placement.plan_call.cache_clear()

    monkeypatch.setattr(backends.CPU, "device", CPU)
    put(GPU)
    yield put
    placement.plan_call.cache_clear()


def operand(shape, dtype=FLOAT32, on=None):
    """An array with the layout of a dense one, and no memory behind it."""
    layout = Layout.dense(shape, np.dtype(dtype))
    if on:
        return gemm_ext.Array(View(None, id(shape), *layout), backends.named(on))
    return np.lib.stride_tricks.as_strided(np.empty(1, dtype), shape, layout.strides)


def plan_for(m, k, n, dtype=FLOAT32, on=None, **options):
    left, right = (m, k), (k, n)
    return gemm_ext.explain(operand(left, dtype, on), operand(right, dtype, on), **options)


@pytest.mark.parametrize(
    ("size", "name"),
    [((2, 2, 2), "cpu"), ((128, 128, 128), "cpu"), ((30_000, 30_000, 1), "cpu"), ((4096,) * 3, "cuda:0")],
)
def test_host_arrays_go_where_the_product_ends_soonest(size, name):
    assert plan_for(*size).device.name == name


def test_the_reasoning_shows_both_estimates():
    text = str(plan_for(4096, 4096, 4096))
    assert "estimate for cuda:0" in text and "estimate for cpu" in text and "copies" in text


def test_a_small_product_looks_for_no_gpu():
    backends._found.clear()
    plan_for(64, 64, 64)
    assert not backends._found


def test_auto_takes_the_first_family_with_real_hardware(install):
    metal, wgpu = replace(GPU, name="metal:0"), replace(GPU, name="wgpu:0")
    for present, chosen in ((wgpu, metal, GPU), GPU), ((wgpu, metal), metal), ((wgpu,), wgpu), ((), CPU):
        install(*present)
        assert plan_for(4096, 4096, 4096).device is chosen
    install(replace(wgpu, software=True))
    assert plan_for(4096, 4096, 4096).device is CPU
    assert plan_for(2, 2, 2, device="wgpu").device.software


def test_a_type_or_method_that_one_device_lacks_goes_to_the_other():
    assert plan_for(4096, 4096, 4096, float).device is CPU
    assert plan_for(2, 2, 2, float, on="cuda").device is CPU
    assert plan_for(2, 2, 2, method="tiled").device is GPU


def test_operands_decide_among_gpus(install):
    install(GPU, second := replace(GPU, name="cuda:1"))
    assert plan_for(2, 2, 2, on="cuda:1").device is second
    assert plan_for(2, 2, 2, on="cuda:1", device="cuda").device is second
    x, y = operand((2, 2), on="cuda:0"), operand((2, 2), on="cuda:1")
    with pytest.raises(gemm_ext.DeviceError, match="two GPUs, cuda:0 and cuda:1"):
        gemm_ext.matmul(x, y, out=x)


@pytest.mark.parametrize(
    ("size", "name"), [((4096,) * 3, "fast"), ((64, 64, 64), "plain"), ((8192, 63, 8192), "plain")]
)
def test_the_cheapest_algorithm_that_takes_the_depth(size, name):
    assert plan_for(*size, on="cuda").algorithm == name


def test_k_is_cut_into_parts_only_to_fill_the_device_or_to_keep_halves_accurate():
    assert plan_for(16, 65536, 16, on="cuda").schedule.step.k_parts > 1
    assert plan_for(4096, 4096, 4096, on="cuda", method="tiled").schedule.step.k_parts == 1
    assert plan_for(1024, 4 * Algorithm.longest_half_sum, 1024, FLOAT16, "cuda").schedule.step.k_parts >= 4


def test_copies_of_large_host_arrays_overlap_the_arithmetic():
    assert plan_for(8192, 8192, 8192).blocks > 1
    assert plan_for(8192, 8192, 8192, on="cuda").only_launch


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_long_product_has_short_steps(device):
    assert plan_for(200_000, 200_000, 200_000, device=device).schedule.step.seconds <= blocking.LONGEST_STEP


def test_single_rows_that_meet_the_same_matrix_are_multiplied_together():
    plan = gemm_ext.explain(operand((4096, 256, 1, 100), on="cuda"), operand((256, 100, 100), on="cuda"))
    assert (plan.only_launch.count, plan.only_launch.m) == (256, 4096)


def test_a_stack_times_one_matrix_is_one_tall_product():
    single = gemm_ext.explain(operand((7, 5, 3, 4), on="cuda"), operand((4, 6), on="cuda")).only_launch
    assert (single.batch, single.m, single.k, single.n) == ((), 7 * 5 * 3, 4, 6)


@pytest.mark.parametrize("size", [(300, 260, 200), (9000, 8000, 1000), (1000, 8000, 9000), (16384,) * 3])
def test_a_limit_of_a_quarter_of_the_data_does_not_cut_slivers(size):
    m, k, n = size
    with gemm_ext.config(memory_limit=m * k + k * n + m * n):
        assert plan_for(*size, device="cuda").blocks < 200


def test_the_last_block_of_k_is_not_too_short_for_the_algorithm(install):
    install(replace(GPU, algorithms=(replace(PLAIN, rates={FLOAT32: 1e9}), FAST)))
    for k in range(1025, 1500, 32):
        with gemm_ext.config(memory_limit="700 KiB"):
            plan = plan_for(128, k, 128, device="cuda")
        depth = plan.schedule.block[blocking.K]
        assert depth < k
        assert plan.schedule.step.algorithm.min_k <= (k % depth or depth)


@given(
    stack=st.lists(st.integers(1, 3), max_size=6),
    size=st.tuples(*[st.integers(1, 1500)] * 3),
    limit=st.integers(18, 26).map(lambda bits: 1 << bits),
    symmetric=st.booleans(),
    method=st.sampled_from(["auto", "kahan", "exact"]),
)
def test_blocks_fit_and_cover_each_term_once(install, stack, size, limit, symmetric, method):
    install(replace(GPU, algorithms=(replace(PLAIN, rates={FLOAT32: 1e11}), FAST)))
    m, k, n = size[0], size[1], size[0 if symmetric else 2]
    a = operand((*stack, m, k))
    with gemm_ext.config(device="cuda", method=method, memory_limit=limit):
        plan = gemm_ext.explain(a, a.mT if symmetric else operand((k, n)))
    *batch_block, block_m, block_k, block_n = plan.schedule.block
    assert plan.schedule.memory <= limit
    assert sum(x > 1 for x in batch_block) <= launch.MAX_BATCH_AXES
    assert method != "exact" or block_k == k

    # How far along k each block of the result has come.
    reached = np.zeros((*stack, -(-m // block_m), -(-n // block_n)), int)
    steps = list(blocking.steps(plan.problem, plan.schedule.block))
    for step in steps:
        (*batch, rows, columns), terms = step.c, range(k)[step.a[-1]]
        assert (step.a[:-1], step.b) == ((*batch, rows), (*batch, step.a[-1], columns))
        assert (step.opens, step.closes) == (terms.start == 0, terms.stop == k)
        assert plan.schedule.step.algorithm.min_k <= len(terms)
        place = (*batch, rows.start // block_m, columns.start // block_n)
        assert (reached[place] == terms.start).all()
        reached[place] = terms.stop
    everything = np.full_like(reached, k)
    assert (reached == (np.triu(everything) if plan.problem.symmetric else everything)).all()
    assert len(steps) == plan.blocks
