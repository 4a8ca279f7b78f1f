"""OR of ANDs, by counting the true terms in float32: a sum of ones may round, but never to zero."""

import numpy as np

from gemm_ext.backends.cpu import stacks
from gemm_ext.view import HostArray

FIRST_DEPTH = 16
LONGEST_DEPTH = 2048
GATHER_COST = 64  # of a term of an entry looked at on its own, in terms done by BLAS
GATHERED_TERMS = 1 << 18


def multiply(a: HostArray, b: HostArray, c: HostArray, accumulate: bool) -> None:
    """Takes k in growing panels, since dense operands settle nearly every entry within a few terms."""
    depth = FIRST_DEPTH
    while a.shape[-1]:
        counts = a[..., :depth].astype(np.float32) @ b[..., :depth, :].astype(np.float32)
        if accumulate:
            c |= counts > 0
        else:
            np.greater(counts, 0, out=c)
        a, b = a[..., depth:], b[..., depth:, :]
        if (c.size - np.count_nonzero(c)) * GATHER_COST < c.size:
            return _settle_false_entries(a, b, c)
        accumulate, depth = True, min(4 * depth, LONGEST_DEPTH)


def _settle_false_entries(a: HostArray, b: HostArray, c: HostArray) -> None:
    for x, y in stacks.panels(a, b, LONGEST_DEPTH):
        if c.all():
            return
        for entries in stacks.entries_of(~c, GATHERED_TERMS // x.shape[-1]):
            c[entries] = np.logical_and(*stacks.lines_at(x, y, entries)).any(axis=-1)
