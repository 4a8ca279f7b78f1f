"""Waits for a device, spinning at first as CUDA does.

A thread that sleeps through a short product comes back late and slow, and wgpu's own promises add a second
sleeping thread. Its public interface has no other way to wait, so this calls the C library beneath it.
"""

import itertools
import time
from typing import Any

from wgpu.backends.wgpu_native._api import ffi, lib, libf

SPIN_SECONDS = 5e-3


class Waiter:
    def __init__(self, device: Any, spin_seconds: float) -> None:
        self._device, self._spin_seconds = device, spin_seconds
        self._tickets = itertools.count(1)
        self._signals = 0
        self._callback = ffi.callback(
            "void(WGPUQueueWorkDoneStatus, WGPUStringView, void *, void *)", self._signal
        )

    def wait(self) -> None:
        # What a poll that does not block returns says nothing of the queue, so ask for a signal.
        ticket, deadline = next(self._tickets), time.perf_counter() + self._spin_seconds
        request = {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": self._callback}
        libf.wgpuQueueOnSubmittedWorkDone(
            self._device.queue._internal, ffi.new("WGPUQueueWorkDoneCallbackInfo *", request)[0]
        )
        while self._signals < ticket and time.perf_counter() < deadline:
            self._device._poll(block=False)
        # The spinning only saves time. This is the guarantee.
        self._device._poll(block=True)

    def _signal(self, *_: object) -> None:
        self._signals += 1
