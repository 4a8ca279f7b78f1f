"""Settles entries one by one, adding each term into a fixed-point number as long as the terms need."""

import numpy as np

from gemm_ext.backends.cpu import stacks
from gemm_ext.backends.cpu.exact import fixed_point
from gemm_ext.backends.cpu.exact.fixed_point import DIGIT_BITS, PANEL_DEPTH
from gemm_ext.backends.cpu.exact.terms import Terms
from gemm_ext.view import HostArray

TOP = 2 * 1024  # no product of two finite floats reaches 2^TOP
PANELS_PER_CARRY = 128  # a panel adds less than 2^55 to a level
LARGEST_GROUP = 512  # an entry may need two hundred levels


def settle(terms: Terms, c: HostArray, is_open: HostArray) -> None:
    group = min(stacks.CACHED_ENTRIES // min(terms.k, PANEL_DEPTH), LARGEST_GROUP)
    for entries in stacks.entries_of(is_open, group):
        levels = np.zeros((2 * TOP // DIGIT_BITS + 16, entries[0].size), np.int64)
        for panel, (x, y) in enumerate(terms.lines_at(entries), 1):
            _add_terms(levels, x, y)
            if panel % PANELS_PER_CARRY == 0:
                fixed_point.carry(levels)
        used = np.flatnonzero(levels.any(axis=1)).tolist()
        first, last = (max(used[0] - 1, 0), used[-1]) if used else (0, 0)
        top = np.full(entries[0].size, TOP - first * DIGIT_BITS)
        c[entries] = fixed_point.rounded(levels[first : last + 1], top, c.dtype)


def _add_terms(levels: HostArray, x: HostArray, y: HostArray) -> None:
    entries = levels.shape[1]
    counts = (x != 0) & (y != 0)
    owner = np.nonzero(counts)[0]
    (x, x_exponent), (y, y_exponent) = np.frexp(x[counts]), np.frexp(y[counts])
    level, offset = np.divmod(TOP - x_exponent - y_exponent, DIGIT_BITS)
    place = level * entries + owner
    y_digits = list(fixed_point.peel_digits(y, np.zeros((), np.int32)))
    for i, x_digit in enumerate(fixed_point.peel_digits(x, offset)):
        for j, y_digit in enumerate(y_digits):
            np.add.at(levels[i + j + 1 :].reshape(-1), place, (x_digit * y_digit).astype(np.int64))
