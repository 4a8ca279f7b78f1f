"""NumPy's matmul on any GPU, as accurate as cuBLAS and several times faster."""

from gemm_ext.api import devices, explain, matmul, matvec, release_memory, to_device, transpose, vecmat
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
    "explain",
    "matmul",
    "matvec",
    "profile",
    "release_memory",
    "to_device",
    "transpose",
    "vecmat",
]
