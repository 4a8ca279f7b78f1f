"""Draws a case's operands, on the GPU where PyTorch can: NumPy would take longer than the measurement."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gemm_ext.array import Array
from gemm_ext.cli import families
from gemm_ext.cli.bench import libraries
from gemm_ext.cli.bench.case import Case
from gemm_ext.hardware import Device


class TensorSource:
    """A `families.Source` of PyTorch's tensors."""

    def __init__(self, seed: int, device: str) -> None:
        self._torch = libraries.torch()
        self._options = {"generator": self._torch.Generator(device).manual_seed(seed), "device": device}

    def standard_normal(self, size: tuple[int, ...], /) -> Any:
        return self._torch.randn(size, dtype=self._torch.float64, **self._options)

    def random(self, size: tuple[int, ...], /) -> Any:
        return self._torch.rand(size, dtype=self._torch.float64, **self._options)

    def integers(self, low: int, high: int, size: tuple[int, ...], /) -> Any:
        return self._torch.randint(low, high, size, **self._options)


def source(seed: int, device: Device) -> families.Source:
    if device.link and libraries.cuda_torch():
        libraries.prepare_gpu(device)
        return TensorSource(seed, "cuda")
    return np.random.default_rng(seed)


def draw(case: Case, rng: families.Source) -> list[Any]:
    """The C-ordered arrays that hold the operands. `arrange` makes the operands of them."""
    m, k, n, batch = case.shape
    a, b = families.draw(case.generator, case.numpy_dtype, rng, batch * m, k, batch * n)
    if batch > 1:
        a, b = a.reshape(batch, m, k), b.reshape(k, batch, n).swapaxes(0, 1)
    return [
        _stored(x, case)
        for x in _in_layout([a, b] if case.operation in ("matmul", "training") else [a], case)
    ]


def arrange(stored: Sequence[Any], case: Case) -> list[Any]:
    """The call's arguments, as views of any library's copies of the stored arrays."""
    views = _in_layout(stored, case)
    return [views[0], transposed(views[0])] if case.operation == "gram" else views


def transposed(x: Any) -> Any:
    # Not every release of CuPy has mT.
    return x.mT if isinstance(x, Array) else x.swapaxes(-1, -2)


def _in_layout(arrays: Sequence[Any], case: Case) -> list[Any]:
    return [transposed(x) if order == "T" else x for x, order in zip(arrays, case.layout, strict=False)]


def _stored(x: Any, case: Case) -> Any:
    if isinstance(x, np.ndarray):
        with np.errstate(over="ignore", invalid="ignore"):
            return x.astype(case.dtype, order="C")
    tensor = x.to(getattr(libraries.torch(), case.dtype)).contiguous()
    if case.arrays not in ("host", "dask"):
        return tensor
    # NumPy allocates it, so that its pages are like those of a user's array.
    host = np.empty(tuple(tensor.shape), case.dtype)
    libraries.as_tensor(host).copy_(tensor)
    return host
