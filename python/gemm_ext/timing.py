"""Wall-clock timing of work that devices do in the background."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from gemm_ext import backends


@dataclass(frozen=True)
class Timing:
    """The time of each repeat, in milliseconds."""

    samples_ms: tuple[float, ...]

    @property
    def median_ms(self) -> float:
        return statistics.median(self.samples_ms)

    @property
    def min_ms(self) -> float:
        return min(self.samples_ms)

    def __repr__(self) -> str:
        return f"Timing(median_ms={self.median_ms:.4g}, min_ms={self.min_ms:.4g})"


def profile(fn: Callable[[], object], warmup: int = 5, repeats: int = 20) -> Timing:
    """Time `fn`, each call up to the moment when the devices that this library uses are idle again."""
    if warmup < 0 or repeats < 1:
        raise ValueError(f"profile needs warmup >= 0 and repeats >= 1, not {warmup} and {repeats}")

    def elapsed_ms(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        for backend in backends.started():
            backend.wait()
        return (time.perf_counter() - start) * 1e3

    for work in [lambda: None, *[fn] * warmup]:
        elapsed_ms(work)
    return Timing(tuple(elapsed_ms(fn) for _ in range(repeats)))
