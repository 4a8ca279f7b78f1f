"""Lets the suite reach Metal where there is no Mac."""

import shutil

import metal_standin
from gemm_ext import DeviceError
from gemm_ext.backends import metal
from gemm_ext.backends.metal import devices


def standin_backend(gpu=None, kernels=metal_standin.KERNELS):
    """The real Metal back end, with the real kernels, on the stand-in for a device."""
    if not shutil.which("clang++"):
        raise DeviceError("its stand-in needs clang++")
    (backend,) = devices.backends([gpu or metal_standin.Gpu()], kernels)
    vars(backend.device)["software"] = True  # so "auto" passes it over, and tests keep to small sizes
    return backend


def stand_in_for_metal():
    """Makes `device="metal"` mean the stand-in, in this process."""
    metal.discover = lambda: [standin_backend()]
