"""The wgpu back end: any GPU that has a driver for Vulkan, Direct3D 12 or Metal."""

from gemm_ext.backends.protocol import Backend
from gemm_ext.errors import DeviceError


def discover() -> list[Backend]:
    try:
        from gemm_ext.backends.wgpu import adapters
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError(f"the wgpu package cannot be loaded ({error}); run `pip install wgpu`") from error
    return adapters.backends()
