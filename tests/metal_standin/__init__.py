"""A stand-in for metal/host.mm that runs the kernels' own text on the CPU, compiled by clang as C++.

Like a GPU it flushes subnormals, hands out dirty memory, and runs nothing before it is waited for. It can
show that the kernels and the Python above them are right, but not that Apple's compiler accepts them.
"""

import ctypes
import hashlib
import mmap
import os
import platform
import re
import subprocess
import tempfile
import threading
from collections import deque
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
KERNELS = ROOT / "metal" / "kernels"
BUILT = ROOT / "build" / "metal_standin"
QUEUE_DEPTH = 64  # as Metal's

FLAGS = (
    *("-std=c++14", "-O1", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-ffp-contract=off"),
    *("-Werror", "-Wno-unknown-attributes", "-Wno-pass-failed", f"-I{HERE / 'include'}"),
    *(["-mfma"] if platform.machine() == "x86_64" else []),
)
# Fibers confuse the sanitizer's checks of the stack.
SANITIZING = ("-fsanitize=address,bounds,shift", "-fsanitize-trap=bounds,shift", "-mllvm", "-asan-stack=0")

BUILTINS = {
    "threadgroup_position_in_grid": "group",
    "thread_index_in_threadgroup": "scheduler->thread_index",
    "simdgroup_index_in_threadgroup": "scheduler->thread_index / 32",
}
CALLER = """
struct Argument {{
  void* address;
  template <typename T> operator T*() const {{ return static_cast<T*>(address); }}
}};
extern "C" void call(Scheduler* scheduler, void** bound, uint group) {{
  standin_scheduler = scheduler;
  entry({arguments});
}}
"""

_scheduling = threading.Lock()


class Pipeline(NamedTuple):
    library: ctypes.CDLL
    threads: int


class Commands:
    def __init__(self, gpu, work):
        self._gpu, self.work, self.error = gpu, work, None

    def has_ended(self):
        return self.work is None

    def wait(self):
        self._gpu.run_until(self.has_ended)
        if self.error:
            raise RuntimeError(self.error)


class Gpu:
    """Offers what gemm_ext.backends.metal.native.Gpu describes."""

    name = "stand-in for Metal"
    memory = 4 << 30
    buffer_limit = 256 << 20
    shared_bytes = 32 << 10
    has_unified_memory = True

    def __init__(self, has_simdgroup_matrix=True, sanitize=False):
        self.has_simdgroup_matrix = has_simdgroup_matrix
        self._flags = FLAGS + SANITIZING * sanitize
        self._scheduler = build((HERE / "scheduler.cpp").read_text(), FLAGS)
        self._scheduler.dispatch.restype = ctypes.c_bool
        self._queue = deque()

    def allocate(self, nbytes):
        return np.full(nbytes, 0xFF, np.uint8)  # NaN in every floating type

    def wrap(self, address, nbytes):
        assert address % mmap.PAGESIZE == nbytes % mmap.PAGESIZE == 0
        return np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))

    def compile(self, source, threads):
        # The file's own constants come before its first include.
        code = "#define constant const\n" + source + CALLER.format(arguments=_arguments(source))
        return Pipeline(build(code, self._flags), threads)

    def submit(self, pipeline, first_group, groups, parameters, buffers):
        assert groups > 0 and len(parameters) <= 4096
        arrays = [np.frombuffer(parameters, np.uint8).copy(), np.array([first_group], np.uint32), *buffers]

        def work():
            bound = (ctypes.c_void_p * len(arrays))(*(x.ctypes.data for x in arrays))
            return self._scheduler.dispatch(pipeline.library.call, bound, groups, pipeline.threads)

        self.run_until(lambda: len(self._queue) < QUEUE_DEPTH)
        self._queue.append(commands := Commands(self, work))
        return commands

    def run_until(self, is_enough):
        with _scheduling:
            while not is_enough():
                commands = self._queue[0]
                if not commands.work():
                    commands.error = "some threads returned while others waited at a barrier"
                self._queue.popleft().work = None


def _arguments(source):
    """What to pass for each parameter of the kernel, going by its attribute as Metal does."""
    arguments = []
    for declaration, attribute, slot in re.findall(r"(\w+[&*]?) \w+ \[\[(\w+)(?:\((\d+)\))?\]\]", source):
        if attribute != "buffer":
            arguments.append(BUILTINS[attribute])
        elif declaration.endswith("&"):
            arguments.append(f"*static_cast<{declaration[:-1]}*>(bound[{slot}])")
        else:
            arguments.append(f"Argument{{bound[{slot}]}}")
    return ", ".join(arguments)


@cache
def build(code, flags):
    """A shared library, kept on disk for other test processes and later runs."""
    inputs = code, flags, (HERE / "include" / "metal_stdlib").read_text()
    library = BUILT / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()[:24]}.so"
    if not library.exists():
        BUILT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILT) as folder:
            command = ["clang++", *flags, "-x", "c++", "-", "-o", f"{folder}/new.so"]
            environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
            done = subprocess.run(command, input=code, text=True, capture_output=True, env=environment)
            if done.returncode:
                raise RuntimeError(f"a kernel did not compile: {done.stderr}")
            os.replace(f"{folder}/new.so", library)
    return ctypes.CDLL(str(library))
