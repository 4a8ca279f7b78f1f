"""What each CUDA algorithm costs on an H200.

The figures for halves, float32 and float64 come from fitting the cost model to timings of random shapes.
Other types take those of their nearest relative.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

from gemm_ext import dtypes
from gemm_ext.dtypes import BFLOAT16, BOOL, COMPLEX64, COMPLEX128, FLOAT16, FLOAT32, FLOAT64, HALVES, DType
from gemm_ext.hardware import WIDENING, Algorithm, Order

MULTIPROCESSORS = 132
CLOCK = 1.98e9
SHARE_OF_PEAK_BANDWIDTH = 0.87
MMA_SYNC_SHARE = 0.5  # of the rate of Hopper's own main loop
BOUND_BY_LOADS = ("vectors", "stacks")  # so slow float64 units matter less

_LAUNCH = 5e-6
_INT8, _UINT8, _INT16, _UINT16, _INT32, _UINT32, _INT64, _UINT64 = dtypes.INTEGERS


class Unit(IntEnum):
    """The part of a multiprocessor that limits an algorithm."""

    SINGLE = 0
    DOUBLE = 1
    TENSOR_DOUBLE = 2
    TENSOR_HALF = 3
    TENSOR_BYTE = 4


class Row(NamedTuple):
    algorithm: Algorithm
    unit: Unit
    on_main_loop: bool = False


class _Fit(NamedTuple):
    tera: float
    """The rate, in 1e12 per second."""
    tile_overhead: float = 0
    blocks: float = 1
    """That fill one multiprocessor."""
    unaligned_cost: float = 1
    streaming_cost: float = 1
    edge_saving: float = 0


def rows() -> Iterator[Row]:
    yield from _on_ordinary_cores()
    yield from _on_wide_tensor_cores()
    yield from _on_main_loop()
    yield from _on_residues()


def _fitted(kernel: Algorithm, fit: _Fit, types: Iterable[DType], slower: float = 1) -> Algorithm:
    return replace(
        kernel,
        rates={x: fit.tera * 1e12 / slower / (4 if x.kind == "c" else 1) for x in types},
        tile_overhead=round(fit.tile_overhead),
        streaming_cost=fit.streaming_cost,
        edge_saving=fit.edge_saving,
        slots=round(fit.blocks * MULTIPROCESSORS) or 1,
        residents=round(fit.blocks) or 1,
        unaligned_cost=fit.unaligned_cost,
        latency=kernel.latency or _LAUNCH,
    )


# fmt: off
# The fields of _Fit, for halves, float32 and float64.
_FITS: dict[str, tuple[tuple[float, ...] | None, ...]] = {
    "fma-64":        ((31, 27, 2, 1, 1),           (33, 33, 2, 1.1, 1.5),       (11, 19, 1, 1.1, 1)),
    "fma-128":       (None,                        (41, 50, 1, 1.1, 1.1),       None),
    "vectors":       ((2.6, 10, 0, 1, 1.2),        (2.0, 10, 0, 1, 1.1),        (1.0, 6, 0, 1, 1.2)),
    "long vectors":  ((4.0, 8, 0, 1, 1.2),         (4.5, 8, 0, 1, 1.2),         (2.5, 8, 0, 1, 1.1)),
    "stacks":        ((3.13, 5, 0, 1, 1),          (6.09, 6, 0, 1.3, 1),        (2.27, 1, 0, 1, 1.9)),
    "short-k":       ((22, 0, 0, 1.1, 1.6),        (30, 3, 0, 1, 1.2),          (12, 0, 0, 1, 1.1)),
    "mma-16":        ((37, 67, 16, 1.4, 1.5, 0.4), (23, 36, 16, 1.3, 1, 0.4),   (14, 24, 16, 1.3, 1.1, 0.6)),
    "mma-32":        ((78, 79, 8, 1.3, 1.2, 0.4),  (43, 40, 8, 1.2, 1.1, 0.4),  (26, 31, 6, 1.2, 1, 0.3)),
    "mma-64":        ((155, 87, 4, 1.3, 1, 0.3),   (54, 40, 3, 1, 1, 0.4),      (39, 39, 2, 1.1, 1.2, 0.3)),
    "mma-128x32":    ((111, 65, 4, 1.2, 1.3, 0.8), (46, 29, 3, 1.1, 1.1, 0.7),  (33, 33, 2, 1.1, 1.1, 0.6)),
    "mma-128x64":    ((128, 58, 3, 1.2, 1.7, 0.5), (45, 25, 2, 1.1, 1.3, 0.7),  (49, 60, 1, 1.15, 1.1, 0.5)),
    "mma-128":       (None,                        None,                        (55, 45, 1, 1.1, 1.3, 0.7)),
    "split":         (None,                        (235, 168, 1, 1, 1),         None),
    "tensor":        ((757, 202, 1, 1, 1.4),       None,                        None),
    "tensor-narrow": ((743, 688, 1, 1, 1),         None,                        None),
}

_PLANES: dict[str, dict[DType, float]] = {  # that ordinary data takes: the data has the last word
    "residues": {_INT16: 6, _UINT16: 6, _INT32: 10, _UINT32: 10, _INT64: 18, _UINT64: 18,
                 FLOAT64: 15.5, COMPLEX128: 33},
    "exact-residues": {FLOAT16: 8, BFLOAT16: 10, FLOAT32: 15, FLOAT64: 23, COMPLEX64: 32, COMPLEX128: 52},
}
# fmt: on

_SINGLES, _DOUBLES = (FLOAT32, COMPLEX64), (FLOAT64, COMPLEX128)
_ANY_SUM = ("auto", "exact")  # integers are exact however they are summed


def _fits(name: str) -> list[tuple[tuple[DType, ...], _Fit]]:
    pairs = zip((HALVES, _SINGLES, _DOUBLES), _FITS[name], strict=True)
    return [(types, _Fit(*figures)) for types, figures in pairs if figures]


def _on_ordinary_cores() -> Iterator[Row]:
    vectors = Algorithm("vectors", {}, tile=(8, 1, 1), turns=True, splits_k=True, longest_half_sum=1 << 15)
    for figures, kernel in (
        ("fma-64", Algorithm("fma-64", {}, tile=(64, 16, 64), splits_k=True)),
        ("vectors", vectors),
        ("long vectors", replace(vectors, tile=(128, 64, 1))),  # every load is whole, however the matrix lies
        ("stacks", Algorithm("stacks", {}, max_k=1024, largest_matrix=1024)),
        ("short-k", Algorithm("short-k", {}, tile=(16, 4, 32), max_k=16)),
    ):
        (_, half), (_, single), (_, double) = _fits(figures)
        yield Row(_fitted(replace(kernel, methods=("auto", WIDENING)), half, HALVES), Unit.SINGLE)
        yield Row(_fitted(kernel, single, _SINGLES), Unit.SINGLE)
        yield Row(_fitted(kernel, double, _DOUBLES), Unit.DOUBLE)
        for types, fit in ((BOOL, *dtypes.INTEGERS[:6]), single), ((_INT64, _UINT64), double):
            yield Row(_fitted(replace(kernel, methods=_ANY_SUM), fit, types, slower=1.5), Unit.SINGLE)
    large = Algorithm("fma-128", {}, tile=(128, 16, 128), splits_k=True)
    yield Row(_fitted(large, _fits(large.name)[0][1], [FLOAT32]), Unit.SINGLE)
    for name in "naive", "tiled", "kahan":
        yield Row(
            _fitted(Algorithm(name, {}, (name,), (16, 16, 16)), _Fit(3, 0, 8), dtypes.NUMERIC), Unit.SINGLE
        )
    for types, tera in ((*HALVES, *_SINGLES), 0.2), (_DOUBLES, 0.08):
        yield Row(_fitted(Algorithm("exact-sums", {}, ("exact",)), _Fit(tera, 10, 32), types), Unit.SINGLE)


def _on_wide_tensor_cores() -> Iterator[Row]:
    for height, width in (16, 16), (32, 32), (64, 64), (128, 32), (128, 64), (128, 128):
        name = f"mma-{height}" if height == width else f"mma-{height}x{width}"
        kernel = Algorithm(
            name,
            {},
            tile=(height, 8, width),
            turns=height > width,
            reads=Order.CONTIGUOUS,
            splits_k=True,
            longest_half_sum=8192,
            max_k=1 << 30,
        )
        for types, fit in _fits(name):
            yield Row(
                _fitted(kernel, fit, types), Unit.TENSOR_HALF if types is HALVES else Unit.TENSOR_DOUBLE
            )


def _on_main_loop() -> Iterator[Row]:
    split = Algorithm(
        "split",
        {},
        tile=(128, 64, 128),
        latency=16e-6,
        packing=3.3,
        operand_scratch=3,
        result_scratch=1 / 128,
        rewrites=True,
        splits_k=True,
        max_k=1 << 26,
    )
    ((_, fit),) = _fits("split")
    for row in (
        _fitted(replace(split, operand_scratch=1.5), fit, [FLOAT32]),
        _fitted(replace(split, packing=5), fit, [COMPLEX64]),
        _fitted(replace(split, methods=(WIDENING,)), _Fit(600, 400), HALVES),
    ):
        yield Row(row, Unit.TENSOR_HALF, on_main_loop=True)

    tensor = Algorithm("tensor", {}, tile=(128, 64, 256), reads=Order.ALIGNED, splits_k=True, max_k=1 << 28)
    narrow = replace(tensor, name="tensor-narrow", tile=(256, 64, 128), turns=True, min_k=64)
    for dtype, longest in (FLOAT16, 12288), (BFLOAT16, 98304):
        for kernel in tensor, narrow:
            row = _fitted(replace(kernel, longest_half_sum=longest), _fits(kernel.name)[0][1], [dtype])
            yield Row(row, Unit.TENSOR_HALF, on_main_loop=True)

    on_bytes = replace(tensor, methods=_ANY_SUM, tile=(128, 128, 256), reads=Order.ALIGNED_ALONG_K)
    for kernel, types in (
        (on_bytes, [_INT8, _UINT8]),
        (replace(on_bytes, methods=(WIDENING,)), [_INT8]),
        (replace(on_bytes, reads=Order.STRIDED, packing=3, operand_scratch=1), [BOOL]),
    ):
        yield Row(_fitted(kernel, _Fit(1400, 400), types), Unit.TENSOR_BYTE, on_main_loop=True)


def _on_residues() -> Iterator[Row]:
    for name, planes_by_type in _PLANES.items():
        for dtype, planes in planes_by_type.items():
            is_floating, is_exact = dtype in dtypes.FLOATING, name.startswith("exact")
            row = Algorithm(
                name,
                {dtype: 1500e12 / planes},
                ("exact",) if is_exact else ("auto",) if is_floating else _ANY_SUM,
                tile=(128, 128, 256),
                slots=max(1, round(MULTIPROCESSORS / planes)),
                tile_overhead=1400,
                packing=2 + 2 * planes / dtype.itemsize,
                matrix_latency=110e-6 if is_floating else 70e-6,
                operand_scratch=2,
                result_scratch=2,
                rewrites=is_exact,
                max_k=1 << 26,
            )
            yield Row(row, Unit.TENSOR_BYTE, on_main_loop=True)
