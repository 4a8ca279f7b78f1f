"""One call of a back end's `multiply`, reduced to the fewest axes."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

from gemm_ext import costs
from gemm_ext.dtypes import DType
from gemm_ext.hardware import Algorithm, Device
from gemm_ext.layout import Layout, merge_axes
from gemm_ext.view import Data

MAX_BATCH_AXES = 4


class BatchAxis(NamedTuple):
    """The size of an axis of the stack, and each array's stride along it."""

    size: int
    a: int
    b: int
    c: int
    addend: int = 0


class Scaling(NamedTuple):
    """c = alpha * a @ b + beta * addend. It is never combined with `accumulate` or `symmetric`."""

    alpha: complex
    """A Python number that the product's accumulator type holds exactly, as is `beta`."""
    beta: complex
    addend: Data | None
    """For a back end, a View of the type of `c`, which may be `c` itself. None if `beta` is zero."""


@dataclass(frozen=True, eq=False)
class Launch:
    """Everything about c = a @ b but the three addresses. Strides are in entries, and no extent is zero.

    Equal launches are mostly the same object, so a back end can cache what it derives from one.
    """

    algorithm: str
    dtype: DType
    """Of `a` and `b`."""
    result_dtype: DType
    """Of `c`: `dtype`, or `dtypes.WIDER` of it."""
    batch: tuple[BatchAxis, ...]
    """At most MAX_BATCH_AXES, slowest first."""
    m: int
    k: int
    n: int
    a_strides: tuple[int, int]
    b_strides: tuple[int, int]
    c_strides: tuple[int, int]
    k_parts: int
    """Into how many parts to cut k, which run side by side and are added in a fixed order."""
    accumulate: bool
    """Whether to add to `c`, which otherwise is never read."""
    symmetric: bool
    """Whether `c` must equal its transpose, bit for bit."""
    addend_strides: tuple[int, int] = (0, 0)
    """Of a `Scaling`'s addend; zero where it is broadcast or absent."""

    @property
    def count(self) -> int:
        return prod(axis.size for axis in self.batch)


@lru_cache(maxsize=1024)
def prepare(
    device: Device,
    algorithm: Algorithm,
    a: Layout,
    b: Layout,
    c: Layout,
    accumulate: bool,
    symmetric: bool,
    addend: Layout | None = None,
) -> Launch:
    """The launch for arrays that have the same batch axes."""
    addend = addend or c._replace(strides=(0,) * len(c.shape))
    (*stack, m, k), n = a.shape, b.shape[-1]
    steps = [tuple(stride // x.dtype.itemsize for stride in x.strides) for x in (a, b, c, addend)]
    batch = [BatchAxis(*axis) for axis in merge_axes(tuple(stack), *(x[:-2] for x in steps))]
    (a_row, a_column), (b_row, b_column), (c_row, c_column), (addend_row, addend_column) = (
        x[-2:] for x in steps
    )
    if batch and batch[-1].b == 0 and not symmetric:
        # A stack times one matrix is one tall product, if its rows are evenly spaced.
        size, a_step, _, c_step, addend_step = batch[-1]
        rows = merge_axes((size, m), (a_step, a_row), (c_step, c_row), (addend_step, addend_row))
        if len(rows) == 1:
            m, a_row, c_row, addend_row = rows[0]
            batch.pop()
    k_parts = costs.estimate(device, algorithm, costs.Size.of(a, b, a.dtype, symmetric)).k_parts
    strides = (a_row, a_column), (b_row, b_column), (c_row, c_column)
    return Launch(
        algorithm.name,
        a.dtype,
        c.dtype,
        tuple(batch),
        m,
        k,
        n,
        *strides,
        k_parts,
        accumulate,
        symmetric,
        (addend_row, addend_column),
    )
