"""The cuda back end."""

from gemm_ext.backends.protocol import Backend
from gemm_ext.errors import DeviceError


def discover() -> list[Backend]:
    raise DeviceError("this back end is not written yet")
