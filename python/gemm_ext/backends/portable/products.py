"""Turns a launch into dispatches: pack, multiply, add up the parts of k, mirror, round to the result's type.

The kernels are real. They see a complex product as a real one of twice the k and n, in which each entry of
`b` stands for the block [[re, im], [-im, re]]; only their loads and stores know this.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from gemm_ext.backends.portable import algorithms, copies, formats
from gemm_ext.backends.portable.algorithms import RECIPES, TEXTBOOK_EDGE, Dots, Textbook, Tiles
from gemm_ext.backends.portable.driver import THREADS, Dispatch, Kernel, Program, ceil_div, round_up
from gemm_ext.dtypes import DType
from gemm_ext.launch import MAX_BATCH_AXES, BatchAxis, Launch
from gemm_ext.layout import Layout, Shape

LONGEST_RUN = 4096
"""The most terms that a thread adds in one dispatch.

Mesa 22 silently ends a thread's loops after 65,535 rounds in all, and watchdogs end long dispatches. It also
bounds the error of a float32 sum by half of float16's roundoff.
"""
TEAMS_ABREAST = 16  # so that together they read 64 bytes of an operand that does not run along k
PLANE_LANES = 32  # threads that share the sum of many parts
PACKED_DEPTH = 32  # how much of k one workgroup packs, and leaves one mark for


class Stack(NamedTuple):
    """Matrices in one of the program's buffers. Distances are in entries; batch axes come fastest first."""

    buffer: int
    batch: Shape
    offset: int
    row: int
    column: int
    plane: int = 0
    """From one part of k to the next; in packed panels, from the values to their marks."""


class Parameters(NamedTuple):
    """The kernels' struct of the same name."""

    a: Stack
    b: Stack
    c: Stack
    batch: Shape
    m: int
    k: int
    n: int
    parts: int = 1
    part_depth: int = 0
    run_start: int = 0
    """Where in each part this dispatch starts."""
    run_depth: int = 0
    accumulate: bool = False
    symmetric: bool = False

    def encode(self, groups: int) -> bytes:
        stacks = (word for x in (self.a, self.b, self.c) for word in (*x.batch, *x[2:]))
        count, zero = prod(self.batch), 0
        return formats.words((*stacks, *self.batch, *self[4:], count, groups, zero))


@lru_cache(maxsize=1024)
def program(launch: Launch, offsets: tuple[int, int, int]) -> Program:
    """The program for buffers `a`, `b` and `c`, whose first entries lie at `offsets`."""
    return _Builder(launch, offsets).build()


class _Builder:
    def __init__(self, launch: Launch, offsets: tuple[int, int, int]) -> None:
        self._launch = launch
        self._sums = formats.sum_dtype(launch.dtype)
        self._components = formats.components(launch.dtype)
        self._operand_format = formats.arithmetic(launch.dtype)
        self._sum_format = formats.arithmetic(self._sums)
        self._dispatches: list[Dispatch] = []
        self._scratch: list[int] = []

        unused = [BatchAxis(1, 0, 0, 0)] * (MAX_BATCH_AXES - len(launch.batch))
        batch, *steps = zip(*reversed(launch.batch), *unused, strict=True)
        strides = launch.a_strides, launch.b_strides, launch.c_strides
        a, b, c = (Stack(i, steps[i], offsets[i], *strides[i]) for i in range(3))
        m, k, n = launch.m, launch.k * self._components, launch.n * self._components
        self._whole = Parameters(
            a, b, c, batch, m, k, n, accumulate=launch.accumulate, symmetric=launch.symmetric
        )

    def build(self) -> Program:
        launch, result = self._launch, self._whole.c
        # Kernels store whole words, so a narrower result is summed apart and rounded once at the end.
        narrow = launch.result_dtype.itemsize < self._sums.itemsize
        product = self._whole._replace(c=self._new_sums()) if narrow else self._whole
        if narrow and launch.accumulate:
            self._convert(result, launch.result_dtype, product.c, self._sums)

        match recipe := RECIPES[launch.algorithm]:
            case Tiles():
                self._tiles(recipe, product)
            case Dots():
                self._dots(recipe, product)
            case Textbook():
                self._textbook(recipe, product)

        if launch.symmetric:
            groups = ceil_div(launch.count * product.m * product.n, THREADS)
            self._add(Kernel.of("mirror", **self._sum_format), groups, product, product.c)
        if narrow:
            self._convert(product.c, self._sums, result, launch.result_dtype)
        return Program(tuple(self._dispatches), tuple(self._scratch))

    def _tiles(self, recipe: Tiles, product: Parameters) -> None:
        shape = recipe.constants | {"PACKED_DEPTH": PACKED_DEPTH}
        kernels = [Kernel.of(recipe.kernel, CAREFUL=0, **shape, **self._sum_format)]
        # Tiles whose panels hold a subnormal are left to a second kernel. Those of float16 widen to normals.
        if self._operand_format["KIND"] == formats.FLOAT and self._launch.dtype != "float16":
            kernels.append(Kernel.of("register_tiles", CAREFUL=1, **shape, **self._sum_format))
        packed = product._replace(
            a=self._pack(False, recipe.rows, recipe.step), b=self._pack(True, recipe.columns, recipe.step)
        )
        tiles = ceil_div(product.m, recipe.rows) * ceil_div(product.n, recipe.columns)
        self._sum_over_k(
            kernels, self._launch.count * tiles * recipe.threads, packed, recipe.step, LONGEST_RUN
        )

    def _dots(self, recipe: Dots, product: Parameters) -> None:
        down, across = ceil_div(product.m, recipe.rows), ceil_div(product.n, recipe.columns)
        # The larger operand says which way neighbouring threads should lie.
        along_k = self._runs_along_k(self._launch.n > self._launch.m) or max(down, across) < TEAMS_ABREAST
        lanes = recipe.lanes if along_k else min(recipe.lanes, THREADS // TEAMS_ABREAST)
        shape = {"ROWS": recipe.rows, "COLUMNS": recipe.columns, "UNROLL": recipe.unroll}
        kernel = Kernel.of(
            "dots", LANES=lanes, ALONG_K=along_k or lanes == 1, **shape, **self._operand_format
        )
        threads = self._launch.count * down * across * lanes
        self._sum_over_k([kernel], threads, product, recipe.unroll * lanes, LONGEST_RUN * lanes)

    def _textbook(self, recipe: Textbook, product: Parameters) -> None:
        kernel = Kernel.of(
            recipe.kernel, EDGE=TEXTBOOK_EDGE, COMPENSATED=recipe.compensated, **self._operand_format
        )
        tiles = ceil_div(product.m, TEXTBOOK_EDGE) * ceil_div(product.n, TEXTBOOK_EDGE)
        # A compensated sum keeps its correction in a second plane, from one run to the next.
        planes = 2 if recipe.compensated else 1
        self._sum_over_k(
            [kernel], self._launch.count * tiles * THREADS, product, TEXTBOOK_EDGE, LONGEST_RUN, planes
        )

    def _sum_over_k(
        self,
        kernels: list[Kernel],
        threads: int,
        product: Parameters,
        step: int,
        run_depth: int,
        planes: int = 1,
    ) -> None:
        """Parts of k run side by side, each on `threads` and into its own plane. A part's runs take turns."""
        part_depth = round_up(ceil_div(product.k, self._launch.k_parts), step)
        parts = ceil_div(product.k, part_depth)
        planes *= parts
        partial = product._replace(c=self._new_sums(planes), accumulate=False) if planes > 1 else product
        partial = partial._replace(parts=parts, part_depth=part_depth, run_depth=run_depth)
        launch = self._launch
        terms = launch.count * launch.m * launch.n * launch.k / ceil_div(part_depth, run_depth)
        work = 2 * terms * algorithms.slowness(launch.dtype) / RECIPES[launch.algorithm].efficiency
        for start in range(0, part_depth, run_depth):
            run = partial._replace(run_start=start, accumulate=partial.accumulate or start > 0)
            for kernel in kernels:
                self._add(
                    kernel, ceil_div(threads * parts, kernel.threads), run, run.c, run.a, run.b, work=work
                )
        if planes > 1:
            # Lanes are added without compensation, which Kahan's method cannot afford.
            lanes = PLANE_LANES if planes == parts > PLANE_LANES else 1
            kernel = Kernel.of("add_planes", LANES=lanes, ALONG_K=0, **self._sum_format)
            groups = ceil_div(launch.count * product.m * product.n * lanes, THREADS)
            self._add(kernel, groups, product._replace(parts=planes), product.c, partial.c)

    def _pack(self, is_b: bool, width: int, step: int) -> Stack:
        """Panels of `width` rows of `a` or columns of `b`, padded with zeros. Distances are in quads."""
        whole = self._whole
        source, lines = (whole.b, whole.n) if is_b else (whole.a, whole.m)
        stored = tuple(size if stride else 1 for size, stride in zip(whole.batch, source.batch, strict=True))
        panels, depth = ceil_div(lines, width), round_up(whole.k, step)
        panel, marks = depth * width // 4, prod(stored) * panels * ceil_div(depth, PACKED_DEPTH)
        values = prod(stored) * panels * panel
        buffer = self._new_buffer((values + marks) * 4 * self._sums.itemsize // self._components)
        # Its matrices are numbered by their first panel, which leads to both values and marks.
        packed = Stack(
            buffer, _dense_strides(stored, panels), 0, panel, ceil_div(depth, PACKED_DEPTH), values
        )
        kernel = Kernel.of(
            "pack",
            IS_B=is_b,
            ALONG_K=self._runs_along_k(is_b),
            WIDTH=width,
            PACKED_DEPTH=PACKED_DEPTH,
            **self._operand_format,
        )
        self._add(
            kernel, marks, whole._replace(c=packed, batch=stored, part_depth=depth), packed, whole.a, whole.b
        )
        return packed

    def _runs_along_k(self, is_b: bool) -> bool:
        """Whether neighbouring threads should read neighbouring k of an operand, not neighbouring lines."""
        launch = self._launch
        lines, (across, along) = (launch.n, launch.b_strides[::-1]) if is_b else (launch.m, launch.a_strides)
        return lines == 1 or abs(along) <= abs(across)

    def _convert(self, source: Stack, source_dtype: DType, target: Stack, target_dtype: DType) -> None:
        shape = (*self._whole.batch, self._launch.m, self._launch.n)
        x, y = (
            Layout(shape, tuple(step * dtype.itemsize for step in (*x.batch, x.row, x.column)), dtype)
            for x, dtype in ((source, source_dtype), (target, target_dtype))
        )
        offsets, buffers = (target.offset, source.offset), (target.buffer, source.buffer)
        self._dispatches.append(copies.dispatch(x, y, offsets, buffers=buffers))

    def _add(
        self, kernel: Kernel, groups: int, parameters: Parameters, *stacks: Stack, work: float = 0
    ) -> None:
        buffers = tuple(x.buffer for x in stacks)
        self._dispatches.append(Dispatch(kernel, groups, parameters.encode(groups), buffers, work))

    def _new_sums(self, planes: int = 1) -> Stack:
        launch = self._launch
        plane = launch.count * launch.m * launch.n
        buffer = self._new_buffer(planes * plane * self._sums.itemsize)
        return Stack(buffer, _dense_strides(self._whole.batch, launch.m * launch.n), 0, launch.n, 1, plane)

    def _new_buffer(self, nbytes: int) -> int:
        self._scratch.append(nbytes)
        return 2 + len(self._scratch)


def _dense_strides(sizes: Shape, unit: int) -> Shape:
    """Zero along an axis of one, so that it can be broadcast."""
    return tuple(unit * prod(sizes[:axis]) if size > 1 else 0 for axis, size in enumerate(sizes))
