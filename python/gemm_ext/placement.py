"""Decides which devices the planner considers for a call, and remembers the outcome."""

import os
from dataclasses import replace
from functools import lru_cache

from gemm_ext import backends, dtypes, early_exit, operands, plan
from gemm_ext.blocking import Residence
from gemm_ext.dtypes import DType
from gemm_ext.hardware import Device
from gemm_ext.layout import Layout, Shape
from gemm_ext.operands import Form, Problem
from gemm_ext.plan import Plan
from gemm_ext.settings import Settings

Signature = tuple[Shape, Shape, DType, bool, int]
"""An array's layout, whether it is on a GPU, and its type's number, since `long` equals `long long`.

It is a plain tuple because one is built on every call.
"""

ON_HOST = Residence()


@lru_cache(maxsize=1024)
def plan_call(
    form: Form,
    a: Signature,
    b: Signature,
    out: Signature | None,
    dtype: DType | None,
    same_start: bool,
    home: Device | None,
    settings: Settings,
) -> Plan:
    """The plan for a call. `home` is the device that the caller has put any of its arrays on."""
    problem = operands.describe(
        form, Layout(*a[:3]), Layout(*b[:3]), Layout(*out[:3]) if out else None, dtype
    )
    if same_start and problem.has_mirrored_layouts:
        problem = replace(problem, symmetric=True)
    residence = Residence(a[3], b[3], out[3] if out else bool(home and home.link))
    chosen = _choose(problem, residence, home, settings)
    may_use_cpu = settings.device in ("auto", "cpu") and not any(residence)
    if problem.dtype == dtypes.BOOL and may_use_cpu and problem.work and not chosen.is_numpy_call:
        return early_exit.with_shortcut(chosen, form, a[0], b[0], backends.CPU.device, settings.method)
    return chosen


def _choose(problem: Problem, residence: Residence, home: Device | None, settings: Settings) -> Plan:
    if settings.device != "auto":
        device = backends.named(settings.device, near=home).device
        return plan.on_device(
            problem, residence if device is home else ON_HOST, device, settings, "it was named"
        )
    if home and plan.can_run(home, problem, settings.method):
        return plan.on_device(problem, residence, home, settings, "the operands are there")
    return _plan_for_host_arrays(problem, settings)


def _plan_for_host_arrays(problem: Problem, settings: Settings) -> Plan:
    cpu = backends.CPU.device
    plans = []
    if plan.can_run(cpu, problem, settings.method):
        plans.append(
            plan.on_device(problem, ON_HOST, cpu, settings, "it is too small to pay for copies to a GPU")
        )
        if plans[0].schedule.seconds < plan.GPU_WORTHY_SECONDS:
            return plans[0]
    gpu = backends.preferred_gpu()
    if gpu and plan.can_run(gpu.device, problem, settings.method):
        plans.append(
            plan.on_device(problem, ON_HOST, gpu.device, settings, "the CPU does not have that method")
        )
        return plan.soonest(plans) if len(plans) > 1 else plans[0]
    return plan.on_device(
        problem, ON_HOST, cpu, settings, "no GPU can take it" if gpu else "there is no usable GPU"
    )


os.register_at_fork(after_in_child=plan_call.cache_clear)
