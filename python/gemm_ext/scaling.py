"""alpha * a @ b + beta * c: in the product's own epilogue where the device can, else in a second pass."""

from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

import numpy as np

from gemm_ext import backends, dispatch, dtypes, kinds, launch, operands, rescaling, transfers
from gemm_ext.backends.protocol import Backend, FusesScaling
from gemm_ext.blocking import K
from gemm_ext.dtypes import DType
from gemm_ext.kinds import Operand
from gemm_ext.launch import Scaling
from gemm_ext.layout import Layout, Shape
from gemm_ext.operands import MATMUL
from gemm_ext.pipeline import Epilogue
from gemm_ext.plan import Plan
from gemm_ext.settings import Settings
from gemm_ext.view import Data, HostArray, View, layout_of, may_overlap, restride

_WEAK = (int, float, complex)


def multiply_add(
    a: Any, b: Any, c: Any, alpha: Any, beta: Any, out: Any, dtype: Any, settings: Settings
) -> Any:
    x, y, z = kinds.adopt(a), kinds.adopt(b), None if out is None else kinds.adopt_output(out)
    w = None if c is None else kinds.adopt(c)
    scalar_types = _type_of(alpha, "alpha"), _type_of(beta, "beta")
    if w is None and beta != 0:
        raise ValueError(f"gemm: beta is {beta}, but there is no c; to add to `out`, pass it as c too")
    inputs = (x, y, w) if w else (x, y)
    lead = kinds.leader(kinds.leader(x, y, w), x, z)
    if lead.kind is kinds.SELF_MULTIPLYING:
        return _leave_to_numpy(inputs, alpha, beta, z, dtype, settings)
    dtype = _promote(
        tuple(operand.data.dtype for operand in inputs),
        scalar_types if w else scalar_types[:1],
        dtype if dtype is None else np.dtype(dtype),
    )
    plan = dispatch.plan_for(MATMUL, x, y, z, lead.home, dtype, settings)
    strides = _broadcast_strides(w.signature[0], w.signature[1], plan.problem.result.shape) if w else ()
    if dtype not in dtypes.NUMERIC:
        return _leave_to_numpy(inputs, alpha, beta, z, dtype, settings)
    alpha, beta = np.array((alpha, beta), dtypes.accumulator(dtype)).tolist()

    target = z or Operand(lead.kind.empty(plan.problem.result, lead), lead.home, lead.kind)
    addend = restride(w.data, target.data.shape, strides) if w and beta else None
    scaling = Scaling(alpha, beta, addend)
    if alpha == 1 and addend is None:
        dispatch.multiply_into(x, y, target, dtype, settings)
    elif not _try_in_one_launch(plan, x, y, w, target, scaling, settings):
        with kinds.in_order(lead, x, y, w, z):
            if addend is not None:
                scaling = scaling._replace(
                    addend=_out_of_harms_way(lead.home or backends.CPU, addend, target)
                )
            if not _try_in_blocks(plan, lead, x, y, target, scaling, settings):
                _in_two_passes(lead, x, y, target, scaling, dtype, settings)
    return z.original if z else lead.kind.wrap(target.data, lead)


def _type_of(scalar: Any, name: str) -> type | DType:
    if type(scalar) in _WEAK:
        return type(scalar)
    value: HostArray = np.asarray(scalar)
    if value.ndim or value.dtype.kind in "SUMm" or scalar is None:
        raise TypeError(f"gemm: {name} must be a number, not this {type(scalar).__name__}")
    return value.dtype


@lru_cache(maxsize=256)
def _promote(arrays: tuple[DType, ...], scalars: tuple[type | DType, ...], requested: DType | None) -> DType:
    """A Python number widens the arrays' type only if it is of a higher kind, as in NumPy."""
    dtype = dtypes.promote_all([*arrays, *(x for x in scalars if isinstance(x, np.dtype))], requested)
    for weak in (x for x in scalars if isinstance(x, type)):
        # NumPy does not know that bfloat16 is a float.
        stand_in = dtypes.FLOAT16 if dtype == dtypes.BFLOAT16 else dtype
        if (wider := np.result_type(stand_in, weak())) != stand_in:
            if requested is not None:
                raise TypeError(f"gemm: cannot cast alpha or beta from {weak.__name__} to {requested}")
            dtype = wider
    return dtype


def _broadcast_strides(shape: Shape, strides: Shape, result: Shape) -> Shape:
    missing = len(result) - len(shape)
    if missing < 0 or any(
        size not in (1, wanted) for size, wanted in zip(shape, result[missing:], strict=True)
    ):
        raise ValueError(f"gemm: c of shape {shape} could not be broadcast to the product's shape {result}")
    return (0,) * missing + tuple(0 if size == 1 else step for size, step in zip(shape, strides, strict=True))


def _can_fuse(plan: Plan, settings: Settings) -> bool:
    # "exact" promises the same bits on every device, which the second pass gives.
    is_one_sum = plan.problem.work > 0 and plan.schedule.counts[K] == 1 and not plan.problem.symmetric
    return plan.device.fuses_scaling and is_one_sum and settings.method != "exact"


def _try_in_one_launch(
    plan: Plan, x: Operand, y: Operand, w: Operand | None, z: Operand, scaling: Scaling, settings: Settings
) -> bool:
    """The only way that reads the addend from `z` itself, since a launch that fails has written nothing."""
    if not (_can_fuse(plan, settings) and dispatch.is_one_launch(plan, x, y, z)):
        return False
    problem, addend, layout = plan.problem, scaling.addend, None
    if w and addend is not None:
        if not isinstance(addend, View) or w.home is not z.home or addend.dtype != problem.dtype:
            return False
        layout = _as_stack(x.signature[:3], y.signature[:3], layout_of(addend))
        if z.original is not None and may_overlap(addend, z.data) and not _is_same(addend, z.data):
            return False
    algorithm = plan.schedule.step.algorithm
    whole = launch.prepare(plan.device, algorithm, problem.a, problem.b, problem.c, False, False, layout)
    try:
        cast(FusesScaling, z.home).multiply(whole, x.data, y.data, z.data, scaling)
    except MemoryError:
        return False
    return True


def _is_same(x: View, y: Data) -> bool:
    steps = zip(x.shape, x.strides, y.strides, strict=True)
    return isinstance(y, View) and x.address == y.address and all(n == 1 or i == j for n, i, j in steps)


@lru_cache(maxsize=1024)
def _as_stack(a: tuple[Any, ...], b: tuple[Any, ...], addend: Layout) -> Layout:
    """An array of the result's shape, with the axes that the result has in a GPU's problem."""
    anything = np.dtype(object)  # to which every product can be cast
    problem = operands.describe(MATMUL, Layout(*a), Layout(*b), addend._replace(dtype=anything), None)
    return operands.gather_rows(problem).c._replace(dtype=addend.dtype)


def _out_of_harms_way(home: Backend, addend: Data, z: Operand) -> Data:
    """The addend where the second pass can read it, and where neither a block nor a retry overwrites it."""
    layout, is_stranded = layout_of(addend), isinstance(addend, View) and not z.on_gpu
    if not layout.nbytes or not (is_stranded or may_overlap(addend, z.data)):
        return addend
    stored = restride(addend, layout.stored_shape, layout.strides)
    copy: Data | None = None
    if isinstance(stored, np.ndarray):
        copy = stored.copy("K")
    elif not is_stranded:
        with suppress(MemoryError):
            copy = transfers.duplicate(home, stored, stored.dtype)
    if copy is None:
        copy = transfers.to_host(home, stored)
    return restride(copy, layout.shape, _broadcast_strides(copy.shape, copy.strides, layout.shape))


def _try_in_blocks(
    plan: Plan, lead: Operand, x: Operand, y: Operand, z: Operand, scaling: Scaling, settings: Settings
) -> bool:
    home, addend = lead.home, scaling.addend
    if not _can_fuse(plan, settings) or (lead.on_gpu and home and home.device is not plan.device):
        return False
    if addend is not None:
        layout = _as_stack(x.signature[:3], y.signature[:3], layout_of(addend))
        scaling = scaling._replace(addend=restride(addend, layout.shape, layout.strides))
        if not _has_room_for(plan, layout, isinstance(addend, View), settings):
            return False
    try:
        dispatch.execute(plan, x, y, z, home, settings, Epilogue(scaling))
    except MemoryError:
        return False
    return True


def _has_room_for(plan: Plan, addend: Layout, is_resident: bool, settings: Settings) -> bool:
    """Whether the blocks of the addend, which the plan has not counted, fit beside its own."""
    *stack, m, _, n = plan.schedule.block
    dtype = plan.problem.dtype
    block = Layout(addend._replace(shape=(*stack, m, n)).stored_shape, addend.strides, addend.dtype)
    moved = 0 if is_resident else block.nbytes
    converted = 0 if addend.dtype == dtype else block._replace(dtype=dtype).nbytes
    needed = plan.schedule.memory + min(plan.blocks, 2) * (moved + converted)
    return needed <= plan.device.budget(settings.memory_limit)


def _in_two_passes(
    lead: Operand, x: Operand, y: Operand, z: Operand, scaling: Scaling, dtype: DType, settings: Settings
) -> None:
    keeper, wide = (lead.home if z.on_gpu else None) or backends.CPU, dtypes.accumulator(dtype)
    home = keeper if z.on_gpu else z.home  # the leader's stream, on which the second pass follows
    sums = Operand(z.data, home, z.kind, z.original)
    if z.data.dtype != wide:
        layout = Layout.dense(z.data.shape, wide, layout_of(z.data).order)
        try:
            sums = Operand(keeper.empty(layout), home, z.kind)
        except MemoryError:
            sums = Operand(backends.CPU.empty(layout), None, kinds.NUMPY)
    dispatch.multiply_into(x, y, sums, dtype, settings, Epilogue(rounds=False))
    rescaling.apply(keeper, scaling, sums.data, z.data, dtype, settings)


def _leave_to_numpy(
    inputs: tuple[Operand, ...], alpha: Any, beta: Any, z: Operand | None, dtype: Any, settings: Settings
) -> Any:
    a, b, *c = dispatch.for_numpy(inputs, settings)
    options = {} if dtype is None else {"dtype": dtype}
    product = np.matmul(a, b, **options)
    target = {"out": z.original} if z else {}
    if beta == 0:
        return np.multiply(alpha, product, **options, **target)
    return np.add(alpha * product, np.multiply(beta, c[0], **options), **options, **target)
