"""What only the CUDA back end has: wide results, residues, a memory pool, and tables for other cards."""

import numpy as np
import pytest

import gemm_ext
from checks import assert_equal, assert_product, assert_same_bits, check_matmul
from gemm_ext import dtypes, operands, plan
from gemm_ext.backends.cuda import cards
from gemm_ext.blocking import Residence
from gemm_ext.cli.families import EVERYDAY, HOSTILE
from gemm_ext.hardware import WIDENING
from gemm_ext.layout import Layout
from gemm_ext.settings import METHODS, Settings
from samples import cast_pair, random, random_pair

on_cuda = pytest.mark.devices("cuda")

CARDS = {
    "T4": cards.Card("T4", 75, 40, 16 << 30, 1.59e9, 320e9),
    "A100": cards.Card("A100", 80, 108, 40 << 30, 1.41e9, 1555e9),
    "RTX 4090": cards.Card("RTX 4090", 89, 128, 24 << 30, 2.52e9, 1008e9),
    "H200": cards.Card("H200", 90, 132, 140 << 30, 1.98e9, 4800e9),
    "unknown": cards.Card("unknown", 150, 200, 32 << 30, 2.5e9, 1800e9),
}


def algorithm_on(card, m, k, n, dtype, method="auto"):
    a, b = Layout.dense((m, k), np.dtype(dtype)), Layout.dense((k, n), np.dtype(dtype))
    problem, device = operands.describe(operands.MATMUL, a, b, None, None), cards.describe(0, CARDS[card])
    return plan.on_device(problem, Residence(True, True, True), device, Settings(method=method), "").algorithm


@pytest.mark.parametrize("card", CARDS)
def test_every_card_takes_every_type_and_method(card):
    names = {algorithm_on(card, 4096, 4096, 4096, x, method) for x in dtypes.NUMERIC for method in METHODS}
    on_main_loop = {name for name in names if name.startswith(("split", "tensor")) or "residues" in name}
    assert bool(on_main_loop) == (card != "T4")
    assert all(name.endswith(cards.MMA_SYNC) == (card != "H200") for name in on_main_loop)
    assert card != "T4" or not any(name.startswith("mma") for name in names)


def test_slow_float64_units_are_avoided():
    assert algorithm_on("RTX 4090", 1024, 1024, 1024, "float64").startswith("residues")
    assert algorithm_on("H200", 1024, 1024, 1024, "float64").startswith("mma")
    assert not algorithm_on("RTX 4090", 100_000, 64, 64, "float32").startswith("mma")


@pytest.fixture
def only(device, alter_device):
    """Leaves the planner no choice but the rows of one name."""
    rows = device.algorithms
    return lambda name: alter_device(algorithms=tuple(row for row in rows if row.name == name))


def names_of(device, dtype, method, prefix=""):
    """Of the rows that can serve: those of `prefix`, if the card has any."""
    names = [row.name for row in device.algorithms_for(np.dtype(dtype), method)]
    return [name for name in names if name.startswith(prefix)] or names


@on_cuda
@pytest.mark.dtypes(*dtypes.HALVES)
def test_halves_give_a_true_float32_result_unwidened(device, only, dtype, rng):
    a, b = random_pair(rng, 150, 300, 140, dtype)
    subnormal = (a.astype(np.float64) * 2.0 ** (-18 if dtype == np.float16 else -129)).astype(dtype)
    spread = (a.astype(np.float64) * 2.0 ** rng.integers(-20, 12, a.shape)).astype(dtype)
    large = (b.astype(np.float64) * (1 if dtype == np.float16 else 2.0**100)).astype(dtype)
    for name in names_of(device, dtype, WIDENING):
        only(name)
        depth = min(300, device.algorithms[0].max_k)
        for x, y in (a, b), (subnormal, large), (spread, np.eye(300, dtype=dtype)), (abs(a), abs(b)):
            x, y = x[:, :depth], y[:depth]
            assert gemm_ext.explain(x, y, dtype=np.float32).problem.operand_dtype == dtype
            c = gemm_ext.matmul(x, y, dtype=np.float32)
            assert_product(c, x.astype(np.float32), y.astype(np.float32), note=name)


@on_cuda
@pytest.mark.parametrize("shape", [(130, 300, 270), (3, 140_000, 5)])
def test_int8_gives_int32(device, only, rng, shape):
    a, b = random_pair(rng, *shape, np.int8)
    a[0], b[:, 0] = -128, -128  # the long sum wraps
    expected = a.astype(np.int32) @ b.astype(np.int32)
    assert_equal(gemm_ext.matmul(a, b, dtype=np.int32), expected)
    for name in names_of(device, np.int8, WIDENING):
        only(name)
        assert_equal(gemm_ext.matmul(a, np.asfortranarray(b), dtype=np.int32), expected)
        with gemm_ext.config(memory_limit=1 << 20):
            assert_equal(gemm_ext.matmul(a, b, dtype=np.int32), expected)


@on_cuda
@pytest.mark.methods("auto", "exact")
@pytest.mark.dtypes("int32", "int64", "float64")
def test_residues_beyond_the_depth_of_an_int32_sum(case, device, only, dtype, rng):
    a, b = random_pair(rng, 3, 270_000, 5, dtype)
    for name in names_of(device, dtype, case.method, ("residues", "exact-residues")):
        only(name)
        check_matmul(a, b)
        check_matmul(np.full_like(a, -127), np.full_like(b, 127))


@on_cuda
@pytest.mark.methods("exact")
@pytest.mark.dtypes("float32", "float64", "complex64")
def test_a_few_wide_lines_are_redone_exactly(device, only, dtype, rng):
    a, b = random_pair(rng, 3000, 40, 70, dtype)
    info = np.finfo(dtype)
    a[7, :2], a[2999, 5] = (info.max / 64, info.smallest_subnormal), np.inf
    with gemm_ext.config(device="cpu"):
        expected = gemm_ext.matmul(a, b)
    for name in names_of(device, dtype, "exact", "exact-residues"):
        only(name)
        assert_same_bits(gemm_ext.matmul(a, b), expected)
        assert_same_bits(gemm_ext.matmul(b.T, a.T), expected.T)


@on_cuda
@pytest.mark.methods("auto", "exact")
@pytest.mark.dtypes("int32", "float32", "float64", "complex64")
@pytest.mark.parametrize("limit", [None, 48 << 20])
def test_the_pool_gives_no_more_than_the_plan_says(backend, device, dtype, rng, limit):
    a, b = (gemm_ext.to_device(x) for x in random_pair(rng, 2048, 2048, 2048, dtype))
    out = gemm_ext.to_device(random(rng, (2048, 2048), dtype))
    with gemm_ext.config(memory_limit=limit):
        planned = gemm_ext.explain(a, b, out).schedule.memory
        gemm_ext.release_memory()
        before = backend.pool_usage().used
        gemm_ext.matmul(a, b, out)
        backend.wait()
    small_blocks = 4 << 20  # are rounded up, and kept for reuse
    assert backend.pool_usage().peak_used - before <= planned + 4 * small_blocks
    assert planned <= (limit or np.inf)


@on_cuda
def test_float32_takes_half_as_much_again_as_its_operands(backend, device):
    x = gemm_ext.to_device(np.ones((4096, 4096), np.float32))
    y, out = gemm_ext.transpose(x), gemm_ext.transpose(x)
    gemm_ext.release_memory()
    before = backend.pool_usage().used
    gemm_ext.matmul(x, y, out)
    assert backend.pool_usage().peak_used - before <= 1.51 * 2 * 4 * x.size
    gemm_ext.release_memory()
    assert backend.pool_usage().used == before


@on_cuda
@pytest.mark.dtypes("float64", "complex128")
@pytest.mark.parametrize("family", [*EVERYDAY, *HOSTILE], ids=lambda family: family.__name__)
def test_residues_keep_their_share_of_the_bound_at_any_depth(device, alter_device, dtype, rng, family):
    rows = [row for row in device.algorithms_for(dtype, "auto") if row.name.startswith("residues")]
    alter_device(algorithms=tuple(rows[:1]) or device.algorithms)
    check_matmul(*cast_pair(rng, family(rng, 70, 24, 90), dtype))


@on_cuda
@pytest.mark.parametrize("name", ["float32", "float64", "bfloat16"])
def test_a_product_can_be_recorded_in_a_graph(device, torch, name):
    a, b = torch.randint(-2, 3, (2, 4096, 4096), device="cuda").to(getattr(torch, name))
    gemm_ext.matmul(a, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        c = gemm_ext.matmul(a, b)
    a.neg_()
    graph.replay()
    assert torch.equal(c, (a.double() @ b.double()).to(c.dtype))
