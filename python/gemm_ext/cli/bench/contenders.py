"""How each library runs a case. A peer that is absent, or does not take the case, gives None."""

import importlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import gemm_ext
from gemm_ext import backends, dtypes
from gemm_ext.cli.bench import cluster, libraries, training
from gemm_ext.cli.bench.case import Case
from gemm_ext.cli.bench.operands import arrange
from gemm_ext.hardware import Device

# From CUDA's library_types.h and cublas_api.h.
CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT = 3, 10, 72, -1


@dataclass(frozen=True)
class Contender:
    call: Callable[[], Any]
    wait: Callable[[], object] = lambda: None
    """Blocks until the calls made so far have ended."""
    context: Callable[[], AbstractContextManager[None]] = nullcontext
    """To be entered around the calls."""
    needs_warm_up: bool = True
    route: str = ""
    """The device and the algorithm, where they are known."""


def ours(case: Case, stored: Sequence[Any], device: Device) -> Contender:
    context = partial(gemm_ext.config, device=case.device, method=case.method, memory_limit=case.memory_limit)
    operands = arrange([_for_gemm_ext(x, case, device) for x in stored], case)
    if not case.is_product:
        transpose, route = partial(gemm_ext.transpose, *operands), f"{device.name} transpose"
        return Contender(transpose, backends.named(device.name).wait, context, route=route)
    options: dict[str, Any] = {"dtype": case.result_dtype} if case.result_dtype else {}
    with context():
        plan = gemm_ext.explain(*operands, **options)
    call: Callable[[], Any] = partial(gemm_ext.matmul, *operands, **options)
    if case.operation == "training":
        call = training.step(gemm_ext.torch.matmul, *operands)
    elif case.arrays == "dask":
        call = cluster.product(gemm_ext.dask.matmul, operands)
    route = f"{plan.device.name} {plan.algorithm}"
    return Contender(call, backends.named(plan.device.name).wait, context, route=route)


def _for_gemm_ext(x: Any, case: Case, device: Device) -> Any:
    if case.arrays in ("host", "dask"):
        return x
    on_cuda = libraries.is_cuda(device)
    if case.arrays == "resident":
        return gemm_ext.to_device(x if on_cuda else libraries.as_numpy(x), device)
    if not libraries.torch():
        raise ValueError("this case needs PyTorch, which is not installed")
    return libraries.as_tensor(x).to(device.name if on_cuda else "cpu")


def _numpy(case: Case, stored: Sequence[Any], device: Device) -> Contender | None:
    if case.numpy_dtype == dtypes.BFLOAT16:
        return None
    operands = arrange([libraries.as_numpy(x) for x in stored], case)
    return Contender(partial(np.matmul, *operands), needs_warm_up=False)


def _torch(case: Case, stored: Sequence[Any], device: Device) -> Contender | None:
    torch = libraries.torch()
    if not torch or case.numpy_dtype not in dtypes.FLOATING:
        return None
    place = "cuda" if device.link and libraries.cuda_torch() else "cpu"
    if case.operation == "training":
        step = training.step(torch.matmul, *(libraries.as_tensor(x).to(place) for x in stored))
        return Contender(step, getattr(torch, place).synchronize)
    function = torch.matmul if case.is_product else torch.clone
    call = _call(function, case, stored, lambda x: libraries.as_tensor(x).to(place), torch.Tensor.cpu)
    return Contender(call, getattr(torch, place).synchronize)


def _cupy(case: Case, stored: Sequence[Any], device: Device) -> Contender | None:
    cupy = device.link and libraries.cupy()
    if not cupy or case.numpy_dtype == dtypes.BFLOAT16:
        return None
    call = _call(cupy.matmul, case, stored, cupy.asarray, cupy.asnumpy)
    return Contender(call, cupy.cuda.runtime.deviceSynchronize)


def _dask(case: Case, stored: Sequence[Any], device: Device) -> Contender:
    if not find_spec("distributed"):
        raise ValueError("this case needs Dask; install gemm_ext[dask]")
    call = cluster.product(importlib.import_module("dask.array").matmul, arrange(stored, case))
    return Contender(call, needs_warm_up=False)


def _cublas_int8(case: Case, stored: Sequence[Any], device: Device) -> Contender | None:
    """int8 to int32 straight through cublasGemmEx: CuPy's matmul lacks it, and PyTorch's is slower."""
    cupy = device.link and libraries.cupy()
    if not cupy:
        return None
    cublas = importlib.import_module("cupy_backends.cuda.libs.cublas")
    handle = cupy.cuda.device.get_cublas_handle()
    (m, k, n, _), (a, b) = case.shape, map(cupy.asarray, stored)
    transpose_a, transpose_b = (int(order == "T") for order in case.layout)
    one, zero = np.ones(1, np.int32), np.zeros(1, np.int32)

    def call() -> Any:
        c = cupy.empty((m, n), np.int32)
        # cuBLAS is column-major, so it is asked for the transpose: C' = B' A'.
        cublas.gemmEx(
            *(handle, transpose_b, transpose_a, n, m, k, one.ctypes.data),
            *(b.data.ptr, CUDA_R_8I, b.shape[1]),
            *(a.data.ptr, CUDA_R_8I, a.shape[1]),
            *(zero.ctypes.data, c.data.ptr, CUDA_R_32I, n),
            *(CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT),
        )
        return c

    return Contender(call, cupy.cuda.runtime.deviceSynchronize)


def _call(
    function: Callable[..., Any],
    case: Case,
    stored: Sequence[Any],
    upload: Callable[[Any], Any],
    download: Callable[[Any], Any],
) -> Callable[[], Any]:
    """The function on the case's operands: for host arrays, with the copies there and back."""

    def operands() -> list[Any]:
        return arrange([upload(x) for x in stored], case)

    if case.arrays == "host":
        return lambda: download(function(*operands()))
    return partial(function, *operands())


BY_LIBRARY: dict[str, Callable[[Case, Sequence[Any], Device], Contender | None]] = {
    "gemm_ext": ours,
    "numpy": _numpy,
    "torch": _torch,
    "cupy": _cupy,
    "dask": _dask,
    "cublas": _cublas_int8,
}
