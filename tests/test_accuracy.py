"""The accuracy contract, promise by promise. `assert_product` holds every result to the first three."""

import ml_dtypes
import numpy as np
import pytest

import gemm_ext
import peers
from cases import depth_for
from checks import assert_equal, assert_product, assert_same_bits, check_matmul, is_flushed, scaled_errors
from gemm_ext import dtypes
from gemm_ext.cli.families import EVERYDAY, HOSTILE, normal
from oracle import Truth, unit_roundoff, widened
from samples import cast_pair, laid_out, random, random_pair, sized

pytestmark = pytest.mark.dtypes(*dtypes.FLOATING)
each_family = pytest.mark.parametrize("family", EVERYDAY + HOSTILE)
SAMPLING_NOISE = 1.1


@pytest.fixture
def peer(case, import_optional, lacking):
    def on_cuda(a, b):
        torch = import_optional("torch")
        if not torch.cuda.is_available():
            lacking("torch", "this PyTorch has no CUDA, so there is no cuBLAS to compare with")
        return peers.cublas(torch, a, b)

    return on_cuda if case.family == "cuda" else peers.sequential_sum


def errors(c, truth):
    """The largest e, and the Frobenius error in units of u."""
    frobenius = np.linalg.norm(truth.error(c)) / (np.linalg.norm(truth.high) or 1)
    return np.array([scaled_errors(c, truth).max(), frobenius / unit_roundoff(truth.dtype)])


@each_family
def test_error_bound_on_each_family(device, dtype, alter_device, family, rng):
    a, b = cast_pair(rng, family(rng, *sized(device, (136, 200, 72), (40, 100, 24))), dtype)
    truth = Truth(a, b)
    for row in device.algorithms_for(dtype, "auto"):
        if depth_for(row, truth.k) == truth.k:
            alter_device(algorithms=(row,))
            check_matmul(a, b, truth=truth)


@each_family
def test_error_bound_across_blocks(device, dtype, family, rng):
    a, b = cast_pair(rng, family(rng, 40, 1000, 24), dtype)
    with gemm_ext.config(memory_limit=b.nbytes * 4):
        check_matmul(a, b)


@each_family
def test_no_worse_than_the_peer(device, dtype, alter_device, peer, family, rng):
    a, b = cast_pair(rng, family(rng, 256, sized(device, 1024, 256), 256), dtype)
    truth = Truth(a, b)
    # Rows with a thin tile are for matrix-vector products and small batches, which this promise is not about.
    wide = [x for x in device.algorithms_for(dtype, "auto") if min(x.tile[0], x.tile[2]) >= 32]
    allowed = floor = np.array([32, 4])
    for rows in [device.algorithms, *((x,) for x in wide if depth_for(x, truth.k) == truth.k)]:
        alter_device(algorithms=rows)
        c = check_matmul(a, b, truth=truth)
        if truth.is_finite and np.isfinite(c).all():
            ours = errors(c, truth)
            if (ours > floor).any() and allowed is floor:
                allowed = np.maximum(floor, errors(peer(a, b), truth))
            if (ours > SAMPLING_NOISE * allowed).any():
                pytest.fail(f"[e, Frobenius] is {ours}, above {allowed}\n{gemm_ext.explain(a, b)}", False)


@pytest.mark.devices("cuda")
@pytest.mark.dtypes("float32")
def test_float32_has_half_the_error_of_cublas(device, peer, rng):
    a, b = cast_pair(rng, normal(rng, 1024, 4096, 1024), np.float32)
    truth = Truth(a, b)
    ours, theirs = (errors(c, truth)[1] for c in (gemm_ext.matmul(a, b), peer(a, b)))
    assert ours <= theirs / 2, gemm_ext.explain(a, b)


@pytest.mark.dtypes(*dtypes.HALVES)
def test_halves_stay_within_two_roundings_at_any_k(device, algorithm, dtype):
    # Equal terms make the roundings of a long sum lean one way.
    k = depth_for(algorithm, sized(device, 2**21, 2**19) + 1)
    check_matmul(np.full((2, k), 0.1, dtype), np.full((k, 2), 0.11, dtype))


@pytest.mark.dtypes(*dtypes.HALVES)
def test_halves_are_rounded_once_across_blocks(device, dtype):
    a, b = np.full((4, 20_000), 0.1, dtype), np.full((20_000, 4), 0.11, dtype)
    with gemm_ext.config(memory_limit=a.nbytes // 4):
        assert gemm_ext.explain(a, b).schedule.block[-2] < 20_000
        check_matmul(a, b)


def test_an_entry_whose_terms_are_all_zero_is_zero(algorithm, dtype, rng):
    a, b = random_pair(rng, 70, depth_for(algorithm, 130), 50, dtype)
    a[::2, ::2] = b[1::2, ::3] = 0
    assert not check_matmul(a, b)[::2, ::3].any()


@pytest.mark.parametrize("count", [1, 6, 400])
def test_nan_and_infinities_reach_their_entries_and_no_others(algorithm, dtype, rng, count):
    for spoilt in (0,), (1,), (0, 1):
        pair = random_pair(rng, 140, depth_for(algorithm, 100), 70, dtype)
        for x in pair:
            x[rng.random(x.shape) < 0.2] = 0
        for side in spoilt:
            values = rng.choice([np.inf, -np.inf, np.nan], count, p=[0.45, 0.45, 0.1])
            pair[side].flat[rng.integers(pair[side].size, size=count)] = values
        check_matmul(*pair)


def test_subnormal_input_counts(algorithm, dtype, rng):
    info = ml_dtypes.finfo(dtype)
    a, b = map(widened, random_pair(rng, 70, depth_for(algorithm, 70), 70, dtype))
    a, b = (a * float(info.smallest_normal) / 8).astype(dtype), (b * float(info.max) / 1024).astype(dtype)
    assert check_matmul(a, b).any()
    assert check_matmul(b.T, a.T).any()


@pytest.mark.parametrize("reach", [0, 0.1, 1], ids=["ordinary", "wide", "whole_range"])
def test_selecting_returns_the_other_operands_values(algorithm, dtype, rng, reach):
    info, k = ml_dtypes.finfo(dtype), depth_for(algorithm, 150)
    exponents = (reach * rng.integers(info.minexp - info.nmant, info.maxexp - 3, (k, 70))).round()
    x = (widened(random(rng, (k, 70), dtype)) * 2.0**exponents).astype(dtype)
    for chosen in np.arange(k), rng.permutation(k), rng.integers(k, size=33):
        selector = np.eye(k, dtype=dtype)[chosen]
        for c in gemm_ext.matmul(selector, x), gemm_ext.matmul(x.T, selector.T).T:
            assert_equal(np.where(is_flushed(c, x[chosen]), x[chosen], c), x[chosen])


@pytest.mark.parametrize("share", [0, 0.25, 0.5], ids=["one_side_small", "uneven", "even"])
def test_whole_numbers_are_exact(algorithm, dtype, rng, share):
    bits = min(ml_dtypes.finfo(dtype).nmant, 52) - 1
    k = depth_for(algorithm, 100)
    a, b = (rng.uniform(-1, 1, (70, k)) * 2 ** (bits * x) for x in (share, 1 - share))
    # Two terms to each sum leave the most bits for the numbers themselves.
    a = np.where(rng.permuted(np.arange(a.size).reshape(a.shape) % k < 2, axis=1), a, 0)
    a, b = a.round().astype(dtype), b.round().astype(dtype)
    expected = (widened(a) @ widened(b).T).astype(dtype)
    assert_equal(gemm_ext.matmul(a, b.T), expected)
    assert_equal(gemm_ext.matmul(b, a.T), expected.T)


@pytest.mark.parametrize("layout", ["rows", "columns", "strided", "reversed"])
@pytest.mark.parametrize("limit", [None, 0.5], ids=["whole", "blocks"])
def test_a_product_with_the_transposed_view_is_symmetric(device, dtype, rng, layout, limit):
    m = sized(device, 300, 150)
    x = laid_out(random(rng, (m, 70), dtype), layout)
    with gemm_ext.config(memory_limit=limit and max(int(limit * m * m * dtype.itemsize), 200_000)):
        c = gemm_ext.matmul(x, x.T)
        assert_product(c, x, x.T)
    assert_same_bits(c, c.T)
