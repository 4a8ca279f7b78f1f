"""Options that several subcommands take."""

import argparse

from gemm_ext import dtypes, settings

DTYPE_NAMES = [dtype.name for dtype in dtypes.NUMERIC]


def add_device_and_method(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="auto (the default), cpu, cuda, cuda:1, metal or wgpu")
    parser.add_argument("--method", choices=settings.METHODS, help="default: auto")
