"""Turns a copy between two layouts into a dispatch."""

from functools import lru_cache
from itertools import chain
from math import prod

from gemm_ext.backends.portable import formats
from gemm_ext.backends.portable.driver import THREADS, Dispatch, Kernel, ceil_div
from gemm_ext.layout import Layout, merge_axes

MAX_AXES = 32  # as in the kernels: more axes of two entries each would not fit in a buffer
SHORTEST_TRANSPOSED_AXIS = 8


@lru_cache(maxsize=1024)
def dispatch(
    source: Layout,
    target: Layout,
    offsets: tuple[int, int],
    conjugate: bool = False,
    buffers: tuple[int, int] = (0, 1),
) -> Dispatch:
    """`offsets`, in entries, and `buffers` name the target first."""
    order = target.order
    steps = (tuple(x.strides[axis] // x.dtype.itemsize for axis in order) for x in (target, source))
    # Fastest first, each as (size, the target's stride, the source's).
    axes = [*merge_axes(tuple(target.shape[axis] for axis in order), *steps)][::-1] or [(1, 0, 0)]
    constants = formats.constants(source.dtype, "FROM_") | formats.constants(target.dtype, "TO_")
    constants["CONJUGATE"] = int(conjugate and target.dtype.kind == "c")

    entries = prod(target.shape)
    across = min(range(len(axes)), key=lambda axis: abs(axes[axis][2]) or float("inf"))
    if across and min(axes[0][0], axes[across][0]) >= SHORTEST_TRANSPOSED_AXIS:
        # The two arrays run along different axes, so tiles are turned in shared memory.
        axes.insert(1, axes.pop(across))
        edge = 32 if target.dtype.itemsize <= 8 else 16
        kernel = Kernel.of("transpose", EDGE=edge, **constants)
        groups = prod(ceil_div(size, edge) if i < 2 else size for i, (size, *_) in enumerate(axes))
    else:
        kernel, groups = Kernel.of("copy", **constants), ceil_div(entries, THREADS)

    listed = chain.from_iterable((*axis, 0) for axis in axes + [(1, 0, 0)] * (MAX_AXES - len(axes)))
    return Dispatch(
        kernel, groups, formats.words((groups, entries, len(axes), 0, *offsets, 0, 0, *listed)), buffers
    )
