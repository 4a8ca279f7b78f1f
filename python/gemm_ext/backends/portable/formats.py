"""Describes NumPy's types to the kernels, which see only words of bits."""

import struct
from collections.abc import Iterable

import ml_dtypes
import numpy as np

from gemm_ext import dtypes
from gemm_ext.dtypes import DType

BOOLEAN, UNSIGNED, SIGNED, FLOAT = range(4)  # as in the kernels


def components(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def sum_dtype(dtype: DType) -> DType:
    """What products are summed in. Narrow integers wrap alike in 32 bits, and bool counts its true terms."""
    if dtype.itemsize >= 4:
        return dtype
    return dtypes.FLOAT32 if dtype in dtypes.HALVES else np.dtype(np.uint32)


def constants(dtype: DType, prefix: str = "") -> dict[str, int]:
    """The format of one component of an entry, and their number."""
    kind = {"b": BOOLEAN, "u": UNSIGNED, "i": SIGNED}.get(dtype.kind, FLOAT)
    return {
        f"{prefix}KIND": kind,
        f"{prefix}BITS": 8 * dtype.itemsize // components(dtype),
        f"{prefix}FRACTION": int(ml_dtypes.finfo(dtype).nmant) if kind == FLOAT else 0,
        f"{prefix}COMPONENTS": components(dtype),
    }


def arithmetic(dtype: DType) -> dict[str, int]:
    """As `constants`, for a product: since it wraps, signed integers share the kernels of unsigned ones."""
    return constants(np.dtype(f"u{dtype.itemsize}") if dtype.kind == "i" else dtype)


def words(values: Iterable[int]) -> bytes:
    """A kernel's parameters. A negative stride wraps, and so does the kernel's arithmetic on it."""
    wrapped = [value % (1 << 32) for value in values]
    return struct.pack(f"={len(wrapped)}I", *wrapped)
