"""The portable back end, with one addition: it can read NumPy's arrays where they lie."""

import mmap
from typing import Any, NamedTuple

from gemm_ext import dtypes
from gemm_ext.backends.metal.driver import MetalDriver
from gemm_ext.backends.portable.backend import PortableBackend
from gemm_ext.backends.portable.driver import round_up
from gemm_ext.view import HostArray, View, address_of, layout_of

SMALLEST_LOAN = 1 << 20  # bytes: mapping pages for the GPU has a price too


class _Loan(NamedTuple):
    """Takes the place of a lease from the pool."""

    buffer: Any
    address: int


class MetalBackend(PortableBackend):
    driver: MetalDriver

    def borrow(self, source: HostArray) -> View | None:
        layout, address = layout_of(source), address_of(source)
        span = layout.span
        # Metal takes only whole pages; those that the array begins and ends in are mapped throughout.
        start = (address + span.start) // mmap.PAGESIZE * mmap.PAGESIZE
        nbytes = round_up(address + span.stop, mmap.PAGESIZE) - start
        suitable = (
            source.dtype in dtypes.NUMERIC
            and source.flags.writeable  # Metal asks for pages that it could write
            and all(x % source.itemsize == 0 for x in (address, *source.strides))
            and SMALLEST_LOAN <= nbytes <= min(self.device.buffer_limit, 2 * source.nbytes)
        )
        buffer = self.driver.wrap(source, start, nbytes) if suitable else None
        return None if buffer is None else View(_Loan(buffer, start), address, *layout)
