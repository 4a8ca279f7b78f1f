"""Dense bool products, which go to NumPy's loop because it stops at the first true term."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import gemm_ext
from checks import assert_equal
from gemm_ext import early_exit

pytestmark = pytest.mark.devices("cpu")

SHAPES = [(128, 128, 128), (256, 256, 256), (40, 50_000, 40), (11, 9000, 151)]


def takes_shortcut(a, b, **options):
    plan = gemm_ext.explain(a, b, **options)
    return early_exit.REASON in str(plan) and plan.is_numpy_call


@pytest.mark.parametrize("name", ["auto", "cpu"])
@pytest.mark.parametrize("size", SHAPES, ids=str)
@pytest.mark.parametrize(("density", "expected"), [(1, True), (0.99, True), (0.001, False), (0, False)])
def test_only_dense_operands_take_the_shortcut(name, size, density, expected, rng):
    a, b = rng.random(size[:2]) < density, rng.random(size[1:]) < density
    assert takes_shortcut(a, b, device=name) == expected
    assert_equal(gemm_ext.matmul(a, b, device=name), a @ b)


def test_dense_rows_among_empty_ones_do_not_take_it():
    a, b = np.ones((256, 4000), bool), np.ones((4000, 256), bool)
    assert takes_shortcut(a, b, device="cpu")
    a[::2] = False
    assert not takes_shortcut(a, b, device="cpu")


@pytest.mark.parametrize("line", [0, 1, 300, 511])
def test_in_a_large_product_one_empty_line_is_found(line):
    full, gapped = np.ones((2, 512, 512), bool)
    assert takes_shortcut(gapped, full, device="cpu")
    gapped[line] = False
    assert not takes_shortcut(gapped, full, device="cpu")
    assert not takes_shortcut(full, gapped.T, device="cpu")


def test_dense_operands_whose_terms_never_meet_do_not_take_it():
    a, b = np.ones((256, 4000), bool), np.ones((4000, 256), bool)
    a[:, ::2] = b[1::2] = False
    assert not takes_shortcut(a, b, device="cpu")


def test_entries_that_the_sample_misses_are_still_computed():
    a, b = np.ones((128, 4000), bool), np.ones((4000, 128), bool)
    a[0], b[:, 1] = False, False
    a[0, -1] = b[-1, 1] = True
    b[-1, 2] = False
    assert takes_shortcut(a, b, device="cpu")
    out = np.zeros((128, 128), bool)
    assert_equal(gemm_ext.matmul(a, b, out, device="cpu"), a @ b)
    assert not out[0, 2] and out[0, 1]


@pytest.mark.devices("cuda", "metal", "wgpu")
def test_a_named_gpu_does_the_work_even_so(device):
    a = np.ones((128, 4000), bool)
    assert gemm_ext.explain(a, a.copy().T).device is device
    assert gemm_ext.explain(gemm_ext.to_device(a), a.T, device="auto").device is device


@given(
    mutually_broadcastable_shapes(num_shapes=2, max_dims=2, max_side=3),
    st.sampled_from(["matmul", "matvec", "vecmat"]),
    st.sampled_from([1, 20, 70, 700]),
    st.sampled_from([0.01, 0.5, 1]),
)
def test_stacks_and_vectors_of_any_density(stacks, name, side, density):
    rng, k = np.random.default_rng(side), 600
    cores = {"matmul": ((side, k), (k, 40)), "matvec": ((side, k), (k,)), "vecmat": ((k,), (k, side))}[name]
    a, b = (rng.random(x + y) < density for x, y in zip(stacks.input_shapes, cores, strict=True))
    assert_equal(getattr(gemm_ext, name)(a, b), getattr(np, name)(a, b))
