"""Assertions on products. A failure names the worst entry, counts the wrong ones and shows the plan."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import gemm_ext
from gemm_ext import dtypes, settings
from oracle import Truth, is_floating, rounded_once, unit_roundoff, widened


def check_matmul(a, b, **bounds):
    """Multiplies under the settings in force, and holds the result to `assert_product`."""
    c = gemm_ext.matmul(a, b)
    assert_product(c, a, b, **bounds)
    return c


def assert_product(c, a, b, *, truth=None, limit=None, note=""):
    """`c` is what the method in force promises for stacks of matrices `a` and `b` of one type.

    For floating types that is promises 1 to 3 of the accuracy contract; `limit` replaces its bound on e.
    """
    __tracebackhide__ = True
    c, x, y = np.asarray(c), np.asarray(a), np.asarray(b)
    try:
        if is_floating(x.dtype):
            _assert_accurate(c, truth or Truth(x, y), limit)
        if not is_floating(x.dtype) or (settings.current().method == "exact" and _are_finite(x, y)):
            assert_same_bits(c, rounded_once(x, y))
    except AssertionError as error:
        message = f"{error}\n{note}\n{gemm_ext.explain(a, b)}"
    else:
        return
    pytest.fail(message.replace("\n\n", "\n"), pytrace=False)


def assert_equal(actual, expected):
    """The same shape, type and values. NaN equals NaN, and the sign of zero does not count."""
    __tracebackhide__ = True
    actual, expected = _alike(actual, expected)
    _assert_none((actual != expected) & ((actual == actual) | (expected == expected)), actual, expected)


def assert_same_bits(actual, expected):
    __tracebackhide__ = True
    actual, expected = _alike(actual, expected)
    x, y = (np.array(z, order="C")[..., None].view(np.uint8) for z in (actual, expected))
    _assert_none((x != y).any(-1), actual, expected)


def peak_host_bytes(call):
    """The most memory that Python and NumPy hold at once for a call that has been made before."""
    call()  # so that compiling and caching do not count
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def scaled_errors(c, truth):
    """The contract's e: each entry's error, less what underflow excuses, in units of u |A||B|."""
    with np.errstate(all="ignore"):
        error = np.maximum(truth.error(c) - _underflow(truth), 0)
        return np.where(error == 0, 0, error / truth.magnitude / unit_roundoff(truth.dtype))


def is_flushed(c, true):
    """Where a subnormal result has become zero, on hardware that may do so."""
    c, true, smallest = widened(c), widened(true), _smallest_kept(c.dtype)
    real, imaginary = (
        (x == y) | (x == 0) & (abs(y) < smallest) for x, y in ((c.real, true.real), (c.imag, true.imag))
    )
    return real & imaginary & (c != true)


def _assert_accurate(c, truth, limit):
    dtype = truth.dtype
    _assert_form(c, truth.high.shape, dtype)
    if limit is None:
        limit = 2 if dtype in dtypes.HALVES else max(truth.k, 32) * (2 if dtype.kind == "c" else 1)
    c, special = widened(c), truth.non_finite
    ordinary = special == 0
    with np.errstate(all="ignore"):
        sums_fit = truth.magnitude < float(ml_dtypes.finfo(dtypes.accumulator(dtype)).max) / 4
        slack = limit * unit_roundoff(dtype) * truth.magnitude
        may_overflow = abs(truth.high) + slack > float(ml_dtypes.finfo(dtype).max)
        overflowed = may_overflow & (c == np.inf * np.sign(truth.high))

    matches = (c == special) | (np.isnan(c) & np.isnan(special))
    matches |= ~np.isfinite(c) & (~sums_fit | (dtype.kind == "c"))
    _assert_none(~ordinary & ~matches, c, special, "miss the NaN or infinity of IEEE arithmetic")

    e = scaled_errors(c, truth)
    _assert_none(ordinary & sums_fit & ~overflowed & ~(e <= limit), c, truth.high, f"have e > {limit}", e)

    inexact = (c != truth.high) & ~is_flushed(c.astype(dtype), truth.high)
    _assert_none(_known_to_be_exact(truth) & inexact, c, truth.high, "should be exact")


def _known_to_be_exact(truth):
    a, b, high = truth.a, truth.b, truth.high
    if not truth.is_finite:
        return False
    if _is_one_hot(a, -1) or _is_one_hot(b, -2):
        return True
    if (a != a.round()).any() or (b != b.round()).any():
        return False
    with np.errstate(all="ignore"):
        is_held = widened(high.astype(truth.dtype)) == high
    return is_held & (truth.magnitude < min(0.5 / unit_roundoff(dtypes.accumulator(truth.dtype)), 2**52))


def _is_one_hot(x, axis):
    return ((x == 0) | (x == 1)).all() and (x.sum(axis).real <= 1).all()


def _smallest_kept(dtype):
    """Below this a result may be zero: the hardware behind Metal and wgpu may flush subnormals."""
    info = ml_dtypes.finfo(dtypes.accumulator(dtype))
    flushes = settings.current().device.startswith(("metal", "wgpu"))
    return float(info.smallest_normal if flushes else info.smallest_subnormal)


def _underflow(truth):
    """What can be lost when each term underflows in the accumulator, and then the result in its own type."""
    terms = truth.k * (2 if truth.dtype.kind == "c" else 1)
    loss = terms * _smallest_kept(truth.dtype) + float(ml_dtypes.finfo(truth.dtype).smallest_subnormal) / 2
    return loss if truth.magnitude.all() else loss * truth.has_terms


def _are_finite(*arrays):
    return all(np.isfinite(x).all() for x in arrays)


def _alike(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    _assert_form(actual, expected.shape, expected.dtype)
    return actual, expected


def _assert_form(actual, shape, dtype):
    if (actual.shape, actual.dtype) != (shape, dtype):
        raise AssertionError(f"expected {dtype} {shape}, got {actual.dtype} {actual.shape}")


def _assert_none(wrong, actual, expected, fault="differ", e=None):
    __tracebackhide__ = True
    if not wrong.any():
        return
    places = np.argwhere(wrong)
    worst = tuple(places[0 if e is None else np.argmax(e[wrong])].tolist())
    raise AssertionError(
        f"{len(places)} of {wrong.size} entries {fault}, from {places.min(0)} to {places.max(0)}; "
        f"{worst} is {actual[worst]!s}, not {expected[worst]!s}"
        + ("" if e is None else f" (e = {e[worst]:.4g})")
    )
