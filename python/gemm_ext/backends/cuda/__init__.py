"""The CUDA back end: translates between the library's objects and the native module's numbers."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from gemm_ext import _native, dtypes, transfers
from gemm_ext.backends.cpu.processor import usable_cores
from gemm_ext.backends.cuda import cards
from gemm_ext.backends.protocol import Backend, Pending
from gemm_ext.dtypes import DType
from gemm_ext.errors import DeviceError
from gemm_ext.hardware import Device
from gemm_ext.launch import Launch, Scaling
from gemm_ext.layout import Layout, merge_axes
from gemm_ext.view import HostArray, View, address_of

# Both in the order of gemm.hpp's enums.
_TYPE_NUMBERS = {dtype: number for number, dtype in enumerate(dtypes.NUMERIC)}
_KERNELS = (
    *("naive", "tiled", "kahan", "fma-64", "fma-128", "vectors", "stacks", "short-k", "exact-sums"),
    *("mma-16", "mma-32", "mma-64", "mma-128x32", "mma-128x64", "mma-128"),
    *("split", "tensor", "tensor-narrow", "residues", "exact-residues"),
)
_DEFAULT_STREAMS = (0, 1)  # CUDA has two names for it
_OLDEST_CAPABILITY = 75
_FIRST_DRIVERS = {12: 525, 13: 580}


class PoolUsage(NamedTuple):
    """Bytes of the card's memory pool."""

    reserved: int
    used: int
    peak_used: int
    """Since the last time that this was asked."""


class CudaBackend:
    """One stream of one card."""

    def __init__(self, ordinal: int, device: Device, stream: int = 0) -> None:
        self.device = device
        self._ordinal = ordinal
        self._stream = _native.cuda.Stream(ordinal, stream)

    def on_stream(self, stream: int) -> "CudaBackend":
        return self if stream in _DEFAULT_STREAMS else CudaBackend(self._ordinal, self.device, stream)

    def empty(self, layout: Layout) -> View:
        memory, address = self._stream.allocate(layout.nbytes)
        return View(memory, address, *layout)

    def upload(self, source: HostArray, dtype: DType) -> Any:
        stored = dtypes.native(source.dtype)
        if stored not in _TYPE_NUMBERS:
            return self.upload(source.astype(dtype), dtype)
        memory, address = self._stream.upload(_describe(source), usable_cores())
        uploaded = View(memory, address, *Layout.dense(source.shape, stored))
        return uploaded if stored == dtype else transfers.duplicate(self, uploaded, dtype)

    def download(self, source: Any, target: HostArray) -> Pending:
        stored = dtypes.native(target.dtype)
        if stored not in _TYPE_NUMBERS:
            return lambda: np.copyto(target, transfers.to_host(self, source), casting="unsafe")
        if stored != source.dtype:
            source = transfers.duplicate(self, source, stored)
        return partial(self._finish_download, source, self._stream.record(), target)

    def _finish_download(self, source: View, ready: Any, target: HostArray) -> None:
        self._stream.download(source.address, ready, _describe(target), usable_cores())

    def multiply(self, launch: Launch, a: View, b: View, c: View, scaling: Scaling | None = None) -> None:
        if launch.accumulate:
            scaling = Scaling(1, 1, c)
        if scaling is None:
            self._stream.multiply(_prepare(launch), a.address, b.address, c.address)
            return
        addend = 0 if scaling.addend is None else address_of(scaling.addend)
        factors = _scalar(scaling.alpha), _scalar(scaling.beta)
        self._stream.multiply_scaled(_prepare(launch), a.address, b.address, c.address, *factors, addend)

    def copy(self, source: View, target: View, conjugate: bool = False) -> None:
        steps = (tuple(stride // x.dtype.itemsize for stride in x.strides) for x in (source, target))
        axes = merge_axes(source.shape, *steps)
        source_type, target_type = _TYPE_NUMBERS[source.dtype], _TYPE_NUMBERS[target.dtype]
        self._stream.copy(source.address, source_type, target.address, target_type, axes, conjugate)

    def fence(self) -> Pending:
        wait: Pending = self._stream.record().wait
        return wait

    def wait(self) -> None:
        self._stream.wait_for_device()

    def pool_usage(self) -> PoolUsage:
        return PoolUsage(*self._stream.pool_usage())

    def release_memory(self) -> None:
        self._stream.release_memory()


def discover() -> list[Backend]:
    if _native.without_cuda:
        raise DeviceError(_native.without_cuda)
    needed, found = _native.cuda.runtime_version // 1000, _native.cuda.driver_version() // 1000
    if found < needed:
        problem = f"NVIDIA's driver is for CUDA {found}" if found else "NVIDIA's driver is not installed"
        raise DeviceError(f"{problem}, and CUDA {needed} needs driver {_FIRST_DRIVERS[needed]} or later")
    try:
        present = [cards.Card(*_native.cuda.device_info(i)) for i in range(_native.cuda.device_count())]
    except DeviceError as error:
        reason = str(error).rpartition(": ")[2]
        raise DeviceError(f"{reason}; see nvidia-smi and CUDA_VISIBLE_DEVICES") from None
    usable: list[Backend] = [
        CudaBackend(ordinal, cards.describe(ordinal, card))
        for ordinal, card in enumerate(present)
        if card.capability >= _OLDEST_CAPABILITY
    ]
    if not usable:
        raise DeviceError('no card here is of the Turing generation or later; try device="wgpu"')
    return usable


@lru_cache(maxsize=1024)
def _prepare(launch: Launch) -> Any:
    kernel, on_older_cores, _ = launch.algorithm.partition(cards.MMA_SYNC)
    batch, addend_strides = launch.batch, launch.addend_strides
    if launch.accumulate:
        batch, addend_strides = tuple(axis._replace(addend=axis.c) for axis in batch), launch.c_strides
    return _native.cuda.Prepared(
        _KERNELS.index(kernel),
        _TYPE_NUMBERS[launch.dtype],
        (launch.m, launch.k, launch.n),
        (launch.a_strides, launch.b_strides, launch.c_strides, addend_strides),
        batch,
        launch.k_parts,
        launch.result_dtype != launch.dtype,
        launch.symmetric,
        80 if on_older_cores else 1000,
    )


def _scalar(x: complex) -> Any:
    wrapped = (x + 2**63) % 2**64 - 2**63 if isinstance(x, int) else 0
    return _native.cuda.Scalar(x.real, x.imag, wrapped)


def _describe(array: HostArray) -> Any:
    size = array.itemsize
    swapped = 0 if array.dtype.isnative else size // 2 if array.dtype.kind == "c" else size
    return _native.cuda.HostArray(address_of(array), merge_axes(array.shape, array.strides), size, swapped)
