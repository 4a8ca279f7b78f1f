"""How dense a bool product must be for NumPy's loop, which stops at the first true term, to end soonest."""

from dataclasses import replace
from math import log, prod

from gemm_ext import costs
from gemm_ext.blocking import Schedule
from gemm_ext.hardware import Device
from gemm_ext.layout import Shape
from gemm_ext.operands import Form
from gemm_ext.plan import NUMPY, Plan, Shortcut
from gemm_ext.view import Index

SAMPLE_SPACING, MOST_SAMPLES = 16, 16  # along each axis of the result
LONGEST_CALL = 1.0  # seconds, since Ctrl-C cannot stop NumPy

# NumPy's loop on Zen 3, in seconds. It mispredicts its exit once the depth varies from entry to entry.
ENTRY, TERM, MISPREDICTION = 0.9e-9, 0.4e-9, 3e-9

REASON = "a sample shows the operands to be so dense that NumPy's loop stops early"


def with_shortcut(plan: Plan, form: Form, a: Shape, b: Shape, cpu: Device, method: str) -> Plan:
    """The plan, with a test of the operands under which NumPy should be called instead, if there is one."""
    problem = plan.problem
    entries = prod(problem.result.shape)
    samples = prod(len(range(size)[_sample(size)]) for size in problem.result.shape)
    size = costs.Size.of(problem.a, problem.b, problem.dtype)

    def loop_seconds(depth: int) -> float:
        # If every sampled entry is true by this depth, the mean is likely to be no less than this.
        mean = depth / (log(samples) + 4)
        return entries * (ENTRY + TERM * mean + MISPREDICTION * min(depth // 2 / 4, 1))

    def plan_seconds(depth: int) -> float:
        if plan.device is not cpu:
            return plan.schedule.seconds
        # Counting stops early too.
        return costs.estimate(
            cpu, plan.schedule.step.algorithm, size._replace(k=min(2 * depth, size.k))
        ).seconds

    depths = (min(1 << power, size.k) for power in range(size.k.bit_length() + 1))
    depth = max((x for x in depths if loop_seconds(x) < min(plan_seconds(x), LONGEST_CALL)), default=0)
    loop = next((x for x in cpu.algorithms_for(problem.dtype, method) if x.name == NUMPY), None)
    if not (depth and loop):
        return plan

    step, whole = costs.Estimate(loop_seconds(depth), 0, 1, loop), (1,) * len(problem.extents)
    schedule = Schedule(problem.extents, whole, step, 0, step.seconds, 0, 1)
    instead = replace(plan, device=cpu, schedule=schedule, reason=REASON, rejected=())
    b_depth_axis = len(b) - (1 if form.b_is_vectors or len(b) == 1 else 2)
    indices = _index(a, len(a) - 1, depth), _index(b, b_depth_axis, depth)
    return (
        replace(plan, shortcut=Shortcut(form.function, *indices, instead)) if instead.is_numpy_call else plan
    )


def _sample(size: int) -> slice:
    spacing = max(SAMPLE_SPACING, size // MOST_SAMPLES) | 1  # odd, so as not to beat with a regular pattern
    return slice(min(size, spacing) // 2, None, spacing)


def _index(shape: Shape, depth_axis: int, depth: int) -> Index:
    return tuple(slice(depth) if axis == depth_axis else _sample(size) for axis, size in enumerate(shape))
