"""The calls to wgpu."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import wgpu
from wgpu import BufferUsage

from gemm_ext.backends.portable.driver import Dispatch, Kernel, ceil_div
from gemm_ext.backends.protocol import Pending
from gemm_ext.backends.wgpu import source
from gemm_ext.backends.wgpu.staging import Staging
from gemm_ext.backends.wgpu.waiting import SPIN_SECONDS, Waiter
from gemm_ext.dtypes import DType
from gemm_ext.errors import DeviceError
from gemm_ext.view import HostArray


class WgpuDriver:
    """Opens its device on first use, so that listing the adapters starts none of them."""

    def __init__(self, name: str, adapter: Any, features: set[str]) -> None:
        self._name, self._adapter, self._features = name, adapter, features
        self._lock = threading.Lock()
        self._opened: _OpenDevice | None = None

    def allocate(self, nbytes: int) -> Any:
        with self._open() as opened:
            usage = BufferUsage.STORAGE | BufferUsage.COPY_SRC | BufferUsage.COPY_DST
            return opened.device.create_buffer(size=nbytes, usage=usage)

    def run(self, dispatches: Sequence[Dispatch], buffers: Sequence[Any]) -> None:
        with self._open() as opened:
            opened.run(dispatches, buffers)

    def is_writable(self, buffer: Any) -> bool:
        return True  # writes go through the queue

    def write(self, buffer: Any, source: HostArray, dtype: DType) -> None:
        with self._open() as opened:
            opened.staging.write(buffer, source, dtype)

    def read(self, buffer: Any, offset: int, dtype: DType, target: HostArray) -> Pending:
        with self._open() as opened:
            return self._checked(opened.staging.read(buffer, offset, dtype, target))

    def fence(self) -> Pending:
        with self._open() as opened:
            return self._checked(opened.device.queue.on_submitted_work_done_async().sync_wait)

    def wait(self) -> None:
        if self._opened:
            with self._open() as opened:
                opened.waiter.wait()

    def release_memory(self) -> None:
        if self._opened:
            self._opened.bind_group.cache_clear()
            self._opened.staging.release()
            self.wait()

    def _checked(self, pending: Pending) -> Pending:
        def finish() -> None:
            with self._open():
                pending()

        return finish

    @contextmanager
    def _open(self) -> Iterator["_OpenDevice"]:
        """The device, with wgpu's errors turned into the library's."""
        try:
            with self._lock:
                self._opened = self._opened or _OpenDevice(self._adapter, self._features)
            yield self._opened
        except wgpu.GPUOutOfMemoryError as error:
            raise MemoryError(f"{self._name} is out of memory") from error
        except (wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError) as error:
            raise DeviceError(f"{self._name} failed: {error}") from error


class _OpenDevice:
    """A device, and the objects that are too slow to make for each product."""

    def __init__(self, adapter: Any, features: set[str]) -> None:
        self.device = adapter.request_device_sync(required_features=features, required_limits=adapter.limits)
        self.staging = Staging(self.device)
        self.layout = cache(self._layout)
        self.pipeline = cache(self._pipeline)
        self.bind_group = lru_cache(maxsize=512)(self._bind_group)
        software = adapter.info["adapter_type"] == "CPU"
        self.waiter = Waiter(self.device, 0 if software else SPIN_SECONDS)  # software needs the core
        # Mesa 22's software driver leaks memory on each dispatch that branches on a uniform buffer.
        self._has_uniforms = not (software and adapter.info["description"].startswith("Mesa 22."))
        self._widest_grid = self.device.limits["max-compute-workgroups-per-dimension"]

    def run(self, dispatches: Sequence[Dispatch], buffers: Sequence[Any]) -> None:
        encoder = self.device.create_command_encoder()
        commands = encoder.begin_compute_pass()
        for kernel, groups, parameters, bound, _ in dispatches:
            commands.set_pipeline(self.pipeline(kernel, len(bound)))
            commands.set_bind_group(0, self.bind_group(parameters, *(buffers[i] for i in bound)))
            rows = ceil_div(groups, self._widest_grid)
            commands.dispatch_workgroups(ceil_div(groups, rows), rows)
        commands.end()
        self.device.queue.submit([encoder.finish()])

    def _layout(self, buffers: int) -> Any:
        kinds = [
            "uniform" if self._has_uniforms else "read-only-storage",
            "storage",
            *["read-only-storage"] * (buffers - 1),
        ]
        return self.device.create_bind_group_layout(
            entries=[
                {"binding": i, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for i, kind in enumerate(kinds)
            ]
        )

    def _pipeline(self, kernel: Kernel, buffers: int) -> Any:
        code = source.text(kernel)
        if not self._has_uniforms:
            code = code.replace("var<uniform>", "var<storage>")
        module = self.device.create_shader_module(label=kernel.name, code=code)
        layout = self.device.create_pipeline_layout(bind_group_layouts=[self.layout(buffers)])
        return self.device.create_compute_pipeline(
            layout=layout, compute={"module": module, "entry_point": "main"}
        )

    def _bind_group(self, parameters: bytes, *buffers: Any) -> Any:
        uniform = self.device.create_buffer(
            size=len(parameters),
            usage=BufferUsage.COPY_DST | (BufferUsage.UNIFORM if self._has_uniforms else BufferUsage.STORAGE),
        )
        self.device.queue.write_buffer(uniform, 0, parameters)
        entries = [{"binding": i, "resource": {"buffer": x}} for i, x in enumerate((uniform, *buffers))]
        return self.device.create_bind_group(layout=self.layout(len(buffers)), entries=entries)
