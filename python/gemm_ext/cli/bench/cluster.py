"""Products of Dask arrays that are held by one worker process, with a thread for each core."""

import importlib
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gemm_ext.backends.cpu.processor import usable_cores
from gemm_ext.view import HostArray

CHUNKS_PER_SIDE = 4  # 16 chunks of the result, and 64 products to keep the peer's cores busy


class _Cluster:
    """Shared by the contenders of a row, and shut down with the last of them."""

    def __init__(self) -> None:
        self.client = importlib.import_module("distributed").Client(
            n_workers=1,
            threads_per_worker=usable_cores(),
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # any free port
        )
        weakref.finalize(self, self.client.close)


_running: weakref.WeakSet[_Cluster] = weakref.WeakSet()


def product(matmul: Callable[[Any, Any], Any], operands: Sequence[HostArray]) -> Callable[[], Any]:
    """A call that builds the graph and waits until the worker holds the result."""
    cluster = next(iter(_running), None) or _Cluster()
    _running.add(cluster)
    arrays = [_scattered(cluster.client, x) for x in operands]

    def call() -> Any:
        result = cluster.client.persist(matmul(*(array() for array in arrays)))
        importlib.import_module("distributed").wait(result)
        return result

    return call


def _scattered(client: Any, x: HostArray) -> Callable[[], Any]:
    """Makes Dask arrays of `x`, each under a new name, or the scheduler would reuse an earlier result."""
    da = importlib.import_module("dask.array")
    chunks = da.core.normalize_chunks([-(-size // CHUNKS_PER_SIDE) for size in x.shape], x.shape)
    blocks = [np.ascontiguousarray(x[index]) for index in da.core.slices_from_chunks(chunks)]
    futures = client.scatter(blocks, hash=False, direct=True)

    def array() -> Any:
        name = f"operand-{uuid.uuid4().hex}"
        keys = ((name, *index) for index in np.ndindex(*map(len, chunks)))
        return da.Array(dict(zip(keys, futures, strict=True)), name, chunks, x.dtype)

    return array
