"""Lets the suite reach Metal where there is no Mac, and keeps it short on GPUs that the CPU emulates."""

import shutil
import sys

import metal_standin
from gemm_ext import DeviceError, backends, dtypes
from gemm_ext.backends import metal
from gemm_ext.backends.metal import devices
from gemm_ext.backends.portable.algorithms import RECIPES

PAIRS_PER_SAMPLE = 5


def affordable(cases):
    """Thins the pairs of algorithm and type on an emulated GPU, where each takes seconds to compile and run.

    Every test gets the same sample, in which each algorithm meets a fifth of the types, and the other
    way round. An algorithm that this would leave out of a test keeps its first type.
    """

    def is_sampled(case):
        if not case.algorithm or case.dtype is None or not backends.named(case.family).device.software:
            return True
        return (
            list(RECIPES).index(case.algorithm.name) + dtypes.NUMERIC.index(case.dtype)
        ) % PAIRS_PER_SAMPLE == 0

    def row(case):
        return case.family, case.algorithm and case.algorithm.name

    kept = list(filter(is_sampled, cases))
    for case in cases:
        if row(case) not in map(row, kept):
            kept.append(case)
    return kept


def standin_backend(gpu=None, kernels=metal_standin.KERNELS):
    """The real Metal back end, with the real kernels, on the stand-in for a device."""
    if sys.platform != "linux" or not shutil.which("clang++"):
        raise DeviceError("its stand-in needs Linux and clang++")
    (backend,) = devices.backends([gpu or metal_standin.Gpu()], kernels)
    vars(backend.device)["software"] = True  # so "auto" passes it over, and tests keep to small sizes
    return backend


def stand_in_for_metal():
    """Makes `device="metal"` mean the stand-in, in this process."""
    metal.discover = lambda: [standin_backend()]
