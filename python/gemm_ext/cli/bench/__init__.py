"""Measure speed and error beside NumPy, PyTorch and CuPy."""

import argparse
import itertools
import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import gemm_ext
from gemm_ext import dtypes
from gemm_ext.cli import families, options
from gemm_ext.cli.bench import plot, report, suites
from gemm_ext.cli.bench.case import CUPY, LAYOUTS, NUMPY, TORCH, Case, Peer, Shape, cube
from gemm_ext.cli.bench.measure import Row, home, measure
from gemm_ext.hardware import Device

PEERS = {peer.name: peer for peer in (NUMPY, TORCH, CUPY)}
GPU_SIZES, CPU_SIZES = (1024, 2048, 4096, 8192), (256, 512, 1024)
SECONDS, SWEEP_SECONDS = 0.05, 0.012
SWEEP_TRIES_PER_DRAW = 100  # ends a sweep that keeps nothing
# Beyond these sizes NumPy takes seconds a call, with BLAS and without it.
NUMPY_LARGEST_BLAS, NUMPY_LARGEST_LOOP = 4096**3, 512**3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    options.add_device_and_method(parser)
    add = parser.add_argument_group("what to measure").add_argument
    add("--suite", **many, choices=[*suites.SUITES, suites.SWEEP], metavar="NAME", help="%(choices)s")
    add("--size", **many, type=_cube, dest="shapes", metavar="N", help="square products")
    add("--shape", **many, type=_shape, dest="shapes", metavar="[BATCHx]MxKxN")
    add("--dtype", **many, choices=options.DTYPE_NAMES, metavar="TYPE", help="default: float32")
    add("--family", **many, choices=families.BY_NAME, metavar="NAME", help="%(choices)s")
    add("--layout", **many, choices=LAYOUTS, help="T marks an operand that is a transposed view")
    add("--arrays", choices=("resident", "host", "torch"), default="resident", help="default: resident")
    add("--peers", nargs="*", choices=PEERS, help="default: the suite's own, or all that are installed")
    add("--only", **many, metavar="TEXT", help="only the rows whose label contains one of these")
    add = parser.add_argument_group("how").add_argument
    add("--seed", type=int, default=0, help="for the data and the sweep's shapes")
    add("--draws", type=_positive, default=200, help="rows in the sweep; default: %(default)s")
    add("--seconds", type=float, help=f"of timing for each contender in a row; default: {SECONDS}")
    add("--json", type=Path, metavar="FILE", help="write the rows here too")
    add("--plot", type=Path, metavar="FILE", help="draw speed and error; needs matplotlib")


def run(args: argparse.Namespace) -> bool:
    if args.plot and not find_spec("matplotlib"):
        raise ValueError("--plot needs matplotlib; install it with pip")
    if args.seconds is not None and not args.seconds > 0:
        raise ValueError(f"--seconds must be positive, not {args.seconds}")
    if args.suite and (args.shapes or args.family or args.layout):
        raise ValueError("a suite has its own shapes, families and layouts; choose among them with --only")

    results: dict[str, list[Row]] = {}
    failures = 0
    with gemm_ext.config(device=args.device, method=args.method, progress=False):
        device = home()
        print(f"{device.name}: {device.description}", report.LEGEND, sep="\n")
        for name in args.suite or ["custom"]:
            print(f"\n{name}", flush=True)
            results[name], failed = _run_suite(name, _cases(name, args, device), args)
            failures += failed
            if args.json:  # after each suite, so that an interrupted run keeps the finished ones
                context = {"device": device.description, "seed": args.seed, "versions": _versions()}
                report.write_json(args.json, context, results)
    rows = [row for rows in results.values() for row in rows]
    if not rows and not failures:
        raise ValueError("no row was measured; --only or --dtype may have left none")
    if args.plot:
        plot.draw(args.plot, device.description, rows)
    return not failures


def _run_suite(name: str, cases: Iterable[Case], args: argparse.Namespace) -> tuple[list[Row], int]:
    """Prints each row as it ends. Returns the rows, and how many failed."""
    is_sweep = name == suites.SWEEP
    budget = args.seconds or (SWEEP_SECONDS if is_sweep else SECONDS)
    rows: list[Row] = []
    errors = 0
    for case in cases:
        try:
            if row := measure(case, args.seed, budget):
                rows.append(row)
                print(report.line(row), flush=True)
        except Exception as error:  # whatever a peer or a device raises costs one row, not the run
            errors += 1
            print(report.failure(case.label, error), flush=True)
        if is_sweep and len(rows) + errors == args.draws:
            break
    if is_sweep:
        print("", *report.summary(rows), sep="\n", flush=True)
    return rows, errors + sum(not row.keeps_contract for row in rows)


def _cases(name: str, args: argparse.Namespace, device: Device) -> Iterator[Case]:
    types = args.dtype or ["float32"]
    cases: Iterable[Case]
    if name == suites.SWEEP:
        cases = itertools.islice(suites.sweep(args.seed, types), args.draws * SWEEP_TRIES_PER_DRAW)
    elif name in suites.SUITES:
        cases = (case for case in suites.SUITES[name] if not args.dtype or case.dtype in args.dtype)
    else:
        sizes = GPU_SIZES if device.link and not device.software else CPU_SIZES
        grid = types, args.family or [None], args.layout or ["NN"], args.shapes or map(cube, sizes)
        cases = (
            Case(shape, dtype, family, layout, peers=_affordable_peers(shape, dtype))
            for dtype, family, layout, shape in itertools.product(*grid)
        )
    for case in cases:
        if case.arrays == "resident":
            case = replace(case, arrays=args.arrays)
        if args.peers is not None:
            case = replace(case, peers=tuple(PEERS[peer] for peer in args.peers))
        if not args.only or any(text in case.label for text in args.only):
            yield case


def _affordable_peers(shape: Shape, dtype: str) -> tuple[Peer, ...]:
    has_blas = np.dtype(dtype) in dtypes.FLOATING and np.dtype(dtype) not in dtypes.HALVES
    too_slow = math.prod(shape) > (NUMPY_LARGEST_BLAS if has_blas else NUMPY_LARGEST_LOOP)
    return (TORCH, CUPY) if too_slow else (NUMPY, TORCH, CUPY)


def _versions() -> dict[str, str]:
    return {name: sys.modules[name].__version__ for name in PEERS if name in sys.modules}


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _cube(text: str) -> Shape:
    return cube(_positive(text))


def _shape(text: str) -> Shape:
    sides = [_positive(side) for side in text.split("x")]
    if len(sides) not in (3, 4):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 100x200x300, or 8x100x200x300 for a stack")
    return Shape(*sides[-3:], *sides[:-3])
