"""Moves arrays between the host and a back end, in the order in which they lie and without their repeats."""

from math import prod
from typing import cast

import numpy as np

from gemm_ext import blocking, dtypes, settings
from gemm_ext.backends.protocol import Backend, Pending, SharesHostMemory
from gemm_ext.dtypes import DType
from gemm_ext.layout import Layout
from gemm_ext.view import Data, HostArray, View, layout_of, restride


def holds(backend: Backend, data: Data) -> bool:
    """Whether the back end can use the array where it lies."""
    return isinstance(data, View) or backend.device.link is None


def borrow(backend: Backend, data: Data) -> Data:
    """The array as the back end can read it without a copy, if it can; otherwise unchanged."""
    if holds(backend, data) or not hasattr(backend, "borrow"):
        return data
    return cast(SharesHostMemory, backend).borrow(data) or data


def bring(backend: Backend, data: Data, dtype: DType, conjugate: bool = False) -> Data:
    """The array's values in `dtype`, in the back end's memory. A broadcast array stays unexpanded."""
    if holds(backend, data) and data.dtype == dtype and not conjugate:
        return data
    layout = layout_of(data)
    stored = restride(data, layout.stored_shape, layout.strides).transpose(layout.order)
    if not holds(backend, stored):
        stored = backend.upload(stored, dtype)
    if stored.dtype != dtype or conjugate:
        stored = duplicate(backend, stored, dtype, conjugate)
    strides = Layout.dense(layout.stored_shape, dtype, layout.order).strides
    return restride(
        stored, data.shape, tuple(x if y else 0 for x, y in zip(strides, data.strides, strict=True))
    )


def deliver(backend: Backend, source: Data, target: Data) -> Pending:
    """Starts to copy from the back end's memory into `target`, wherever that is, casting if need be."""
    if holds(backend, target):
        backend.copy(source, target)
        return backend.fence()
    order = layout_of(target).order
    source, target = source.transpose(order), target.transpose(order)
    if not layout_of(source).is_dense:
        source = duplicate(backend, source, source.dtype)
    return backend.download(source, target)


def duplicate(backend: Backend, source: Data, dtype: DType, conjugate: bool = False) -> Data:
    """A new C-ordered copy, within the back end's memory."""
    target: Data = backend.empty(Layout.dense(source.shape, dtype))
    backend.copy(source, target, conjugate)
    return target


def to_host(backend: Backend, data: Data) -> HostArray:
    """The array itself if it is on the host, and otherwise a copy that lies in the same order."""
    if isinstance(data, np.ndarray):
        return data
    layout = layout_of(data)
    stored = data.transpose(layout.order)
    result = np.empty(stored.shape, data.dtype)
    if result.size:
        deliver(backend, stored, result)()
    return result.transpose(np.argsort(layout.order).tolist())


def assign(backend: Backend, source: Data, target: Data) -> None:
    """target[...] = source, by way of the back end, in pieces that fit there."""
    if not prod(source.shape):
        return
    nbytes = layout_of(source).nbytes
    budget = backend.device.budget(settings.current().memory_limit)
    staged = not (holds(backend, source) and holds(backend, target))
    if staged and nbytes > min(budget // 2, backend.device.buffer_limit) and max(source.shape, default=1) > 1:
        longest = int(np.argmax(source.shape))
        middle = blocking.halve(source.shape[longest])
        for half in slice(middle), slice(middle, None):
            index = tuple(half if axis == longest else slice(None) for axis in range(len(source.shape)))
            assign(backend, source[index], target[index])
    elif holds(backend, target):
        backend.copy(bring(backend, source, dtypes.native(source.dtype)), target)
    else:
        deliver(backend, bring(backend, source, dtypes.native(source.dtype)), target)()
