"""Rows as lines of text and as JSON."""

import json
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gemm_ext.cli.bench.measure import Result, Row

LEGEND = (
    "case, device and algorithm, time, rate, error | peer, its time, our speed over its, its error\n"
    "e: largest error over u |A||B|; F: Frobenius error in u; both on a sample of entries"
)
LABEL_WIDTH = 34
WORST_SHOWN = 8
_PREFIXES = {-3: "n", -2: "u", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T"}


def line(row: Row) -> str:
    ours = row.ours
    parts = [
        f"{row.case.label:{LABEL_WIDTH}} {row.route:18} {_scaled(ours.seconds, 's'):>7} "
        f"{_scaled(ours.rate, row.case.work[1] + '/s'):>12} {_error(ours):14}",
        *(f"{x.name} {_scaled(x.seconds, 's')} {ours.rate / x.rate:.2f}x {_error(x)}" for x in row.peers),
    ]
    return " | ".join(parts) + ("" if row.keeps_contract else "  FAIL: breaks the accuracy contract")


def failure(label: str, error: Exception) -> str:
    return f"{label:{LABEL_WIDTH}} FAIL: {type(error).__name__}: {' '.join(str(error).split())}"


def summary(rows: Sequence[Row]) -> Iterator[str]:
    """For each type, the geometric mean of our speed over the fastest peer's, and the worst rows."""
    for dtype in sorted({row.case.dtype for row in rows}):
        ranked = sorted((row for row in rows if row.case.dtype == dtype), key=lambda row: row.ratio or 0)
        ratios = [row.ratio for row in ranked if row.ratio]
        mean = statistics.geometric_mean(ratios)
        yield f"{dtype}: {len(ratios)} draws, geometric mean {mean:.2f}x, worst {ratios[0]:.2f}x; the worst:"
        yield from map(line, ranked[:WORST_SHOWN])


def write_json(path: Path, context: Mapping[str, Any], suites: Mapping[str, Sequence[Row]]) -> None:
    rows = [_row_as_json(name, row) for name, rows in suites.items() for row in rows]
    path.write_text(json.dumps({**context, "rows": rows}, indent=1) + "\n")


def _row_as_json(suite: str, row: Row) -> dict[str, Any]:
    device, algorithm = row.route.split(maxsplit=1)
    return {
        "suite": suite,
        "label": row.case.label,
        "dtype": row.case.dtype,
        **row.case.shape._asdict(),
        "device": device,
        "algorithm": algorithm,
        "rate_unit": f"{row.case.work[1]}/s",
        "ratio": row.ratio,
        "keeps_contract": row.keeps_contract,
        "results": {x.name: _result_as_json(x) for x in (row.ours, *row.peers)},
    }


def _result_as_json(result: Result) -> dict[str, float | None]:
    errors = {f"{name}_error": x if math.isfinite(x) else None for name, x in result.error._asdict().items()}
    return {"seconds": result.seconds, "rate": result.rate, **errors}


def _error(result: Result) -> str:
    largest, frobenius = result.error
    if math.isinf(largest):
        return "WRONG"
    return f"e {largest:.3g} F {frobenius:.3g}" if largest else "exact"


def _scaled(value: float, unit: str) -> str:
    power = min(max(math.floor(math.log10(value) / 3), min(_PREFIXES)), max(_PREFIXES))
    number = value / 1000.0**power
    return f"{number:.{2 if number < 10 else 1 if number < 100 else 0}f} {_PREFIXES[power]}{unit}"
