"""Reads from the devices' own tables what there is to test, so that a new row is tested unasked."""

from typing import NamedTuple

import numpy as np

from gemm_ext import DeviceError, backends
from gemm_ext.hardware import Algorithm

FAMILIES = ("cpu", *backends.GPU_FAMILIES)


class Case(NamedTuple):
    """Where and how one run of a test multiplies."""

    family: str
    method: str = "auto"
    algorithm: Algorithm | None = None
    dtype: np.dtype | None = None
    absence: str | None = None
    """Why there is no such device, if so."""

    def __str__(self):
        how = self.algorithm.name if self.algorithm else self.method
        dtype = "" if self.dtype is None else f"-{self.dtype}"
        return self.family + ("" if how == "auto" else f"-{how}") + dtype


def cases_for(family, methods, dtypes, *, each_algorithm, each_dtype):
    """The cases that a device offers. Unless `each_dtype`, an algorithm must take all of `dtypes`."""
    try:
        device = backends.named(family).device
    except DeviceError as error:
        return [Case(family, absence=str(error))]
    cases = []
    for algorithm in device.algorithms:
        served = [method for method in methods if method in algorithm.methods]
        for method in served[:1] if each_algorithm else served:
            case = Case(family, method, algorithm if each_algorithm else None)
            if each_dtype:
                cases += [case._replace(dtype=dtype) for dtype in dtypes if dtype in algorithm.rates]
            elif all(dtype in algorithm.rates for dtype in dtypes):
                cases.append(case)
    return list({(str(case), case.algorithm): case for case in cases}.values())


def depth_for(algorithm, k):
    """The nearest k that the algorithm takes."""
    return min(max(k, algorithm.min_k), algorithm.max_k)
