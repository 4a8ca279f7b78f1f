"""The calls to Metal: short command buffers, whose status is always read."""

import math
import re
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gemm_ext.backends.metal.native import Commands, Gpu
from gemm_ext.backends.portable import host_copy, includes
from gemm_ext.backends.portable.driver import Dispatch, Kernel, ceil_div
from gemm_ext.backends.protocol import Pending
from gemm_ext.dtypes import DType
from gemm_ext.errors import DeviceError
from gemm_ext.view import HostArray

LONGEST_COMMANDS = 0.03  # seconds; the watchdog may kill a command buffer after a few tenths
INCLUDE = re.compile(r'^#include "(\S+)"$', re.MULTILINE)


@dataclass
class _Buffer:
    native: Any
    owner: HostArray | None = None
    """Keeps borrowed memory alive."""
    last_use: int = 0
    """The number of the last command buffer that touches it."""


class _Submission(NamedTuple):
    number: int
    commands: Commands
    buffers: Sequence[_Buffer]


class MetalDriver:
    def __init__(self, name: str, gpu: Gpu, kernels: Path, flops: float) -> None:
        self._name, self._gpu, self._kernels, self._flops = name, gpu, kernels, flops
        self._pipeline = cache(self._compile)
        self._lock = threading.Lock()
        self._in_flight: deque[_Submission] = deque()
        self._submitted = self._ended = 0

    def allocate(self, nbytes: int) -> _Buffer:
        return _Buffer(self._gpu.allocate(nbytes))

    def wrap(self, owner: HostArray, address: int, nbytes: int) -> _Buffer | None:
        native = self._gpu.wrap(address, nbytes) if self._gpu.has_unified_memory else None
        return None if native is None else _Buffer(native, owner)

    def run(self, dispatches: Sequence[Dispatch], buffers: Sequence[_Buffer]) -> None:
        with self._errors():
            for dispatch in dispatches:
                pipeline, bound = self._pipeline(dispatch.kernel), [buffers[i] for i in dispatch.buffers]
                slices = math.ceil(dispatch.work / self._flops / LONGEST_COMMANDS)
                share = ceil_div(dispatch.groups, max(slices, 1))
                for first in range(0, dispatch.groups, share):
                    self._submit(
                        pipeline, first, min(share, dispatch.groups - first), dispatch.parameters, bound
                    )

    def is_writable(self, buffer: _Buffer) -> bool:
        return buffer.last_use <= self._ended

    def write(self, buffer: _Buffer, source: HostArray, dtype: DType) -> None:
        self._wait_for(buffer.last_use)
        host_copy.gather(source, 0, np.frombuffer(buffer.native, dtype, source.size))

    def read(self, buffer: _Buffer, offset: int, dtype: DType, target: HostArray) -> Pending:
        written = self.fence()

        def finish() -> None:
            written()
            host_copy.scatter(target, 0, np.frombuffer(buffer.native, dtype, target.size, offset))

        return finish

    def fence(self) -> Pending:
        return partial(self._wait_for, self._submitted)

    def wait(self) -> None:
        self._wait_for(self._submitted)

    def release_memory(self) -> None:
        self.wait()

    def _compile(self, kernel: Kernel) -> Any:
        header = "".join(
            f"constant constexpr unsigned {name} = {value:d};\n" for name, value in kernel.constants
        )
        # The run-time compiler has no search path.
        body = includes.expand(f'#include "{kernel.name}.metal"', INCLUDE, self._kernels)
        return self._gpu.compile(header + body, kernel.threads)

    def _submit(
        self, pipeline: Any, first: int, groups: int, parameters: bytes, buffers: Sequence[_Buffer]
    ) -> None:
        with self._lock:
            self._retire()
            commands = self._gpu.submit(pipeline, first, groups, parameters, [x.native for x in buffers])
            self._submitted += 1
            self._in_flight.append(_Submission(self._submitted, commands, buffers))
            for buffer in buffers:
                buffer.last_use = self._submitted

    def _wait_for(self, number: int) -> None:
        with self._errors():
            while True:
                with self._lock:
                    self._retire()
                    if not self._in_flight or self._in_flight[0].number > number:
                        return
                    oldest = self._in_flight[0].commands
                oldest.wait()

    def _retire(self) -> None:
        """A failed command buffer stays at the head, and fails every later call: any array may be spoilt."""
        while self._in_flight and self._in_flight[0].commands.has_ended():
            self._in_flight[0].commands.wait()
            self._ended = self._in_flight.popleft().number

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise DeviceError(f"{self._name} failed: {error}") from error
