"""PyTorch and CuPy, imported on first use if they are installed, and arrays' passage between them."""

import importlib
import os
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from gemm_ext import dlpack, dtypes
from gemm_ext.array import Array
from gemm_ext.hardware import Device
from gemm_ext.view import HostArray


@cache
def torch() -> Any:
    """PyTorch with TF32 off, or None."""
    if not find_spec("torch"):
        return None
    module = importlib.import_module("torch")
    module.set_float32_matmul_precision("highest")
    return module


@cache
def cuda_torch() -> Any:
    """PyTorch if it has a GPU, or None."""
    return torch() if torch() and torch().cuda.is_available() else None


@cache
def cupy() -> Any:
    """CuPy with TF32 off if it has a GPU, or None."""
    if not find_spec("cupy"):
        return None
    os.environ["CUPY_TF32"] = "0"
    module = importlib.import_module("cupy")
    return module if module.cuda.is_available() else None


def is_cuda(device: Device) -> bool:
    return device.name.startswith("cuda")


def as_tensor(x: Any) -> Any:
    """A tensor that shares the memory of a tensor or a NumPy array."""
    if isinstance(x, np.ndarray) and x.dtype == dtypes.BFLOAT16:
        return torch().from_numpy(x.view(np.int16)).view(torch().bfloat16)
    return torch().as_tensor(x)


def as_numpy(x: Any, index: tuple[slice, ...] = ()) -> HostArray:
    """x[index] on the host, for an array of any library."""
    if isinstance(x, Array) and not (is_cuda(x.device) and cuda_torch()):
        x = np.asarray(x)
    if isinstance(x, np.ndarray):
        return x[index]
    if type(x).__module__.startswith("dask"):
        return np.asarray(x[index])
    if type(x).__module__.startswith("cupy") and not cuda_torch():
        return np.asarray(x[index].get())
    # An Array cannot be sliced, and CuPy would compile a kernel for each kind of slice.
    part = torch().from_dlpack(x)[index]
    return dlpack.host_array(torch().to_dlpack(part.cpu()))


def prepare_gpu(device: Device) -> None:
    """Points the peers at our GPU, and empties their pools once it is half full."""
    if is_cuda(device):
        cuda_torch().cuda.set_device(device.name)
    free, total = cuda_torch().cuda.mem_get_info()
    if free < total / 2:
        cuda_torch().cuda.empty_cache()
        if cupy():
            cupy().get_default_memory_pool().free_all_blocks()
