"""Draws speed against size, and error against speed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gemm_ext.cli.bench.case import Case, cube
from gemm_ext.cli.bench.measure import Result, Row

MARKERS = "osD^v<>Ph*"


def draw(path: Path, title: str, rows: Sequence[Row]) -> None:
    """One curve for each contender and each kind of square product that was measured at several sizes."""
    from matplotlib.figure import Figure  # optional

    kinds = _by_kind(rows)
    if not kinds:
        raise ValueError("--plot needs one kind of square product at two sizes or more")
    figure = Figure(figsize=(10, 4), layout="constrained")
    by_size, by_speed = figure.subplots(1, 2)
    colours: dict[str, str] = {}
    for number, (kind, members) in enumerate(kinds.items()):
        curves: dict[str, list[tuple[int, Result]]] = defaultdict(list)
        for row in members:
            for result in row.ours, *row.peers:
                curves[result.name].append((row.case.shape.n, result))
        for name, points in curves.items():
            colour = colours.setdefault(name, f"C{len(colours)}")
            style = f"{colour}{MARKERS[number % len(MARKERS)]}"
            rates = [result.rate / 1e12 for _, result in points]
            by_size.plot([n for n, _ in points], rates, f"{style}-", label=f"{name}, {kind}")
            by_speed.plot(rates, [result.error.frobenius for _, result in points], style)

    sizes = sorted({row.case.shape.n for members in kinds.values() for row in members})
    by_size.set_xscale("log", base=2)
    by_size.set_xticks(sizes, map(str, sizes))
    by_size.set(xlabel="n", ylabel="TFLOP/s", ylim=0, title="Speed")
    by_size.legend(frameon=False)
    by_speed.set(xlabel="TFLOP/s", ylabel="Frobenius error in units of roundoff", xlim=0, ylim=0)
    by_speed.set_title("Error at the same sizes")
    for axes in by_size, by_speed:
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title)
    figure.savefig(path, dpi=150)


def _by_kind(rows: Sequence[Row]) -> dict[str, list[Row]]:
    kinds: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.case.shape.n):
        if row.case.shape == cube(row.case.shape.n) and not row.case.counts_calls:
            kinds[_kind(row.case)].append(row)
    return {kind: members for kind, members in kinds.items() if len({x.case.shape for x in members}) > 1}


def _kind(case: Case) -> str:
    usual = case.generator is replace(case, family=None).generator
    return " ".join([case.dtype, *replace(case, family=None if usual else case.family).details])
