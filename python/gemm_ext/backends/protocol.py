"""What a back end offers. Shapes, promotion, planning and blocking all sit above it."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, runtime_checkable

from gemm_ext.dtypes import DType
from gemm_ext.hardware import Device
from gemm_ext.launch import Launch, Scaling
from gemm_ext.layout import Layout

Pending: TypeAlias = Callable[[], None]
"""Blocks until some queued work has ended. It may be dropped without being called."""


class Backend(Protocol):
    """One device. Work is queued in order, and any thread may queue it.

    The arrays typed `Any` are `View`s on a GPU and NumPy arrays on the CPU. Only `empty` is given arrays
    without entries. A lack of memory raises MemoryError, and any other failure DeviceError.
    """

    @property
    def device(self) -> Device: ...

    def empty(self, layout: Layout) -> Any:
        """Fresh memory for a layout without gaps."""

    def upload(self, source: Any, dtype: DType) -> Any:
        """A C-ordered copy, in `dtype`, of a NumPy array of any strides, type and byte order.

        It need not wait for earlier work. The caller may change `source` as soon as this returns.
        """

    def download(self, source: Any, target: Any) -> Pending:
        """Starts to copy a C-ordered array into a NumPy array of any strides, type and byte order."""

    def multiply(self, launch: Launch, a: Any, b: Any, c: Any) -> None:
        """c = a @ b, or c += a @ b. On a GPU only the arrays' addresses count; the launch has the rest."""

    def copy(self, source: Any, target: Any, conjugate: bool = False) -> None:
        """Copies between arrays of one shape and any strides, casting as NumPy does. Serves to transpose."""

    def fence(self) -> Pending:
        """The work queued so far."""

    def wait(self) -> None:
        """Blocks until the whole device is idle."""

    def release_memory(self) -> None:
        """Gives back what is pooled."""


class FusesScaling(Protocol):
    """The back end of a device that has `fuses_scaling`."""

    def multiply(self, launch: Launch, a: Any, b: Any, c: Any, scaling: Scaling | None = None) -> None:
        """c = alpha * a @ b + beta * addend, rounded once. After a MemoryError, `c` is as it was."""


@runtime_checkable
class SharesHostMemory(Protocol):
    """A back end whose GPU can read the host's memory."""

    def borrow(self, source: Any) -> Any | None:
        """A view of a NumPy array's own memory, if that suits. It must not change while it is read."""
