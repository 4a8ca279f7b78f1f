"""The types that back ends compute in, and NumPy's rules for choosing among them."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)

INTEGERS: tuple[DType, ...] = tuple(np.dtype(f"{kind}{size}") for size in (1, 2, 4, 8) for kind in "iu")
HALVES = (FLOAT16, BFLOAT16)
FLOATING = (*HALVES, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128)
NUMERIC = (BOOL, *INTEGERS, *FLOATING)
"""Every device can store these, though it may not multiply them all."""

WIDER = {FLOAT16: FLOAT32, BFLOAT16: FLOAT32, np.dtype(np.int8): np.dtype(np.int32)}
"""The results that tensor cores give from narrow operands."""


def native(dtype: DType) -> DType:
    """The same type in this machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def accumulator(dtype: DType) -> DType:
    """The type that holds partial sums, so that the result is rounded to `dtype` only once."""
    return FLOAT32 if dtype in HALVES else dtype


def promote(a: DType, b: DType, requested: DType | None, out: DType | None) -> DType:
    """The type that a product is computed in. Raises what `numpy.matmul` raises for an unsafe cast."""
    # numpy.matmul has no bfloat16 loop and would widen; multiply has one, and the same rules otherwise.
    rules = np.multiply if any(x is not None and x == BFLOAT16 for x in (a, b, requested)) else np.matmul
    signature = (None, None, None if requested is None else type(requested))
    chosen = rules.resolve_dtypes((a, b, out), signature=signature)  # type: ignore[arg-type]
    return chosen[2]


def promote_all(types: Sequence[DType], requested: DType | None, out: DType | None = None) -> DType:
    """`promote` for any number of operands."""
    dtype = reduce(lambda x, y: promote(x, y, requested, None), types, types[0])
    return promote(dtype, dtype, requested, out)
