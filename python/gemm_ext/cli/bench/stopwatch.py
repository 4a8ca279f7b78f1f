"""Times contenders in turns, so that a drift in clock speed or temperature falls on all of them alike."""

import math
import statistics
import time
from collections.abc import Sequence
from typing import Any

from gemm_ext.cli.bench.contenders import Contender

USUAL_SAMPLES = 7
FEWEST_SAMPLES = 3
PATIENCE = 10
"""To get the fewest samples, a slow contender may take this many times its budget."""


class Stopwatch:
    """The samples of one contender. Each is a queue of calls, ended by a wait for the device."""

    def __init__(self, contender: Contender, budget: float) -> None:
        self._contender, self._budget = contender, budget
        self._samples: list[float] = []
        self._spent = 0.0
        self._latest = math.inf

    @property
    def seconds(self) -> float:
        """The median time of a call."""
        return statistics.median(self._samples or [self._latest])

    @property
    def is_done(self) -> bool:
        enough = len(self._samples) >= FEWEST_SAMPLES
        return self._spent >= self._budget * (1 if enough else PATIENCE)

    def first_call(self) -> Any:
        """Returns its result. It is timed only if there is nothing to warm up: NumPy's can take seconds."""
        with self._contender.context():
            start = time.perf_counter()
            result = self._contender.call()
            self._contender.wait()
        if not self._contender.needs_warm_up:
            self._record(1, time.perf_counter() - start)
        return result

    def sample(self) -> None:
        calls = max(1, math.ceil(self._budget / USUAL_SAMPLES / self._latest))
        call = self._contender.call
        with self._contender.context():
            start = time.perf_counter()
            for _ in range(calls):
                call()
            self._contender.wait()
            self._record(calls, time.perf_counter() - start)

    def _record(self, calls: int, elapsed: float) -> None:
        self._latest = elapsed / calls
        # A queue that ends too soon measures mostly the wait. It only tells how long the next must be.
        if elapsed >= self._budget / USUAL_SAMPLES / 2:
            self._samples.append(self._latest)
            self._spent += elapsed


def race(watches: Sequence[Stopwatch]) -> None:
    while running := [watch for watch in watches if not watch.is_done]:
        for watch in running:
            watch.sample()
