"""How dense a bool product must be for NumPy's loop, which stops at the first true term, to end soonest."""

from dataclasses import replace
from math import log, prod

from gemm_ext import costs
from gemm_ext.blocking import Schedule
from gemm_ext.hardware import Device
from gemm_ext.layout import Shape
from gemm_ext.operands import MATMUL, Form
from gemm_ext.plan import NUMPY, Plan, Shortcut
from gemm_ext.view import Index

GRID_SPACING, GRID_POINTS = 16, 16  # the least, and about the most, along each axis of the result
LINES_WORTHY, SHORTEST_LINE = 1 << 17, 32  # entries of a result and of a line that dwarf a look at each
LONGEST_CALL = 1.0  # seconds, since Ctrl-C cannot stop NumPy

# NumPy's loop on Zen 3, in seconds. It mispredicts its exit once the depth varies from entry to entry.
ENTRY, TERM, MISPREDICTION = 0.9e-9, 0.4e-9, 3e-9

REASON = "a sample shows the operands to be so dense that NumPy's loop stops early"


def with_shortcut(plan: Plan, form: Form, a: Shape, b: Shape, cpu: Device, method: str) -> Plan:
    """The plan, with a test of the operands under which NumPy should be called instead, if there is one."""
    problem = plan.problem
    loop = next((x for x in cpu.algorithms_for(problem.dtype, method) if x.name == NUMPY), None)
    depth = _break_even_depth(plan, cpu)
    if not (loop and depth):
        return plan
    step = costs.Estimate(_loop_seconds(problem.result.shape, depth), 0, 1, loop)
    schedule = Schedule(problem.extents, (1,) * len(problem.extents), step, 0, step.seconds, 0, 1)
    instead = replace(plan, device=cpu, schedule=schedule, reason=REASON, rejected=())
    if not instead.is_numpy_call:
        return plan

    b_depth_axis = len(b) - (1 if form.b_is_vectors or len(b) == 1 else 2)
    samples = [(_grid(a, len(a) - 1, depth), _grid(b, b_depth_axis, depth))]
    if form is MATMUL and min(len(a), len(b)) > 1 and prod(problem.result.shape) >= LINES_WORTHY:
        samples += _each_line(a, b, depth)
    return replace(plan, shortcut=Shortcut(form.function, tuple(samples), instead))


def _break_even_depth(plan: Plan, cpu: Device) -> int:
    """The most terms within which the sampled entries may turn true for NumPy to beat the plan, or zero."""
    problem = plan.problem
    size = costs.Size.of(problem.a, problem.b, problem.dtype)

    def beats_plan(depth: int) -> bool:
        seconds = plan.schedule.seconds
        if plan.device is cpu:  # where counting stops early too
            shallow = size._replace(k=min(2 * depth, size.k))
            seconds = costs.estimate(cpu, plan.schedule.step.algorithm, shallow).seconds
        return _loop_seconds(problem.result.shape, depth) < min(seconds, LONGEST_CALL)

    depths = (min(1 << power, size.k) for power in range(size.k.bit_length() + 1))
    return max(filter(beats_plan, depths), default=0)


def _loop_seconds(result: Shape, depth: int) -> float:
    # Had a sample needed more terms than `depth`, the mean would hardly be below this.
    mean = depth / (log(prod(len(range(size)[_points(size)]) for size in result)) + 4)
    return prod(result) * (ENTRY + TERM * mean + MISPREDICTION * min(depth // 2 / 4, 1))


def _points(size: int) -> slice:
    spacing = max(GRID_SPACING, size // GRID_POINTS) | 1  # odd, so as not to beat with a regular pattern
    return slice(min(size, spacing) // 2, None, spacing)


def _grid(shape: Shape, depth_axis: int, depth: int) -> Index:
    return tuple(slice(depth) if axis == depth_axis else _points(size) for axis, size in enumerate(shape))


def _each_line(a: Shape, b: Shape, depth: int) -> list[tuple[Index, Index]]:
    """One entry of every row and column: a few empty ones, which a grid misses, cost NumPy the whole of k."""
    every, first, terms = slice(None), slice(1), slice(depth)
    lines = ((every, first, b[-1]), (first, every, a[-2]))
    return [
        ((*[every] * (len(a) - 2), rows, terms), (*[every] * (len(b) - 2), terms, columns))
        for rows, columns, length in lines
        if length >= SHORTEST_LINE
    ]
