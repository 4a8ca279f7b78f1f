"""Has the scheduler send products to the workers that own a GPU."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import distributed
from dask.base import tokenize

PRODUCT = "gemm_ext_product"


def task_prefix(owners: Sequence[Hashable]) -> str:
    """What the names of tasks must start with to run on these workers, or anywhere if there are none."""
    if not owners:
        return PRODUCT
    plugin = _Steering(f"{PRODUCT}_{tokenize(owners)[:8]}", owners)
    distributed.get_client().register_plugin(plugin)
    return plugin.name


class _Steering(distributed.SchedulerPlugin):  # type: ignore[misc]
    """Annotations would say the same, but Dask drops them when it fuses an array's tasks."""

    idempotent = True

    def __init__(self, name: str, owners: Sequence[Hashable]) -> None:
        self.name, self._owners = name, set(owners)

    def update_graph(self, scheduler: Any, *, tasks: Sequence[Hashable], **_: Any) -> None:
        self._restrict(scheduler, tasks)

    def add_worker(self, scheduler: Any, worker: str) -> None:
        """A restarted owner has its old name, and takes the products back."""
        if scheduler.workers[worker].name in self._owners:
            self._restrict(scheduler, scheduler.tasks)

    def remove_worker(self, scheduler: Any, worker: str, *, stimulus_id: str, **_: Any) -> None:
        """Once no owner is left, the others take over."""
        keys = self._restrict(scheduler, scheduler.tasks)
        stranded = (key for key in keys if scheduler.tasks[key].state == "no-worker")
        scheduler.transitions(dict.fromkeys(stranded, "processing"), stimulus_id)

    def _restrict(self, scheduler: Any, keys: Iterable[Hashable]) -> list[Hashable]:
        # Not loosely, or idle workers without a GPU would steal the products.
        addresses = [address for address, worker in scheduler.workers.items() if worker.name in self._owners]
        products = [key for key in keys if self.name in str(key)]  # a fused task is named after its parts
        scheduler.set_restrictions(dict.fromkeys(products, addresses))
        return products
