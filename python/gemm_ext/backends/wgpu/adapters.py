"""Lists wgpu's adapters, and describes each to the planner."""

from typing import Any, NamedTuple

import wgpu
import wgpu.backends.wgpu_native

from gemm_ext import dtypes
from gemm_ext.backends.portable import algorithms, formats
from gemm_ext.backends.portable.algorithms import Capacity
from gemm_ext.backends.portable.backend import PortableBackend
from gemm_ext.backends.portable.driver import LARGEST_BUFFER
from gemm_ext.backends.protocol import Backend
from gemm_ext.backends.wgpu.driver import WgpuDriver
from gemm_ext.dtypes import DType
from gemm_ext.errors import DeviceError
from gemm_ext.hardware import Device, Link


class AdapterClass(NamedTuple):
    capacity: Capacity
    link: Link
    working_memory: int
    """WebGPU does not say how much memory there is. A product that finds less retries in smaller blocks."""


# Best first. The figures are typical of each class, not measured on any one member.
CLASSES = {
    "DiscreteGPU": AdapterClass(Capacity(20e12, 1e12, 128, 25e-6), Link(12e9, 8e9, 800e-6), 4 << 30),
    "IntegratedGPU": AdapterClass(Capacity(0.6e12, 50e9, 8, 25e-6), Link(8e9, 6e9, 800e-6), 1 << 30),
    "Unknown": AdapterClass(Capacity(0.3e12, 30e9, 8, 50e-6), Link(4e9, 3e9, 1e-3), 1 << 30),
    "CPU": AdapterClass(Capacity(4e9, 1e9, 1, 50e-6, wide_slowness=1), Link(2e9, 2e9, 500e-6), 1 << 30),
}


def backends() -> list[Backend]:
    # OpenGL lists the same GPUs over again, and lacks much that the kernels need.
    adapters = [x for x in wgpu.gpu.enumerate_adapters_sync() if x.info["backend_type"] != "OpenGL"]
    if not adapters:
        raise DeviceError("no adapter was found; install the GPU's driver (on Linux, its Vulkan driver)")
    adapters.sort(key=lambda x: (list(CLASSES).index(_class_name(x)), x.info["backend_type"] != "Vulkan"))
    return [_backend(f"wgpu:{ordinal}", adapter) for ordinal, adapter in enumerate(adapters)]


def _backend(name: str, adapter: Any) -> Backend:
    info, limits = adapter.info, adapter.limits
    capacity, link, working_memory = CLASSES[_class_name(adapter)]
    types = [x for x in dtypes.NUMERIC if _features(x) <= adapter.features]
    largest = min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], LARGEST_BUFFER)
    device = Device(
        name,
        f"{info['device']}, {info['backend_type']}",
        memory=working_memory,
        working_memory=working_memory,
        bandwidth=capacity.bandwidth,
        algorithms=algorithms.table(capacity, types, limits["max-compute-workgroup-storage-size"]),
        link=link,
        buffer_limit=largest - largest % 256,
        software=_class_name(adapter) == "CPU",
    )
    return PortableBackend(device, WgpuDriver(name, adapter, set().union(*map(_features, types))))


def _class_name(adapter: Any) -> str:
    name: str = adapter.info["adapter_type"]
    return name if name in CLASSES else "Unknown"


def _features(dtype: DType) -> set[str]:
    """What the adapter needs in order to multiply a type. Floats are inspected as integers of their size."""
    if formats.constants(dtype)["BITS"] < 64:
        return set()
    return {"shader-int64", "shader-f64"} if dtype in dtypes.FLOATING else {"shader-int64"}
