"""The planner's table for NVIDIA's cards."""

from typing import NamedTuple

from gemm_ext import dtypes
from gemm_ext.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64
from gemm_ext.hardware import Algorithm, Device, Link

KERNELS = {name: (i, 1000) for i, name in enumerate(["naive", "tiled", "kahan", "fma", "fma-large", "split"])}
KERNELS["split-mma"] = (5, 80)


class Card(NamedTuple):
    name: str
    capability: int
    multiprocessors: int
    memory: int
    clock: float
    bandwidth: float


def describe(ordinal: int, card: Card) -> Device:
    units = card.multiprocessors
    fma = dict.fromkeys(dtypes.NUMERIC, 20e12) | {FLOAT64: 15e12, COMPLEX64: 8e12, COMPLEX128: 4e12}
    slow = {dtype: rate / 8 for dtype, rate in fma.items()}
    split = {FLOAT32: 220e12, COMPLEX64: 55e12}
    algorithms = (
        Algorithm("naive", slow, ("naive",), (16, 1, 16), 8 * units, latency=4e-6),
        Algorithm("tiled", slow, ("tiled",), (16, 16, 16), 8 * units, latency=4e-6),
        Algorithm("kahan", slow, ("kahan",), (16, 16, 16), 8 * units, latency=4e-6),
        Algorithm(
            "fma", fma, tile=(64, 16, 64), slots=2 * units, tile_overhead=32, latency=4e-6, splits_k=True
        ),
        Algorithm(
            "fma-large",
            {FLOAT32: 38e12},
            tile=(128, 16, 128),
            slots=units,
            tile_overhead=32,
            latency=4e-6,
            splits_k=True,
        ),
        Algorithm(
            "split",
            split,
            tile=(128, 64, 128),
            slots=units,
            tile_overhead=128,
            latency=15e-6,
            packing=2.5,
            operand_scratch=1.5,
            splits_k=True,
        ),
        Algorithm(
            "split-mma",
            {x: y / 2 for x, y in split.items()},
            tile=(128, 64, 128),
            slots=units,
            tile_overhead=128,
            latency=15e-6,
            packing=2.5,
            operand_scratch=1.5,
            splits_k=True,
        ),
    )
    link = Link(upload=30e9, download=20e9, latency=100e-6)
    return Device(
        f"cuda:{ordinal}",
        card.name,
        card.memory,
        card.memory * 7 // 8,
        0.85 * card.bandwidth,
        algorithms,
        link,
    )
