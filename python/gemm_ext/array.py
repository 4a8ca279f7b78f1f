"""Arrays that stay on a device between products."""

from math import prod
from typing import Any

import numpy as np

import gemm_ext
from gemm_ext import backends, dlpack, transfers
from gemm_ext.backends.protocol import Backend
from gemm_ext.dtypes import DType
from gemm_ext.hardware import Device
from gemm_ext.layout import Shape
from gemm_ext.view import Data, HostArray, View


class Array:
    """An array in a device's memory, made by `gemm_ext.to_device` or by a product of such arrays.

    Products are queued, not waited for. `numpy.asarray` waits, and copies the values to the host.
    """

    __slots__ = ("__weakref__", "_backend", "_data")
    __array_priority__ = 100  # makes `ndarray @ Array` come to __rmatmul__

    def __init__(self, data: Data, backend: Backend) -> None:
        self._data = data
        self._backend = backend

    @property
    def shape(self) -> Shape:
        return self._data.shape

    @property
    def dtype(self) -> DType:
        return self._data.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def device(self) -> Device:
        return self._backend.device

    @property
    def T(self) -> "Array":
        """A view with the axes reversed."""
        return Array(self._data.transpose(tuple(reversed(range(self.ndim)))), self._backend)

    @property
    def mT(self) -> "Array":
        """A view with each matrix of the stack transposed."""
        if self.ndim < 2:
            raise ValueError(f"matrix transpose needs at least 2 dimensions, and the shape is {self.shape}")
        return Array(self._data.mT, self._backend)

    def __matmul__(self, other: Any) -> Any:
        return gemm_ext.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return gemm_ext.matmul(other, self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if not isinstance(self._data, View):
            return np.array(self._data, dtype, copy=copy)
        if copy is False:
            raise ValueError(f"an Array on {self.device.name} cannot become a NumPy array without a copy")
        backends.refuse_inherited(self._backend)
        return np.asarray(transfers.to_host(self._backend, self._data), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        family, _, ordinal = self.device.name.partition(":")
        if family not in ("cpu", "cuda"):
            raise BufferError(f"DLPack cannot share memory on {self.device.name}; use numpy.asarray")
        return dlpack.CUDA if family == "cuda" else dlpack.CPU, int(ordinal or 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        backends.refuse_inherited(self._backend)
        data, device = self._data, self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != device:
            if dl_device[0] != dlpack.CPU or copy is False:
                raise BufferError(f"an Array on {self.device.name} cannot be shared with device {dl_device}")
            data, device = np.asarray(self), (dlpack.CPU, 0)
        elif copy:
            data = transfers.duplicate(self._backend, data, data.dtype)
        if isinstance(data, View) and stream not in (None, dlpack.DEFAULT_STREAM):
            self._backend.wait()
            data = View(
                dlpack.Loan(data.buffer, self._backend), data.address, data.shape, data.strides, data.dtype
            )
        return dlpack.export(data, device, versioned=max_version is not None and max_version[0] >= 1)

    def __repr__(self) -> str:
        return f"Array(shape={self.shape}, dtype={self.dtype}, device={self.device.name!r})"
