"""Cuts a problem into blocks that fit in memory, can be interrupted, and overlap their copies."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from gemm_ext import costs, dtypes
from gemm_ext.hardware import Algorithm, Device
from gemm_ext.launch import MAX_BATCH_AXES
from gemm_ext.layout import Layout, Shape
from gemm_ext.operands import Problem
from gemm_ext.view import Index

LONGEST_STEP = 0.25  # seconds between chances to notice Ctrl-C
STEP_OVERHEAD = 150e-6  # seconds of Python for each block
ADDEND_PASSES = 16  # what one core's pass over fresh pages costs, in passes at the CPU's full bandwidth
SEARCH_SECONDS = 5e-3  # a product shorter than this cannot repay a second search
WORTHWHILE_RELIEF = 0.8  # cuts that save less than this would end in slivers
ALIGNMENT = 128  # long blocks end on whole tiles
M, K, N = -3, -2, -1  # positions in Problem.extents


class Residence(NamedTuple):
    """Which of a product's arrays are in a GPU's memory."""

    a: bool = False
    b: bool = False
    c: bool = False


class Step(NamedTuple):
    """One block of the product, as an index into each array."""

    a: Index
    b: Index
    c: Index
    opens: bool
    """Whether it is the first to contribute to its block of c."""
    closes: bool


@dataclass(frozen=True)
class Schedule:
    """A block size, and what running the problem in such blocks would cost."""

    block: Shape
    """Along each of Problem.extents."""
    counts: Shape
    step: costs.Estimate
    copy_seconds: float
    seconds: float
    memory: int
    excess: float
    """By what factor it breaks the limits on memory and time: 1 if it keeps them."""


def steps(problem: Problem, block: Shape) -> Iterator[Step]:
    """The blocks in order: k changes fastest, then m, n and the batch. If symmetric, the upper triangle."""
    *batch, ms, ks, ns = (
        [slice(start, start + size) for start in range(0, extent, size)]
        for extent, size in zip(problem.extents, block, strict=True)
    )
    for *stack, n, m, k in itertools.product(*batch, ns, ms, ks):
        if not problem.symmetric or m.start <= n.start:
            yield Step((*stack, m, k), (*stack, k, n), (*stack, m, n), k is ks[0], k is ks[-1])


def count_steps(problem: Problem, counts: Shape) -> int:
    return prod(counts) // counts[M] * (counts[M] + 1) // 2 if problem.symmetric else prod(counts)


@dataclass(frozen=True)
class Scheduler:
    """Searches for the best block size for one problem on one device."""

    problem: Problem
    residence: Residence
    device: Device
    algorithms: Sequence[Algorithm]
    method: str
    budget: int
    cuts_for_scratch: bool = False
    """Whether to cut for a fast algorithm whose scratch does not fit, rather than take a slower one."""

    def best(self) -> Schedule:
        schedule = self._search()
        if schedule.seconds > SEARCH_SECONDS:
            with suppress(MemoryError):
                rival = replace(self, cuts_for_scratch=True)._search()
                return min(schedule, rival, key=lambda x: x.seconds)
        return schedule

    def _search(self) -> Schedule:
        """Cuts one axis at a time, until the blocks fit and further cuts stop paying."""
        block = [max(extent, 1) for extent in self.problem.extents]
        for axis in [axis for axis, size in enumerate(block[:M]) if size > 1][:-MAX_BATCH_AXES]:
            block[axis] = 1
        schedule = self._cost(tuple(block))
        while schedule.excess > 1:
            cuts = self._cuts(schedule)
            if not cuts:
                break
            relieving = [x for x in cuts if x.excess <= max(1, WORTHWHILE_RELIEF * schedule.excess)]
            if relieving:
                schedule = min(relieving, key=lambda x: x.seconds * x.excess)
            else:
                # An array's first cut saves nothing, since two blocks are then held: halve the longest axis.
                schedule = min(cuts, key=lambda x: sum(x.block))
        if schedule.memory > self.budget:
            raise MemoryError(
                f"{self.problem} needs at least {schedule.memory} bytes on {self.device.name}, "
                f"and may take only {self.budget}; raise memory_limit or free some memory"
            )
        while schedule.copy_seconds > 4 * STEP_OVERHEAD:
            rivals = self._cuts(schedule)
            if schedule.seconds > 20 * SEARCH_SECONDS:
                rivals += self._trades(schedule)
            faster = [x for x in rivals if x.excess == 1 and x.seconds < 0.99 * schedule.seconds]
            if not faster:
                break
            schedule = min(faster, key=lambda x: x.seconds)
        return schedule

    def _trades(self, schedule: Schedule) -> list[Schedule]:
        """Takes back a cut of m or n, and pays for it with one or two others."""
        trades = []
        for axis in (M, N) * (not self.problem.symmetric):
            if schedule.counts[axis] > 1:
                block = list(schedule.block)
                block[axis] = min(2 * block[axis], self.problem.extents[axis])
                for cut in self._cuts(self._cost(tuple(block))):
                    trades += [cut, *self._cuts(cut)]
        return trades

    def _cuts(self, schedule: Schedule) -> list[Schedule]:
        block = schedule.block
        axes: list[Shape] = [(axis,) for axis, size in enumerate(block[:M]) if size > 1]
        del axes[1:]  # of the batch, only the slowest axis that is left
        axes += [(M, N)] if self.problem.symmetric else [(M,), (N,)]
        # Adding up blocks of k rounds once more: never for "exact", and as a last resort for "kahan".
        tile_m, _, tile_n = schedule.step.algorithm.tile
        is_last_resort = schedule.excess > 1 and prod(block) <= tile_m * block[K] * tile_n
        if self.method != "exact" and (self.method != "kahan" or is_last_resort):
            axes.append((K,))
        cuts = []
        for together in axes:
            if block[together[0]] > 1:
                smaller = list(block)
                for axis in together:
                    smaller[axis] = halve(block[axis])
                if self._algorithms_for(smaller[K]):
                    cuts.append(self._cost(tuple(smaller)))
        return cuts

    def _algorithms_for(self, k: int) -> list[Algorithm]:
        """Those that take blocks of this depth, and the shorter one that may be left at the end."""
        last = self.problem.extents[K] % k or k
        return [x for x in self.algorithms if x.min_k <= last and k <= x.max_k]

    def _cost(self, block: Shape) -> Schedule:
        problem, link = self.problem, self.device.link
        counts = tuple(-(-extent // size) for extent, size in zip(problem.extents, block, strict=True))
        *stack, m, k, n = block
        a = self._staging(problem.a._replace(shape=(*stack, m, k)), self.residence.a, counts, (M, K))
        b = self._staging(problem.b._replace(shape=(*stack, k, n)), self.residence.b, counts, (K, N))
        c = self._staging(problem.c._replace(shape=(*stack, m, n)), self.residence.c, counts, (M, N))
        partial_sums = 0
        if counts[K] > 1 and problem.dtype in dtypes.HALVES:
            partial_sums = c.layout._replace(dtype=dtypes.accumulator(problem.dtype)).nbytes
        # NumPy cannot add a product to an array: it makes the product first, in fresh pages.
        addend = c.layout.nbytes if counts[K] > 1 and not link else 0
        mirror_image = 2 * c.layout.nbytes if problem.symmetric and counts[M] > 1 else 0

        size = costs.Size.of(a.layout, b.layout, problem.operand_dtype, problem.symmetric and counts[M] == 1)
        options = [costs.estimate(self.device, x, size) for x in self._algorithms_for(k)]
        held = a.held + b.held + c.held + partial_sums + addend + mirror_image
        room = min(self.budget, self.device.buffer_limit)
        step = min(options, key=lambda x: (x.scratch > room and not self.cuts_for_scratch, x.seconds))

        if counts[K] > 1:
            # Its sums take long, so a block of c is delivered before the next is begun.
            held -= c.held - c.held // min(c.loads, 2)
            held += c.layout.nbytes if step.algorithm.rewrites and step.k_parts == 1 else 0

        total = count_steps(problem, counts)
        exposed = copying = 0.0
        if link:
            # The first upload and the last download overlap nothing.
            exposed = (a.moved + b.moved) / link.upload + c.moved / link.download
            copying = (
                a.moved * a.loads + b.moved * b.loads
            ) / link.upload + c.moved * c.loads / link.download
        per_step = STEP_OVERHEAD + (link.latency if link and copying else 0)
        seconds = exposed + step.seconds + max(copying - exposed, (total - 1) * step.seconds)
        seconds += total * ADDEND_PASSES * addend / self.device.bandwidth
        seconds += (total - 1) * per_step + (link.latency if link and copying else 0)

        # A device with a buffer limit counts in 32 bits, along a broadcast k too.
        largest = max(a.largest, b.largest, c.largest, partial_sums, step.scratch, k * problem.dtype.itemsize)
        strain = (held + step.scratch) / self.budget, largest / self.device.buffer_limit
        excess = prod(max(1, x) for x in (*strain, (step.seconds + exposed) / LONGEST_STEP))
        return Schedule(block, counts, step, copying, seconds, held + step.scratch, excess)

    def _staging(self, block: Layout, resident: bool, counts: Shape, axes: tuple[int, int]) -> "_Staging":
        # A block is loaded anew whenever a loop that it depends on, or one outside that, moves on.
        strides = dict(zip((*range(len(counts) + M), *axes), block.strides, strict=True))
        loops = [*range(len(counts) + M), N, M, K]
        moving = [i for i, axis in enumerate(loops) if counts[axis] > 1 and strides.get(axis)]
        loads = prod(counts[axis] for axis in loops[: moving[-1] + 1]) if moving else 1

        entries = prod(block.stored_shape)
        dtype = self.problem.dtype if axes == (M, N) else self.problem.operand_dtype
        moved = entries * block.dtype.itemsize if self.device.link and not resident else 0
        cast = (
            entries * dtype.itemsize if dtypes.native(block.dtype) != dtype or self.problem.conjugate_a else 0
        )
        # One block is in use while the next is on its way.
        return _Staging(block, loads, moved, (moved + cast) * min(loads, 2), max(moved, cast))


class _Staging(NamedTuple):
    """What it takes to bring the blocks of one array to or from the device, in bytes."""

    layout: Layout
    loads: int
    moved: int
    held: int
    largest: int


def halve(size: int) -> int:
    half = -(-size // 2)
    return half if half <= ALIGNMENT else -(-half // ALIGNMENT) * ALIGNMENT
