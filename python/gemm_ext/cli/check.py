"""Verify each device on small products of every type that it takes."""

import argparse
from collections.abc import Iterator

import numpy as np

import gemm_ext
from gemm_ext import backends, dtypes
from gemm_ext.cli import families
from gemm_ext.cli.accuracy import Reference
from gemm_ext.dtypes import DType
from gemm_ext.hardware import Device
from gemm_ext.view import HostArray

RAGGED_SHAPES = ((1, 101, 255), (67, 3, 1), (131, 77, 259))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="check only this one, such as cuda:0; default: all")


def run(args: argparse.Namespace) -> bool:
    with gemm_ext.config(device=args.device):  # refuses a malformed name
        every = args.device in (None, "auto")
        devices = gemm_ext.devices() if every else [backends.named(args.device).device]
    verdicts = [_check(device) for device in devices]
    return all(verdicts)


def _check(device: Device) -> bool:
    types = [dtype for dtype in dtypes.NUMERIC if device.algorithms_for(dtype, "auto")]
    largest, faults = 0.0, []
    for dtype in types:
        for name, a, b, exact in _products(dtype):
            try:
                computed = gemm_ext.matmul(a, b, device=device, method="auto")
            except (gemm_ext.DeviceError, MemoryError) as failure:
                faults.append(f"{dtype} {name}: {failure}")
                break
            reference = Reference(a, b, dtype)
            error, bound = reference.error(computed).largest, 0 if exact else reference.bound
            largest = max(largest, error)
            if error > bound:
                faults.append(f"{dtype} {name}: error {error:.3g} u, where {bound:g} is allowed")
    verdict = "FAIL" if faults else "PASS"
    summary = f"{device.name}: {device.description}, {len(types)} types, largest error {largest:.3g} u"
    print(f"{summary}  {verdict}", *faults, sep="\n  ", flush=True)
    return not faults


def _products(dtype: DType) -> Iterator[tuple[str, HostArray, HostArray, bool]]:
    """A name, the operands, and whether the result must be exact."""
    rng = np.random.default_rng(0)

    def operands(m: int, k: int, n: int) -> list[HostArray]:
        return [x.astype(dtype) for x in families.draw(families.usual(dtype), dtype, rng, m, k, n)]

    yield "identity by ones", np.eye(60, dtype=dtype), np.ones((60, 60), dtype), True
    for m, k, n in RAGGED_SHAPES:
        a, b = operands(m, k, n)
        yield f"{m}x{k}x{n}", a, b, False
    a, b = operands(3 * 33, 65, 17)
    yield "transposed stack", b.T, a.reshape(3, 33, 65).mT, False
