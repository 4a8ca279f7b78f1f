"""What the planner knows about a device: its limits, and a table of its algorithms and their rates."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from gemm_ext.dtypes import DType

UNLIMITED = sys.maxsize

WIDENING = "widening"
"""In `Algorithm.methods`, "auto" with a result from `dtypes.WIDER`. The rates go by the operands' type."""


class Order(IntEnum):
    """How well a matrix lies in memory."""

    STRIDED = 0
    CONTIGUOUS = 1
    """Along its rows or its columns."""
    ALIGNED = 2
    """Each of those starts on a multiple of 16 bytes."""
    ALIGNED_ALONG_K = 3


@dataclass(frozen=True, eq=False)
class Algorithm:
    """One way in which a device multiplies, with the terms of its cost."""

    name: str
    rates: Mapping[DType, float]
    """For each type that it takes, 2mnk per second on a product that fills the device."""
    methods: tuple[str, ...] = ("auto",)
    """The values of `method` that it serves."""
    tile: tuple[int, int, int] = (1, 1, 1)
    """The m, k and n to whose multiples the work is rounded up."""
    slots: int = 1
    """How many tiles it takes to fill the device."""
    residents: int = 1
    """How many of those share a multiprocessor, and so go faster when the others are missing."""
    tile_overhead: int = 0
    """The cost of starting and storing a tile, as extra depth of k."""
    latency: float = 0.0
    """Seconds that even the smallest product takes."""
    packing: float = 0.0
    """Memory traffic before the product starts, as a multiple of the operands' bytes."""
    operand_scratch: float = 0.0
    """Working memory, as a multiple of the bytes of the operands, rounded up to whole tiles."""
    result_scratch: float = 0.0
    """Working memory, as a multiple of the result's bytes."""
    scratch_depth: int = UNLIMITED
    """The most of k that the operands' working memory covers at a time."""
    min_k: int = 0
    max_k: int = UNLIMITED
    splits_k: bool = False
    """Whether it honours `Launch.k_parts`."""
    longest_half_sum: int = 1 << 18
    """Its sums in float32 meet the bound for halves only so far; longer ones are cut into parts of k."""
    turns: bool = False
    """Whether it lays the tile's m along the longer side of the result."""
    largest_matrix: int = UNLIMITED
    """If limited, the most entries in a matrix that it is fast for; it then has a tile for each of them."""
    matrix_latency: float = 0.0
    """Seconds more for each product of a stack."""
    reads: Order = Order.STRIDED
    """The least orderly operand that it need not copy first."""
    unaligned_cost: float = 1.0
    """By what factor it takes longer if neither operand is aligned."""
    streaming_cost: float = 1.0
    """By what factor it falls short of the device's bandwidth."""
    edge_saving: float = 0.0
    """What share of the work on the empty columns of a tile it leaves out."""
    rewrites: bool = False
    """Whether it may write an entry twice, and so needs a second result in order to accumulate."""


@dataclass(frozen=True)
class Link:
    """The cost of reaching a device from NumPy arrays."""

    upload: float
    """Bytes per second."""
    download: float
    """Bytes per second, into memory not touched before."""
    latency: float
    """Seconds for a round trip of a few bytes."""


@dataclass(frozen=True, eq=False)
class Device:
    """A processor that can run products.

    Attributes
    ----------
    name : str
        What to pass as `device`, such as "cuda:0".
    description : str
        The maker's name for it.
    memory : int
        Its memory in bytes.
    """

    name: str
    description: str
    memory: int
    working_memory: int = field(repr=False)
    """What one product may allocate unless `memory_limit` is lower."""
    bandwidth: float = field(repr=False)
    """Bytes per second to and from its own memory."""
    algorithms: tuple[Algorithm, ...] = field(repr=False)
    link: Link | None = field(default=None, repr=False)
    """None for the CPU, which works on NumPy arrays in place."""
    buffer_limit: int = field(default=UNLIMITED, repr=False)
    """The most bytes in one array."""
    software: bool = field(default=False, repr=False)
    """Whether it is a GPU that the CPU emulates, which "auto" never takes."""
    fuses_scaling: bool = field(default=False, repr=False)
    """Whether its back end's `multiply` takes a `Scaling`."""

    def algorithms_for(self, dtype: DType, method: str) -> list[Algorithm]:
        return [x for x in self.algorithms if method in x.methods and dtype in x.rates]

    def budget(self, memory_limit: int | None) -> int:
        return min(self.working_memory, memory_limit or UNLIMITED)
