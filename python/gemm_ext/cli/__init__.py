"""The `gemm-ext` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import sys
from collections.abc import Sequence

from gemm_ext.cli import bench, check, info, matmul
from gemm_ext.errors import DeviceError

COMMANDS = {"info": info, "check": check, "matmul": matmul, "bench": bench}
INTERRUPTED = 130  # what a shell reports for a process ended by Ctrl-C


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one subcommand, and returns its exit status."""
    parser = argparse.ArgumentParser(prog="gemm-ext", description="NumPy's matmul on any GPU.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    args = parser.parse_args(argv)
    try:
        return 0 if COMMANDS[args.command].run(args) else 1
    except (DeviceError, MemoryError, OSError, TypeError, ValueError) as error:
        print(f"gemm-ext {args.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"gemm-ext {args.command}: interrupted", file=sys.stderr)
        return INTERRUPTED
