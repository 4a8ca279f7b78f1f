"""Moves entries between the host and a device, through mapped buffers that are kept.

wgpu's own `read_buffer` and `write_buffer` allocate each time and copy on one thread, holding the GIL.
"""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from wgpu import BufferUsage, MapMode

from gemm_ext.backends.portable import host_copy
from gemm_ext.backends.portable.driver import round_up
from gemm_ext.backends.protocol import Pending
from gemm_ext.dtypes import DType
from gemm_ext.view import HostArray

CHUNK = 64 << 20  # bytes in the largest staging buffer
RING = 4  # staging buffers kept of each size, each way
SMALLEST = 1 << 18  # uploads below this are quicker through wgpu's own staging
COPY_ALIGNMENT = 4


class _Chunk(NamedTuple):
    """A download on its way."""

    buffer: Any
    mapping: Any
    entries: range


class Staging:
    def __init__(self, device: Any) -> None:
        self._device = device
        self._lock = threading.Lock()
        self._sent: list[Any] = []
        """Upload buffers not yet asked back. Asking starts a wait in wgpu that holds up every submission."""
        self._for_upload: dict[int, deque[tuple[Any, Any]]] = {}
        """Each with the promise of its mapping, oldest first."""
        self._for_download: dict[int, deque[Any]] = {}

    def write(self, buffer: Any, source: HostArray, dtype: DType) -> None:
        if source.size * dtype.itemsize < SMALLEST:
            padded = np.empty(round_up(source.size * dtype.itemsize, COPY_ALIGNMENT), np.uint8)
            host_copy.gather(source, 0, np.frombuffer(padded, dtype, source.size))
            self._device.queue.write_buffer(buffer, 0, padded)
            return
        for entries in _chunks(source.size, dtype):
            nbytes = round_up(len(entries) * dtype.itemsize, COPY_ALIGNMENT)
            staging = self._mapped_for_upload(_size_class(nbytes))
            # The public `write_mapped` would need the entries contiguous already.
            memory = staging._experimental_get_mapped_range()
            host_copy.gather(source, entries.start, np.frombuffer(memory, dtype, len(entries)))
            staging.unmap()
            self._copy(staging, 0, buffer, entries.start * dtype.itemsize, nbytes)
            with self._lock:
                self._sent.append(staging)

    def read(self, buffer: Any, offset: int, dtype: DType, target: HostArray) -> Pending:
        on_the_way: deque[_Chunk] = deque()
        skip = offset % COPY_ALIGNMENT  # bytes before the first entry, which come along to align the copy

        def drain(leaving: int = 0) -> None:
            while len(on_the_way) > leaving:
                staging, mapping, entries = on_the_way.popleft()
                mapping.sync_wait()
                flat = np.frombuffer(staging.read_mapped(copy=False).obj, dtype, len(entries), skip)
                host_copy.scatter(target, entries.start, flat)
                staging.unmap()
                with self._lock:
                    self._for_download.setdefault(staging.size, deque(maxlen=RING)).append(staging)

        for entries in _chunks(target.size, dtype, spare=round_up(skip, COPY_ALIGNMENT)):
            drain(leaving=RING // 2 - 1)
            start = offset + entries.start * dtype.itemsize
            nbytes = round_up(skip + len(entries) * dtype.itemsize, COPY_ALIGNMENT)
            staging = self._idle_for_download(_size_class(nbytes))
            self._copy(buffer, start - skip, staging, 0, nbytes)
            # Plain READ would make a second, empty submission to be sure that there had been one.
            on_the_way.append(_Chunk(staging, staging.map_async("READ_NOSYNC", 0, nbytes), entries))
        with self._lock:
            self._ask_back()
        return drain

    def release(self) -> None:
        with self._lock:
            self._sent.clear()
            self._for_upload.clear()
            self._for_download.clear()

    def _mapped_for_upload(self, size: int) -> Any:
        with self._lock:
            ring = self._for_upload.setdefault(size, deque())
            if len(ring) + sum(x.size == size for x in self._sent) >= RING:
                if not ring:
                    self._ask_back()
                staging, mapping = ring.popleft()
            else:
                staging = mapping = None
        if staging is None:
            staging = self._device.create_buffer(
                size=size, usage=BufferUsage.MAP_WRITE | BufferUsage.COPY_SRC, mapped_at_creation=True
            )
        else:
            mapping.sync_wait()
        return staging

    def _idle_for_download(self, size: int) -> Any:
        with self._lock:
            if self._for_download.get(size):
                return self._for_download[size].pop()
        return self._device.create_buffer(size=size, usage=BufferUsage.MAP_READ | BufferUsage.COPY_DST)

    def _ask_back(self) -> None:
        while self._sent:
            staging = self._sent.pop(0)
            self._for_upload.setdefault(staging.size, deque()).append(
                (staging, staging.map_async(MapMode.WRITE))
            )

    def _copy(self, source: Any, source_offset: int, target: Any, target_offset: int, nbytes: int) -> None:
        encoder = self._device.create_command_encoder()
        encoder.copy_buffer_to_buffer(source, source_offset, target, target_offset, nbytes)
        self._device.queue.submit([encoder.finish()])


def _chunks(count: int, dtype: DType, spare: int = 0) -> Iterator[range]:
    most = (CHUNK - spare) // dtype.itemsize
    return (range(start, min(start + most, count)) for start in range(0, count, most))


def _size_class(nbytes: int) -> int:
    """Few sizes, so that the kept buffers fit again."""
    return next(size for size in (CHUNK >> 8, CHUNK >> 3, CHUNK) if size >= nbytes)
