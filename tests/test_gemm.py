"""`gemm`: alpha * a @ b + beta * c, with the scaling fused and as a second pass."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import gemm_ext
from checks import assert_equal, assert_same_bits, peak_host_bytes
from gemm_ext import dtypes, transfers
from gemm_ext.view import View
from samples import LAYOUTS, laid_out, poison, random, resident, whole
from test_pipeline import LIMIT, NUMPY_BUFFER_BYTES, raising_at

on_gpus = pytest.mark.devices("cuda", "metal", "wgpu")
everywhere = pytest.mark.parametrize("place", [np.asarray, gemm_ext.to_device])


@pytest.fixture
def fused(device, backend, alter_device, monkeypatch):
    """The scalings that reach the back end. A GPU that cannot fuse follows the launch with NumPy."""
    multiply, is_native, seen = type(backend).multiply, device.fuses_scaling, []

    def fusing(self, launch, a, b, c, scaling=None):
        if scaling is None:
            return multiply(self, launch, a, b, c)
        assert not (launch.accumulate or launch.symmetric)
        seen.append(scaling)
        return (multiply if is_native else follow_with_numpy)(self, launch, a, b, c, scaling)

    monkeypatch.setattr(type(backend), "multiply", fusing)
    alter_device(fuses_scaling=device.link is not None)
    return seen


@pytest.fixture(params=["fused", "second pass"])
def each_way(request, device, alter_device):
    if request.param == "fused":
        request.getfixturevalue("fused")
    else:
        alter_device(fuses_scaling=False)


def follow_with_numpy(backend, launch, a, b, c, scaling):
    def window(name, view, core):
        steps = (*(getattr(axis, name) for axis in launch.batch), *getattr(launch, f"{name}_strides"))
        shape = (*(axis.size for axis in launch.batch), *core)
        strides = tuple(step * launch.dtype.itemsize for step in steps)
        return View(view.buffer, view.address, shape, strides, view.dtype)

    def read(*arguments):
        return transfers.to_host(backend, window(*arguments)).astype(dtypes.accumulator(launch.dtype))

    m, k, n = launch.m, launch.k, launch.n
    total = scaling.alpha * (read("a", a, (m, k)) @ read("b", b, (k, n)))
    if scaling.addend is not None:
        assert scaling.addend.dtype == c.dtype
        total += scaling.beta * read("addend", scaling.addend, (m, n))
    backend.copy(backend.upload(total, c.dtype), window("c", c, (m, n)))


def triple(rng, m=70, k=50, n=90, dtype=np.float32):
    return whole(rng, (m, k), dtype), whole(rng, (k, n), dtype), whole(rng, (m, n), dtype)


@everywhere
def test_every_type(each_way, dtype, rng, place):
    a, b, c = (
        triple(rng, 33, 5, 20, dtype)
        if dtype in dtypes.FLOATING
        else (random(rng, shape, dtype) for shape in ((33, 5), (5, 20), (33, 20)))
    )
    alpha, beta = {"b": (True, True), "c": (2 - 1j, 3j), "u": (2, 3)}.get(dtype.kind, (2, -3))
    expected = (alpha * (a @ b) + beta * c).astype(dtype)
    assert_equal(gemm_ext.gemm(*map(place, (a, b, c)), alpha=alpha, beta=beta), expected)
    assert_equal(gemm_ext.gemm(place(a), place(b), alpha=alpha), (alpha * (a @ b)).astype(dtype))


@pytest.mark.dtypes("float16", "float32", "complex64", "float64")
def test_each_algorithm_scales(algorithm, dtype, rng):
    a, b, c = triple(rng, 150, min(max(70, algorithm.min_k), algorithm.max_k), 140, dtype)
    x, y, z = map(gemm_ext.to_device, (a, b, c))
    expected = (0.5 * (a.astype(complex) @ b) - 2 * c).real.astype(dtype)
    assert_equal(gemm_ext.gemm(x, y, z, alpha=0.5, beta=-2, out=z), expected)


@everywhere
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 7), (7, 6)),
        ((4, 5, 7), (7, 6)),
        ((4, 1, 5, 7), (3, 7, 6)),
        ((4, 3, 1, 7), (3, 7, 6)),
        ((7,), (3, 7, 6)),
        ((3, 5, 7), (7,)),
        ((7,), (7,)),
        ((5, 0), (0, 6)),
        ((0, 7), (7, 6)),
    ],
    ids=str,
)
def test_c_is_broadcast_along_any_axes(each_way, rng, left, right, place):
    a, b = whole(rng, left), whole(rng, right)
    full = np.shape(a @ b)
    for shape in {(), full[1:], *itertools.product(*((1, size) for size in full))}:
        c = whole(rng, shape)
        assert_equal(gemm_ext.gemm(*map(place, (a, b, c)), alpha=2, beta=3), 2 * a @ b + 3 * c)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_c_and_out_of_any_layout(each_way, rng, layout):
    a, b, c = triple(rng)
    expected = laid_out(2 * a @ b - c, layout)
    for is_out in False, True:
        out, base = resident(laid_out(c, layout))
        addend = out if is_out else resident(laid_out(c, layout))[0]
        gemm_ext.gemm(gemm_ext.to_device(a), gemm_ext.to_device(b), addend, alpha=2, beta=-1, out=out)
        assert_equal(base, expected.base)


@everywhere
def test_c_is_not_read_if_beta_is_zero(each_way, rng, place):
    a, b, c = triple(rng)
    out = place(poison(c.shape, c.dtype))
    assert_equal(gemm_ext.gemm(place(a), place(b), out, alpha=2), 2 * a @ b)
    assert gemm_ext.gemm(place(a), place(b), out, alpha=2, beta=0.0, out=out) is out
    assert_equal(out, 2 * a @ b)


@everywhere
def test_infinities_follow_the_formula(each_way, rng, place):
    a, b, c = triple(rng)
    a[0, 0], c[1, 1], c[2, 2] = np.inf, -np.inf, np.nan
    for alpha in 0, 2:
        assert_equal(gemm_ext.gemm(*map(place, (a, b, c)), alpha=alpha, beta=1), alpha * (a @ b) + c)


@everywhere
def test_out_may_overlap_anything(each_way, rng, place):
    a = whole(rng, (70, 70))
    x = place(a.copy())
    assert_equal(gemm_ext.gemm(place(a), place(a), x.T, beta=2, out=x), a @ a + 2 * a.T)
    x = place(a.copy())
    assert_equal(gemm_ext.gemm(x, x, x, alpha=3, beta=2, out=x), 3 * a @ a + 2 * a)


@pytest.mark.dtypes(*dtypes.HALVES)
@everywhere
def test_halves_are_rounded_once(each_way, dtype, place):
    # The product, 2^22 + 1, is beyond the precision of both types and the range of float16.
    a, b = np.full((40, 2), [2048, 1]).astype(dtype), np.full((30, 2), [2048, 1]).astype(dtype).T
    c = np.full(30, 4096).astype(dtype)
    result = gemm_ext.gemm(*map(place, (a, b, c)), alpha=1, beta=-1024)
    assert_equal(result, np.ones((40, 30), dtype))


@pytest.mark.parametrize("limit", [None, LIMIT])
@everywhere
def test_a_symmetric_product_with_any_c(each_way, rng, place, limit):
    a, c = whole(rng, (300, 40), np.int16), whole(rng, (300, 300))
    x, noisy = place(a), place(random(rng, (300, 40), np.float32))
    with gemm_ext.config(memory_limit=limit):
        assert_equal(gemm_ext.gemm(x, x.T, place(c), alpha=2, beta=3), 2 * a @ a.T + 3 * c)
        result = np.asarray(gemm_ext.gemm(noisy, noisy.T, place(c + c.T), alpha=0.3, beta=0.7))
    assert_same_bits(result, result.T)


@pytest.mark.parametrize("residence", list(itertools.product("hd", repeat=3)), ids="".join)
@pytest.mark.parametrize("sides", [(500, 20, 300), (9, 20_001, 7)], ids=str)
def test_blocks_wherever_the_arrays_are(each_way, allocations, rng, residence, sides):
    a, b, c = triple(rng, *sides)
    arrays = a.astype(np.int16), c.astype(np.float16), poison(c.shape, np.float32)
    x, z, out = (gemm_ext.to_device(x) if at == "d" else x for x, at in zip(arrays, residence, strict=True))
    allocations.clear()
    with gemm_ext.config(memory_limit=LIMIT):
        gemm_ext.gemm(x, b, z, alpha=2, beta=3, out=out)
    assert max(allocations, default=0) <= LIMIT
    assert_equal(out, 2 * a @ b + 3 * c)


def test_the_second_pass_needs_no_second_result(rng):
    a, b, c = triple(rng, 600, 4, 500)
    out = np.empty_like(c)
    with gemm_ext.config(device="cpu", memory_limit=LIMIT):
        peak = peak_host_bytes(lambda: gemm_ext.gemm(a, b, c, alpha=2, beta=3, out=out))
    assert peak <= LIMIT + NUMPY_BUFFER_BYTES


@everywhere
@pytest.mark.parametrize("step", ["empty", "upload", "multiply", "download"])
@pytest.mark.parametrize(("operand", "count"), [("float32", 0), ("int16", 1), ("int16", 3)])
def test_a_retry_adds_c_once(each_way, intercept, rng, step, place, operand, count):
    a, b, c = triple(rng, 600, 130, 50)
    x, y, out = place(a.astype(operand)), place(b), place(c.copy())
    fail, failing = raising_at(count, MemoryError), [True]
    intercept(step, lambda *_: failing and fail())
    with gemm_ext.config(memory_limit=LIMIT):
        gemm_ext.gemm(x, y, out, alpha=2, beta=3, out=out)
    failing.clear()
    assert_equal(out, 2 * a @ b + 3 * c)


@on_gpus
def test_a_device_that_fuses_adds_in_place_in_one_launch(fused, rng):
    a, b, c = triple(rng)
    x, y, z = map(gemm_ext.to_device, (a, b, c))
    gemm_ext.gemm(x, y, z, alpha=2, beta=3, out=z)
    assert [(s.alpha, s.beta, s.addend.address) for s in fused] == [(2, 3, z._data.address)]
    assert_equal(gemm_ext.gemm(a, b, c[0], beta=1), a @ b + c[0])
    assert len(fused) == 2


@pytest.mark.dtypes("float16", "float32", "float64")
@everywhere
def test_exact_gives_the_same_bits_wherever_the_arrays_are(each_way, dtype, rng, place):
    a, b, c = (random(rng, shape, dtype) for shape in ((20, 30), (30, 10), (20, 10)))
    options = {"alpha": 0.3, "beta": -0.7, "method": "exact"}
    result = gemm_ext.gemm(*map(place, (a, b, c)), device="auto", **options)
    assert_same_bits(result, gemm_ext.gemm(a, b, c, device="cpu", **options))


@pytest.mark.parametrize(
    ("operands", "addend", "alpha"),
    [
        ("float32", "float32", 0.5),
        ("float32", "float32", np.float64(0.5)),
        ("float32", "float64", 2),
        ("float32", ">f4", 1j),
        ("float16", "int8", np.array(2, np.float32)),
        ("int8", "int8", 2),
        ("int8", "uint8", 2),
        ("int32", "int32", 0.5),
        ("bool", "bool", 1),
        ("longdouble", "float32", 2),
        ("object", "int8", Fraction(1, 3)),
    ],
    ids=str,
)
def test_the_type_is_that_of_numpys_formula(rng, operands, addend, alpha):
    (a, b, _), c = triple(rng, 3, 4, 5, operands), whole(rng, (5,), addend)
    assert_equal(gemm_ext.gemm(a, b, c, alpha=alpha, beta=1), alpha * a @ b + 1 * c)


def test_dtype_and_a_wider_out(each_way):
    a, c = np.full((2, 1), 1 + 2**-10), np.full((2, 2), 2.0**-20)
    out = gemm_ext.gemm(a, a.T.copy(), c, beta=1, dtype=np.float16, out=np.empty((2, 2), np.float32))
    assert_equal(out, np.full((2, 2), 1 + 2**-9, np.float32))


def test_masked_arrays_are_left_to_numpy():
    c = np.ma.array(np.ones((2, 2)), mask=np.eye(2))
    assert gemm_ext.gemm(np.eye(2), np.eye(2), c, beta=2).tolist() == [[None, 2], [2, None]]


@pytest.mark.parametrize(
    ("error", "text", "arguments"),
    [
        (ValueError, "no c", {"beta": 1}),
        (ValueError, r"\(3,\).*\(2, 2\)", {"c": np.ones(3, np.int8)}),
        (ValueError, "broadcast", {"c": np.ones((1, 2, 2), np.int8), "beta": 1}),
        (TypeError, "alpha", {"alpha": [1, 2]}),
        (TypeError, "beta", {"beta": "1"}),
        (TypeError, "cast", {"alpha": 0.5}),
        (TypeError, "cast", {"alpha": 0.5, "dtype": np.int8}),
        (OverflowError, "300", {"alpha": 300}),
    ],
)
def test_a_refused_call_leaves_out_untouched(device, error, text, arguments):
    a, out = np.ones((2, 2), np.int8), np.zeros((2, 2), np.int8)
    with pytest.raises(error, match=text):
        gemm_ext.gemm(a, a, out=out, **arguments)
    assert not out.any()
