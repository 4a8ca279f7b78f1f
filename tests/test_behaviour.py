"""Shapes, types, memory layouts and errors are those of `numpy.matmul`."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import gemm_ext
from checks import assert_equal, assert_same_bits, check_matmul
from gemm_ext import dtypes
from samples import LAYOUTS, laid_out, poison, random, sized, whole

SHAPES = [
    ((5,), (5,)),
    ((5,), (5, 3)),
    ((4, 5), (5,)),
    ((5,), (2, 3, 5, 4)),
    ((2, 3, 4, 5), (5,)),
    ((1, 1), (1, 1)),
    ((7, 1), (1, 9)),
    ((2, 1, 4, 5), (3, 5, 6)),
    ((2, 1, 2, 1, 2, 1, 3, 4), (2, 1, 2, 1, 2, 4, 3)),
    ((4, 2, 3, 1, 5), (3, 5, 6)),
    ((0,), (0,)),
    ((0, 5), (5, 3)),
    ((4, 5), (5, 0)),
    ((4, 0), (0, 3)),
    ((0, 4, 5), (5, 3)),
    ((3, 2, 0), (3, 0, 3)),
]
MISMATCHES = [
    ((3,), (4,)),
    ((2, 3), (2, 3)),
    ((), (1,)),
    ((1, 1), ()),
    ((5, 3, 1), (3, 1, 4)),
    ((2, 0), (1, 2)),
]

host_and_resident = pytest.mark.parametrize("place", [np.asarray, gemm_ext.to_device])


@host_and_resident
def test_shapes_and_broadcasting(device, rng, place):
    for left, right in SHAPES:
        a, b = whole(rng, left), whole(rng, right)
        assert_equal(gemm_ext.matmul(place(a), place(b)), a @ b)
        out = place(poison((a @ b).shape, a.dtype))
        assert gemm_ext.matmul(place(a), place(b), out) is out
        assert_equal(out, a @ b)


def test_everyday_sizes(device, dtype, rng):
    side = sized(device, 256, 96)
    for *stack, m, k, n in (60, 60, 60), (64, 64, 64), (side, side, side), (1, 101, 255), (3, 32, 48, 40):
        check_matmul(random(rng, (*stack, m, k), dtype), random(rng, (*stack, k, n), dtype))
    ones = np.ones((64, 64), dtype)
    assert_equal(gemm_ext.matmul(np.eye(64, dtype=dtype), ones), ones)


def test_results_are_ordinary_arrays_or_scalars(device, dtype):
    x = np.ones((3, 3), dtype)
    c = gemm_ext.matmul(x.T, x.copy())
    assert type(c) is np.ndarray
    assert c.flags.writeable and c.flags.aligned and c.flags.c_contiguous
    assert type(gemm_ext.matmul(x[0], x[1])) is dtype.type


@host_and_resident
def test_promotion(device, rng, place):
    types = [x for x in dtypes.NUMERIC if x != dtypes.BFLOAT16]
    a, b = (rng.integers(-100, 100, shape) * (rng.random(shape) < 0.5) for shape in ((3, 1), (1, 4)))
    left, right = ([(x.astype(t), place(x.astype(t))) for t in types] for x in (a, b))
    results = [
        (gemm_ext.matmul(x, y), host_x @ host_y)
        for (host_x, x), (host_y, y) in itertools.product(left, right)
        if device.algorithms_for(np.result_type(host_x, host_y), "auto")
    ]
    assert results
    for actual, expected in results:
        assert_equal(actual, expected)


@pytest.mark.dtypes("bfloat16", "float32")
@pytest.mark.parametrize(
    ("other", "result"),
    [("bfloat16", "bfloat16"), ("int8", "bfloat16"), ("float16", "float32"), ("float32", "float32")],
)
def test_promotion_with_bfloat16(device, other, result):
    a, b = np.ones((2, 3), "bfloat16"), np.ones((3, 2), other)
    assert_equal(gemm_ext.matmul(a, b), np.full((2, 2), 3, result))
    assert_equal(gemm_ext.matmul(b.T, a.T), np.full((2, 2), 3, result))


@host_and_resident
def test_dtype_is_the_type_of_the_arithmetic(device, place):
    conversions = [("int8", "int32"), ("float16", "float32"), ("bool", "float32"), ("float64", "float32")]
    for given, requested in conversions:
        if device.algorithms_for(np.dtype(requested), "auto"):
            a, b = np.full((2, 9), 100 + 2**-20).astype(given), np.full((9, 3), 101).astype(given)
            assert_equal(
                gemm_ext.matmul(place(a), place(b), dtype=requested), np.matmul(a, b, dtype=requested)
            )


@host_and_resident
@pytest.mark.parametrize("out_type", ["float16", "float64", "complex64"])
def test_the_result_is_cast_into_out(device, rng, place, out_type):
    a, b = random(rng, (9, 1), np.float32), random(rng, (1, 7), np.float32)
    out = place(poison((9, 7), out_type))
    assert_equal(gemm_ext.matmul(place(a), place(b), out=out), (a @ b).astype(out_type))


def test_operands_are_broadcast_up_to_out(device, rng):
    a, b = whole(rng, (4, 5)), whole(rng, (1, 5, 3))
    out = poison((2, 3, 4, 3), np.float32)
    assert gemm_ext.matmul(a, b, out=(out,)) is out
    assert_equal(out, np.broadcast_to(a @ b, out.shape))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strided_operands_and_out(device, rng, layout):
    a, b = whole(rng, (2, 67, 70)), whole(rng, (70, 35))
    out, expected = (laid_out(x, layout) for x in (poison((2, 67, 35), a.dtype), a @ b))
    gemm_ext.matmul(laid_out(a, layout), laid_out(b, layout), out)
    assert_equal(out.base, expected.base)


def unaligned(x):
    memory = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    memory[...] = x
    return memory


def field_of_a_record(x):
    records = np.zeros(x.shape, [("flag", np.uint8), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


def byte_swapped(x):
    return x.astype(x.dtype.newbyteorder())


@pytest.mark.dtypes(*(x for x in dtypes.NUMERIC if x.itemsize > 1 and x != dtypes.BFLOAT16))
@pytest.mark.parametrize("store", [unaligned, field_of_a_record, byte_swapped])
def test_awkward_memory(device, dtype, rng, store):
    a, b = whole(rng, (33, 70), dtype), whole(rng, (70, 18), dtype)
    assert_equal(gemm_ext.matmul(store(a), store(b)), a @ b)
    out = store(poison((33, 18), dtype))
    assert_equal(gemm_ext.matmul(a, b, out).astype(dtype), a @ b)
    assert_equal(gemm_ext.to_device(store(a)), a)


def test_zero_strides_read_only_arrays_and_lists(device, rng):
    row, column = whole(rng, 70), whole(rng, (70, 1))
    a, b = np.broadcast_to(row, (3, 9, 70)), np.broadcast_to(column, (70, 8))
    assert_equal(gemm_ext.matmul(a, b), a @ b)
    assert_equal(gemm_ext.matmul(b.T, b), b.T @ b)
    assert_equal(gemm_ext.matmul(row.tolist(), [*column], dtype=np.float32), row @ column)


@pytest.mark.dtypes("bool")
def test_any_byte_but_zero_is_true(device):
    a, b = np.uint8([[2, 0], [128, 255], [0, 0]]).view(bool), np.uint8([[128], [1]]).view(bool)
    assert_same_bits(gemm_ext.matmul(a, b), np.array([[True], [True], [False]]))


@pytest.mark.parametrize("limit", [None, "64 KiB"])
def test_out_may_overlap_the_operands(device, rng, limit):
    memory = whole(rng, (150, 100))
    a, b, out = memory[:100], memory[50:][::-1], memory[25:125]
    expected = a @ b
    with gemm_ext.config(memory_limit=limit):
        assert_equal(gemm_ext.matmul(a, b, out), expected)


def test_operands_are_left_unchanged(device, dtype, rng):
    a, b = random(rng, (70, 70), dtype), random(rng, (70, 70), dtype)
    for place in np.array, gemm_ext.to_device:
        x, y = place(a), place(b)
        gemm_ext.matmul(x, y)
        assert_same_bits(x, a)
        assert_same_bits(y, b)


@pytest.mark.parametrize(("left", "right"), MISMATCHES, ids=str)
def test_mismatched_shapes_are_named(device, left, right):
    with pytest.raises(ValueError) as refusal:
        gemm_ext.matmul(np.ones(left, np.float32), np.ones(right, np.float32))
    assert f"{left} and {right}" in str(refusal.value)


@pytest.mark.parametrize(
    ("out", "options", "error"),
    [
        (np.zeros((2, 3), np.float32), {}, ValueError),
        (np.zeros(2, np.float32), {}, ValueError),
        (np.broadcast_to(np.float32(0), (2, 2)), {}, ValueError),
        (np.zeros((2, 2), np.int32), {}, TypeError),
        (np.zeros((2, 2), np.float32), {"dtype": np.int32}, TypeError),
        (np.zeros((2, 2), np.float32), {"dtype": "no type"}, TypeError),
        ([[0.0, 0.0], [0.0, 0.0]], {}, TypeError),
    ],
)
def test_a_refused_call_raises_as_numpy_does_and_leaves_out_untouched(device, out, options, error):
    x = np.ones((2, 2), np.float32)
    for matmul in np.matmul, gemm_ext.matmul:
        with pytest.raises(error):
            matmul(x, x, out, **options)
    assert not np.any(out)


@pytest.mark.parametrize("x", [np.array(["a"]), np.zeros(1, "timedelta64[s]"), np.zeros(1, "V2")], ids=repr)
def test_types_without_a_product_raise_type_error(device, x):
    with pytest.raises(TypeError):
        gemm_ext.matmul(x, x)


@pytest.mark.parametrize("scalar", [Fraction(1, 3), 10**30, np.longdouble(1) / 3], ids=repr)
def test_types_that_only_numpy_has_get_its_answer(scalar):
    x = np.full((3, 3), scalar)
    assert_equal(gemm_ext.matmul(x, x), x @ x)
    assert gemm_ext.matmul(x[0], x[0]) == x[0] @ x[0]
    assert_equal(gemm_ext.transpose(x[:2]), x[:2].T)


@pytest.mark.devices("cuda", "metal", "wgpu")
def test_a_gpu_refuses_objects(device):
    x = np.full((2, 2), Fraction(1, 3))
    with pytest.raises(gemm_ext.DeviceError, match=r'object is not available.*device="cpu"'):
        gemm_ext.matmul(x, x)
    with pytest.raises(gemm_ext.DeviceError, match=r'object is not available.*device="cpu"'):
        gemm_ext.transpose(x)


def test_objects_times_a_resident_array_get_numpys_answer(device):
    x, ones = np.full((2, 2), Fraction(1, 3)), np.ones((2, 2), np.int32)
    c = gemm_ext.matmul(gemm_ext.to_device(ones), x, device="auto")
    assert type(c) is np.ndarray
    assert_equal(c, ones @ x)


def test_a_plain_subclass_comes_back_as_itself(device, rng):
    class Tagged(np.ndarray):
        pass

    a, b = whole(rng, (3, 4)), whole(rng, (4, 2))
    c = gemm_ext.matmul(a, b.view(Tagged))
    assert type(c) is Tagged
    assert_equal(c, a @ b)


def test_arrays_with_a_product_of_their_own_keep_it():
    class Tropical(np.ndarray):
        def __matmul__(self, other):
            return (np.asarray(self)[:, :, None] + np.asarray(other)).min(1)

    class Symbolic:
        def __array_ufunc__(self, ufunc, method, *inputs):
            return ufunc.__name__

    x = np.arange(4.0).reshape(2, 2)
    assert gemm_ext.matmul(x, Symbolic()) == "matmul"
    masked = np.ma.masked_equal(x, 1)
    assert_equal(gemm_ext.matmul(masked, x).mask, np.matmul(masked, x).mask)
    for special in masked, x.view(Tropical):
        with pytest.raises(gemm_ext.DeviceError, match="left to NumPy"):
            gemm_ext.matmul(special, x, method="exact")
