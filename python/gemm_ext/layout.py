"""Where an array's entries lie in memory."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, TypeAlias

from gemm_ext.dtypes import DType

Shape: TypeAlias = tuple[int, ...]


class Layout(NamedTuple):
    """A shape with strides in bytes, as NumPy counts them."""

    shape: Shape
    strides: Shape
    dtype: DType

    @classmethod
    def dense(cls, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> "Layout":
        """A layout without gaps. `order` lists the axes from slowest to fastest; the default is C's."""
        strides, step = [0] * len(shape), dtype.itemsize
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis] = step
            step *= max(shape[axis], 1)
        return cls(shape, tuple(strides), dtype)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def stored_shape(self) -> Shape:
        """The shape without the repeats that zero strides make."""
        return tuple(n if stride else min(n, 1) for n, stride in zip(self.shape, self.strides, strict=True))

    @property
    def order(self) -> list[int]:
        """The axes from slowest to fastest."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))

    @property
    def is_dense(self) -> bool:
        """Whether the entries follow each other in C order."""
        dense = Layout.dense(self.shape, self.dtype).strides
        return all(n == 1 or x == y for n, x, y in zip(self.shape, self.strides, dense, strict=True))

    @property
    def span(self) -> range:
        """The bytes from the lowest entry to the end of the highest, counted from the first entry."""
        reach = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return range(sum(x for x in reach if x < 0), sum(x for x in reach if x > 0) + self.dtype.itemsize)


def merge_axes(shape: Shape, *strides: Shape) -> list[Shape]:
    """The fewest axes that walk several arrays in step, each as (size, one stride per array)."""
    merged: list[Shape] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if size == 1:
            continue
        if merged and merged[-1][1:] == tuple(size * step for step in steps):
            size *= merged.pop()[0]
        merged.append((size, *steps))
    return merged
