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
    """The cases that a device offers. Unless `each_dtype`, each must take all of `dtypes`."""
    try:
        device = backends.named(family).device
    except DeviceError as error:
        return [Case(family, absence=str(error))]
    if each_algorithm:
        served = ((row, [method for method in methods if method in row.methods]) for row in device.algorithms)
        ways = [Case(family, names[0], row) for row, names in served if names]
    else:
        ways = [Case(family, method) for method in methods]

    def takes(way, dtype):
        return dtype in way.algorithm.rates if way.algorithm else device.algorithms_for(dtype, way.method)

    if each_dtype:
        return [way._replace(dtype=dtype) for way in ways for dtype in dtypes if takes(way, dtype)]
    return [way for way in ways if all(takes(way, dtype) for dtype in dtypes)]


def depth_for(algorithm, k):
    """The nearest k that the algorithm takes."""
    return min(max(k, algorithm.min_k), algorithm.max_k)
