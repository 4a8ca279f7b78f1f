"""Keeps a device's buffers for reuse, since making and first touching one costs more than most products."""

import itertools
import threading
import weakref
from collections import deque
from typing import Any

from gemm_ext.backends.portable.driver import LARGEST_BUFFER, Driver, round_up

SMALLEST_BUFFER = 256
SIZES_PER_OCTAVE = 8

_addresses = itertools.count(1 << 40, 1 << LARGEST_BUFFER.bit_length() + 1)


class Lease:
    """The use of a buffer, which goes back to its pool with the last view of it."""

    __slots__ = ("__weakref__", "address", "buffer")

    def __init__(self, buffer: Any, nbytes: int, returns: deque[tuple[int, Any]]) -> None:
        self.buffer = buffer
        self.address = next(_addresses)
        # Not `__del__`: in a dead cycle, the collector would finalize the buffer along with its lease.
        # It may run this while its thread holds the pool's lock, so the return takes none.
        weakref.finalize(self, returns.append, (nbytes, buffer))


class Pool:
    """The queue is in order, so a buffer may be handed out again while earlier work on it is still queued."""

    def __init__(self, driver: Driver, buffer_limit: int, idle_limit: int) -> None:
        self._driver, self._buffer_limit, self._idle_limit = driver, buffer_limit, idle_limit
        self._lock = threading.Lock()
        self._returns: deque[tuple[int, Any]] = deque()
        self._idle: dict[int, list[Any]] = {}

    def lease(self, nbytes: int, for_host: bool = False) -> Lease:
        """At least `nbytes`. `for_host` asks for a buffer that the host can fill at once."""
        grain = max(SMALLEST_BUFFER, (1 << nbytes.bit_length()) // (2 * SIZES_PER_OCTAVE))
        nbytes = min(round_up(max(nbytes, 1), grain), self._buffer_limit)
        with self._lock:
            while self._returns:
                size, buffer = self._returns.popleft()
                self._idle.setdefault(size, []).append(buffer)
            fitting = self._idle.get(nbytes, [])
            for index in reversed(range(len(fitting))):
                if not for_host or self._driver.is_writable(fitting[index]):
                    return Lease(fitting.pop(index), nbytes, self._returns)
            hoarding = sum(size * len(buffers) for size, buffers in self._idle.items()) > self._idle_limit
        if hoarding:
            self.release()
        try:
            buffer = self._driver.allocate(nbytes)
        except MemoryError:
            self.release()
            buffer = self._driver.allocate(nbytes)
        return Lease(buffer, nbytes, self._returns)

    def release(self) -> None:
        with self._lock:
            self._returns.clear()
            self._idle.clear()
        self._driver.release_memory()
