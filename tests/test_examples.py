"""Each example, as a script at a small size, on each device."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name, size):
        monkeypatch.setattr("sys.argv", [name, "--size", str(size)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_kernel_ridge_denoises_with_errors_like_numpys(device, run_example):
    printed = run_example("kernel_ridge.py", 600)
    assert printed.count(f"on {device.name} ") == 2
    errors = [float(x) for x in re.findall(r"error (\S+)", printed)]
    assert len(errors) == 4 and all(0 < error < 2e-6 for error in errors)
    noisy, denoised = map(float, re.findall(r"(\S+) dB", printed))
    assert denoised > noisy + 2


def test_nearest_neighbours_agree_with_scikit_learn(device, run_example):
    assert "2000 of 2000 are as near" in run_example("nearest_neighbours.py", 50)


@pytest.mark.dtypes("int64")
def test_path_counts_are_exact_where_float64_is_not(device, run_example):
    printed = run_example("path_counts.py", 60)
    assert "gemm_ext in int64: 0\n" in printed
    assert re.search(r"NumPy in float64: [1-9]", printed)


@pytest.mark.methods("exact")
def test_exact_gives_the_same_bits_in_any_batch(device, run_example):
    printed = run_example("same_bits.py", 100)
    assert re.findall(r"exact, in batches of \d+: (\d+)", printed) == ["0", "0", "0"]
