"""Runs one case, beside its peers, for speed and error."""

from collections.abc import Iterable
from dataclasses import dataclass

import gemm_ext
from gemm_ext.cli import accuracy
from gemm_ext.cli.bench import contenders, operands, stopwatch
from gemm_ext.cli.bench.case import Case
from gemm_ext.cli.bench.trial import Trial
from gemm_ext.hardware import Device


@dataclass(frozen=True)
class Result:
    name: str
    seconds: float
    rate: float
    error: accuracy.Error


@dataclass(frozen=True)
class Row:
    case: Case
    route: str
    ours: Result
    peers: list[Result]
    keeps_contract: bool

    @property
    def ratio(self) -> float | None:
        """Our rate over the fastest peer's."""
        return self.ours.rate / max(peer.rate for peer in self.peers) if self.peers else None


def home(device: str | None = None) -> Device:
    """Where `to_device` puts an array."""
    return gemm_ext.to_device([0], device).device


def measure(case: Case, seed: int, budget: float) -> Row | None:
    """The row, or None if the peers' time is outside the case's window. `budget` is seconds per contender."""
    device = home(case.device)
    rng = operands.source(seed, device)
    trial = Trial(case, operands.draw(case, rng))

    peers = []
    for peer in case.peers:
        variant = case.for_peer(peer)
        shares_trial = (variant.shape, variant.dtype) == (case.shape, case.dtype)
        its_trial = trial if shares_trial else Trial(variant, operands.draw(variant, rng))
        if contender := contenders.BY_LIBRARY[peer.library](variant, its_trial.stored, device):
            peers.append(_Entrant(peer.name, variant, its_trial, contender, budget))
    if case.peer_window:
        if not peers:
            raise ValueError("the sweep needs a peer that takes this type: install PyTorch or CuPy")
        for entrant in peers:
            entrant.watch.sample()
        if not _in_window(case, peers):
            return None

    contender = contenders.ours(case, trial.stored, device)
    ours = _Entrant("gemm_ext", case, trial, contender, budget)
    stopwatch.race([entrant.watch for entrant in (ours, *peers)])
    if not _in_window(case, peers):
        return None
    result = ours.result()
    keeps_contract = result.error.largest <= trial.bound
    return Row(case, contender.route, result, [entrant.result() for entrant in peers], keeps_contract)


def _in_window(case: Case, peers: Iterable["_Entrant"]) -> bool:
    if not case.peer_window:
        return True
    shortest, longest = case.peer_window
    return shortest <= min(entrant.watch.seconds for entrant in peers) <= longest


class _Entrant:
    """A contender that has made its first call."""

    def __init__(
        self, name: str, case: Case, trial: Trial, contender: contenders.Contender, budget: float
    ) -> None:
        self._name, self._case, self._trial = name, case, trial
        self.watch = stopwatch.Stopwatch(contender, budget)
        self._sample = trial.sample(self.watch.first_call(), case)

    def result(self) -> Result:
        seconds = self.watch.seconds
        return Result(self._name, seconds, self._case.work[0] / seconds, self._trial.error(self._sample))
