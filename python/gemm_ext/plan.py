"""Chooses the device, the algorithm and the blocks for a problem. Pure: it touches no device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gemm_ext import blocking, dtypes, launch
from gemm_ext.blocking import Residence, Schedule, Scheduler
from gemm_ext.errors import DeviceError
from gemm_ext.hardware import WIDENING, Device
from gemm_ext.launch import Launch
from gemm_ext.layout import Layout
from gemm_ext.operands import Problem, gather_rows
from gemm_ext.settings import Settings
from gemm_ext.view import Index

GPU_WORTHY_SECONDS = 200e-6
"""Below this estimate for the CPU, no GPU is started: its round trip alone would take about as long."""

HARMLESS_COPY_BYTES = 1 << 20
BLAS_TYPES = "fdFD"

NUMPY = "numpy"
"""The CPU's algorithm that is one plain call of NumPy's own function."""


class Shortcut(NamedTuple):
    """Another plan, for operands whose product is all true on some samples."""

    function: np.ufunc
    samples: tuple[tuple[Index, Index], ...]
    plan: "Plan"

    def applies(self, a: Any, b: Any) -> bool:
        for in_a, in_b in self.samples:  # noqa: SIM110, as either all() would outlast a small product
            if 0 in self.function(a[in_a], b[in_b]).tobytes():
                return False
        return True


@dataclass(frozen=True)
class Plan:
    """How a product would run. `str()` gives the reasoning.

    Attributes
    ----------
    device : Device
    algorithm : str
    """

    problem: Problem
    residence: Residence
    device: Device
    schedule: Schedule
    reason: str
    rejected: tuple["Plan", ...] = ()
    shortcut: Shortcut | None = None

    @property
    def algorithm(self) -> str:
        return self.schedule.step.algorithm.name

    @property
    def blocks(self) -> int:
        return blocking.count_steps(self.problem, self.schedule.counts)

    @cached_property
    def is_numpy_call(self) -> bool:
        """Whether handing the caller's arrays to NumPy is the whole of it."""
        problem = self.problem
        if problem.dtype not in dtypes.NUMERIC:
            return True
        # NumPy's own loops treat both triangles alike, and it mirrors one if BLAS takes the matrix as is.
        mirrors = not (problem.symmetric and problem.dtype.char in BLAS_TYPES) or (
            problem.a.dtype == problem.dtype and (problem.a.is_dense or problem.b.is_dense)
        )
        # NumPy expands a broadcast operand to cast it.
        expands = any(
            x.dtype != problem.dtype and x.stored_shape != x.shape and x.nbytes > HARMLESS_COPY_BYTES
            for x in (problem.a, problem.b)
        )
        is_whole = self.algorithm == NUMPY and self.blocks == 1 and not any(self.residence)
        return is_whole and mirrors and not expands and not escapes_blas(problem.a, problem.b)

    @cached_property
    def suits_numpy_anyhow(self) -> bool:
        """`is_numpy_call`, even if the operands turn out to be each other's transposed views."""
        problem = replace(self.problem, symmetric=self.problem.has_mirrored_layouts)
        return replace(self, problem=problem).is_numpy_call

    @cached_property
    def only_launch(self) -> Launch | None:
        """The launch that is the whole of it, if the arrays can be used where they lie."""
        problem = self.problem
        layouts = problem.a, problem.b, problem.c
        wanted = problem.operand_dtype, problem.operand_dtype, problem.dtype
        in_place = (not self.device.link or all(self.residence)) and tuple(x.dtype for x in layouts) == wanted
        if not in_place or self.blocks != 1 or problem.conjugate_a:
            return None
        return launch.prepare(self.device, self.schedule.step.algorithm, *layouts, False, problem.symmetric)

    def __str__(self) -> str:
        lines = [
            f"{self.problem} runs on {self.device.name} ({self.device.description}) by {self.algorithm}",
            f"  because {self.reason}",
        ]
        if self.blocks > 1:
            lines.append(f"  in {self.blocks} blocks of {' x '.join(map(str, self.schedule.block))}")
        if self.schedule.memory:
            lines.append(f"  with {self.schedule.memory / 2**20:.1f} MiB of working memory")
        for plan in (self, *self.rejected):
            schedule = plan.schedule
            arithmetic = schedule.step.seconds * plan.blocks
            lines.append(
                f"  estimate for {plan.device.name}: {schedule.seconds * 1e3:.3g} ms "
                f"(arithmetic {arithmetic * 1e3:.3g}, copies {schedule.copy_seconds * 1e3:.3g})"
            )
        return "\n".join(lines)


def escapes_blas(a: Layout, b: Layout) -> bool:
    """Whether this is a large matrix-vector product that NumPy, for its strides, would do in a plain loop."""
    matrix, vectors = (a, b.shape[-1]) if b.shape[-1] == 1 else (b, a.shape[-2])
    if vectors != 1 or len(matrix.shape) != 2 or matrix.dtype.char not in BLAS_TYPES:
        return False
    is_large = min(matrix.shape) >= 64 and prod(matrix.shape) >= 1 << 20  # enough to repay gathering it
    return is_large and min(matrix.strides) != matrix.dtype.itemsize


def can_run(device: Device, problem: Problem, method: str) -> bool:
    if problem.dtype not in dtypes.NUMERIC:
        return device.link is None and method == "auto"
    return bool(device.algorithms_for(problem.dtype, method))


def on_device(
    problem: Problem, residence: Residence, device: Device, settings: Settings, reason: str
) -> Plan:
    """The fastest plan on one device."""
    if device.link:  # on the CPU, NumPy may get the arrays as the caller shaped them
        problem = gather_rows(problem)
    narrow = dtypes.native(problem.a.dtype)
    is_wider = narrow == dtypes.native(problem.b.dtype) and (narrow, problem.dtype) in dtypes.WIDER.items()
    if is_wider and settings.method == "auto" and device.algorithms_for(narrow, WIDENING):
        problem = replace(problem, widens=True)
    elif not can_run(device, problem, settings.method):
        raise DeviceError(_refusal(device, problem, settings.method))
    budget = device.budget(settings.memory_limit)
    costed = problem if problem.dtype in dtypes.NUMERIC else _as_float64(problem)
    algorithms = device.algorithms_for(costed.operand_dtype, WIDENING if problem.widens else settings.method)
    schedule = Scheduler(costed, residence, device, algorithms, settings.method, budget).best()
    return Plan(problem, residence, device, schedule, reason)


def soonest(plans: Sequence[Plan]) -> Plan:
    best, *others = sorted(plans, key=lambda plan: plan.schedule.seconds)
    return replace(best, reason="it ends soonest there, copies included", rejected=tuple(others))


def _as_float64(problem: Problem) -> Problem:
    """A stand-in for costing the types that only NumPy computes in."""
    a, b, c = (x._replace(dtype=dtypes.FLOAT64) for x in (problem.a, problem.b, problem.c))
    return replace(problem, a=a, b=b, c=c, dtype=dtypes.FLOAT64)


def _refusal(device: Device, problem: Problem, method: str) -> str:
    if any(method in x.methods for x in device.algorithms):
        advice = 'use device="cpu"' if method == "auto" else 'use method="auto"'
        where = device.name if method == "auto" else f"{device.name} with method={method!r}"
        return f"{problem.dtype} is not available on {where}; {advice} or cast the operands"
    others = '"cpu"' if method == "exact" else '"cuda", "metal" or "wgpu"'
    return f'method={method!r} is not available on {device.name}; use method="auto", or device={others}'
