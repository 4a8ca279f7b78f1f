"""Settles entries from exact BLAS products of the leading digits of each row and column."""

from itertools import islice

import numpy as np

from gemm_ext.backends.cpu import stacks
from gemm_ext.backends.cpu.exact import fixed_point
from gemm_ext.backends.cpu.exact.fixed_point import DIGIT_BITS
from gemm_ext.backends.cpu.exact.terms import Terms
from gemm_ext.layout import Shape
from gemm_ext.view import HostArray

DEPTHS = (4, 5, 8, 12)
"""The first suits well-scaled float64. The last bounds the memory and the number of products."""


class LeadingSums:
    """For each entry, the exact sum of the products of digits i and j with i + j < depth."""

    def __init__(self, terms: Terms, shape: Shape) -> None:
        self._terms = terms
        self._levels = np.zeros((1, *shape), np.int64)  # digits i and j go to level i + j + 1
        self._is_complete = np.zeros(shape, bool)

    def deepen(self, depth: int) -> None:
        known = len(self._levels) - 1
        self._levels = levels = fixed_point.extend(self._levels, depth + 1)
        self._is_complete[...] = True
        row_tops, column_tops = self._terms.tops
        for panel, (x, y) in enumerate(self._terms.panels()):
            if panel:  # keeps int64 from overflowing at any k
                fixed_point.carry(levels)
            x_digits, row_lengths = _leading_digits(x, row_tops, depth, axis=-1)
            y_digits, column_lengths = _leading_digits(y, column_tops, depth, axis=-2)
            self._is_complete &= row_lengths + column_lengths <= depth + 1
            for i, x_digit in x_digits.items():
                for j, y_digit in y_digits.items():
                    if known <= i + j < depth:
                        level = levels[i + j + 1]
                        np.add(level, x_digit @ y_digit, out=level, dtype=np.int64, casting="unsafe")

    def settle(self, c: HostArray, is_open: HostArray) -> None:
        """Closes the entries that round the same way whatever the later digits add."""
        # A term leaves out less than 2^21 units of the last level for each of a's digits, and its rest.
        slack = len(self._levels) * self._terms.k << DIGIT_BITS
        row_tops, column_tops = self._terms.tops
        tops = np.broadcast_to(row_tops + column_tops, c.shape)
        for entries in stacks.entries_of(is_open, stacks.CACHED_ENTRIES):
            levels, top = np.stack([level[entries] for level in self._levels]), tops[entries]
            bound = np.where(self._is_complete[entries], 0, slack)
            levels[-1] -= bound
            c[entries] = low = fixed_point.rounded(levels, top, c.dtype)
            levels[-1] += 2 * bound
            high = fixed_point.rounded(levels, top, c.dtype) if bound.any() else low
            is_open[entries] = ~fixed_point.same_bits(low, high)


def _leading_digits(
    x: HostArray, tops: HostArray, depth: int, axis: int
) -> tuple[dict[int, HostArray], HostArray]:
    """Those of the first digits that are not all zero, by position, and how many digits each line has.

    A line that has more counts as depth + 1, and a line of zeros as -depth, since it leaves nothing out.
    """
    digits = {}
    lengths = np.where(x.any(axis, keepdims=True), 1, -depth)
    for position, digit in enumerate(islice(fixed_point.peel_digits(x, tops), depth)):
        lengths += x.any(axis, keepdims=True)
        if digit.any():
            digits[position] = digit
    return digits, lengths
