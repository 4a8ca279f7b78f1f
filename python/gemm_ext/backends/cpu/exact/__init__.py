"""Correctly rounded products: each entry is the true sum, rounded once to nearest even.

Three stages each settle the entries whose rounding they can prove, and leave the rest to the next:

1. `estimate`: one float64 product with an error bound, for the types narrower than float64.
2. `slices`: exact products of the leading digits of each line, with more digits while many entries are open.
3. `dots`: the remaining entries one by one, at a cost that does not depend on the range of their terms.
"""

import numpy as np

from gemm_ext.backends.cpu.exact import dots, estimate, slices
from gemm_ext.backends.cpu.exact.terms import Terms
from gemm_ext.view import HostArray

DOT_COST = 250  # of an entry in `dots`, in units of what one more level of slices costs an entry


def multiply(a: HostArray, b: HostArray, c: HostArray, accumulate: bool) -> None:
    assert not accumulate, "adding to a rounded sum would round twice"
    if c.dtype.kind == "c":
        _round_sum(Terms((a.real, b.real, 1), (a.imag, b.imag, -1)), c.real)
        _round_sum(Terms((a.real, b.imag, 1), (a.imag, b.real, 1)), c.imag)
    else:
        _round_sum(Terms((a, b, 1)), c)


def _round_sum(terms: Terms, c: HostArray) -> None:
    is_open = np.ones(c.shape, bool)
    if not terms.are_finite:
        special = terms.non_finite_sum()
        is_open &= np.isfinite(special)
    if c.itemsize < 8:
        estimate.settle(terms, c, is_open)
    sums = slices.LeadingSums(terms, c.shape)
    for depth in slices.DEPTHS:
        if np.count_nonzero(is_open) * DOT_COST <= c.size:
            break
        sums.deepen(depth)
        sums.settle(c, is_open)
    dots.settle(terms, c, is_open)
    if not terms.are_finite:
        np.copyto(c, special, casting="unsafe", where=np.isinf(special))
        c[np.isnan(special)] = np.nan  # the one that is positive and quiet, whatever BLAS made
