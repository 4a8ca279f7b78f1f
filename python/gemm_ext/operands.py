"""NumPy's rules for shapes: any two operands become a stack of matrix products."""

from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import numpy as np

from gemm_ext import dtypes
from gemm_ext.dtypes import DType
from gemm_ext.layout import Layout, Shape


class Form(NamedTuple):
    """Which of NumPy's products is meant."""

    function: np.ufunc
    a_is_vectors: bool = False
    """Whether `a` is a stack of vectors whatever its number of axes. NumPy conjugates those."""
    b_is_vectors: bool = False


MATMUL = Form(np.matmul)
MATVEC = Form(np.matvec, b_is_vectors=True)
VECMAT = Form(np.vecmat, a_is_vectors=True)


@dataclass(frozen=True)
class Problem:
    """c = a @ b, where all three have the same batch axes; a broadcast axis has stride zero."""

    a: Layout
    b: Layout
    c: Layout
    result: Layout
    """The memory of `c` as the caller sees it: without the axes that stand in for a vector's missing one."""
    dtype: DType
    """The type of the arithmetic, to which the operands are cast."""
    conjugate_a: bool = False
    symmetric: bool = False
    """Whether `b` is the transposed view of `a`."""
    widens: bool = False
    """Whether the operands are not cast after all, since the device gets `dtype` from them as they are."""

    @property
    def operand_dtype(self) -> DType:
        return dtypes.native(self.a.dtype) if self.widens else self.dtype

    @property
    def extents(self) -> Shape:
        """The batch axes, then m, k and n."""
        return (*self.a.shape, self.b.shape[-1])

    @property
    def work(self) -> int:
        return 2 * prod(self.extents)

    @property
    def has_mirrored_layouts(self) -> bool:
        """Whether the product is symmetric, should both operands start at one address."""
        (*batch, m, k), (*steps, row, column) = self.a.shape, self.a.strides
        return m > 1 and self.b == ((*batch, k, m), (*steps, column, row), self.a.dtype)

    def __str__(self) -> str:
        *batch, m, k, n = self.extents
        stack = f", {prod(batch)} times" if prod(batch) != 1 else ""
        return f"{self.dtype} {m} x {k} by {k} x {n}{stack}"


def describe(form: Form, a: Layout, b: Layout, out: Layout | None, dtype: DType | None) -> Problem:
    """The problem that a call poses. Raises what NumPy's function of that name would."""
    dtype = dtypes.promote(a.dtype, b.dtype, dtype, out.dtype if out else None)

    def refuse(reason: str) -> ValueError:
        return ValueError(f"{form.function.__name__}: operands of shapes {a.shape} and {b.shape} {reason}")

    if len(a.shape) < 1 + form.b_is_vectors or len(b.shape) < 1 + form.a_is_vectors:
        raise refuse("do not have enough dimensions")
    lacks_m, lacks_n = form.a_is_vectors or len(a.shape) == 1, form.b_is_vectors or len(b.shape) == 1
    left, right = _as_matrices(a, lacks_m, False), _as_matrices(b, False, lacks_n)
    (m, k), (inner, n) = left.shape[-2:], right.shape[-2:]
    if k != inner:
        raise refuse(f"have a mismatch in their core dimension: size {k} is different from {inner}")
    try:
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    except ValueError:
        raise refuse("could not be broadcast together") from None

    core = (m,) * (not lacks_m) + (n,) * (not lacks_n)
    if out is not None:
        # As with any ufunc, the operands are broadcast up to the stack of `out`.
        stack = out.shape[: max(len(out.shape) - len(core), 0)]
        pairs = zip(reversed(batch), reversed(stack), strict=False)
        if (
            out.shape != stack + core
            or prod(batch[: -len(stack) or None]) != 1
            or any(x not in (1, y) for x, y in pairs)
        ):
            raise refuse(
                f"give shape {batch + core}, a mismatch with the non-broadcastable output's {out.shape}"
            )
        batch = stack
    result = out or Layout.dense(batch + core, dtype)
    return Problem(
        _broadcast(left, batch),
        _broadcast(right, batch),
        _as_matrices(result, lacks_m, lacks_n),
        result,
        dtype,
        conjugate_a=form.a_is_vectors and dtype.kind == "c",
    )


def gather_rows(problem: Problem) -> Problem:
    """Makes one matrix of single rows that meet the same `b`, where they are not neighbours in the stack."""
    b = problem.b
    stack = [axis for axis, size in enumerate(b.shape[:-2]) if size > 1]
    shared = [axis for axis in stack if not b.strides[axis]]
    if problem.a.shape[-2] != 1 or not shared or shared[-1] == stack[-1]:
        return problem
    longest, order = max(shared, key=lambda axis: b.shape[axis]), list(range(len(b.shape)))
    order[longest], order[-2] = order[-2], longest
    a, c = (
        Layout(tuple(x.shape[i] for i in order), tuple(x.strides[i] for i in order), x.dtype)
        for x in (problem.a, problem.c)
    )
    return replace(problem, a=a, b=b._replace(shape=a.shape[:-2] + b.shape[-2:]), c=c)


def _as_matrices(x: Layout, lacks_rows: bool, lacks_columns: bool) -> Layout:
    shape, strides = x.shape, x.strides
    if lacks_columns:
        shape, strides = (*shape, 1), (*strides, 0)
    if lacks_rows:
        shape, strides = (*shape[:-1], 1, shape[-1]), (*strides[:-1], 0, strides[-1])
    return Layout(shape, strides, x.dtype)


def _broadcast(x: Layout, batch: Shape) -> Layout:
    steps = [0] * len(batch) + [0 if n == 1 else step for n, step in zip(x.shape, x.strides, strict=True)]
    return Layout(batch + x.shape[-2:], tuple(steps[-len(batch) - 2 :]), x.dtype)
