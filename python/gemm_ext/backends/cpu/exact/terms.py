"""The terms of a real sum of products, served in panels so that memory does not grow with k."""

from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np

from gemm_ext.backends.cpu import stacks
from gemm_ext.backends.cpu.exact.fixed_point import PANEL_DEPTH
from gemm_ext.view import HostArray


class Terms:
    """The sum of sign * a @ b over triples (a, b, sign). Each part of a complex product has two."""

    def __init__(self, *products: tuple[HostArray, HostArray, int]) -> None:
        self._products = products
        self.k = sum(a.shape[-1] for a, _, _ in products)
        self.are_finite = all(np.isfinite(x).all() and np.isfinite(y).all() for x, y, _ in self._views())

    def panels(self, depth: int = PANEL_DEPTH) -> Iterator[tuple[HostArray, HostArray]]:
        """Fresh float64 factors whose products add up to the sum, with zero for what is not finite."""
        return (self._widen(*views) for views in self._views(depth))

    def lines_at(self, entries: stacks.Entries) -> Iterator[tuple[HostArray, HostArray]]:
        """As `panels`, but only the row and the column behind each entry."""
        return (self._widen(*stacks.lines_at(x, y, entries), sign) for x, y, sign in self._views())

    @cached_property
    def tops(self) -> tuple[HostArray, HostArray]:
        """For each row of a and each column of b, the least e for which its magnitudes are below 2^e."""
        peaks = (
            (np.abs(x).max(axis=-1, keepdims=True), np.abs(y).max(axis=-2, keepdims=True))
            for x, y in self.panels()
        )
        rows, columns = reduce(lambda p, q: (np.maximum(p[0], q[0]), np.maximum(p[1], q[1])), peaks)
        return np.frexp(rows)[1], np.frexp(columns)[1]

    def non_finite_sum(self) -> HostArray:
        """NaN or an infinity where the sum is one. A finite factor counts as its sign, so cannot overflow."""
        return np.asarray(sum(sign * (_signs(x) @ _signs(y)) for x, y, sign in self._views()))

    def _views(self, depth: int = PANEL_DEPTH) -> Iterator[tuple[HostArray, HostArray, int]]:
        return ((x, y, sign) for a, b, sign in self._products for x, y in stacks.panels(a, b, depth))

    def _widen(self, x: HostArray, y: HostArray, sign: int) -> tuple[HostArray, HostArray]:
        x, y = x.astype(np.float64), y.astype(np.float64)
        if not self.are_finite:
            x[~np.isfinite(x)] = y[~np.isfinite(y)] = 0
        return (x if sign > 0 else np.negative(x, out=x)), y


def _signs(x: HostArray) -> HostArray:
    return np.where(np.isfinite(x), np.sign(x), x).astype(np.float32)
