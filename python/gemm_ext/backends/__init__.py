"""Finds the back ends, each on first use.

A family of GPUs is a module here with a function `discover()`, which returns a back end for each device, best
first, or raises a DeviceError that says why there is none and what to do.
"""

import importlib
import os
import threading
from functools import lru_cache

from gemm_ext.backends.cpu import CpuBackend
from gemm_ext.backends.protocol import Backend
from gemm_ext.errors import DeviceError
from gemm_ext.hardware import Device

CPU: Backend = CpuBackend()
GPU_FAMILIES = ("cuda", "metal", "wgpu")

_lock = threading.Lock()
_found: dict[str, list[Backend] | str] = {}
"""For each family looked for so far, its back ends or why it has none."""


def family(name: str) -> list[Backend]:
    """The back ends of one family of GPUs; a DeviceError says why there are none."""
    with _lock:
        if name not in _found:
            try:
                _found[name] = importlib.import_module(f"{__name__}.{name}").discover()
            except DeviceError as error:
                _found[name] = str(error)
        found = _found[name]
    if isinstance(found, str):
        raise DeviceError(f"{name} is not available: {found}")
    return found


def named(name: str, near: Device | None = None) -> Backend:
    """The back end for a name such as "cuda:1". A bare "cuda" means `near`, if that is one of them."""
    if name == "cpu":
        return CPU
    family_name, _, ordinal = name.partition(":")
    members = family(family_name)
    if not ordinal:
        return next((x for x in members if x.device is near), members[0])
    for member in members:
        if member.device.name == f"{family_name}:{int(ordinal)}":
            return member
    raise DeviceError(f"there is no {name}, only {', '.join(x.device.name for x in members)}")


@lru_cache(maxsize=256)
def cuda_stream(ordinal: int, stream: int) -> Backend:
    """The back end that queues its work on another library's CUDA stream."""
    from gemm_ext.backends.cuda import CudaBackend

    backend = named(f"cuda:{ordinal}")
    assert isinstance(backend, CudaBackend)
    return backend.on_stream(stream)


def preferred_gpu() -> Backend | None:
    """The GPU that "auto" considers. Families after the first that has one are not started."""
    return next((x for name in GPU_FAMILIES for x in _members(name) if not x.device.software), None)


def every() -> list[Backend]:
    return [*(x for name in GPU_FAMILIES for x in _members(name)), CPU]


def started() -> list[Backend]:
    return [x for found in list(_found.values()) if isinstance(found, list) for x in found]


def _members(name: str) -> list[Backend]:
    try:
        return family(name)
    except DeviceError:
        return []


_inherited: list[object] = []


def refuse_inherited(backend: Backend) -> None:
    """Raises if the back end is a GPU of the process that this one was forked from, where it could hang."""
    if _inherited:
        named(backend.device.name)


def _forget_gpus() -> None:
    """A GPU driver does not survive a fork, even to be shut down: its objects are kept but never used."""
    global _lock
    if _lock.locked() or started():
        _inherited.append(dict(_found))
        reason = 'this process was forked after a GPU had been started; use the "spawn" start method'
        _found.update(dict.fromkeys(GPU_FAMILIES, reason))
    _lock = threading.Lock()
    cuda_stream.cache_clear()


os.register_at_fork(after_in_child=_forget_gpus)
