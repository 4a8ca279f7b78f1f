"""`gemm_ext.torch.matmul`: the operator, its gradients, and the compiler."""

import doctest
import importlib

import numpy as np
import pytest

import gemm_ext
from checks import assert_equal, assert_same_bits
from oracle import rounded_once
from samples import random, whole

pytestmark = pytest.mark.devices("cpu", "cuda")

SHAPES = [
    ((4, 5), (5, 6)),
    ((5,), (5,)),
    ((5,), (5, 6)),
    ((4, 5), (5,)),
    ((5,), (2, 3, 5, 6)),
    ((2, 3, 4, 5), (5,)),
    ((2, 3, 4, 5), (5, 6)),
    ((4, 5), (3, 5, 6)),
    ((3, 4, 5), (3, 5, 6)),
    ((2, 1, 4, 5), (3, 5, 6)),
    ((1, 3, 1, 4, 5), (2, 3, 2, 5, 1)),
    ((1, 4, 5), (1, 5, 6)),
    ((0, 4, 5), (5, 6)),
    ((4, 0), (0, 6)),
]


@pytest.fixture
def matmul(torch):
    return importlib.import_module("gemm_ext.torch").matmul


@pytest.fixture
def leaf(torch, case):
    return lambda x: torch.from_numpy(np.array(x, order="K")).to(case.family).requires_grad_()


def outcome(torch, function, leaves):
    """The result and the gradients, for a gradient from above that is of whole numbers."""
    result = function(*leaves)
    above = (torch.arange(result.numel(), device=result.device) % 3).reshape(result.shape).to(result.dtype)
    gradients = torch.autograd.grad(result, leaves, above * (1 + 2j if above.is_complex() else 1))
    return [x.detach().resolve_conj().cpu().numpy() for x in (result, *gradients)]


def assert_as_torch(torch, function, reference, leaves):
    for ours, theirs in zip(outcome(torch, function, leaves), outcome(torch, reference, leaves), strict=True):
        assert_equal(ours, theirs)


@pytest.mark.parametrize("kind", ["float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("order", "CF")
def test_values_and_gradients_are_torchs(torch, matmul, leaf, rng, kind, order):
    def sample(shape):
        x = whole(rng, shape, kind) + (1j * whole(rng, shape) if kind == "complex64" else 0)
        return leaf(x.mT.copy().mT if order == "F" and x.ndim > 1 else x)

    for shapes in SHAPES:
        assert_as_torch(torch, matmul, torch.matmul, list(map(sample, shapes)))


@pytest.mark.parametrize("kind", ["float64", "complex128"])
def test_second_derivatives(torch, matmul, leaf, rng, kind):
    leaves = leaf(random(rng, (2, 1, 2, 3), kind)), leaf(random(rng, (2, 3, 2), kind))
    assert torch.autograd.gradgradcheck(matmul, leaves, fast_mode=True)


def test_only_the_wanted_gradient_is_computed_and_by_this_library(torch, matmul, leaf, rng, monkeypatch):
    x, weight = leaf(whole(rng, (7, 3, 4))).detach(), leaf(whole(rng, (5, 4)))
    product, shapes = gemm_ext.matmul, []

    def recording(a, b, **options):
        shapes.append((a.shape, b.shape))
        return product(a, b, **options)

    monkeypatch.setattr(gemm_ext, "matmul", recording)
    (gradient,) = torch.autograd.grad(matmul(x, weight.T).sum(), weight)
    assert shapes == [((7, 3, 4), (4, 5)), ((5, 21), (21, 4))]
    assert gradient.stride() == weight.stride()


def test_the_method_in_force_holds_for_the_gradients(torch, matmul, leaf, rng):
    a, b, above = (random(rng, (40, 40), np.float32) for _ in range(3))
    leaves = leaf(a), leaf(b)
    with gemm_ext.config(method="exact"):
        c = matmul(*leaves)
    gradients = torch.autograd.grad(c, leaves, leaf(above).detach())
    for gradient, operands in zip(gradients, ((above, b.T), (a.T, above)), strict=True):
        assert_same_bits(gradient.cpu().numpy(), rounded_once(*operands))


def test_the_operator_is_registered_correctly(torch, matmul, leaf, rng):
    for left, right in ((2, 1, 4, 5), (3, 5, 6)), ((5,), (5,)):
        arguments = leaf(whole(rng, left[::-1]).T), leaf(whole(rng, right)), None, None
        assert set(torch.library.opcheck(torch.ops.gemm_ext.matmul, arguments).values()) == {"SUCCESS"}


def test_a_compiled_model_is_one_graph_for_any_batch(torch, matmul, leaf, rng, case):
    def model(product):
        return lambda x, first, second: product(product(x, first.T).relu(), second)

    # On the CPU, Inductor would need a C++ compiler, and much time, for the parts that are not ours.
    backend = "inductor" if case.family == "cuda" else "aot_eager"
    compiled = torch.compile(model(matmul), fullgraph=True, dynamic=True, backend=backend)
    weights = leaf(whole(rng, (7, 5)) - 1), leaf(whole(rng, (7,)))
    for stance, batch in ("default", 3), ("fail_on_recompile", 9):
        with torch.compiler.set_stance(stance):
            assert_as_torch(torch, compiled, model(torch.matmul), [leaf(whole(rng, (batch, 4, 5))), *weights])


def test_operands_that_do_not_match_are_refused(torch, matmul, leaf):
    x = leaf(np.ones((2, 3), np.float32))
    with pytest.raises(RuntimeError, match=r"float32.*float64"):
        matmul(x, x.T.double())
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2, 3\)"):
        matmul(x, x)


@pytest.mark.devices("cpu")
def test_docstring_example(torch):
    failed, attempted = doctest.testmod(gemm_ext.torch)
    assert attempted and not failed
