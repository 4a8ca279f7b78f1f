"""Wrapping integer products, from floating-point products of slices so narrow that nothing rounds."""

from collections.abc import Iterator

import numpy as np

from gemm_ext.backends.cpu import stacks
from gemm_ext.view import HostArray

PANEL_DEPTH = 1 << 11
SHORTEST_SINGLE_PANEL = 256  # below this, adding up the panels costs more than float32 saves
SINGLE_BITS, DOUBLE_BITS = 24, 53


def multiply(a: HostArray, b: HostArray, c: HostArray, accumulate: bool) -> None:
    # Signed and unsigned arithmetic wrap to the same bits.
    a, b, c = (x.view(f"i{x.itemsize}") for x in (a, b, c))
    for x, y in stacks.panels(a, b, PANEL_DEPTH):
        for term in _terms(x, y):
            if accumulate:
                np.add(c, term, out=c, dtype=c.dtype, casting="unsafe")
            else:
                np.copyto(c, term, casting="unsafe")
            accumulate = True


def _terms(a: HostArray, b: HostArray) -> Iterator[HostArray]:
    """Integer arrays that add up to a @ b, modulo the range of the type."""
    k, a_bits, b_bits = a.shape[-1], _magnitude_bits(a), _magnitude_bits(b)
    single_depth = (1 << SINGLE_BITS) >> (a_bits + b_bits)
    if single_depth >= min(k, SHORTEST_SINGLE_PANEL):
        for x, y in stacks.panels(a, b, single_depth):
            yield (x.astype(np.float32) @ y.astype(np.float32)).astype(np.int32)
        return

    # An operand that needs less than half of the room stays whole, and leaves the rest to the other.
    room = DOUBLE_BITS - (k - 1).bit_length()
    a_room = min(a_bits, max(room // 2, room - b_bits))
    b_slices = list(_slices(b, b_bits, room - a_room))
    for a_shift, x in _slices(a, a_bits, a_room):
        for b_shift, y in b_slices:
            if (shift := a_shift + b_shift) < 8 * a.itemsize:
                term = (x @ y).astype(np.int64)
                yield np.left_shift(term, shift, out=term) if shift else term


def _magnitude_bits(x: HostArray) -> int:
    """The least p for which no entry's magnitude exceeds 2^p."""
    return (max(int(x.max()), -int(x.min()), 1) - 1).bit_length()


def _slices(x: HostArray, bits: int, room: int) -> Iterator[tuple[int, HostArray]]:
    """Shifts, and slices of magnitude at most 2^room, whose shifted sum is `x` modulo the type's range."""
    shift, width = 0, room + 1
    while bits - shift > room:
        # The low bits are taken as a signed number, which gains a bit; the rest makes up for it.
        spare = 8 * x.itemsize - width
        low = (x << spare) >> spare
        yield shift, low.astype(np.float64)
        x, shift = (x - low) >> width, shift + width
    yield shift, x.astype(np.float64)
