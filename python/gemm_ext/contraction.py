"""Runs `einsum` and `tensordot`: each pair of operands as one batched product."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gemm_ext import backends, dispatch, dtypes, folding, kinds, notation, transfers
from gemm_ext.backends.protocol import Backend
from gemm_ext.dtypes import DType
from gemm_ext.folding import Fold
from gemm_ext.kinds import Operand
from gemm_ext.layout import Layout
from gemm_ext.notation import Contraction, Labels
from gemm_ext.settings import Settings
from gemm_ext.view import Data, layout_of, may_overlap, restride


def by_subscripts(subscripts: str, arrays: Sequence[Any], out: Any, dtype: Any, settings: Settings) -> Any:
    if not isinstance(subscripts, str):
        raise TypeError(f"einsum takes subscripts like 'ij,jk->ik' first, not {type(subscripts).__name__}")
    inputs, z = [kinds.adopt(x) for x in arrays], None if out is None else kinds.adopt_output(out)
    if _is_for_numpy(inputs, z, dtype):
        options: dict[str, Any] = {
            name: value for name, value in (("out", z and z.original), ("dtype", dtype)) if value is not None
        }
        return np.einsum(subscripts, *dispatch.for_numpy(inputs, settings), **options)
    contraction = notation.from_subscripts(subscripts, tuple(x.data.shape for x in inputs))
    return _contract(contraction, inputs, z, dtype, settings)


def over_axes(a: Any, b: Any, axes: Any, out: Any, dtype: Any, settings: Settings) -> Any:
    x, y, z = kinds.adopt(a), kinds.adopt(b), None if out is None else kinds.adopt_output(out)
    if _is_for_numpy((x, y), z, dtype):
        a, b = (w if dtype is None else np.asanyarray(w, dtype) for w in dispatch.for_numpy((x, y), settings))
        result = np.tensordot(a, b, axes)
        return np.positive(result, out=z.original) if z else result
    result = _contract(notation.from_axes(axes, x.data.shape, y.data.shape), (x, y), z, dtype, settings)
    return np.asarray(result) if isinstance(result, np.generic) else result  # as NumPy's, never a scalar


def _is_for_numpy(inputs: Sequence[Operand], z: Operand | None, dtype: Any) -> bool:
    types = [x.data.dtype for x in inputs] if dtype is None else [np.dtype(dtype)]
    return any(x and x.kind is kinds.SELF_MULTIPLYING for x in (*inputs, z)) or any(
        dtypes.native(x) not in dtypes.NUMERIC for x in types
    )


class _Tensor(NamedTuple):
    operand: Operand
    labels: Labels

    @property
    def sizes(self) -> dict[int, int]:
        """Without the axes of one entry, which are broadcast."""
        return {x: size for x, size in zip(self.labels, self.operand.data.shape, strict=True) if size != 1}


def _contract(
    contraction: Contraction, inputs: Sequence[Operand], z: Operand | None, dtype: Any, settings: Settings
) -> Any:
    requested = dtype if dtype is None else np.dtype(dtype)
    dtype = dtypes.promote_all([x.data.dtype for x in inputs], requested, z.data.dtype if z else None)
    if settings.device != "auto":
        backends.named(settings.device)  # raises if it is absent, even where nothing is multiplied
    if z and z.data.shape != contraction.shape:
        raise ValueError(f"the result has shape {contraction.shape}, but `out` has shape {z.data.shape}")
    lead = max([*inputs, z] if z else inputs, key=lambda x: x.rank)
    target = z or Operand(lead.kind.empty(Layout.dense(contraction.shape, dtype), lead), lead.home, lead.kind)
    tensors = list(map(_Tensor, inputs, contraction.inputs))
    with kinds.in_order(lead, *inputs, z):
        _Run(lead, dtype, settings).contract(tensors, _Tensor(target, contraction.output))
    return z.original if z else lead.kind.wrap(target.data, lead)


@dataclass(frozen=True)
class _Run:
    """One call. Its copies are queued on the leader's stream, and its intermediates lie beside the leader."""

    lead: Operand
    dtype: DType
    settings: Settings

    def contract(self, tensors: list[_Tensor], result: _Tensor) -> None:
        x, *rest = tensors
        if any(0 in tensor.operand.data.shape for tensor in tensors):
            self._assign(np.broadcast_to(np.zeros((), self.dtype), result.operand.data.shape), result)
        elif not rest and x.sizes.keys() <= set(result.labels):
            self._rearrange(x, result)
        elif not rest:
            self._product(x, self._one(self.dtype), result, self.dtype)
        else:
            while len(rest) > 1:
                y, *rest = rest
                wanted = {label for tensor in (*rest, result) for label in tensor.labels}
                sizes = {label: size for label, size in (x.sizes | y.sizes).items() if label in wanted}
                x = self._pair(x, y, self._new(sizes, self.dtype))
            self._pair(x, rest[0], result)

    def _pair(self, x: _Tensor, y: _Tensor, result: _Tensor) -> _Tensor:
        left, right = self._summed(x, y, result), self._summed(y, x, result)
        wide = dtypes.accumulator(self.dtype)
        if wide == self.dtype or (left is x and right is y):
            self._product(left, right, result, self.dtype)
        else:
            sums = self._new(result.sizes, wide)
            self._product(left, right, sums, wide)
            self._rearrange(sums, result)
        return result

    def _summed(self, x: _Tensor, other: _Tensor, result: _Tensor) -> _Tensor:
        """`x` summed over the labels that it alone has, where that saves work and may round."""
        own, others, wanted = x.sizes, other.sizes, result.sizes
        kept = {label: size for label, size in own.items() if label in others or label in wanted}
        is_only_a_factor = all(label in own and label in wanted for label in others)
        must_round_once = self.settings.method == "exact" and self.dtype in dtypes.FLOATING
        if len(kept) == len(own) or is_only_a_factor or must_round_once:
            return x
        wide = dtypes.accumulator(self.dtype)
        sums = self._new(kept, wide)
        self._product(x, self._one(wide), sums, wide)
        return sums

    def _product(self, x: _Tensor, y: _Tensor, result: _Tensor, dtype: DType) -> None:
        a, b, c = x.operand, y.operand, result.operand
        layouts = layout_of(a.data), layout_of(b.data), layout_of(c.data)
        left, right, product = folding.fold((x.labels, y.labels, result.labels), layouts)
        sums = c.data
        if product.gather:
            sums = self._keeper(c).empty(Layout.dense(product.gather.shape, sums.dtype))
        target = self._like(c, sums, product.matrices)
        dispatch.multiply_into(
            self._matrices(a, left), self._matrices(b, right), target, dtype, self.settings
        )
        if product.gather:
            self._keeper(c).copy(sums, restride(c.data, *product.gather[:2]))

    def _matrices(self, x: Operand, fold: Fold) -> Operand:
        data = x.data
        if fold.gather:
            data = transfers.duplicate(self._keeper(x), restride(data, *fold.gather[:2]), data.dtype)
        return self._like(x, data, fold.matrices)

    def _rearrange(self, x: _Tensor, result: _Tensor) -> None:
        """A permutation, a diagonal or a cast, which a product would do more slowly and not to the bit."""
        data, target = x.operand.data, result.operand.data
        strides = folding.strides_by_label(x.labels, layout_of(data))
        source = restride(data, target.shape, tuple(strides.get(label, 0) for label in result.labels))
        if self.dtype not in (data.dtype, target.dtype) or may_overlap(source, target):
            source = transfers.duplicate(self._keeper(x.operand), source, self.dtype)
        self._assign(source, result)

    def _assign(self, source: Data, result: _Tensor) -> None:
        transfers.assign(self.lead.home or backends.CPU, source, result.operand.data)

    def _one(self, dtype: DType) -> _Tensor:
        return _Tensor(kinds.adopt(np.ones((), dtype)), ())

    def _new(self, sizes: dict[int, int], dtype: DType) -> _Tensor:
        data = self._keeper(self.lead).empty(Layout.dense(tuple(sizes.values()), dtype))
        return _Tensor(Operand(data, self.lead.home, self.lead.kind), tuple(sizes))

    def _keeper(self, x: Operand) -> Backend:
        return (self.lead.home if x.on_gpu else None) or backends.CPU

    def _like(self, x: Operand, data: Data, layout: Layout) -> Operand:
        home = self.lead.home if x.on_gpu else x.home
        return Operand(restride(data, layout.shape, layout.strides), home, x.kind, x.original)
