"""Multiply two .npy files, which may be larger than memory."""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap

import gemm_ext
from gemm_ext import dtypes
from gemm_ext.cli import options

# The .npy format has no name for bfloat16.
STORABLE = [name for name in options.DTYPE_NAMES if name != dtypes.BFLOAT16.name]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A.npy")
    parser.add_argument("b", type=Path, metavar="B.npy")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="C.npy", help="may be an input")
    options.add_device_and_method(parser)
    parser.add_argument("--dtype", choices=STORABLE, metavar="TYPE", help="the type to compute in")
    parser.add_argument("--memory-limit", metavar="SIZE", help="the most working memory, such as 2GiB")


def run(args: argparse.Namespace) -> bool:
    a, b = _read(args.a), _read(args.b)
    with gemm_ext.config(device=args.device, method=args.method, memory_limit=args.memory_limit):
        with _blaming(f"cannot multiply {args.a} by {args.b}"):
            plan = gemm_ext.explain(a, b, dtype=args.dtype)
        result = plan.problem.result
        with (
            _blaming(f"cannot write {args.output}"),
            _replacing(args.output.resolve(), result.nbytes) as draft,
        ):
            c = open_memmap(draft, "w+", result.dtype, result.shape)
            gemm_ext.matmul(a, b, c, dtype=args.dtype)
            c.flush()
    print(f"{args.output}: {result.dtype} {result.shape}, on {plan.device.name} by {plan.algorithm}")
    return True


def _read(path: Path) -> np.memmap[Any, Any]:
    # Unlike numpy.load, this takes nothing but .npy, and has no way to unpickle.
    with _blaming(f"cannot read {path} as a complete .npy file"):
        return open_memmap(path, "r")


@contextmanager
def _replacing(path: Path, nbytes: int) -> Iterator[Path]:
    """A new file's path. It takes the place of `path` if the block ends well, and is removed otherwise."""
    if path.exists() and not path.is_file():
        raise ValueError("it is not a regular file")
    # Writing to a memory map on a full disk ends the process with a signal, not with an error.
    if (free := shutil.disk_usage(path.parent).free) < nbytes:
        raise ValueError(f"the result needs {nbytes:,} bytes, and the disk has {free:,} free")
    # A rename is atomic only within one file system, so the draft lies beside its target.
    with tempfile.TemporaryDirectory(prefix=".gemm-ext-", dir=path.parent) as folder:
        draft = Path(folder, "draft.npy")
        yield draft
        draft.replace(path)


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    """Names the files in an error, which NumPy's messages do not."""
    try:
        yield
    except OSError as error:
        raise OSError(f"{what}: {error.strerror}") from error
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what}: {error}") from error
