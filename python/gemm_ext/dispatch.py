"""From a call's arguments to its result: operands -> problem -> plan -> back end -> result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gemm_ext import backends, dtypes, kinds, pipeline, placement, transfers
from gemm_ext.backends.protocol import Backend
from gemm_ext.errors import DeviceError
from gemm_ext.kinds import Operand
from gemm_ext.layout import Layout
from gemm_ext.operands import MATMUL, Form, Problem
from gemm_ext.pipeline import PLAIN, Epilogue
from gemm_ext.plan import Plan
from gemm_ext.settings import Settings
from gemm_ext.view import Data, HostArray, View, layout_of, may_overlap, restride, same_start


def multiply(form: Form, a: Any, b: Any, out: Any, dtype: Any, settings: Settings) -> Any:
    # A small product takes NumPy a microsecond, so two plain arrays take the shortest way there.
    are_plain = type(a) is type(b) is np.ndarray and out is dtype is None
    if are_plain:
        s, t = a.dtype, b.dtype
        first, second = (a.shape, a.strides, s, False, s.num), (b.shape, b.strides, t, False, t.num)
        plan = placement.plan_call(form, first, second, None, None, False, None, settings)
        if plan.suits_numpy_anyhow or (plan.shortcut and plan.shortcut.applies(a, b)):
            return form.function(a, b)
        if (result := _try_on_cpu(form, plan, a, b)) is not None:
            return result

    x, y, z = kinds.adopt(a), kinds.adopt(b), None if out is None else kinds.adopt_output(out)
    lead = kinds.leader(x, y, z)
    kind, home = lead.kind, lead.home
    if kind is kinds.SELF_MULTIPLYING:
        return _leave_to_numpy(form, x, y, out, dtype, settings)
    # Plain arrays have been sampled above.
    plan = (_plan_by_layouts if are_plain else plan_for)(form, x, y, z, home, dtype, settings)

    if plan.is_numpy_call and kind is not kinds.NUMPY and plan.problem.dtype not in dtypes.NUMERIC:
        # Only NumPy's arrays can hold the result.
        a, b = (transfers.to_host(w.home, w.data) if w.home else np.asanyarray(w.original) for w in (x, y))
        return form.function(a, b, out, dtype=dtype)
    if plan.is_numpy_call and not lead.on_gpu:
        c = form.function(x.data, y.data, z and z.data, dtype=dtype)
    else:
        c = z.data if z else kind.empty(plan.problem.result, lead)
        is_direct = is_one_launch(plan, x, y, z) if z else x.home is y.home
        if not (is_direct and _try_in_one_launch(plan, home, x.data, y.data, c)):
            with kinds.in_order(lead, x, y, z):
                _fill(form, x, y, z or Operand(c, home, kind), home, plan.problem.dtype, settings)
    return z.original if z else kind.wrap(c, lead)


def _try_on_cpu(form: Form, plan: Plan, a: HostArray, b: HostArray) -> Any:
    """The product, if it is one step on the CPU and, as the plan supposes, not symmetric. Or else None."""
    problem = plan.problem
    if plan.device.link or (problem.has_mirrored_layouts and same_start(a, b)):
        return None
    if plan.is_numpy_call:
        return form.function(a, b)
    if not plan.only_launch:
        return None
    c = np.empty(problem.result.shape, problem.dtype)
    if not _try_in_one_launch(plan, None, a, b, c):
        return None
    return c if c.ndim else c[()]


def multiply_into(
    x: Operand, y: Operand, z: Operand, dtype: Any, settings: Settings, epilogue: Epilogue = PLAIN
) -> None:
    """z = x @ y, for the functions built on a product. A `z` without an original overlaps nothing."""
    lead = kinds.leader(x, y, z)
    plan = plan_for(MATMUL, x, y, z, lead.home, dtype, settings)
    if plan.is_numpy_call and not lead.on_gpu and (epilogue.rounds or dtype not in dtypes.HALVES):
        MATMUL.function(x.data, y.data, z.data, dtype=dtype)
    elif not (is_one_launch(plan, x, y, z) and _try_in_one_launch(plan, z.home, x.data, y.data, z.data)):
        with kinds.in_order(lead, x, y, z):
            _fill(MATMUL, x, y, z, lead.home, dtype, settings, epilogue)


def is_one_launch(plan: Plan, x: Operand, y: Operand, z: Operand) -> bool:
    """Whether the plan's only launch can write straight into `z`."""
    if plan.only_launch is None or not (x.home is y.home is z.home):
        return False
    return z.original is None or not (may_overlap(z.data, x.data) or may_overlap(z.data, y.data))


def explain(a: Any, b: Any, out: Any, dtype: Any, settings: Settings) -> Plan:
    x, y, z = kinds.adopt(a), kinds.adopt(b), None if out is None else kinds.adopt_output(out)
    lead = kinds.leader(x, y, z)
    if lead.kind is kinds.SELF_MULTIPLYING:
        raise TypeError(f"{type(lead.original).__name__} has a product of its own, which is left to NumPy")
    return plan_for(MATMUL, x, y, z, lead.home, dtype, settings)


def plan_for(
    form: Form,
    x: Operand,
    y: Operand,
    z: Operand | None,
    home: Backend | None,
    dtype: Any,
    settings: Settings,
) -> Plan:
    plan = _plan_by_layouts(form, x, y, z, home, dtype, settings)
    return plan.shortcut.plan if plan.shortcut and plan.shortcut.applies(x.data, y.data) else plan


def _plan_by_layouts(
    form: Form,
    x: Operand,
    y: Operand,
    z: Operand | None,
    home: Backend | None,
    dtype: Any,
    settings: Settings,
) -> Plan:
    a, b = x.signature, y.signature
    twins = a[1][-2:] == b[1][:-3:-1] and len(a[0]) > 1 and same_start(x.data, y.data)
    dtype = dtype if dtype is None else np.dtype(dtype)
    return placement.plan_call(
        form, a, b, z and z.signature, dtype, twins, home.device if home else None, settings
    )


def _try_in_one_launch(plan: Plan, home: Backend | None, a: Data, b: Data, c: Data) -> bool:
    """For three arrays of one home."""
    backend = home or backends.CPU
    if plan.only_launch is None or backend.device is not plan.device:
        return False
    if backend is backends.CPU:
        a, b, c = _as_posed(plan.problem, a, b, c)
    try:
        backend.multiply(plan.only_launch, a, b, c)
    except MemoryError:
        return False
    return True


def _as_posed(problem: Problem, a: Data, b: Data, c: Data) -> tuple[Data, Data, Data]:
    """The caller's arrays as stacks of matrices with the same batch axes."""
    return restride(a, *problem.a[:2]), restride(b, *problem.b[:2]), restride(c, *problem.c[:2])


def _fill(
    form: Form,
    x: Operand,
    y: Operand,
    z: Operand,
    home: Backend | None,
    dtype: Any,
    settings: Settings,
    epilogue: Epilogue = PLAIN,
) -> None:
    """Computes into `z`, in smaller blocks each time that the device turns out to have too little memory."""
    while True:
        plan = _plan_by_layouts(form, x, y, z, home, dtype, settings)
        try:
            return execute(plan, x, y, z, home, settings, epilogue)
        except MemoryError:
            if plan.schedule.memory < 2:
                raise
        _backend_for(plan, home).release_memory()
        settings = settings._replace(memory_limit=plan.schedule.memory // 2)


def _backend_for(plan: Plan, home: Backend | None) -> Backend:
    return home if home and home.device is plan.device else backends.named(plan.device.name)


def execute(
    plan: Plan,
    x: Operand,
    y: Operand,
    z: Operand,
    home: Backend | None,
    settings: Settings,
    epilogue: Epilogue,
) -> None:
    """Follows the plan once, wherever the arrays are and however they overlap."""
    problem, backend = plan.problem, _backend_for(plan, home)
    a, b, c = _as_posed(problem, x.data, y.data, z.data)
    keeper = z.home or backends.CPU
    if problem.work == 0:
        return transfers.assign(keeper, np.broadcast_to(np.zeros((), problem.dtype), c.shape), c)

    def is_elsewhere(operand: Operand) -> bool:
        return operand.on_gpu and operand.home is not None and operand.home.device is not backend.device

    if x.home and is_elsewhere(x):
        a = transfers.to_host(x.home, a)
    if y.home and is_elsewhere(y):
        b = transfers.to_host(y.home, b)
    overlaps = z.original is not None and (may_overlap(c, a) or may_overlap(c, b))
    if not (is_elsewhere(z) or overlaps):
        return pipeline.run(plan, backend, a, b, c, settings.progress, epilogue)
    if isinstance(c, View) and not is_elsewhere(z):
        keeper = lender = backend
    else:
        lender = backends.CPU
    spare = lender.empty(Layout.dense(c.shape, c.dtype, layout_of(c).order))
    pipeline.run(plan, backend, a, b, spare, settings.progress, epilogue)
    transfers.assign(keeper, spare, c)


def for_numpy(operands: Sequence[Operand], settings: Settings) -> list[Any]:
    """The arguments of a product that no back end takes, as NumPy's own function needs them."""
    if settings.device not in ("auto", "cpu") or settings.method != "auto":
        names = (x.data.dtype.name if x.kind is kinds.NUMPY else type(x.original).__name__ for x in operands)
        raise DeviceError(
            f"{' @ '.join(names)} has a meaning of its own, which is left to NumPy; "
            'leave device and method at "auto", or pass plain arrays'
        )
    return [transfers.to_host(x.home, x.data) if x.home else x.original for x in operands]


def _leave_to_numpy(form: Form, x: Operand, y: Operand, out: Any, dtype: Any, settings: Settings) -> Any:
    a, b = for_numpy((x, y), settings)
    options = {name: value for name, value in (("out", out), ("dtype", dtype)) if value is not None}
    return form.function(a, b, **options)
