"""OR of ANDs, by counting the true terms in float32."""

import math
from collections.abc import Iterator

import numpy as np

from gemm_ext.backends.cpu import stacks
from gemm_ext.view import HostArray

FIRST_DEPTH = 16
LONGEST_DEPTH = 2048
SINGLE_BITS = 24
SHARING_WORTHY = 128  # with fewer rows, terms or columns, sharing floats costs more than it saves
GATHER_COST = 256  # of a term of an entry looked at on its own, in terms done by BLAS
GATHERED_TERMS = 1 << 18
HOPED_FOR_TERMS = 6


def multiply(a: HostArray, b: HostArray, c: HostArray, accumulate: bool) -> None:
    """Takes k in panels, since dense operands settle nearly every entry within a few terms."""
    depth, false_entries = FIRST_DEPTH, c.size
    while a.shape[-1] and false_entries:
        x, y = a[..., :depth], b[..., :depth, :]
        a, b = a[..., depth:], b[..., depth:, :]
        if false_entries * GATHER_COST < c.size:
            for entries in stacks.entries_of(~c, GATHERED_TERMS // depth):
                c[entries] = np.logical_and(*stacks.lines_at(x, y, entries)).any(axis=-1)
        else:
            for rows, counts in _counts(x, y):
                if accumulate:
                    c[..., rows, :] |= counts != 0
                else:
                    np.not_equal(counts, 0, out=c[..., rows, :])
        accumulate, were_false, false_entries = True, false_entries, c.size - int(np.count_nonzero(c))
        # So many true terms each, at this panel's pace, would leave only a few entries false.
        pace = math.log((were_false + 1) / (false_entries + 1)) / depth
        depth = math.ceil(HOPED_FOR_TERMS / max(pace, HOPED_FOR_TERMS / LONGEST_DEPTH))


def _counts(a: HostArray, b: HostArray) -> Iterator[tuple[slice, HostArray]]:
    """Bands of rows, each with an array that is zero where they have no true term.

    The counts of sparse rows are so small that several bands share one float32, each in a field of its own.
    """
    m, field_bits = a.shape[-2], SINGLE_BITS
    if min(m, *b.shape[-2:]) >= SHARING_WORTHY:
        field_bits = int(a.sum(axis=-1, dtype=np.uint16).max(initial=1)).bit_length()
    first, *others = bands = list(stacks.runs(m, -(-m // (SINGLE_BITS // field_bits))))
    shared = a[..., first, :].astype(np.float32)
    for field, rows in enumerate(others, 1):
        band = a[..., rows, :]
        shared[..., : band.shape[-2], :] += band * np.float32(1 << field * field_bits)
    counts = shared @ b.astype(np.float32)
    if not others:
        yield first, counts
        return
    fields = counts.astype(np.int32)
    for field, rows in enumerate(bands):
        yield rows, fields[..., : m - rows.start, :] & ((1 << field_bits) - 1 << field * field_bits)
