"""Runs a plan block by block on any back end, copying one block while another is computed."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from gemm_ext import blocking, dtypes, launch, transfers
from gemm_ext.backends.protocol import Backend, FusesScaling, Pending
from gemm_ext.blocking import K, Step
from gemm_ext.dtypes import DType
from gemm_ext.launch import Scaling
from gemm_ext.layout import Layout
from gemm_ext.plan import Plan
from gemm_ext.view import Data, Index, layout_of, restride

QUIET_SECONDS = 0.5  # shorter products show no progress bar


class Epilogue(NamedTuple):
    """What becomes of the finished sums."""

    scaling: Scaling | None = None
    """For a device that fuses it, and a plan that neither cuts k nor mirrors. The addend is shaped as `c`."""
    rounds: bool = True
    """Whether to round them to the product's type, rather than leave them in its accumulator."""


PLAIN = Epilogue()


def run(
    plan: Plan, backend: Backend, a: Data, b: Data, c: Data, progress: bool | None, epilogue: Epilogue = PLAIN
) -> None:
    """c = a @ b, for arrays with the problem's shapes, on the host or the back end; `c` overlaps neither."""
    problem = plan.problem
    if not transfers.holds(backend, c):  # only then is the product waited for
        a, b = transfers.borrow(backend, a), transfers.borrow(backend, b)
    left = _Stage(backend, a, problem.operand_dtype, problem.conjugate_a)
    right = _Stage(backend, b, problem.operand_dtype)
    scaling = epilogue.scaling
    addend = (
        _Stage(backend, scaling.addend, problem.dtype) if scaling and scaling.addend is not None else None
    )
    result_dtype = problem.dtype if epilogue.rounds else dtypes.accumulator(problem.dtype)
    sum_dtype = dtypes.accumulator(problem.dtype) if plan.schedule.counts[K] > 1 else result_dtype
    in_place = transfers.holds(backend, c) and c.dtype == sum_dtype == result_dtype

    previous: list[Pending] = []
    for step in _with_progress(plan, progress):
        on_diagonal = problem.symmetric and step.c[-2] == step.c[-1]
        x = left.block(step.a)
        y = x.mT if on_diagonal else right.block(step.b)
        if step.opens:
            target = c[step.c]
            sums = (
                target
                if in_place
                else backend.empty(Layout.dense(target.shape, sum_dtype, layout_of(c).order))
            )
        layouts = layout_of(x), layout_of(y), layout_of(sums)
        algorithm = plan.schedule.step.algorithm
        term = addend.block(step.c) if addend else None
        term_layout = None if term is None else layout_of(term)
        prepared = launch.prepare(plan.device, algorithm, *layouts, not step.opens, on_diagonal, term_layout)
        if scaling:
            cast(FusesScaling, backend).multiply(prepared, x, y, sums, scaling._replace(addend=term))
        else:
            backend.multiply(prepared, x, y, sums)

        pending = []
        if step.closes:
            # Rounds to the product's type first, even if `c` is wider.
            sums = transfers.bring(backend, sums, result_dtype)
            if not in_place:
                pending.append(transfers.deliver(backend, sums, target))
            if problem.symmetric and not on_diagonal:
                pending.append(transfers.deliver(backend, sums, c.mT[step.c]))
        # Staying one step behind keeps the device busy, bounds the memory in flight and lets Ctrl-C in.
        _finish(previous)
        previous = pending or [backend.fence()]
        if pending and not step.opens:  # see Scheduler: only one block of long sums is held
            _finish(pending)
            del sums
    if not transfers.holds(backend, c):
        _finish(previous)


class _Stage:
    """Brings blocks of one operand to the back end, and keeps the last in case it is wanted again."""

    def __init__(self, backend: Backend, operand: Data, dtype: DType, conjugate: bool = False) -> None:
        self._backend, self._operand, self._dtype, self._conjugate = backend, operand, dtype, conjugate
        self._last: tuple[list[slice], Data] | None = None

    def block(self, index: Index) -> Data:
        wanted = self._operand[index]
        identity = [part for part, stride in zip(index, self._operand.strides, strict=True) if stride]
        if self._last is None or self._last[0] != identity:
            self._last = identity, transfers.bring(self._backend, wanted, self._dtype, self._conjugate)
        return restride(self._last[1], wanted.shape, self._last[1].strides)


def _finish(pending: list[Pending]) -> None:
    while pending:
        pending.pop(0)()


def _with_progress(plan: Plan, progress: bool | None) -> Iterator[Step]:
    steps = blocking.steps(plan.problem, plan.schedule.block)
    if (
        progress is False
        or plan.blocks == 1
        or (progress is None and plan.schedule.seconds < QUIET_SECONDS / 4)
    ):
        return steps
    from tqdm import tqdm  # slow to import, so only where there is time to spare

    delay, disable = (0.0, False) if progress else (QUIET_SECONDS, None)
    return iter(tqdm(steps, "matmul", plan.blocks, leave=False, unit="block", delay=delay, disable=disable))
