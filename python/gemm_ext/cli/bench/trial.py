"""Estimates the error of a result from a sample of its rows and columns."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gemm_ext.cli import accuracy
from gemm_ext.cli.bench import operands
from gemm_ext.cli.bench.case import Case
from gemm_ext.cli.bench.libraries import as_numpy
from gemm_ext.view import HostArray

SAMPLED_ENTRIES = 1024
SAMPLED_TERMS = 2**22  # keeps a reference in longdouble, which has no BLAS, to tens of milliseconds
EVERY = slice(None)


class Trial:
    """Drawn operands, and the truth about an even spread of its result's entries."""

    def __init__(self, case: Case, stored: Sequence[Any]) -> None:
        self.stored, self._case = stored, case
        m, k, n, batch = case.shape
        if not case.is_product:
            k, n = 1, k
        entries = max(1, min(SAMPLED_ENTRIES, SAMPLED_TERMS // k))
        rows = min(m, max(math.isqrt(entries), entries // n))
        columns = min(n, entries // rows)
        self._stack = (_spread(batch, entries // (rows * columns)),) if batch > 1 else ()
        self._rows, self._columns = _spread(m, rows), _spread(n, columns)

    def sample(self, result: Any, case: Case) -> HostArray:
        """The entries of a contender's result that are judged."""
        index = (*self._stack, self._rows, self._columns)
        return as_numpy(
            operands.transposed(result) if case.operation == "transpose" else result, index
        ).copy()

    def error(self, sample: HostArray) -> accuracy.Error:
        if self._case.is_product:
            return self._reference.error(sample)
        original = as_numpy(self.stored[0], (*self._stack, self._rows, self._columns))
        return accuracy.EXACT if np.array_equal(sample, original) else accuracy.WRONG

    @property
    def bound(self) -> float:
        return self._reference.bound if self._case.is_product else 0

    @cached_property
    def _reference(self) -> accuracy.Reference:
        a, b = operands.arrange(self.stored, self._case)
        return accuracy.Reference(
            as_numpy(a, (*self._stack, self._rows, EVERY)),
            as_numpy(b, (*self._stack, EVERY, self._columns)),
            np.dtype(self._case.result_dtype or self._case.dtype),
        )


def _spread(size: int, count: int) -> slice:
    """At most `count` evenly spaced indices, among them the last, where a tile may be ragged."""
    step = math.ceil(size / count)
    return slice((size - 1) % step, size, step)
