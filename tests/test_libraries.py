"""Like in, like out: arrays of PyTorch, CuPy and JAX. No device is named, so each runs where it lives."""

import numpy as np
import pytest

import gemm_ext
from checks import assert_equal, assert_product, assert_same_bits
from gemm_ext import dtypes
from gemm_ext.view import address_of
from samples import poison, random, random_pair, whole

pytestmark = pytest.mark.devices("cpu", "cuda")
on_cuda = pytest.mark.devices("cuda")


@pytest.fixture
def tensor(torch, case):
    """Makes a tensor, on the device under test, of a NumPy array."""

    def convert(x):
        if x.dtype == dtypes.BFLOAT16:
            return convert(x.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(x.copy()).to(case.family)

    return convert


def values_of(tensor):
    tensor = tensor.cpu()
    if str(tensor.dtype) == "torch.bfloat16":
        return tensor.float().numpy().astype(dtypes.BFLOAT16)
    return tensor.numpy()


def test_tensors_of_every_type(torch, tensor, rng):
    for dtype in dtypes.NUMERIC:
        a, b = random_pair(rng, 70, 80, 30, dtype)
        x, y = tensor(a), tensor(b)
        c = gemm_ext.matmul(x, y)
        assert (type(c), c.dtype, c.device) == (torch.Tensor, x.dtype, x.device)
        assert_product(values_of(c), a, b)


def test_views_of_tensors(torch, tensor, rng):
    host = whole(rng, (3, 141, 141))
    x = tensor(host)
    for left, right in [
        (np.s_[0, 1:, 1:], np.s_[1, 1:, 3:]),
        (np.s_[:, ::2, ::2], np.s_[0, ::2, 5]),
        (np.s_[0, 0], np.s_[1, :, 0]),
        (np.s_[0, :0], np.s_[1]),
        (np.s_[0, :, :0], np.s_[1, :0]),
    ]:
        assert_equal(values_of(gemm_ext.matmul(x[left], x[right])), host[left] @ host[right])
    assert_equal(values_of(gemm_ext.matmul(x.mT, x[0].expand(3, -1, -1))), host.mT @ host[0])
    assert_equal(values_of(gemm_ext.transpose(x, (2, 0, 1))), host.transpose(2, 0, 1))


def test_lazily_conjugated_and_negated_tensors(torch, tensor, rng):
    z = whole(rng, (5, 5), np.complex64) + 1j * whole(rng, (5, 5))
    x = tensor(z)
    assert_equal(values_of(gemm_ext.matmul(x.conj(), x)), z.conj() @ z)
    assert_equal(values_of(gemm_ext.matmul(x.conj().imag, x.real)), -z.imag @ z.real)
    with pytest.raises(TypeError, match="out"):
        gemm_ext.matmul(x, x, out=x.conj())


def test_a_tensor_as_out(torch, tensor, rng):
    a = whole(rng, (70, 70))
    x, memory, expected = tensor(a), tensor(poison((70, 140), a.dtype)), poison((70, 140), a.dtype)
    expected[:, ::2] = a @ a
    gemm_ext.matmul(x, x, out=memory[:, ::2])
    assert_equal(values_of(memory), expected)
    assert gemm_ext.matmul(x, x, out=x) is x
    assert_equal(values_of(x), a @ a)


def test_a_numpy_operand_follows_a_tensor(torch, tensor, rng):
    a, b = whole(rng, (9, 70)), whole(rng, (70, 5))
    for c in gemm_ext.matmul(a, tensor(b)), gemm_ext.matmul(tensor(a), b, device="cpu"):
        assert c.device == tensor(a).device
        assert_equal(values_of(c), a @ b)


def test_a_tensor_that_needs_a_gradient_is_refused(torch, tensor):
    x = tensor(np.ones((2, 2), np.float32)).requires_grad_()
    with pytest.raises(RuntimeError, match=r"gemm_ext.torch"):
        gemm_ext.matmul(x, x)
    with torch.no_grad():
        assert gemm_ext.matmul(x, x).tolist() == [[2, 2], [2, 2]]


def test_torch_takes_an_array_without_a_copy(torch, case, rng):
    a = whole(rng, (70, 30))
    x = gemm_ext.to_device(a, case.family)
    product = x @ x.T
    shared = torch.from_dlpack(product)
    assert shared.data_ptr() == address_of(product._data)
    del product
    x @ x.T @ x @ x.T  # would reuse that memory, had it been freed
    assert_equal(values_of(shared), a @ a.T)
    assert_equal(values_of(torch.from_dlpack(x.T)), a.T)


@on_cuda
def test_to_device_shares_a_tensors_memory(torch, tensor, rng):
    x = tensor(random(rng, (5, 7), np.float32))
    array = gemm_ext.to_device(x.T)
    assert address_of(array._data) == x.data_ptr()
    assert_same_bits(array, values_of(x).T)


@on_cuda
@pytest.mark.parametrize("other", ["tensor", "array", "host"])
def test_work_is_ordered_on_torchs_current_stream(torch, tensor, rng, other):
    a, b = whole(rng, (300, 200)), whole(rng, (200, 300))
    source, x = tensor(a), tensor(0 * a)
    y = {"tensor": tensor, "array": gemm_ext.to_device, "host": np.asarray}[other](b)
    with torch.cuda.stream(torch.cuda.Stream()):
        # Loading kernels and growing pools wait for the device, and would hide a race.
        gemm_ext.matmul(x, y)
        torch.cuda.synchronize()
        torch.cuda._sleep(100_000_000)
        x.copy_(source)
        c = gemm_ext.matmul(x, y)
        x.zero_()
        assert_equal(values_of(torch.from_dlpack(c) if isinstance(c, gemm_ext.Array) else c), a @ b)


@pytest.fixture
def cupy(case, import_optional):
    return import_optional("cupy")


@on_cuda
def test_cupy_arrays_of_every_type(cupy, rng):
    for dtype in dtypes.NUMERIC:
        if dtype != dtypes.BFLOAT16:
            a, b = random_pair(rng, 70, 80, 30, dtype)
            c = gemm_ext.matmul(cupy.asarray(a), cupy.asarray(b))
            assert type(c) is cupy.ndarray
            assert_product(c.get(), a, b)


@on_cuda
def test_cupy_views_with_negative_strides(cupy, rng):
    a, expected = whole(rng, (300, 300)), poison((300, 300), np.float32)
    x, memory = cupy.asarray(a), cupy.asarray(expected)
    expected[::-2, ::-2] = a[::-2, ::-1] @ a[:, ::-2]
    gemm_ext.matmul(x[::-2, ::-1], x[:, ::-2], out=memory[::-2, ::-2])
    assert_equal(memory.get(), expected)
    assert_equal(gemm_ext.matmul(a[0], x[::-1]).get(), a[0] @ a[::-1])
    assert_equal(gemm_ext.transpose(x[::-1, ::-3]).get(), a[::-1, ::-3].T)
    assert_equal(gemm_ext.to_device(x[::-1, ::-3]), a[::-1, ::-3])


@on_cuda
def test_work_is_ordered_on_cupys_current_stream(cupy, rng):
    a = whole(rng, (300, 300))
    source, x, ballast = cupy.asarray(a), cupy.asarray(0 * a), cupy.empty(1 << 28, np.uint8)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        gemm_ext.matmul(x, source)
        stream.synchronize()
        for _ in range(300):  # holds the stream back, without a kernel that would have to be compiled
            ballast.data.memset_async(0, ballast.nbytes, stream)
        x.data.copy_from_device_async(source.data, x.nbytes, stream)
        assert_equal(gemm_ext.matmul(x, source).get(stream), a @ a)


@on_cuda
def test_cupy_takes_an_array_without_a_copy(cupy, rng):
    a = whole(rng, (70, 70))
    product = gemm_ext.to_device(a, "cuda") @ a
    shared = cupy.from_dlpack(product)
    assert shared.data.ptr == address_of(product._data)
    assert_equal(shared.get(), a @ a)


@pytest.fixture
def jax(import_optional):
    return import_optional("jax")


@pytest.fixture
def jax_array(jax, case, lacking):
    try:
        place = jax.devices(case.family)[0]
    except RuntimeError as error:
        lacking("jax", f"JAX cannot use {case.family}: {error}")
    return lambda x: jax.device_put(x, place)


def test_jax_arrays(jax, jax_array, rng):
    for dtype in "bool", "int32", "bfloat16", "float32", "complex64":
        a, b = random_pair(rng, 70, 80, 30, dtype)
        x = jax_array(a)
        for c in gemm_ext.matmul(x, jax_array(b)), gemm_ext.matmul(x, b):
            assert isinstance(c, jax.Array) and c.devices() == x.devices()
            assert_product(c, a, b)
        assert_same_bits(gemm_ext.transpose(x), a.T)


def test_jax_vectors_and_empty_arrays(jax, jax_array, rng):
    for left, right in ((5,), (5,)), ((3, 0), (0, 2)), ((0, 3), (3, 2)):
        a, b = whole(rng, left), whole(rng, right)
        assert_equal(gemm_ext.matmul(jax_array(a), jax_array(b)), a @ b)


def test_a_jax_array_cannot_be_out(jax, jax_array):
    x = jax_array(np.ones((2, 2), np.float32))
    with pytest.raises(TypeError, match="written in place"):
        gemm_ext.matmul(x, x, out=x)
