"""List the devices, and say why a back end is absent."""

import argparse
import platform

import numpy as np

from gemm_ext import backends, dtypes
from gemm_ext.errors import DeviceError
from gemm_ext.hardware import Device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> bool:
    print(f"Python {platform.python_version()}, NumPy {np.__version__}")
    for name in backends.GPU_FAMILIES:
        try:
            for backend in backends.family(name):
                print(_describe(backend.device))
        except DeviceError as error:
            print(error)
    print(_describe(backends.CPU.device))
    gpu = backends.preferred_gpu()
    choice = f"chooses between {gpu.device.name} and cpu" if gpu else "uses cpu"
    print(f'For NumPy arrays, device="auto" {choice}.')
    return True


def _describe(device: Device) -> str:
    note = ' (emulated in software, so "auto" passes over it)' if device.software else ""
    types = [dtype.name for dtype in dtypes.NUMERIC if device.algorithms_for(dtype, "auto")]
    methods = dict.fromkeys(method for algorithm in device.algorithms for method in algorithm.methods)
    return (
        f"{device.name}: {device.description}, {device.memory / 2**30:.1f} GiB{note}\n"
        f"  types: {' '.join(types)}\n"
        f"  methods: {' '.join(methods)}"
    )
