"""Ways to view, cut and gather stacks of matrices, shared by the CPU's algorithms."""

from collections.abc import Iterator
from contextlib import suppress
from math import prod
from typing import TypeAlias

import numpy as np

from gemm_ext.view import HostArray

Entries: TypeAlias = tuple[HostArray, ...]
"""Some entries of a result, as one array of indices for each axis."""

CACHED_ENTRIES = 1 << 14  # a dozen temporaries of this length stay in a core's own cache
MIRROR_BAND = 64


def simplify(a: HostArray, b: HostArray, c: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """The same product, with each repeated matrix once, and a stack times one matrix as one tall product."""
    if c.ndim == 2:
        return a, b, c
    a, b = _without_repeats(a), _without_repeats(b)
    if prod(b.shape[:-2]) == 1 and a.shape[:-2] == c.shape[:-2]:
        with suppress(ValueError):  # the rows are not evenly spaced
            a, b, c = [np.reshape(x, (-1, x.shape[-1]), copy=False) for x in (a, b, c)]
    return a, b, c


def _without_repeats(x: HostArray) -> HostArray:
    return x[tuple(slice(None if stride else 1) for stride in x.strides[:-2])]


def runs(total: int, length: int) -> Iterator[slice]:
    return (slice(start, start + length) for start in range(0, total, length))


def panels(a: HostArray, b: HostArray, depth: int) -> Iterator[tuple[HostArray, HostArray]]:
    """Views, at most `depth` long in k, whose products add up to a @ b."""
    return ((a[..., part], b[..., part, :]) for part in runs(a.shape[-1], depth))


def entries_of(mask: HostArray, group: int) -> Iterator[Entries]:
    """Where the mask is set, at most `group` entries at a time."""
    found = np.flatnonzero(mask)
    return (np.unravel_index(found[part], mask.shape) for part in runs(found.size, group))


def lines_at(a: HostArray, b: HostArray, entries: Entries) -> tuple[HostArray, HostArray]:
    """The row of `a` and the column of `b` behind each entry, as two arrays of shape (entries, k)."""
    *stack, rows, columns = entries

    def gather(x: HostArray, lines: HostArray) -> HostArray:
        matrices = [index if size > 1 else 0 for index, size in zip(stack, x.shape, strict=False)]
        gathered: HostArray = x[(*matrices, lines)]
        return gathered

    return gather(a, rows), gather(b.mT, columns)


def mirror(c: HostArray) -> None:
    """Copies the upper triangle over the lower, in bands narrow enough to transpose in the cache."""
    for band in runs(c.shape[-1], MIRROR_BAND):
        c[..., band, : band.start] = c[..., : band.start, band].mT
        corner = c[..., band, band]
        np.copyto(corner, corner.mT, where=np.tri(corner.shape[-1], k=-1, dtype=bool))
