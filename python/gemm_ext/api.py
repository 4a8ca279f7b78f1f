"""The public functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from gemm_ext import backends, contraction, dispatch, kinds, movement, scaling, settings
from gemm_ext.array import Array
from gemm_ext.hardware import Device
from gemm_ext.operands import MATMUL, MATVEC, VECMAT
from gemm_ext.plan import Plan


def matmul(
    a: Any,
    b: Any,
    /,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    device: str | Device | None = None,
    method: str | None = None,
) -> Any:
    """The matrix product, with the shapes, types and errors of `numpy.matmul`.

    Parameters
    ----------
    a, b : array_like, Array, or an array of PyTorch, CuPy or JAX
    out : array, optional
        Where to put the result. It may overlap an operand.
    dtype : dtype, optional
        The type to compute in.
    device : str or Device, optional
        "auto" takes the device that the operands are on, or for host arrays the one where the product
        ends soonest. "cpu", "cuda", "cuda:1", "metal" or "wgpu" does the work at every size.
    method : str, optional
        "auto" is the fastest algorithm that keeps the accuracy contract. "kahan" compensates its sums.
        "tiled" and "naive" are the textbook GPU kernels.

    Returns
    -------
    array
        Of the operands' kind, and on their device.

    Raises
    ------
    DeviceError
        If a named device is absent, or lacks the type or the method.

    Examples
    --------
    >>> matmul([[1, 2], [3, 4]], [1, 10])
    array([21, 43])
    """
    return dispatch.multiply(MATMUL, a, b, out, dtype, settings.current(device, method))


def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: Any = 1,
    beta: Any = 0,
    out: Any = None,
    dtype: DTypeLike | None = None,
    device: str | Device | None = None,
    method: str | None = None,
) -> Any:
    """alpha * a @ b + beta * c, in the type that NumPy gives that formula. The options are `matmul`'s.

    Parameters
    ----------
    c : array, optional
        Broadcast to the product's shape. It may be `out`, and is not read if `beta` is zero.
    alpha, beta : number
        For float16 and bfloat16 they are applied in float32, and the result is rounded once.

    Examples
    --------
    >>> gemm([[1, 2], [3, 4]], [[1], [10]], [100], alpha=2, beta=-1)
    array([[-58],
           [-14]])
    """
    return scaling.multiply_add(a, b, c, alpha, beta, out, dtype, settings.current(device, method))


def matvec(
    a: Any,
    x: Any,
    /,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    device: str | Device | None = None,
    method: str | None = None,
) -> Any:
    """A stack of matrices times a stack of vectors, as `numpy.matvec`. The options are `matmul`'s.

    Examples
    --------
    >>> matvec([[1, 2], [3, 4]], [[1, 0], [1, 10]])
    array([[ 1,  3],
           [21, 43]])
    """
    return dispatch.multiply(MATVEC, a, x, out, dtype, settings.current(device, method))


def vecmat(
    x: Any,
    a: Any,
    /,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    device: str | Device | None = None,
    method: str | None = None,
) -> Any:
    """Conjugated vectors times a stack of matrices, as `numpy.vecmat`. The options are `matmul`'s.

    Examples
    --------
    >>> vecmat([1, 10], [[1, 2], [3, 4]])
    array([31, 42])
    """
    return dispatch.multiply(VECMAT, x, a, out, dtype, settings.current(device, method))


def tensordot(
    a: Any,
    b: Any,
    axes: int | Sequence[int | Sequence[int]] = 2,
    *,
    out: Any = None,
    dtype: DTypeLike | None = None,
    device: str | Device | None = None,
    method: str | None = None,
) -> Any:
    """The sum of products over pairs of axes, as `numpy.tensordot`. The options are `matmul`'s.

    Examples
    --------
    >>> tensordot(np.ones((2, 3, 4)), np.ones((4, 5, 3)), ([1, 2], [2, 0])).shape
    (2, 5)
    """
    return contraction.over_axes(a, b, axes, out, dtype, settings.current(device, method))


def einsum(
    subscripts: str,
    /,
    *operands: Any,
    out: Any = None,
    dtype: DTypeLike | None = None,
    device: str | Device | None = None,
    method: str | None = None,
) -> Any:
    """Einstein summation, with the subscripts of `numpy.einsum`. The options are `matmul`'s.

    Two operands make one batched product. More are taken from left to right; to have a good order found,
    use `opt_einsum.contract(..., backend="gemm_ext")`. The result is never a view.

    Examples
    --------
    >>> einsum("bi,bi->b", [[1, 2], [3, 4]], [[1, 10], [1, 10]])
    array([21, 43])
    """
    return contraction.by_subscripts(subscripts, operands, out, dtype, settings.current(device, method))


def transpose(a: Any, axes: Sequence[int] | None = None, *, device: str | Device | None = None) -> Any:
    """The values of `numpy.transpose`, in a new C-ordered array of the same kind as `a`.

    Examples
    --------
    >>> transpose([[1, 2, 3]]).shape
    (3, 1)
    """
    operand = kinds.adopt(a)
    if operand.kind is kinds.SELF_MULTIPLYING:
        return np.transpose(a, axes).copy()
    ndim = len(operand.data.shape)
    order = tuple(reversed(range(ndim))) if axes is None else normalize_axis_tuple(axes, ndim, "axes")
    if len(order) != ndim:
        raise ValueError(f"axes {axes} do not match an array of shape {operand.data.shape}")
    return movement.permute(operand, order, settings.current(device).device)


def to_device(x: Any, device: str | Device | None = None) -> Array:
    """Put an array on a device, so that products with it need no copy.

    An array that is on that GPU already is shared, not copied. "auto" leaves an array on the device that it
    is on, and takes others to the best GPU, or to the CPU where there is none.

    Examples
    --------
    >>> x = to_device([[1.0, 2.0]], "cpu")
    >>> np.asarray(x @ x.T)
    array([[5.]])
    """
    operand = kinds.adopt(np.asarray(x) if kinds.adopt(x).kind is kinds.SELF_MULTIPLYING else x)
    return movement.place(operand, settings.current(device).device)


def explain(
    a: Any,
    b: Any,
    /,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    device: str | Device | None = None,
    method: str | None = None,
) -> Plan:
    """The plan that `matmul` would follow with these arguments. The product is not computed.

    Examples
    --------
    >>> explain(np.ones((2, 2)), np.ones(2)).device.name
    'cpu'
    """
    return dispatch.explain(a, b, out, dtype, settings.current(device, method))


def devices() -> list[Device]:
    """Every usable device, best first; the CPU is last."""
    return [backend.device for backend in backends.every()]


def release_memory() -> None:
    """Give back the device and pinned memory that is pooled for reuse."""
    for backend in backends.started():
        backend.release_memory()
