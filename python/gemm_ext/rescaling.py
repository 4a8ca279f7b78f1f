"""The second pass of `gemm`, over sums that are finished: alpha * sums + beta * addend, piece by piece."""

from math import prod

import numpy as np

from gemm_ext import blocking, dispatch, kinds, transfers
from gemm_ext.backends.protocol import Backend
from gemm_ext.dtypes import DType
from gemm_ext.kinds import Operand
from gemm_ext.launch import Scaling
from gemm_ext.layout import Layout
from gemm_ext.settings import Settings
from gemm_ext.view import Data, HostArray, layout_of, restride

HOST_PIECE_BYTES = 1 << 18  # so that the temporaries stay in a core's own cache
DEVICE_PIECE_BYTES = 1 << 28
PIECES_HELD = 8  # two terms, their sum and the casts, with room left for the product's scratch


def apply(
    backend: Backend, scaling: Scaling, sums: Data, target: Data, dtype: DType, settings: Settings
) -> None:
    """Writes into `target`, which is in the back end's memory and may be `sums`, rounding once to `dtype`."""
    device = backend.device
    room = min(device.budget(settings.memory_limit) // PIECES_HELD, device.buffer_limit // 2)
    most_bytes = min(room, DEVICE_PIECE_BYTES if device.link else HOST_PIECE_BYTES)
    is_exact = settings.method == "exact"
    settings = settings._replace(
        device="auto" if device.link else "cpu", method="exact" if is_exact else "auto", progress=False
    )
    arrays = [target, sums] if scaling.addend is None else [target, sums, scaling.addend]
    # The extra axis keeps a piece of a scalar an array.
    pieces = [[restride(x, (1, *x.shape), (0, *x.strides)) for x in arrays]] if prod(sums.shape) else []
    while pieces:
        piece = result, *terms = pieces.pop()
        weights = np.array(scaling[: len(terms)], sums.dtype)
        is_smallest = prod(result.shape) == 1
        if layout_of(terms[0]).nbytes > most_bytes and not is_smallest:
            pieces += _halves(piece)
        elif isinstance(result, np.ndarray) and not is_exact:
            _with_numpy(weights, [np.asarray(x) for x in terms], result, dtype)
        else:
            try:
                _as_product(backend, weights, terms, result, dtype, settings)
            except MemoryError:
                if is_smallest:
                    raise
                pieces += _halves(piece)


def _halves(arrays: list[Data]) -> list[list[Data]]:
    """Cuts along the slowest axis of the first, so that its halves stay contiguous."""
    shape = arrays[0].shape
    cut = next(axis for axis in layout_of(arrays[0]).order if shape[axis] > 1)
    middle = blocking.halve(shape[cut])
    return [
        [x[tuple(half if axis == cut else slice(None) for axis in range(len(shape)))] for x in arrays]
        for half in (slice(middle, None), slice(middle))
    ]


def _with_numpy(weights: HostArray, terms: list[HostArray], result: HostArray, dtype: DType) -> None:
    with np.errstate(all="ignore"):
        total = weights[0] * terms[0]
        if len(terms) > 1:
            total += np.multiply(weights[1], terms[1].astype(dtype, copy=False), dtype=total.dtype)
        result[...] = total.astype(dtype, copy=False)


def _as_product(
    backend: Backend, weights: HostArray, terms: list[Data], result: Data, dtype: DType, settings: Settings
) -> None:
    """The weights times a matrix with a row for each term. `result` is written last, so a retry is safe."""
    row = Layout.dense(result.shape, weights.dtype)
    matrix = backend.empty(Layout.dense((len(terms), prod(row.shape)), row.dtype))
    for i, (term, term_dtype) in enumerate(zip(terms, (row.dtype, dtype), strict=False)):
        slot = restride(matrix[i : i + 1, :], row.shape, row.strides)
        backend.copy(transfers.bring(backend, term, term_dtype), slot)
    total = backend.empty(Layout.dense(matrix.shape[1:], row.dtype))
    x, y, z = (
        Operand(data, backend, kinds.NUMPY) for data in (backend.upload(weights, row.dtype), matrix, total)
    )
    dispatch.multiply_into(x, y, z, row.dtype, settings)
    backend.copy(transfers.bring(backend, restride(total, row.shape, row.strides), dtype), result)
