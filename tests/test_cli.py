"""The subcommands `info`, `check` and `matmul`."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gemm_ext
from gemm_ext import backends
from gemm_ext.cli import main

A = np.arange(12, dtype=np.float32).reshape(3, 4)
B = np.arange(20, dtype=np.float32).reshape(4, 5)
MULTIPLY = ["matmul", "a.npy", "b.npy", "-o", "c.npy"]


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A working folder with a.npy, b.npy and an earlier c.npy."""
    monkeypatch.chdir(tmp_path)
    for name, array in ("a.npy", A), ("b.npy", B), ("c.npy", "earlier"):
        np.save(name, array)
    return tmp_path


@pytest.fixture
def refusal(files, capsys):
    """Runs a command that must fail in one line and leave the folder as it was. Returns the line."""

    def run(arguments, status=1):
        before = {path: path.read_bytes() for path in files.iterdir()}
        assert main(arguments) == status
        assert {path: path.read_bytes() for path in files.iterdir()} == before
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


def test_the_module_is_the_command_and_passes_on_its_status(files):
    command = [sys.executable, "-m", "gemm_ext", "matmul", "a.npy", "missing.npy", "-o", "c.npy"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("gemm-ext matmul: cannot read missing.npy")


def test_info_lists_the_device(device, capsys):
    assert main(["info"]) == 0
    assert f"{device.name}: {device.description}" in capsys.readouterr().out


def test_info_says_why_a_back_end_is_absent(monkeypatch, capsys):
    monkeypatch.setattr(backends, "_found", dict.fromkeys(backends.GPU_FAMILIES, "install a driver"))
    assert main(["info"]) == 0
    printed = capsys.readouterr().out
    assert "cuda is not available: install a driver" in printed and "uses cpu" in printed


def test_check_passes(device, capsys):
    assert main(["check", "--device", device.name]) == 0
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith(device.name) and line.endswith("PASS")


def _slightly_off(c):
    c.flat[-1] *= 1 + 1e-9


def _not_a_number(c):
    c.flat[0] = np.nan


def _off_by_one(c):
    c.flat[-1] ^= 1


def _device_lost(c):
    raise gemm_ext.DeviceError("the device was lost")


@pytest.mark.parametrize(
    ("faulty_type", "spoil"),
    [("float64", _slightly_off), ("float16", _not_a_number), ("int64", _off_by_one), ("bool", _device_lost)],
)
def test_check_names_the_type_that_fails(faulty_type, spoil, monkeypatch, capsys):
    matmul = gemm_ext.matmul

    def faulty(a, b, **options):
        c = matmul(a, b, **options)
        if c.dtype == faulty_type:
            spoil(c)
        return c

    monkeypatch.setattr(gemm_ext, "matmul", faulty)
    assert main(["check", "--device", "cpu"]) == 1
    verdict, *faults = capsys.readouterr().out.splitlines()
    assert verdict.endswith("FAIL")
    assert {fault.split()[0] for fault in faults} == {faulty_type}


def test_matmul_works_in_blocks_under_a_memory_limit(device, files, capsys):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-9, 9, (300, 200)).astype(">i2"), rng.integers(-9, 9, (260, 200), np.int8).T
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert main([*MULTIPLY, "--device", device.name, "--dtype", "float32", "--memory-limit", "512KiB"]) == 0
    np.testing.assert_array_equal(np.load("c.npy"), a.astype(np.float32) @ b, strict=True)
    assert f"on {device.name}" in capsys.readouterr().out
    assert sorted(path.name for path in files.iterdir()) == ["a.npy", "b.npy", "c.npy"]


@pytest.mark.parametrize(
    "shapes", [((4,), (4,)), ((0, 4), (4, 5)), ((3, 0), (0, 5)), ((2, 3, 4), (4,))], ids=str
)
def test_matmul_takes_numpys_shapes(shapes, files):
    a, b = (np.random.default_rng(0).integers(9, size=shape) for shape in shapes)
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert main(MULTIPLY) == 0
    np.testing.assert_array_equal(np.load("c.npy"), a @ b, strict=True)


def test_matmul_may_replace_an_input(files):
    assert main(["matmul", "a.npy", "b.npy", "-o", "a.npy"]) == 0
    np.testing.assert_array_equal(np.load("a.npy"), A @ B)


def test_matmul_writes_through_a_link(files):
    Path("link.npy").symlink_to("c.npy")
    assert main(["matmul", "a.npy", "b.npy", "-o", "link.npy"]) == 0
    np.testing.assert_array_equal(np.load("c.npy"), A @ B)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "greater than file size"),
        (lambda path: path.write_bytes(b""), "EOF"),
        (lambda path: path.write_text("1, 2, 3\n4, 5, 6\n"), "magic string"),
        (lambda path: np.save(path, B.astype(object)), "Python objects"),
        (lambda path: np.save(path, B.T), "(3, 4) and (5, 4)"),
        (lambda path: np.save(path, B.astype(str)), "cannot multiply"),
    ],
    ids=["missing", "truncated", "empty", "text", "pickled", "mismatched", "strings"],
)
def test_matmul_names_the_bad_file_and_the_cause(damage, cause, files, refusal):
    damage(files / "b.npy")
    line = refusal(MULTIPLY)
    assert "b.npy" in line and cause in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "nowhere/c.npy"], "cannot write nowhere/c.npy: No such file"),
        (["-o", "."], "not a regular file"),
        (["--device", "gpu"], "device must be"),
        (["--device", "cpu", "--method", "tiled"], "not available on cpu"),
        (["--memory-limit", "plenty"], "memory_limit must be"),
        (["--dtype", "int8"], "Cannot cast"),
    ],
)
def test_matmul_refuses_bad_options(arguments, cause, refusal):
    assert cause in refusal([*MULTIPLY, *arguments])


def test_matmul_refuses_a_result_that_the_disk_cannot_hold(monkeypatch, refusal):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=59))
    assert "needs 60 bytes" in refusal(MULTIPLY)


def test_an_interrupt_keeps_the_earlier_output(monkeypatch, refusal):
    def interrupted(a, b, out, dtype):
        out[0] = 1
        raise KeyboardInterrupt

    monkeypatch.setattr(gemm_ext, "matmul", interrupted)
    assert refusal(MULTIPLY, status=130) == "gemm-ext matmul: interrupted"
