"""The Metal back end. Its host module and kernels are in metal/, at the top of the repository."""

import importlib
import sys
from pathlib import Path

from gemm_ext.backends.protocol import Backend
from gemm_ext.errors import DeviceError


def discover() -> list[Backend]:
    if sys.platform != "darwin":
        raise DeviceError('it needs macOS; elsewhere use device="cuda" or "wgpu"')
    from gemm_ext.backends.metal import devices

    try:
        gpus = importlib.import_module("gemm_ext._metal").gpus()
    except (ImportError, RuntimeError) as error:
        raise DeviceError(f'it cannot be started ({error}); use device="wgpu"') from error
    return devices.backends(gpus, Path(__file__).parent / "kernels")
