"""The CPU back end: NumPy's BLAS, on NumPy's arrays where they lie."""

from collections.abc import Callable

import numpy as np

from gemm_ext.backends.cpu import booleans, exact, floats, integers, machine, stacks
from gemm_ext.backends.protocol import Pending
from gemm_ext.dtypes import DType
from gemm_ext.launch import Launch
from gemm_ext.layout import Layout
from gemm_ext.plan import NUMPY
from gemm_ext.view import HostArray

_ALGORITHMS: dict[str, Callable[[HostArray, HostArray, HostArray, bool], None]] = {
    NUMPY: floats.multiply,
    machine.WIDENED: floats.multiply_widened,
    machine.COUNTING: booleans.multiply,
    machine.INTEGER_SLICES: integers.multiply,
    machine.EXACT_SLICES: exact.multiply,
}


class CpuBackend:
    def __init__(self) -> None:
        self.device = machine.describe()

    def empty(self, layout: Layout) -> HostArray:
        order = layout.order
        if layout.is_dense:
            return np.empty(layout.shape, layout.dtype)
        stored = np.empty([layout.shape[axis] for axis in order], layout.dtype)
        return stored.transpose(np.argsort(order).tolist())

    def upload(self, source: HostArray, dtype: DType) -> HostArray:
        return np.array(source, dtype, order="C")

    def download(self, source: HostArray, target: HostArray) -> Pending:
        self.copy(source, target)
        return self.fence()

    def multiply(self, launch: Launch, a: HostArray, b: HostArray, c: HostArray) -> None:
        # As on a GPU, overflow and invalid operations show in the result and raise no warning.
        with np.errstate(all="ignore"):
            _ALGORITHMS[launch.algorithm](*stacks.simplify(a, b, c), launch.accumulate)
        if launch.symmetric:
            stacks.mirror(c)

    def copy(self, source: HostArray, target: HostArray, conjugate: bool = False) -> None:
        if conjugate and source.dtype.kind == "c":
            np.conjugate(source, out=target, casting="unsafe")
        else:
            np.copyto(target, source, casting="unsafe")

    def fence(self) -> Pending:
        return self.wait

    def wait(self) -> None:
        """Nothing runs in the background."""

    def release_memory(self) -> None:
        """Nothing is pooled."""
