"""`gemm-ext bench`: its rows, errors and files. Nothing here depends on how fast anything runs."""

import itertools
import json
import math
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import gemm_ext
from gemm_ext.cli import families, main
from gemm_ext.cli.bench import libraries, operands, report, stopwatch, suites
from gemm_ext.cli.bench.case import NUMPY, Case, Peer, Shape, cube
from gemm_ext.cli.bench.contenders import Contender
from gemm_ext.cli.bench.measure import measure

BRIEFLY = 1e-4
Capture = pytest.CaptureFixture[str]


def bench(*arguments: object) -> int:
    return main(["bench", "--device", "cpu", "--seconds", str(BRIEFLY), *map(str, arguments)])


def shrunk(case: Case) -> Case:
    """The same case at a small size on the CPU, without the peer that only a GPU has."""
    shape = Shape(*(min(side, limit) for side, limit in zip(case.shape, (37, 41, 37, 3), strict=True)))
    peers = [
        replace(peer, changes={"shape": cube(32)}) if peer is suites.ALIGNED else peer
        for peer in case.peers
        if peer is not suites.TILED
    ]
    return replace(case, shape=shape, device="cpu", peers=tuple(peers))


@pytest.mark.parametrize("suite", suites.SUITES)
def test_every_row_of_a_suite_runs_and_all_contenders_compute_the_same_product(suite: str) -> None:
    for case in suites.SUITES[suite]:
        if case.arrays == "torch" and not libraries.torch():
            continue
        if case.arrays == "dask" and not find_spec("distributed"):
            continue
        row = measure(shrunk(case), 0, BRIEFLY)
        assert row and row.keeps_contract, case.label
        assert all(peer.error.largest < 100 for peer in row.peers), report.line(row)


@pytest.mark.parametrize("arrays", ["resident", "host"])
def test_a_row_runs_on_each_device(arrays: str, device: gemm_ext.Device) -> None:
    row = measure(Case(Shape(33, 70, 21, 2), layout="TN", arrays=arrays, peers=(NUMPY,)), 0, BRIEFLY)
    assert row and row.keeps_contract and row.ours.error.largest > 0
    assert row.route.startswith(device.name)


def test_labels_tell_the_rows_of_a_suite_apart() -> None:
    for cases in suites.SUITES.values():
        assert len({case.label for case in cases}) == len(cases)


def test_json_holds_a_row_for_each_combination(tmp_path: Path, capsys: Capture) -> None:
    path = tmp_path / "rows.json"
    grid = "--size", 24, "--shape", "3x5x70x9", "--dtype", "complex64", "int16", "--layout", "TN"
    assert bench(*grid, "--peers", "numpy", "--json", path) == 0

    rows = json.loads(path.read_text())["rows"]
    assert [row["label"] for row in rows] == [
        f"{dtype} {shape} TN" for dtype in ("complex64", "int16") for shape in ("24^3", "3*5x70x9")
    ]
    printed = capsys.readouterr().out
    for row in rows:
        ours, peer = row["results"]["gemm_ext"], row["results"]["numpy"]
        is_complex = row["dtype"] == "complex64"
        terms = row["batch"] * row["m"] * row["k"] * row["n"]
        assert ours["rate"] * ours["seconds"] == pytest.approx((8 if is_complex else 2) * terms)
        assert row["ratio"] == pytest.approx(peer["seconds"] / ours["seconds"])
        assert (ours["largest_error"] > 0) == is_complex
        assert row["label"] in printed


def test_only_filters_rows(capsys: Capture) -> None:
    assert bench("--suite", "auto", "--only", "float64 2^3") == 0
    assert capsys.readouterr().out.count(" host ") == 1
    assert bench("--suite", "auto", "--only", "nothing like it") == 1
    assert "no row" in capsys.readouterr().err


def test_a_row_that_raises_does_not_end_the_run(monkeypatch: pytest.MonkeyPatch, capsys: Capture) -> None:
    matmul = gemm_ext.matmul

    def out_of_memory_at_16(a: Any, b: Any) -> Any:
        if len(np.asarray(a)) == 16:
            raise MemoryError("no room")
        return matmul(a, b)

    monkeypatch.setattr(gemm_ext, "matmul", out_of_memory_at_16)
    assert bench("--size", 16, 8, "--peers") == 1
    *_, failed, finished = capsys.readouterr().out.splitlines()
    assert "FAIL: MemoryError: no room" in failed
    assert finished.startswith("float32 8^3") and "FAIL" not in finished


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_a_wrong_corner_fails_the_row(dtype: str, monkeypatch: pytest.MonkeyPatch, capsys: Capture) -> None:
    def wrong_in_the_corner(a: Any, b: Any) -> Any:
        c = a @ b
        c[-1, -1] += 1
        return c

    monkeypatch.setattr(gemm_ext, "matmul", wrong_in_the_corner)
    assert bench("--size", 101, "--dtype", dtype, "--arrays", "host", "--peers") == 1
    assert "breaks the accuracy contract" in capsys.readouterr().out


def test_the_sweep_repeats_with_its_seed_and_varies_everything() -> None:
    def draws(seed: int) -> list[Case]:
        return list(itertools.islice(suites.sweep(seed, ["float32", "bfloat16"]), 200))

    cases = draws(1)
    assert cases == draws(1) != draws(2)
    assert len({(case.dtype, case.layout, case.shape.batch > 1) for case in cases}) == 16
    assert min(case.shape.k for case in cases) == 1 and max(case.shape.k for case in cases) > 16384


def test_the_sweep_drops_draws_outside_the_window_and_sums_up(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path, capsys: Capture
) -> None:
    kept, dropped = Case(cube(8), peer_window=(0, math.inf)), Case(cube(9), peer_window=(1e6, math.inf))
    monkeypatch.setattr(suites, "sweep", lambda seed, types: itertools.cycle([dropped, kept]))
    path = tmp_path / "rows.json"
    assert bench("--suite", "sweep", "--draws", 3, "--peers", "numpy", "--json", path) == 0

    rows = json.loads(path.read_text())["rows"]
    assert [row["m"] for row in rows] == [8, 8, 8]
    ratios = [row["ratio"] for row in rows]
    expected = f"3 draws, geometric mean {math.prod(ratios) ** (1 / 3):.2f}x, worst {min(ratios):.2f}x"
    assert expected in capsys.readouterr().out


def test_a_peer_at_another_size_is_compared_by_rate() -> None:
    larger = Peer("numpy", "larger", {"shape": cube(16)})
    row = measure(Case(cube(8), device="cpu", peers=(larger,)), 0, BRIEFLY)
    assert row and row.ratio == pytest.approx(row.peers[0].seconds / 8 / row.ours.seconds)


def test_contenders_take_turns_and_the_wait_is_amortised(monkeypatch: pytest.MonkeyPatch) -> None:
    now, turns = [0.0], []
    monkeypatch.setattr("time.perf_counter", lambda: now[0])

    def watch(name: str, seconds: float) -> stopwatch.Stopwatch:
        def call() -> None:
            now[0] += seconds

        def wait() -> None:
            now[0] += 10e-6
            turns.append(name)

        return stopwatch.Stopwatch(Contender(call, wait), budget=0.05)

    watches = watch("quick", 5e-6), watch("slow", 0.04), watch("very slow", 3)
    stopwatch.race(watches)
    assert [x.seconds for x in watches] == pytest.approx([5e-6, 0.04, 3], rel=0.01)
    assert turns[:7] == ["quick", "slow", "very slow", "quick", "slow", "quick", "slow"]


@pytest.mark.parametrize("family", families.BY_NAME)
def test_tensors_are_drawn_like_numpy_arrays(family: str, import_optional: Any) -> None:
    import_optional("torch")
    case = Case(Shape(64, 512, 48, 2), "complex128", family, "NT", peers=(NUMPY,))
    tensors = operands.draw(case, operands.TensorSource(0, "cpu"))
    for tensor, array in zip(tensors, operands.draw(case, np.random.default_rng(0)), strict=True):
        values = libraries.as_numpy(tensor)
        assert (values.shape, values.strides, values.dtype) == (array.shape, array.strides, array.dtype)
        assert np.mean(values == 0) == pytest.approx(np.mean(array == 0), abs=0.01)


def test_plot_writes_a_picture(tmp_path: Path) -> None:
    pytest.importorskip("matplotlib")
    path = tmp_path / "speed.svg"
    assert bench("--size", 8, 16, "--peers", "numpy", "--plot", path) == 0
    assert "gemm_ext, float32" in path.read_text() and "numpy, float32" in path.read_text()
