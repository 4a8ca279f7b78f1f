"""What only Metal has. Tests that take `device` also run on a Mac; the rest need the stand-in."""

import mmap
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import gemm_ext
import metal_standin
from checks import assert_equal
from gemm_ext import DeviceError, backends, dtypes, transfers
from gemm_ext.backends import metal
from gemm_ext.backends.metal import devices, driver, native
from portable_devices import standin_backend
from samples import whole

pytestmark = pytest.mark.devices("metal")
HOST = metal_standin.ROOT / "metal" / "host.mm"


@pytest.fixture
def standin(lacking):
    try:
        return standin_backend()
    except DeviceError as error:
        if "needs" not in str(error):
            raise
        lacking("metal" if sys.platform == "linux" else "Linux", str(error))


@pytest.fixture
def spoilt_kernels(standin, tmp_path):
    def spoil(name, old, new):
        folder = Path(shutil.copytree(metal_standin.KERNELS, tmp_path / "kernels"))
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new, 1))
        return folder

    return spoil


def algorithm_names(backend):
    return {row.name for row in backend.device.algorithms}


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("register_tiles.metal", "    barrier();\n", "", "entries wrong"),
        ("dots.metal", "  Sum sums[", "  if (lane == 1) return;\n  Sum sums[", "waited at a barrier"),
        ("pack.metal", "= marked;", "= 0;", "got 69 of 4623 entries wrong"),
        ("pack.metal", "= marked;", "= ;", "did not compile"),
    ],
    ids=["missing_barrier", "early_return", "flushed_subnormals", "syntax"],
)
def test_a_device_that_fails_its_check_is_passed_over(spoilt_kernels, monkeypatch, name, old, new, complaint):
    kernels = spoilt_kernels(name, old, new)
    monkeypatch.setattr(metal, "discover", lambda: devices.backends([metal_standin.Gpu()], kernels))
    monkeypatch.setattr(backends, "_found", {"cuda": "hidden", "wgpu": "hidden"})
    assert backends.preferred_gpu() is None
    with pytest.raises(DeviceError, match=f"metal is not available: .* failed its check: .*{complaint}"):
        backends.named("metal")


def test_a_device_does_without_a_simdgroup_kernel_that_is_absent_or_wrong(standin, spoilt_kernels):
    plain = standin_backend(metal_standin.Gpu(has_simdgroup_matrix=False))
    spoilt = standin_backend(kernels=spoilt_kernels("simdgroup_tiles.metal", "), true)", "), false)"))
    assert algorithm_names(standin) - algorithm_names(plain) == {"simdgroup_64x64"}
    assert algorithm_names(spoilt) == algorithm_names(plain)


def test_after_a_failed_command_buffer_no_values_come_back(standin):
    x = standin.upload(np.ones(5), dtypes.FLOAT32)
    y = transfers.duplicate(standin, x, x.dtype)
    standin.driver._in_flight[-1].commands.error = "killed by the watchdog"
    for _ in range(2):
        with pytest.raises(DeviceError, match="metal:0 failed: killed by the watchdog"):
            transfers.to_host(standin, y)


@pytest.mark.methods("auto", "naive", "tiled", "kahan")
def test_long_dispatches_are_cut_into_short_command_buffers(backend, algorithm, monkeypatch, rng):
    a, b = whole(rng, (150, 30)), whole(rng, (30, 140))
    counts = []
    for seconds in driver.LONGEST_COMMANDS, 3e-7:
        monkeypatch.setattr(driver, "LONGEST_COMMANDS", seconds)
        before = backend.driver._submitted
        assert_equal(gemm_ext.matmul(a, b), a @ b)
        counts.append(backend.driver._submitted - before)
    assert counts[1] > counts[0]


def test_an_upload_does_not_overwrite_what_queued_work_will_read(device):
    results = []
    for value in range(5):
        x = gemm_ext.to_device(np.full((9, 9), value, np.float32))
        results.append(x @ x)
        del x
    assert [np.asarray(c)[0, 0] for c in results] == [0, 9, 36, 81, 144]


def test_large_aligned_operands_are_read_in_place(device, backend, intercept, rng):
    uploaded = []
    intercept("upload", lambda source, dtype: uploaded.append(source.size))
    a, x = whole(rng, (601, 600))[:0:-1, 1:], whole(rng, 599)
    assert_equal(gemm_ext.matmul(a, x), a @ x)
    assert (sum(uploaded) < a.size) == backend.driver._gpu.has_unified_memory


def test_unsuitable_memory_is_not_borrowed(device, backend):
    floats = np.zeros(1 << 20, np.float32)
    read_only = np.frombuffer(mmap.mmap(-1, floats.nbytes, prot=mmap.PROT_READ), np.float32)
    misaligned = floats.view(np.uint8)[1:-3].view(np.float32)
    for array in floats[:1000], floats[::64], floats.view(">f4"), read_only, misaligned:
        assert backend.borrow(array) is None


def test_float64_is_stored_but_not_multiplied(device):
    x = gemm_ext.to_device(np.float64([[1 + 2**-40, 2]]))
    assert_equal(gemm_ext.transpose(x), np.float64([[1 + 2**-40], [2]]))
    with pytest.raises(DeviceError, match='float64 is not available on metal:0; use device="cpu"'):
        x @ x.T


def test_no_kernel_strays_from_its_buffers(standin):
    runtime = f"-print-file-name=libclang_rt.asan-{os.uname().machine}.so"
    sanitizer = {"LD_PRELOAD": subprocess.check_output(["clang++", runtime], text=True).strip()}
    paths = {"PYTHONPATH": os.pathsep.join(sys.path), "ASAN_OPTIONS": "detect_leaks=0"}
    command = [sys.executable, "-m", "metal_standin.ragged_products"]
    done = subprocess.run(command, env=os.environ | sanitizer | paths, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, sorted(algorithm_names(standin))), done.stderr[
        -3000:
    ]


@pytest.mark.parametrize("sdk", [140000, 150000])
def test_clang_accepts_the_host_file(standin, import_optional, sdk):
    headers = import_optional("pybind11").get_include(), sysconfig.get_path("include")
    command = [
        *(
            "clang++",
            "-x",
            "objective-c++",
            "-std=c++17",
            "-fobjc-arc",
            "-fblocks",
            "-fobjc-runtime=gnustep-2.0",
        ),
        *("-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-D__MAC_OS_X_VERSION_MAX_ALLOWED={sdk}"),
        *(f"-I{metal_standin.HERE / 'include'}", *(f"-isystem{folder}" for folder in headers), HOST),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_host_file_and_the_standin_offer_what_python_expects(standin):
    def public(*things):
        return {
            name for x in things for name in (*dir(x), *getattr(x, "__annotations__", ())) if name[0] != "_"
        }

    expected = public(native.Gpu, native.Commands)
    assert set(re.findall(r'\.def\w*\("(\w+)"', HOST.read_text())) == expected | {"gpus"}
    assert public(standin.driver._gpu, metal_standin.Commands) >= expected
