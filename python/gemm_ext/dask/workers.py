"""Gives each GPU to one worker, and multiplies a pair of blocks there."""

import os
import socket
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import distributed
import numpy as np

from gemm_ext import backends, dispatch, kinds
from gemm_ext.dtypes import DType
from gemm_ext.pipeline import Epilogue
from gemm_ext.settings import Settings
from gemm_ext.view import HostArray

_lock = threading.Lock()
_idle: dict[tuple[str, ...], SimpleQueue[str]] = {}
"""For a worker's GPUs, those that none of its threads is using."""


@dataclass(frozen=True)
class Crew:
    """Who multiplies, and how."""

    settings: Settings
    gpus: Mapping[Hashable, tuple[str, ...]]
    """By the name of a worker, which outlasts a restart. None stands for a process that is no worker."""

    @property
    def owners(self) -> list[Hashable]:
        """The workers that products should go to, unless all are alike."""
        return [name for name, gpus in self.gpus.items() if gpus] if not all(self.gpus.values()) else []

    def multiply(self, a: Any, b: Any, dtype: DType, result_dtype: DType) -> HostArray:
        """a @ b in `dtype`, left in its accumulator if that is `result_dtype`."""
        a, b = np.asarray(a), np.asarray(b)
        c = np.empty(
            (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), result_dtype
        )
        x, y, z = map(kinds.adopt, (a, b, c))
        with self._device_for(a, b, dtype) as device:
            settings = self.settings._replace(device=device)
            dispatch.multiply_into(x, y, z, dtype, settings, Epilogue(rounds=result_dtype == dtype))
        return c

    @contextmanager
    def _device_for(self, a: HostArray, b: HostArray, dtype: DType) -> Iterator[str]:
        gpus, device = self.gpus.get(_worker_name(), ()), self.settings.device
        if not gpus:
            yield "cpu" if device == "auto" else device
        elif device == "auto" and not dispatch.explain(a, b, None, dtype, self.settings).device.link:
            yield "cpu"
        else:
            with _turn(gpus) as gpu:
                yield gpu


def survey(settings: Settings, dtype: DType) -> Crew:
    """Asks one worker on each machine for its GPUs, and deals them out to the workers there."""
    try:
        client = distributed.get_client()
    except ValueError:  # one of Dask's schedulers that run in this process
        return Crew(settings, {None: _usable_gpus(settings, dtype)})
    machines = defaultdict(list)
    for address, (name, machine) in client.run(_identify).items():
        machines[machine].append((name, address))
    crews = [sorted(members, key=lambda member: str(member[0])) for members in machines.values()]
    found = (
        client.run(_usable_gpus, settings, dtype, workers=[members[0][1] for members in crews])
        if crews
        else {}
    )
    return Crew(
        settings,
        {
            name: found[members[0][1]][place :: len(members)]
            for members in crews
            for place, (name, _) in enumerate(members)
        },
    )


def _worker_name() -> Hashable:
    try:
        name: Hashable = distributed.get_worker().name
    except ValueError:
        return None
    return name


def _identify(dask_worker: Any) -> tuple[Hashable, Hashable]:
    """The worker's name, and something that is the same for workers that see the same GPUs."""
    return dask_worker.name, (socket.gethostname(), os.getenv("CUDA_VISIBLE_DEVICES"))


def _usable_gpus(settings: Settings, dtype: DType) -> tuple[str, ...]:
    """What `device` stands for here. A named one that is absent raises."""
    device = settings.device
    first = backends.preferred_gpu() if device == "auto" else backends.named(device)
    if first is None or first.device.link is None:
        return ()
    if device == "auto" and not first.device.algorithms_for(dtype, settings.method):
        return ()
    if ":" in device:
        return (first.device.name,)
    family = backends.family(first.device.name.partition(":")[0])
    return tuple(x.device.name for x in family if x is first or not x.device.software)


@contextmanager
def _turn(gpus: tuple[str, ...]) -> Iterator[str]:
    """Waits for one of the GPUs. Threads that wait here make no more chunks than the GPUs can take."""
    with _lock:
        if gpus not in _idle:
            _idle[gpus] = SimpleQueue()
            for gpu in gpus:
                _idle[gpus].put(gpu)
    gpu = _idle[gpus].get()
    try:
        yield gpu
    finally:
        _idle[gpus].put(gpu)
