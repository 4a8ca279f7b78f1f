"""Calls that move values and compute nothing: placing an array on a device, and permuting its axes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from gemm_ext import backends, dlpack, dtypes, transfers
from gemm_ext.array import Array
from gemm_ext.backends.protocol import Backend
from gemm_ext.dtypes import DType
from gemm_ext.errors import DeviceError
from gemm_ext.kinds import Operand
from gemm_ext.layout import Layout
from gemm_ext.view import View


def place(x: Operand, device: str) -> Array:
    data, dtype = x.data, dtypes.native(x.data.dtype)
    if dtype not in dtypes.NUMERIC:
        raise TypeError(
            f"an Array holds bool, integers, floats or complex numbers of up to 64 bits, not {dtype}"
        )
    home = x.home.device if x.home else None
    if device == "auto":
        backend = backends.named(home.name) if home else backends.preferred_gpu() or backends.CPU
    else:
        backend = backends.named(device, near=home)

    if isinstance(x.original, Array) and backend is x.home:
        return x.original
    if isinstance(data, View) and backend.device is home:
        backend.wait()  # for whatever stream wrote it
        return Array(
            View(dlpack.Loan(data.buffer, backend), data.address, data.shape, data.strides, dtype), backend
        )
    values = transfers.to_host(x.home or backend, data)
    if backend.device.link is None:
        return Array(np.array(values, dtype), backend)
    if not values.size:
        return Array(backend.empty(Layout.dense(values.shape, dtype)), backend)
    return Array(transfers.bring(backend, values, dtype), backend)


def permute(x: Operand, axes: Sequence[int], device: str) -> Any:
    source = x.data.transpose(axes)
    result = x.kind.empty(Layout.dense(source.shape, source.dtype), x)
    keeper = x.home or backends.CPU
    worker = keeper if device == "auto" else backends.named(device, near=keeper.device)
    _check_storable(worker, source.dtype)
    if worker.device is keeper.device or not x.on_gpu:
        transfers.assign(keeper if worker.device is keeper.device else worker, source, result)
    elif prod(source.shape):
        spare = np.empty(source.shape, source.dtype)
        transfers.assign(worker, transfers.to_host(keeper, source), spare)
        transfers.assign(keeper, spare, result)
    return x.kind.wrap(result, x) if source.shape or x.kind.rank else result


def _check_storable(backend: Backend, dtype: DType) -> None:
    if backend.device.link and dtypes.native(dtype) not in dtypes.NUMERIC:
        raise DeviceError(f'{dtype} is not available on {backend.device.name}; use device="cpu"')
