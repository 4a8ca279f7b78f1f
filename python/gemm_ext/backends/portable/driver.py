"""What is left for wgpu and Metal to do, each in its own way."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from gemm_ext.backends.protocol import Pending
from gemm_ext.dtypes import DType
from gemm_ext.view import HostArray

THREADS = 256
"""The size of a workgroup, unless the kernel says otherwise: the most that WebGPU guarantees."""

LARGEST_BUFFER = (1 << 32) - (1 << 16)
"""Kernels count entries in 32 bits, with room to round up to a whole workgroup."""


class Kernel(NamedTuple):
    """A shader, and the values of its compile-time parameters."""

    name: str
    constants: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, name: str, **constants: int) -> "Kernel":
        return cls(name, tuple(({"THREADS": THREADS} | constants).items()))

    @property
    def threads(self) -> int:
        return dict(self.constants)["THREADS"]


class Dispatch(NamedTuple):
    """One run of a kernel over a flat range of workgroups."""

    kernel: Kernel
    groups: int
    parameters: bytes
    buffers: tuple[int, ...]
    """Positions in the program's list of buffers: first the one that is written, then those only read."""
    work: float = 0.0
    """How many operations of the device's best kernel would take as long; zero if memory bounds it."""


class Program(NamedTuple):
    """Dispatches that run in order, on the caller's buffers followed by scratch buffers."""

    dispatches: tuple[Dispatch, ...]
    scratch: tuple[int, ...] = ()
    """The bytes in each scratch buffer."""


class Driver(Protocol):
    """One device's in-order queue. Any thread may call it. It raises only MemoryError and DeviceError."""

    def allocate(self, nbytes: int) -> Any:
        """A buffer that lives as long as the returned object, and until the work queued on it has ended."""

    def run(self, dispatches: Sequence[Dispatch], buffers: Sequence[Any]) -> None: ...

    def is_writable(self, buffer: Any) -> bool:
        """Whether `write` could fill the buffer without waiting for queued work."""

    def write(self, buffer: Any, source: HostArray, dtype: DType) -> None:
        """Fills the start of a buffer with the entries of `source`, as `dtype` and in C order."""

    def read(self, buffer: Any, offset: int, dtype: DType, target: HostArray) -> Pending:
        """Starts to fill `target`, in C order, with the entries that begin `offset` bytes into a buffer."""

    def fence(self) -> Pending: ...

    def wait(self) -> None: ...

    def release_memory(self) -> None: ...


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)


def round_up(total: int, part: int) -> int:
    return ceil_div(total, part) * part
