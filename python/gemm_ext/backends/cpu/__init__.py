"""The CPU back end: NumPy's BLAS, on NumPy's arrays where they lie."""

import os
import platform

import numpy as np

from gemm_ext import dtypes
from gemm_ext.backends.protocol import Pending
from gemm_ext.dtypes import DType
from gemm_ext.hardware import Algorithm, Device
from gemm_ext.launch import Launch
from gemm_ext.layout import Layout
from gemm_ext.plan import NUMPY
from gemm_ext.view import HostArray


class CpuBackend:
    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0))
        rates = {x: cores * 400e9 / x.itemsize / (2 if x.kind == "c" else 1) for x in dtypes.FLOATING[2:]}
        rates |= dict.fromkeys((dtypes.BOOL, *dtypes.INTEGERS), 2e9)
        algorithms = (
            Algorithm(NUMPY, rates, latency=1e-6),
            Algorithm(
                "widened", dict.fromkeys(dtypes.HALVES, cores * 50e9), operand_scratch=4, result_scratch=4
            ),
        )
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        self.device = Device("cpu", platform.machine(), memory, 1 << 30, 50e9, algorithms)

    def empty(self, layout: Layout) -> HostArray:
        order = layout.order
        if layout.is_dense:
            return np.empty(layout.shape, layout.dtype)
        return np.empty([layout.shape[axis] for axis in order], layout.dtype).transpose(np.argsort(order))

    def upload(self, source: HostArray, dtype: DType) -> HostArray:
        return np.array(source, dtype, order="C")

    def download(self, source: HostArray, target: HostArray) -> Pending:
        self.copy(source, target)
        return self.fence()

    def multiply(self, launch: Launch, a: HostArray, b: HostArray, c: HostArray) -> None:
        product = np.matmul(a, b, dtype=None if launch.algorithm == NUMPY else np.float64)
        c[...] = c + product if launch.accumulate else product
        if launch.symmetric:
            np.copyto(c, c.mT, where=np.tri(launch.m, k=-1, dtype=bool))

    def copy(self, source: HostArray, target: HostArray, conjugate: bool = False) -> None:
        np.copyto(target, source.conj() if conjugate else source, casting="unsafe")

    def fence(self) -> Pending:
        return self.wait

    def wait(self) -> None:
        """Nothing runs in the background."""

    def release_memory(self) -> None:
        """Nothing is pooled."""
