"""Like in, like out: reads each library's arrays without a copy, and makes results of the same kind."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from gemm_ext import backends, dlpack, dtypes
from gemm_ext.array import Array
from gemm_ext.backends.protocol import Backend
from gemm_ext.errors import DeviceError
from gemm_ext.layout import Layout
from gemm_ext.view import Data, View


class Operand:
    """An argument of a call, as memory that a back end can read."""

    __slots__ = ("data", "home", "kind", "on_gpu", "original", "rank", "signature")

    def __init__(self, data: Data, home: Backend | None, kind: "Kind", original: Any = None) -> None:
        self.data = data
        self.home = home  # the back end that the caller put it on, if any
        self.kind = kind
        self.original = original
        self.on_gpu = on_gpu = type(data) is View
        self.signature = data.shape, data.strides, data.dtype, on_gpu, data.dtype.num
        self.rank = kind.rank + 10 * on_gpu


class Kind:
    """NumPy's arrays, and whatever it makes one of. Subclasses serve the other libraries."""

    rank = 0
    """The result is of the kind of the operand that ranks highest."""

    def adopt(self, x: Any) -> Operand:
        return Operand(np.asarray(x), None, self, x)

    def is_writable(self, x: Operand) -> bool:
        return isinstance(x.original, np.ndarray)

    def empty(self, layout: Layout, like: Operand) -> Data:
        data: Data = (like.home or backends.CPU).empty(layout)
        return data

    def wrap(self, data: Any, like: Operand) -> Any:
        return data[()] if type(data) is np.ndarray and not data.ndim else data


class _NumPySubclass(Kind):
    rank = 1

    def wrap(self, data: Any, like: Operand) -> Any:
        return like.original.__array_wrap__(np.asarray(data), None, not np.ndim(data))


class _SelfMultiplying(Kind):
    """Objects that define their own product, such as quantities with units and masked arrays."""

    rank = 100

    def adopt(self, x: Any) -> Operand:
        return Operand(np.empty(0), None, self, x)

    def is_writable(self, x: Operand) -> bool:
        return True


class _Array(Kind):
    rank = 3

    def adopt(self, x: Array) -> Operand:
        backends.refuse_inherited(x._backend)
        return Operand(x._data, x._backend, self, x)

    def is_writable(self, x: Operand) -> bool:
        return True

    def wrap(self, data: Any, like: Operand) -> Array:
        assert like.home
        return Array(data if like.on_gpu else np.asarray(data), like.home)


class _Torch(Kind):
    rank = 2

    def adopt(self, x: Any) -> Operand:
        torch = sys.modules["torch"]
        if x.requires_grad and torch.is_grad_enabled():
            raise RuntimeError(
                "this tensor requires a gradient, which gemm_ext.matmul does not record; "
                "detach it, or use gemm_ext.torch"
            )
        plain = x.detach() if x.requires_grad else x
        if plain.is_conj() or plain.is_neg():
            plain = plain.resolve_conj().resolve_neg()
        if not x.is_cuda:
            return Operand(dlpack.host_array(torch.to_dlpack(plain.cpu())), None, self, x)
        ordinal = x.get_device()
        home = backends.cuda_stream(ordinal, torch._C._cuda_getCurrentRawStream(ordinal))
        return Operand(dlpack.device_view(torch.to_dlpack(plain), plain), home, self, x)

    def is_writable(self, x: Operand) -> bool:
        tensor = x.original
        return bool((tensor.is_cuda or tensor.is_cpu) and not tensor.is_conj() and not tensor.is_neg())

    def empty(self, layout: Layout, like: Operand) -> Data:
        if not like.on_gpu:
            return super().empty(layout, like)
        tensor = like.original.new_empty(layout.shape, dtype=_torch_dtype(layout.dtype))
        return View(tensor, tensor.data_ptr(), *layout)

    def wrap(self, data: Any, like: Operand) -> Any:
        if like.on_gpu:
            return data.buffer
        return (
            sys.modules["torch"].from_dlpack(Array(np.asarray(data), backends.CPU)).to(like.original.device)
        )


@lru_cache
def _torch_dtype(dtype: dtypes.DType) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


class _CuPy(Kind):
    rank = 2

    def adopt(self, x: Any) -> Operand:
        if any(offset % x.itemsize for offset in (x.data.ptr, *x.strides)):
            raise ValueError("this CuPy array's entries are not aligned to their size; pass a copy of it")
        stream = sys.modules["cupy"].cuda.get_current_stream(x.device.id)
        home = backends.cuda_stream(x.device.id, stream.ptr)
        return Operand(View(x, x.data.ptr, x.shape, x.strides, x.dtype), home, self, x)

    def is_writable(self, x: Operand) -> bool:
        return True

    def empty(self, layout: Layout, like: Operand) -> Data:
        with like.original.device:
            array = sys.modules["cupy"].empty(layout.shape, layout.dtype)
        return View(array, array.data.ptr, *layout)

    def wrap(self, data: Any, like: Operand) -> Any:
        return data.buffer


class _DLPack(Kind):
    """Arrays of a library that has no current stream, JAX among them."""

    rank = 2

    def adopt(self, x: Any) -> Operand:
        device_type, ordinal = x.__dlpack_device__()
        if device_type != dlpack.CUDA:
            return Operand(np.asarray(x), None, self, x)
        home = backends.named(f"cuda:{ordinal}")
        capsule = x.__dlpack__(stream=dlpack.DEFAULT_STREAM)
        return Operand(dlpack.device_view(capsule, dlpack.Loan(capsule, home)), home, self, x)

    def wrap(self, data: Any, like: Operand) -> Any:
        array = Array(data if like.on_gpu else np.asarray(data), like.home or backends.CPU)
        namespace = getattr(like.original, "__array_namespace__", None)
        return namespace().from_dlpack(array) if namespace else array


NUMPY = Kind()
SELF_MULTIPLYING = _SelfMultiplying()


@lru_cache(maxsize=256)
def _kind_of(cls: type) -> Kind:
    if cls in (np.ndarray, np.memmap) or issubclass(cls, np.generic):
        return NUMPY
    if issubclass(cls, Array):
        return _Array()
    if issubclass(cls, np.ndarray):
        hooks = "__array_ufunc__", "__array_wrap__", "__matmul__"
        plain = all(getattr(cls, hook) is getattr(np.ndarray, hook) for hook in hooks)
        return _NumPySubclass() if plain else SELF_MULTIPLYING
    for library, name, kind in ("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy):
        if library in sys.modules and issubclass(cls, getattr(sys.modules[library], name)):
            return kind()
    if hasattr(cls, "__array_ufunc__"):
        return SELF_MULTIPLYING
    return _DLPack() if hasattr(cls, "__dlpack_device__") else NUMPY


def adopt(x: Any) -> Operand:
    cls: type = type(x)
    return Operand(x, None, NUMPY, x) if cls is np.ndarray else _kind_of(cls).adopt(x)


def adopt_output(out: Any) -> Operand:
    if type(out) is tuple:
        (out,) = out
    operand = adopt(out)
    if not operand.kind.is_writable(operand):
        raise TypeError(f"out must be an array that can be written in place, not this {type(out).__name__}")
    if isinstance(operand.data, np.ndarray) and not operand.data.flags.writeable:
        raise ValueError("output array is read-only")
    if operand.on_gpu and 0 in operand.data.strides:
        layout = Layout(*operand.signature[:3])
        if layout.nbytes and layout.stored_shape != layout.shape:
            raise ValueError("out is a broadcast array, whose entries share memory")
    return operand


def leader(x: Operand, y: Operand, z: Operand | None) -> Operand:
    """The operand that the others, and the result, follow."""
    lead = x if x.rank >= y.rank else y
    return z if z and z.rank > lead.rank else lead


@contextmanager
def in_order(lead: Operand, *operands: Operand | None) -> Iterator[None]:
    """Orders the leader's work with that on any other stream that an operand belongs to."""
    others = {x.home for x in operands if x and x.home and x.on_gpu and x.home is not lead.home}
    for other in others:
        if lead.home and other.device is not lead.home.device:
            raise DeviceError(
                f"the arrays are on two GPUs, {lead.home.device.name} and {other.device.name}; "
                "move one with gemm_ext.to_device"
            )
        other.wait()
    yield
    if others and lead.home:
        lead.home.wait()
