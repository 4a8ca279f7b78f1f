"""NumPy's two notations for a contraction, einsum's subscripts and tensordot's axes, as labelled axes."""

import operator
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from numpy.lib.array_utils import normalize_axis_tuple

from gemm_ext.layout import Shape

Labels: TypeAlias = tuple[int, ...]

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class Contraction(NamedTuple):
    """Axes with the same label move together, and labels that the output lacks are summed over."""

    inputs: tuple[Labels, ...]
    output: Labels
    shape: Shape
    """Of the output."""


@lru_cache(maxsize=1024)
def from_subscripts(subscripts: str, shapes: tuple[Shape, ...]) -> Contraction:
    """A letter's label is its code. The axes of an ellipsis count back from -1, so they align at the end."""

    def refuse(reason: str) -> ValueError:
        return ValueError(f"einsum: {subscripts!r} on shapes {', '.join(map(str, shapes))} {reason}")

    def read(term: str, ndim: int | None, unnamed: int = 0) -> Labels:
        if not (match := _TERM.fullmatch(term)):
            raise refuse(f"has the term {term!r}; a term is letters and at most one '...'")
        before, ellipsis, after = match.groups()
        if ndim is not None:
            unnamed = ndim - len(before + after)
        if unnamed < 0 or (unnamed and not ellipsis):
            raise refuse(f"has the term {term!r} for {unnamed + len(before + after)} dimensions")
        return (*map(ord, before), *range(-unnamed, 0), *map(ord, after))

    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise refuse(f"names {len(terms)} operands, not {len(shapes)}")
    inputs = tuple(read(term, len(shape)) for term, shape in zip(terms, shapes, strict=True))
    counts = Counter(label for labels in inputs for label in labels)
    if arrow:
        output = read(right, None, sum(label < 0 for label in counts))
    else:
        output = tuple(sorted(label for label, count in counts.items() if label < 0 or count == 1))
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise refuse("has an output subscript that is repeated, or that no operand has")

    sizes: dict[int, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        own: dict[int, int] = {}
        for label, size in zip(labels, shape, strict=True):
            if own.setdefault(label, size) != size:
                raise refuse(f"takes a diagonal along {chr(label)!r} of axes that differ in size")
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise refuse(f"could not be broadcast together along {chr(label) if label > 0 else '...'!r}")
    return Contraction(inputs, output, tuple(sizes[label] for label in output))


def from_axes(axes: Any, a: Shape, b: Shape) -> Contraction:
    if isinstance(axes, Iterable) and getattr(axes, "ndim", None) != 0:
        left, right = axes
    else:
        left, right = range(-operator.index(axes), 0), range(axes)
    left, right = normalize_axis_tuple(left, len(a), "axes"), normalize_axis_tuple(right, len(b), "axes")
    if [a[axis] for axis in left] != [b[axis] for axis in right]:
        raise ValueError(f"tensordot: shape-mismatch for sum over axes {left} of {a} and {right} of {b}")
    shared = dict(zip(right, left, strict=True))
    inputs = tuple(range(len(a))), tuple(shared.get(axis, len(a) + axis) for axis in range(len(b)))
    output = tuple(label for labels in inputs for label in labels if label not in left)
    return Contraction(inputs, output, tuple((a + b)[label] for label in output))
