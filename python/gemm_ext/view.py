"""Strided windows on memory: NumPy's arrays on the host, and their counterpart on a GPU."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from gemm_ext import _native
from gemm_ext.dtypes import DType
from gemm_ext.layout import Layout, Shape

HostArray: TypeAlias = NDArray[Any]
Index: TypeAlias = tuple[slice, ...]


class View:
    """Entries in a GPU's memory, with as much of `numpy.ndarray`'s interface as code common to both needs.

    `buffer` is the back end's own object, and keeps the memory alive. `address` is that of the first
    entry. A back end without pointers gives each buffer a range of numbers that no other live one has.
    """

    __slots__ = ("address", "buffer", "dtype", "shape", "strides")

    def __init__(self, buffer: Any, address: int, shape: Shape, strides: Shape, dtype: DType) -> None:
        self.buffer = buffer
        self.address = address
        self.shape = shape
        self.strides = strides
        self.dtype = dtype

    def __getitem__(self, index: Index) -> "View":
        """A block, given as one slice of step 1 for every axis."""
        ranges = [range(n)[part] for n, part in zip(self.shape, index, strict=True)]
        offset = sum(part.start * stride for part, stride in zip(ranges, self.strides, strict=True))
        return View(self.buffer, self.address + offset, tuple(map(len, ranges)), self.strides, self.dtype)

    def transpose(self, axes: Sequence[int]) -> "View":
        shape, strides = (tuple(x[axis] for axis in axes) for x in (self.shape, self.strides))
        return View(self.buffer, self.address, shape, strides, self.dtype)

    @property
    def mT(self) -> "View":
        *batch, rows, columns = range(len(self.shape))
        return self.transpose((*batch, columns, rows))


Data: TypeAlias = HostArray | View


def layout_of(data: Data) -> Layout:
    return Layout(data.shape, data.strides, data.dtype)


def address_of(data: Data) -> int:
    return data.address if isinstance(data, View) else _native.address_of(data)


def restride(data: Data, shape: Shape, strides: Shape) -> Data:
    """The same memory, from the same first entry, walked another way."""
    if isinstance(data, View):
        return View(data.buffer, data.address, shape, strides, data.dtype)
    if (shape, strides) == (data.shape, data.strides):
        return data
    if data.flags.forc and not data.dtype.hasobject:  # as_strided outlasts a small product
        return np.ndarray(shape, data.dtype, data, 0, strides)
    if data.dtype.kind == "V":  # as_strided cannot describe bfloat16
        return as_strided(data.view(f"V{data.itemsize}"), shape, strides).view(data.dtype)
    return as_strided(data, shape, strides)


def may_overlap(x: Data, y: Data) -> bool:
    """Whether two arrays, on the host or on one GPU, reach into the same range of addresses."""
    if isinstance(x, View) != isinstance(y, View):
        return False
    first, second = layout_of(x).span, layout_of(y).span
    distance = address_of(y) - address_of(x)
    return first.start < second.stop + distance and second.start + distance < first.stop


def same_start(x: Data, y: Data) -> bool:
    """Whether two arrays, on the host or on one GPU, begin at one address."""
    return isinstance(x, View) == isinstance(y, View) and address_of(x) == address_of(y)
