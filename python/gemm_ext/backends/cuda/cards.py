"""NVIDIA's cards as the planner sees them: the H200's table, scaled by the peaks that data sheets give."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gemm_ext.backends.cuda import h200
from gemm_ext.backends.cuda.h200 import Unit
from gemm_ext.hardware import Algorithm, Device, Link

MMA_SYNC = "+mma.sync"
"""Ends the name of an algorithm that runs on the main loop for cards other than Hopper."""

HOPPER = 90


class Card(NamedTuple):
    name: str
    capability: int
    multiprocessors: int
    memory: int
    clock: float
    bandwidth: float


# Multiply-adds per clock of one multiprocessor, in the order of Unit. The last two are through mma.sync, with
# sums of 32 bits.
_PEAKS = {
    75: (64, 2, 0, 0, 0),
    80: (64, 32, 64, 1024, 2048),
    HOPPER: (128, 64, 128, 1300, 2600),
    100: (128, 64, 64, 1300, 2600),
}
_GEFORCE_PEAKS = (128, 2, 2, 256, 1024)  # 8.6, 8.9 and 12.0, and the guess for a card not known here


def describe(ordinal: int, card: Card) -> Device:
    return Device(
        f"cuda:{ordinal}",
        card.name,
        card.memory,
        working_memory=card.memory * 7 // 8,
        bandwidth=h200.SHARE_OF_PEAK_BANDWIDTH * card.bandwidth,
        algorithms=tuple(_algorithms(card)),
        link=Link(upload=35e9, download=17e9, latency=250e-6),
        fuses_scaling=True,
    )


def _algorithms(card: Card) -> Iterator[Algorithm]:
    size = card.multiprocessors / h200.MULTIPROCESSORS
    peaks = _PEAKS.get(card.capability, _GEFORCE_PEAKS)

    def scaled(row: Algorithm, speed: float, suffix: str = "") -> Algorithm:
        rates = {dtype: speed * rate for dtype, rate in row.rates.items()}
        return replace(row, name=row.name + suffix, rates=rates, slots=max(1, round(size * row.slots)))

    for row, unit, on_main_loop in h200.rows():
        speed = size * card.clock / h200.CLOCK * peaks[unit] / _PEAKS[HOPPER][unit]
        if unit == Unit.DOUBLE and row.name in h200.BOUND_BY_LOADS:
            speed = min(size, 6 * speed)
        if speed and (card.capability == HOPPER or not on_main_loop):
            yield scaled(row, speed)
        if speed and on_main_loop:
            yield scaled(row, h200.MMA_SYNC_SHARE * speed, MMA_SYNC)
