"""Copies between a NumPy array of any strides and a flat run of its entries, on several threads."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from math import prod

import numpy as np

from gemm_ext.backends.cpu import processor
from gemm_ext.view import HostArray

MOST_THREADS = 16
SMALLEST_SHARE = 1 << 20  # bytes: less is copied sooner than a thread wakes


def gather(array: HostArray, start: int, flat: HostArray) -> None:
    """flat[:] = array.flat[start : start + flat.size]"""
    _copy(list(_shares(array, start, flat)))


def scatter(array: HostArray, start: int, flat: HostArray) -> None:
    """array.flat[start : start + flat.size] = flat"""
    _copy([[(box, run) for run, box in share] for share in _shares(array, start, flat)])


Share = list[tuple[HostArray, HostArray]]


def _shares(array: HostArray, start: int, flat: HostArray) -> Iterator[Share]:
    """For each thread, pairs of a piece of `flat` and the piece of `array` that it stands for."""
    if array.flags.c_contiguous:
        array = array.reshape(-1)
    threads = max(1, min(flat.nbytes // SMALLEST_SHARE, _thread_count()))
    for thread in range(threads):
        position, stop = flat.size * thread // threads, flat.size * (thread + 1) // threads
        share = []
        for box in _boxes(array, start + position, start + stop):
            share.append((flat[position : position + box.size].reshape(box.shape), box))
            position += box.size
        yield share


def _boxes(array: HostArray, start: int, stop: int) -> Iterator[HostArray]:
    """The few slices that make up array.flat[start:stop]."""
    row = prod(array.shape[1:])
    while start < stop:
        index, within = divmod(start, row)
        rows = 0 if within else (stop - start) // row
        taken = rows * row or min(row - within, stop - start)
        if rows:
            yield array[index : index + rows]
        else:
            yield from _boxes(array[index], within, within + taken)
        start += taken


def _copy(shares: list[Share]) -> None:
    others = []
    try:
        for share in shares[1:]:
            others.append(_executor().submit(_copy_share, share))
        _copy_share(shares[0])
    finally:
        wait(others)  # even after Ctrl-C: the memory may be unmapped as soon as this returns
    for other in others:
        other.result()


def _copy_share(share: Share) -> None:
    for target, source in share:
        np.copyto(target, source, casting="unsafe")


@cache
def _thread_count() -> int:
    return min(processor.usable_cores(), MOST_THREADS)


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_thread_count(), "gemm_ext-copy")
