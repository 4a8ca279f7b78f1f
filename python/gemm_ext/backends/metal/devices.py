"""Describes Metal's devices to the planner, leaving out any that cannot pass a check."""

from collections.abc import Sequence
from pathlib import Path

from gemm_ext import dtypes
from gemm_ext.backends.metal import self_check
from gemm_ext.backends.metal.backend import MetalBackend
from gemm_ext.backends.metal.driver import MetalDriver
from gemm_ext.backends.metal.native import Gpu
from gemm_ext.backends.portable import algorithms
from gemm_ext.backends.portable.algorithms import Capacity
from gemm_ext.backends.portable.driver import LARGEST_BUFFER
from gemm_ext.backends.protocol import Backend
from gemm_ext.errors import DeviceError
from gemm_ext.hardware import Device, Link

TYPES = [x for x in dtypes.NUMERIC if x not in (dtypes.FLOAT64, dtypes.COMPLEX128)]

# Not measured. These are below Apple's figures for the smallest M1, so that work is cut short enough for all.
APPLE = Capacity(flops=1e12, bandwidth=60e9, units=16, latency=30e-6)
# Intel's GPUs, virtual machines, and cards that must reach shared buffers across the bus.
OTHER = Capacity(flops=0.2e12, bandwidth=10e9, units=16, latency=50e-6)
LINK = Link(upload=20e9, download=10e9, latency=300e-6)


def backends(gpus: Sequence[Gpu], kernels: Path) -> list[Backend]:
    found: list[Backend] = []
    failures = []
    for gpu in sorted(gpus, key=lambda gpu: not gpu.has_simdgroup_matrix):
        # If the simdgroup kernel is what fails, the device can still do without it.
        for simdgroups in (True, False) if gpu.has_simdgroup_matrix else (False,):
            backend = _backend(f"metal:{len(found)}", gpu, kernels, simdgroups)
            try:
                self_check.run(backend)
            except (DeviceError, MemoryError) as error:
                failures.append(f"{gpu.name} failed its check: {error}")
            else:
                found.append(backend)
                break
    if not found:
        raise DeviceError(f'{"; ".join(failures) or "no device was found"}; use device="wgpu" or "cpu"')
    return found


def _backend(name: str, gpu: Gpu, kernels: Path, simdgroups: bool) -> MetalBackend:
    capacity = APPLE if gpu.has_simdgroup_matrix else OTHER
    device = Device(
        name,
        gpu.name,
        memory=gpu.memory,
        working_memory=gpu.memory // 4,  # the host's arrays need the same memory
        bandwidth=capacity.bandwidth,
        algorithms=algorithms.table(capacity, TYPES, gpu.shared_bytes, simdgroups),
        link=LINK,
        buffer_limit=min(gpu.buffer_limit, LARGEST_BUFFER),
    )
    return MetalBackend(device, MetalDriver(name, gpu, kernels, capacity.flops))
