"""The planner's table for NVIDIA's cards.

The figures were fitted to timings on one H200. For another card each rate is scaled by the peak of the unit that
limits it, as the data sheets give them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from gemm_ext import dtypes
from gemm_ext.dtypes import BFLOAT16, BOOL, COMPLEX64, COMPLEX128, FLOAT16, FLOAT32, FLOAT64, HALVES, DType
from gemm_ext.hardware import WIDENING, Algorithm, Device, Link

KERNELS = (
    *("naive", "tiled", "kahan", "fma-64", "fma-128", "vectors", "stacks", "exact-sums"),
    *("mma-16", "mma-32", "mma-64", "mma-128", "mma-narrow", "split", "tensor", "residues", "exact-residues"),
)
"""In the order of gemm.hpp's Algorithm."""

MMA_SYNC = " (mma.sync)"
"""Ends the name of an algorithm that runs on the main loop for cards other than Hopper."""


class Card(NamedTuple):
    name: str
    capability: int
    multiprocessors: int
    memory: int
    clock: float
    bandwidth: float


class _Peaks(NamedTuple):
    """Multiply-adds per clock of one multiprocessor."""

    single: float
    double: float
    tensor_double: float
    tensor_half: float
    """Through mma.sync, with float32 sums."""
    tensor_byte: float


_PEAKS = {
    75: _Peaks(64, 2, 0, 0, 0),
    80: _Peaks(64, 32, 64, 1024, 2048),
    90: _Peaks(128, 64, 128, 1300, 2600),
    100: _Peaks(128, 64, 64, 1300, 2600),
}
_GEFORCE = _Peaks(128, 2, 2, 256, 1024)  # 8.6, 8.9 and 12.0, and the guess for a card not known
_H200_CLOCKS = 132 * 1.98e9  # of all its multiprocessors, per second

_INT8, _UINT8, _INT16, _UINT16, _INT32, _UINT32, _INT64, _UINT64 = dtypes.INTEGERS
_LAUNCH = 8e-6


def describe(ordinal: int, card: Card) -> Device:
    peaks = _PEAKS.get(card.capability, _GEFORCE)
    clocks = card.multiprocessors * card.clock / _H200_CLOCKS
    speed = _Peaks(*(clocks * mine / measured for mine, measured in zip(peaks, _PEAKS[90], strict=True)))
    rows = list(_on_ordinary_cores(card.multiprocessors, speed))
    if card.capability >= 80:
        rows += _on_wide_tensor_cores(card.multiprocessors, speed)
        for row, share in _on_main_loop(card.multiprocessors, speed):
            rates = {dtype: share * rate for dtype, rate in row.rates.items()}
            rows += [row] * (card.capability == 90) + [replace(row, name=row.name + MMA_SYNC, rates=rates)]
    return Device(
        f"cuda:{ordinal}",
        card.name,
        card.memory,
        working_memory=card.memory * 7 // 8,
        bandwidth=0.87 * card.bandwidth,
        algorithms=tuple(row for plain in rows for row in _with_other_methods(plain)),
        link=Link(upload=35e9, download=17e9, latency=250e-6),
        fuses_scaling=True,
    )


def _row(name: str, tera: Mapping[DType, float], speed: float = 1, **fields: Any) -> Algorithm:
    """`tera` has the H200's rates, in 1e12 per second."""
    fields = {"latency": _LAUNCH, "splits_k": True} | fields
    return Algorithm(name, {dtype: 1e12 * speed * rate for dtype, rate in tera.items()}, **fields)


def _on_ordinary_cores(units: int, speed: _Peaks) -> Iterator[Algorithm]:
    def every_type(tera: float, double: float = speed.double) -> dict[DType, float]:
        slower = {_INT64: 5, _UINT64: 5, COMPLEX64: 3.2, FLOAT64: 1.9, COMPLEX128: 7}
        return {
            x: tera
            * (double if x in (FLOAT64, COMPLEX128) else speed.single)
            / slower.get(x, 1 if x in dtypes.FLOATING else 1.5)
            for x in dtypes.NUMERIC
        }

    for name in "naive", "tiled", "kahan":
        yield _row(name, every_type(4), methods=(name,), tile=(16, 16, 16), slots=8 * units, splits_k=False)
    yield _row("fma-64", every_type(28), tile=(64, 16, 64), slots=2 * units, tile_overhead=40)
    yield _row("fma-128", {FLOAT32: 34}, speed.single, tile=(128, 16, 128), slots=units, tile_overhead=40)
    # These two wait for loads, not for arithmetic, so slow float64 units matter less.
    double = min(speed.single, 6 * speed.double)
    yield _row(
        "vectors",
        every_type(3.5, double),
        tile=(4, 1, 1),
        tile_overhead=12,
        turns=True,
        longest_half_sum=1 << 15,
    )
    yield _row(
        "stacks", every_type(7, double), tile_overhead=3, max_k=1024, largest_matrix=1024, splits_k=False
    )
    exact = {**dict.fromkeys((*HALVES, FLOAT32), 0.2), FLOAT64: 0.08, COMPLEX64: 0.05, COMPLEX128: 0.02}
    yield _row(
        "exact-sums",
        exact,
        speed.single,
        methods=("exact",),
        slots=32 * units,
        tile_overhead=10,
        splits_k=False,
        max_k=2**29 - 1,
    )


def _on_wide_tensor_cores(units: int, speed: _Peaks) -> Iterator[Algorithm]:
    # For halves, float32 and float64: the rate, the tile's overhead, and the blocks that fill a multiprocessor.
    for name, tile, half, single, double in (
        ("mma-16", (16, 8, 16), (20, 40, 16), (12, 24, 16), (8, 16, 8)),
        ("mma-32", (32, 8, 32), (40, 50, 8), (28, 30, 8), (18, 20, 4)),
        ("mma-64", (64, 8, 64), (80, 70, 4), (45, 20, 3), (42, 24, 2)),
        ("mma-narrow", (128, 8, 16), (35, 40, 4), (25, 20, 4), (14, 16, 2)),
        ("mma-128", (128, 16, 128), None, (52, 40, 1), (52, 50, 1)),
    ):
        for types, figures in (HALVES, half), ((FLOAT32, COMPLEX64), single), ((FLOAT64, COMPLEX128), double):
            if figures:
                tera, overhead, blocks = figures
                yield _row(
                    name,
                    {x: tera / (4 if x.kind == "c" else 1) for x in types},
                    speed.tensor_half if types is HALVES else speed.tensor_double,
                    tile=tile,
                    slots=blocks * units,
                    tile_overhead=overhead,
                    turns=name == "mma-narrow",
                    longest_half_sum=8192,
                    splits_k=name != "mma-128",  # its sums have one level, which short products would show
                )


def _on_main_loop(units: int, speed: _Peaks) -> Iterator[tuple[Algorithm, float]]:
    """Hopper's rows, each with the share of its rate that mma.sync reaches there."""
    split: dict[str, Any] = {
        "tile": (128, 64, 128),
        "slots": units,
        "latency": 3.5 * _LAUNCH,
        "rewrites": True,
        "max_k": 1 << 26,
    }
    for types, tera, packing, scratch, methods in (
        ((FLOAT32,), 235, 3.2, 1.5, ("auto",)),
        ((COMPLEX64,), 59, 4.5, 3, ("auto",)),
        (HALVES, 450, 3.2, 3, (WIDENING,)),
    ):
        yield (
            _row(
                "split",
                dict.fromkeys(types, tera),
                speed.tensor_half,
                methods=methods,
                tile_overhead=150,
                packing=packing,
                operand_scratch=scratch,
                result_scratch=1 / 128,
                **split,
            ),
            0.45,
        )

    tensor: dict[str, Any] = {
        "slots": units,
        "copies_unaligned": True,
        "latency": 1.2 * _LAUNCH,
        "max_k": 1 << 28,
    }
    for dtype, longest in (FLOAT16, 12288), (BFLOAT16, 98304):
        yield (
            _row(
                "tensor",
                {dtype: 750},
                speed.tensor_half,
                tile=(128, 64, 256),
                tile_overhead=200,
                longest_half_sum=longest,
                **tensor,
            ),
            0.45,
        )
    for types, methods in ((BOOL, _INT8, _UINT8), ("auto",)), ((_INT8,), (WIDENING,)):
        yield (
            _row(
                "tensor",
                dict.fromkeys(types, 1400),
                speed.tensor_byte,
                methods=methods,
                tile=(128, 128, 256),
                tile_overhead=400,
                operand_scratch=float(BOOL in types),
                **tensor,
            ),
            0.45,
        )

    # The planes that ordinary data takes: the data has the last word.
    for name, method, planes_by_type in (
        (
            "residues",
            "auto",
            {
                _INT16: 6,
                _UINT16: 6,
                _INT32: 10,
                _UINT32: 10,
                _INT64: 18,
                _UINT64: 18,
                FLOAT64: 15.5,
                COMPLEX128: 33,
            },
        ),
        (
            "exact-residues",
            "exact",
            {FLOAT16: 8, BFLOAT16: 10, FLOAT32: 15, FLOAT64: 23, COMPLEX64: 32, COMPLEX128: 52},
        ),
    ):
        for dtype, planes in planes_by_type.items():
            yield (
                _row(
                    name,
                    {dtype: 1300 / planes},
                    speed.tensor_byte,
                    methods=(method,),
                    tile=(128, 128, 256),
                    slots=max(1, int(units / planes)),
                    tile_overhead=900,
                    packing=2 + 2 * planes / dtype.itemsize,
                    matrix_latency=150e-6 if dtype in dtypes.FLOATING else 90e-6,
                    operand_scratch=2,
                    result_scratch=2,
                    rewrites=method == "exact",
                    splits_k=False,
                    max_k=1 << 26,
                ),
                0.45,
            )


def _with_other_methods(row: Algorithm) -> Iterator[Algorithm]:
    """Integers are exact however they are summed, and the ordinary cores' sums of halves are true float32."""
    if row.methods != ("auto",):
        yield row
        return
    gives_wide = row.name in ("fma-64", "vectors", "stacks")
    groups: dict[tuple[str, ...], dict[DType, float]] = {}
    for dtype, rate in row.rates.items():
        also = (
            ("exact",)
            if dtype not in dtypes.FLOATING
            else (WIDENING,)
            if gives_wide and dtype in HALVES
            else ()
        )
        groups.setdefault(("auto", *also), {})[dtype] = rate
    yield from (replace(row, methods=methods, rates=rates) for methods, rates in groups.items())
