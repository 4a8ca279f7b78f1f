"""`gemm_ext.matmul` as a PyTorch operator, with gradients: `torch.ops.gemm_ext.matmul`."""

from typing import Any

import torch

import gemm_ext
from gemm_ext import settings

__all__ = ["matmul"]


def matmul(
    a: torch.Tensor, b: torch.Tensor, *, device: str | None = None, method: str | None = None
) -> torch.Tensor:
    """`torch.matmul` by this library, both gradients included. It works under `torch.compile`.

    Parameters
    ----------
    a, b : Tensor
        Of one type, and on one device.
    device, method : str, optional
        As for `gemm_ext.matmul`. They hold for the gradients too.

    Examples
    --------
    >>> w = torch.ones(2, requires_grad=True)
    >>> matmul(torch.tensor([[1.0, 2.0], [3.0, 4.0]]), w).sum().backward()
    >>> w.grad
    tensor([4., 6.])
    """
    if not torch.compiler.is_compiling():
        # Gradients are computed later and on another thread, where `gemm_ext.config` does not reach.
        device, method, *_ = settings.current(device, method)
    return _operator(a, b, device, method)


def _compute(a: torch.Tensor, b: torch.Tensor, device: str | None, method: str | None) -> torch.Tensor:
    _check_alike(a, b)
    return gemm_ext.matmul(a, b, device=device, method=method).contiguous()


def _describe(a: torch.Tensor, b: torch.Tensor, device: str | None, method: str | None) -> torch.Tensor:
    """The result without its values, for the compiler."""
    _check_alike(a, b)
    x, y = (torch.empty(operand.shape, device="meta") for operand in (a, b))
    return a.new_empty(torch.matmul(x, y).shape)


def _check_alike(a: torch.Tensor, b: torch.Tensor) -> None:
    if a.dtype != b.dtype or a.device != b.device:
        raise RuntimeError(
            f"gemm_ext.torch.matmul needs tensors of one type on one device, "
            f"not {a.dtype} on {a.device} and {b.dtype} on {b.device}"
        )


def _remember(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    a, b, *ctx.options = inputs
    ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)
    ctx.shapes = a.shape, b.shape
    ctx.by_columns = [x.dim() > 1 and x.stride(-2) == 1 and x.stride(-1) != 1 for x in (a, b)]


def _gradients(ctx: Any, grad: torch.Tensor) -> tuple[Any, ...]:
    (a, b), (a_shape, b_shape) = ctx.saved_tensors, ctx.shapes
    if len(b_shape) == 1:
        grad, b = grad.unsqueeze(-1), None if b is None else b.unsqueeze(-1)
    if len(a_shape) == 1:
        grad, a = grad.unsqueeze(-2), None if a is None else a.unsqueeze(-2)
    grad_a = None if b is None else _gradient(grad, b.mH, a_shape, ctx.by_columns[0], ctx.options)
    grad_b = None if a is None else _gradient(a.mH, grad, b_shape, ctx.by_columns[1], ctx.options)
    return grad_a, grad_b, None, None


def _gradient(
    x: torch.Tensor, y: torch.Tensor, shape: torch.Size, by_columns: bool, options: list[str | None]
) -> torch.Tensor:
    """x @ y, summed over the stack's axes along which an operand of `shape` was broadcast."""
    rank = max(x.dim(), y.dim())
    stack = [1] * (rank - max(len(shape), 2)) + list(shape[:-2])
    x, y = (z[(None,) * (rank - z.dim())] if z.dim() < rank else z for z in (x, y))
    # Those axes join k, so that the sum is accurate and no stack of gradients is stored.
    if summed := [axis for axis, size in enumerate(stack) if size == 1]:
        first = rank - 1 - len(summed)
        x = x.movedim(summed, list(range(first, rank - 1))).flatten(first)
        y = y.movedim(summed, list(range(first - 1, rank - 2))).flatten(first - 1, -2)
    # A gradient that lies as its operand does is accumulated without a copy.
    product = _operator(y.mT, x.mT, *options).mT if by_columns else _operator(x, y, *options)
    return product.reshape(shape)


# torch.library.custom_op would add several wrappers to every call.
_library = torch.library.Library("gemm_ext", "DEF")
_library.define(
    "matmul(Tensor a, Tensor b, str? device, str? method) -> Tensor", tags=[torch.Tag.pt2_compliant_tag]
)
_library.impl("matmul", _compute, "CompositeExplicitAutograd")
torch.library.register_fake("gemm_ext::matmul", _describe, lib=_library)
torch.library.register_autograd("gemm_ext::matmul", _gradients, setup_context=_remember, lib=_library)
_operator = torch.ops.gemm_ext.matmul.default
