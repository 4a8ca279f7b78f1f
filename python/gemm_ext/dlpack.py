"""DLPack capsules to and from strided memory."""

from contextlib import suppress
from typing import Any

import numpy as np

from gemm_ext import _native, dtypes
from gemm_ext.backends.protocol import Backend
from gemm_ext.dtypes import DType
from gemm_ext.errors import DeviceError
from gemm_ext.layout import Layout
from gemm_ext.view import Data, HostArray, View, address_of

CPU, CUDA = 1, 2
DEFAULT_STREAM = 1  # DLPack's number for CUDA's default stream, on which every Array lives

_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}  # bfloat16 is of kind V
_DTYPES = {(_CODES[x.kind], 8 * x.itemsize): x for x in dtypes.NUMERIC}


class Loan:
    """Memory in use on a stream that its allocator knows nothing of: it goes back once the device is idle."""

    def __init__(self, owner: Any, backend: Backend) -> None:
        self._owner, self._backend = owner, backend

    def __del__(self) -> None:
        with suppress(DeviceError):  # a failed device has no work left to wait for
            self._backend.wait()


def export(data: Data, device: tuple[int, int], versioned: bool) -> Any:
    size = data.dtype.itemsize
    strides = [stride // size for stride in data.strides]
    tensor = address_of(data), data.shape, strides, (_CODES[data.dtype.kind], 8 * size)
    return _native.to_dlpack(data, tensor, device, versioned)


def device_view(capsule: Any, owner: Any) -> View:
    """The capsule's memory, which `owner` keeps alive."""
    address, shape, strides, code = _native.from_dlpack(capsule)
    dtype = _dtype(code)
    steps = Layout.dense(shape, dtype).strides if strides is None else [x * dtype.itemsize for x in strides]
    return View(owner, address, shape, tuple(steps), dtype)


def host_array(capsule: Any) -> HostArray:
    """Like `numpy.from_dlpack`, which does not know bfloat16."""
    view = device_view(capsule, capsule)
    if 0 in view.shape:
        return np.empty(view.shape, view.dtype)
    return np.asarray(_HostMemory(view)).view(view.dtype)


class _HostMemory:
    def __init__(self, view: View) -> None:
        self._view = view
        self.__array_interface__ = {
            "version": 3,
            "data": (view.address, False),
            "shape": view.shape,
            "strides": view.strides,
            "typestr": f"|V{view.dtype.itemsize}",
        }


def _dtype(code: tuple[int, int]) -> DType:
    if code not in _DTYPES:
        raise TypeError(f"gemm_ext has no type for DLPack's type code {code[0]} with {code[1]} bits")
    return _DTYPES[code]
