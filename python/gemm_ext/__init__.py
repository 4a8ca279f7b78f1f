"""NumPy's matmul on any GPU, as accurate as cuBLAS and several times faster."""

from importlib import import_module
from types import ModuleType

from gemm_ext.api import (
    devices,
    einsum,
    explain,
    gemm,
    matmul,
    matvec,
    release_memory,
    tensordot,
    to_device,
    transpose,
    vecmat,
)
from gemm_ext.array import Array
from gemm_ext.errors import DeviceError
from gemm_ext.hardware import Device
from gemm_ext.plan import Plan
from gemm_ext.settings import config
from gemm_ext.timing import Timing, profile

__all__ = [
    "Array",
    "Device",
    "DeviceError",
    "Plan",
    "Timing",
    "config",
    "devices",
    "einsum",
    "explain",
    "gemm",
    "matmul",
    "matvec",
    "profile",
    "release_memory",
    "tensordot",
    "to_device",
    "transpose",
    "vecmat",
]


def __getattr__(name: str) -> ModuleType:
    """`gemm_ext.dask` and `gemm_ext.torch` import their libraries, so they load on first use."""
    if name not in ("dask", "torch"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
