"""Folds the labelled axes of a contraction into a stack of matrix products. Pure: it sees only strides."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple, TypeAlias

from gemm_ext.layout import Layout, merge_axes
from gemm_ext.notation import Labels

LONG_SIDE = 256
"""A stack of matrices with this many rows runs about as fast as one tall matrix, and needs no copy."""

Strides: TypeAlias = Mapping[int, int]
"""By label. An array does not move along a label that it lacks."""


class Fold(NamedTuple):
    """How one array becomes a stack of matrices."""

    matrices: Layout
    gather: Layout | None
    """If strides alone cannot do it, the view of the array whose C-ordered copy holds the matrices."""


def strides_by_label(labels: Labels, layout: Layout) -> dict[int, int]:
    """A repeated label walks the diagonal. An axis of one entry is broadcast, so it counts as absent."""
    strides: dict[int, int] = {}
    for label, size, stride in zip(labels, layout.shape, layout.strides, strict=True):
        if size != 1:
            strides[label] = strides.get(label, 0) + stride
    return strides


@lru_cache(maxsize=1024)
def fold(labels: tuple[Labels, ...], layouts: tuple[Layout, ...]) -> tuple[Fold, ...]:
    """For the two operands and the result, none of which is empty."""
    a, b, c = (strides_by_label(*x) for x in zip(labels, layouts, strict=True))
    sizes = {
        label: size
        for names, layout in zip(labels, layouts, strict=True)
        for label, size in zip(names, layout.shape, strict=True)
        if size != 1
    }
    axes = _Axes(sizes)
    rows = axes.side([label for label in c if label not in b], a, c)
    columns = axes.side([label for label in c if label not in a], b, c)
    depth = axes.cheapest_order([label for label in sizes if label not in c], a, b)
    stack = [label for label in c if label not in rows + columns]

    cores = (rows, depth), (depth, columns), (rows, columns)
    gathers, moved = zip(*map(axes.gather, (a, b, c), layouts, [stack] * 3, cores), strict=True)
    batch = axes.merge(stack, *moved)
    folds = []
    for i, (strides, core, layout, gather) in enumerate(zip(moved, cores, layouts, gathers, strict=True)):
        own = [(axis[0], axis[1 + i]) for axis in batch]
        own += [(axes.size(side), strides.get(side[-1], 0) if side else 0) for side in core]
        shape, steps = zip(*own, strict=True)
        folds.append(Fold(Layout(shape, steps, layout.dtype), gather))
    return tuple(folds)


class _Axes:
    def __init__(self, sizes: Mapping[int, int]) -> None:
        self._sizes = sizes

    def size(self, labels: Sequence[int]) -> int:
        return prod(self._sizes[label] for label in labels)

    def merge(self, labels: Sequence[int], *arrays: Strides) -> tuple[tuple[int, ...], ...]:
        steps = (tuple(strides.get(label, 0) for label in labels) for strides in arrays)
        return merge_axes(tuple(self._sizes[label] for label in labels), *steps)

    def are_one(self, labels: Sequence[int], *arrays: Strides) -> bool:
        return len(self.merge(labels, *arrays)) <= 1

    def side(self, labels: list[int], operand: Strides, result: Strides) -> list[int]:
        """Which of an operand's own labels make its rows or columns. The others join the stack."""
        # Along a label that the operand repeats, a copy would expand it.
        labels = [label for label in labels if operand[label]] or labels
        runs: list[list[int]] = [[]]
        for label in _slowest_first(labels, result):
            if not self.are_one([*runs[-1], label], operand, result):
                runs.append([])
            runs[-1].append(label)
        longest = max(runs, key=self.size)
        return longest if self.size(longest) >= LONG_SIDE else self.cheapest_order(labels, operand, result)

    def cheapest_order(self, labels: list[int], *arrays: Strides) -> list[int]:
        """The order in which making one axis of the labels copies the fewest entries."""

        def copied(order: list[int]) -> int:
            return sum(self.size(list(x)) for x in arrays if not self.are_one(order, x))

        return min((_slowest_first(labels, x) for x in arrays), key=copied)

    def gather(
        self, strides: Strides, layout: Layout, stack: list[int], core: tuple[list[int], list[int]]
    ) -> tuple[Layout | None, Strides]:
        """The view to copy, unless each side of the core is one axis already, and the strides after that."""
        if all(self.are_one(side, strides) for side in core):
            return None, strides
        # Keeping the fastest side last lets the copy read long runs.
        sides = sorted(core, key=lambda side: -min((abs(strides.get(x, 0)) for x in side), default=0))
        stored = [label for label in stack if strides.get(label)]
        stored += [label for side in sides if any(map(strides.get, side)) for label in side]
        shape = tuple(self._sizes[label] for label in stored)
        view = Layout(shape, tuple(strides.get(label, 0) for label in stored), layout.dtype)
        return view, dict(zip(stored, Layout.dense(shape, layout.dtype).strides, strict=True))


def _slowest_first(labels: list[int], strides: Strides) -> list[int]:
    return sorted(labels, key=lambda label: -abs(strides.get(label, 0)))
