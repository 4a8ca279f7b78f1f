"""Where an array's entries lie in memory."""

from functools import lru_cache
from math import prod
from typing import NamedTuple, TypeAlias

from gemm_ext.dtypes import DType

Shape: TypeAlias = tuple[int, ...]


# A call asks the same few questions of the same few layouts, and a small transfer takes no longer than that.
remembered = lru_cache(maxsize=1024)


class Layout(NamedTuple):
    """A shape with strides in bytes, as NumPy counts them."""

    shape: Shape
    strides: Shape
    dtype: DType

    @classmethod
    def dense(cls, shape: Shape, dtype: DType, order: Shape | None = None) -> "Layout":
        """A layout without gaps. `order` lists the axes from slowest to fastest; the default is C's."""
        return cls(shape, _dense_strides(shape, dtype.itemsize, order), dtype)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def stored_shape(self) -> Shape:
        """The shape without the repeats that zero strides make."""
        if all(self.strides):
            return self.shape
        return tuple(n if stride else min(n, 1) for n, stride in zip(self.shape, self.strides, strict=True))

    @property
    def order(self) -> Shape:
        """The axes from slowest to fastest."""
        return _order(self.strides)

    @property
    def is_dense(self) -> bool:
        """Whether the entries follow each other in C order."""
        dense = _dense_strides(self.shape, self.dtype.itemsize, None)
        return dense == self.strides or all(
            n == 1 or x == y for n, x, y in zip(self.shape, self.strides, dense, strict=True)
        )

    @property
    def span(self) -> range:
        """The bytes from the lowest entry to the end of the highest, counted from the first entry."""
        reach = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return range(sum(x for x in reach if x < 0), sum(x for x in reach if x > 0) + self.dtype.itemsize)


@remembered
def _dense_strides(shape: Shape, itemsize: int, order: Shape | None) -> Shape:
    strides, step = [0] * len(shape), itemsize
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


@remembered
def _order(strides: Shape) -> Shape:
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


@remembered
def merge_axes(shape: Shape, *strides: Shape) -> tuple[Shape, ...]:
    """The fewest axes that walk several arrays in step, each as (size, one stride per array)."""
    merged: list[Shape] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if size == 1:
            continue
        if merged and merged[-1][1:] == tuple(size * step for step in steps):
            size *= merged.pop()[0]
        merged.append((size, *steps))
    return tuple(merged)
