"""The interface of metal/host.mm. A failure raises RuntimeError, and a lack of memory MemoryError."""

from collections.abc import Sequence
from typing import Any, Protocol


class Commands(Protocol):
    """A command buffer that has been committed."""

    def has_ended(self) -> bool: ...

    def wait(self) -> None:
        """Blocks until it has ended, and raises if it failed."""


class Gpu(Protocol):
    """A device with its one queue. Buffers share their memory with the host, through the buffer protocol."""

    name: str
    memory: int
    buffer_limit: int
    shared_bytes: int
    has_unified_memory: bool
    has_simdgroup_matrix: bool

    def allocate(self, nbytes: int, /) -> Any: ...

    def wrap(self, address: int, nbytes: int, /) -> Any | None:
        """A buffer over whole pages of host memory, unless Metal declines them."""

    def compile(self, source: str, threads: int, /) -> Any: ...

    def submit(
        self, pipeline: Any, first_group: int, groups: int, parameters: bytes, buffers: Sequence[Any], /
    ) -> Commands: ...
