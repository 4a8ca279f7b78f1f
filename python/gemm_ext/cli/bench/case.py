"""One row of a benchmark, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from gemm_ext import dtypes
from gemm_ext.cli import families
from gemm_ext.dtypes import DType

LAYOUTS = ("NN", "NT", "TN", "TT")
"""For A and then B, whether it is C-ordered (N) or the transposed view of a C-ordered array (T)."""

LAYERS = 4
"""Of the model in "training". Each takes three products a step, but the first only two."""


class Shape(NamedTuple):
    m: int
    k: int
    n: int
    batch: int = 1

    def __str__(self) -> str:
        core = f"{self.m}^3" if self.m == self.k == self.n else f"{self.m}x{self.k}x{self.n}"
        return core if self.batch == 1 else f"{self.batch}*{core}"


def cube(n: int) -> Shape:
    return Shape(n, n, n)


@dataclass(frozen=True)
class Peer:
    """What a row is compared with: a library, on the row's case or on a variant of it."""

    library: str
    name: str
    changes: Mapping[str, Any] = field(default_factory=dict)


NUMPY, TORCH, CUPY = (Peer(name, name) for name in ("numpy", "torch", "cupy"))


@dataclass(frozen=True)
class Case:
    shape: Shape
    dtype: str = "float32"
    family: str | None = None
    layout: str = "NN"
    operation: Literal["matmul", "training", "gram", "transpose", "copy"] = "matmul"
    """The last three take A alone; "gram" is A times its own transposed view. In "training" A is a batch, and
    B the weights of a layer."""
    arrays: str = "resident"
    """What the call is given: "resident" Arrays, "torch" tensors, "host" NumPy arrays or "dask" arrays."""
    result_dtype: str | None = None
    device: str | None = None
    method: str | None = None
    memory_limit: str | None = None
    peers: tuple[Peer, ...] = (TORCH,)
    peer_window: tuple[float, float] | None = None
    """The row is dropped unless the fastest peer takes between so many seconds."""
    counts_calls: bool = False
    """Whether its rate is in calls, for a product so small that the call is all its cost."""

    @property
    def label(self) -> str:
        size = self.shape if self.is_product else f"{self.shape.m}x{self.shape.k}"
        return " ".join([self.dtype, str(size), *self.details])

    @property
    def details(self) -> list[str]:
        """Whatever is not the default."""
        details = (
            self.family,
            self.layout != "NN" and self.layout,
            self.operation != "matmul" and self.operation,
            self.arrays != "resident" and self.arrays,
            self.result_dtype and f"to {self.result_dtype}",
            self.method,
            self.memory_limit and f"in {self.memory_limit}",
        )
        return [x for x in details if x]

    @property
    def is_product(self) -> bool:
        return self.operation in ("matmul", "training", "gram")

    @property
    def numpy_dtype(self) -> DType:
        return np.dtype(self.dtype)

    @property
    def generator(self) -> families.Family:
        return families.BY_NAME[self.family] if self.family else families.usual(self.numpy_dtype)

    @property
    def work(self) -> tuple[int, str]:
        """What one call does, and in which unit."""
        (m, k, n, batch), dtype = self.shape, self.numpy_dtype
        if self.counts_calls:
            return 1, "call"
        if not self.is_product:
            return 2 * batch * m * k * dtype.itemsize, "B"
        products = 3 * LAYERS - 1 if self.operation == "training" else batch
        return (
            8 if dtype.kind == "c" else 2
        ) * products * m * k * n, "FLOP" if dtype in dtypes.FLOATING else "OP"

    def for_peer(self, peer: Peer) -> "Case":
        return replace(self, **peer.changes)
