"""What only wgpu has: its limits, its staging buffers, its errors, and the reading of WGSL."""

import os
import subprocess
import sys

import numpy as np
import pytest

import gemm_ext
from checks import assert_equal, check_matmul
from gemm_ext import backends, transfers
from gemm_ext.backends.portable.driver import THREADS, Kernel
from gemm_ext.backends.wgpu import source
from samples import random, random_pair, resident, whole

pytestmark = pytest.mark.devices("wgpu")


@pytest.fixture
def own_backend(device):
    """Another opening of the same adapter, which a test may spoil."""
    return backends.wgpu.discover()[0]


def test_more_workgroups_than_one_row_of_the_grid(device):
    # 65,537 is prime, so the last row overhangs.
    x = np.arange(65_537 * THREADS - 3, dtype=np.int32)
    assert np.array_equal(gemm_ext.transpose(gemm_ext.to_device(x)), x)


@pytest.mark.methods("auto", "naive", "tiled", "kahan")
def test_workgroups_that_overhang_the_grid_do_nothing(backend, algorithm, monkeypatch, rng):
    a, b = (gemm_ext.to_device(x) for x in random_pair(rng, 7 * algorithm.tile[0], 30, 3 * algorithm.tile[2]))
    monkeypatch.setattr(backend.driver._opened, "_widest_grid", 4)
    check_matmul(a, b)


def test_an_operand_larger_than_a_binding_of_128_mib(device, rng):
    a, b = np.tile(whole(rng, (30, 5900)), (200, 1)), whole(rng, (5900, 1))
    assert a.nbytes > 128 << 20
    assert_equal(gemm_ext.matmul(a, b), a @ b)


@pytest.mark.parametrize("name", ["int8", "float16", "complex128"])
def test_transfers_longer_than_the_ring_of_staging_buffers(device, backend, monkeypatch, rng, name):
    from gemm_ext.backends.wgpu import staging

    monkeypatch.setattr(staging, "CHUNK", 4096)
    monkeypatch.setattr(staging, "SMALLEST", 0)
    x = random(rng, (7, 101, 103), name)[::-1, :, 1:]
    for _ in range(2):  # the second time with used buffers
        y = np.zeros(x.shape[::-1], x.dtype).T
        backend.download(backend.upload(x, x.dtype), y)()
        assert_equal(y, x)
    memory = x.flatten()
    assert_equal(resident(memory[1:])[0], memory[1:])


def test_a_download_may_be_abandoned(device, backend, rng):
    x = random(rng, 1000, np.float32)
    there = backend.upload(x, x.dtype)
    backend.download(there, np.empty_like(x))
    assert_equal(transfers.to_host(backend, there), x)


@pytest.mark.parametrize("spin_seconds", [0, 1e-5, 60])
def test_waiting_ends_only_when_the_queue_signals(own_backend, rng, spin_seconds):
    a = random(rng, (300, 300), np.float32)
    x = gemm_ext.Array(own_backend.upload(a, a.dtype), own_backend)
    waiter = own_backend.driver._opened.waiter
    waiter._spin_seconds = spin_seconds
    for count in 1, 2, 3:
        gemm_ext.matmul(x, x, device="auto")
        own_backend.wait()
        assert waiter._signals == count


def test_a_lost_device_raises_and_returns_nothing(own_backend):
    x = gemm_ext.Array(own_backend.upload(np.ones((2, 2)), np.dtype(np.float32)), own_backend)
    own_backend.driver._opened.device.destroy()
    for call in np.asarray, lambda x: gemm_ext.transpose(x, device="auto"):
        with pytest.raises(gemm_ext.DeviceError, match=r"(?s)wgpu:0 failed.*lost"):
            call(x)


def test_a_validation_error_raises_and_the_device_lives_on(own_backend, monkeypatch):
    x = own_backend.upload(np.ones(4), np.dtype(np.float32))
    with monkeypatch.context() as patch:
        patch.setattr(source, "text", lambda kernel: "@compute fn main( {")
        with pytest.raises(gemm_ext.DeviceError, match="wgpu:0 failed: Validation Error"):
            transfers.duplicate(own_backend, x, x.dtype)
    assert (transfers.to_host(own_backend, transfers.duplicate(own_backend, x, x.dtype)) == 1).all()


def test_auto_never_takes_a_software_adapter(device):
    x = np.broadcast_to(np.float32(1), (8192, 8192))
    assert not gemm_ext.explain(x, x, device="auto").device.software
    assert device.software == ("llvmpipe" in device.description)


@pytest.mark.skipif(sys.platform != "linux", reason="only Vulkan's drivers can be hidden")
def test_without_an_adapter_the_error_says_what_to_install(tmp_path):
    hidden = dict.fromkeys(("VK_DRIVER_FILES", "VK_ICD_FILENAMES"), str(tmp_path / "none.json"))
    command = [sys.executable, "-c", "import gemm_ext; gemm_ext.matmul([1.], [1.], device='wgpu')"]
    done = subprocess.run(command, env=os.environ | hidden, capture_output=True, text=True)
    assert "DeviceError: wgpu is not available: no adapter was found; install" in done.stderr


def test_every_marked_loop_is_unrolled():
    names = "ROWS COLUMNS STEP UNROLL QUADS_DOWN QUADS_ACROSS A_LOADS B_LOADS KIND BITS"
    marked = [path.stem for path in source.SHADERS.glob("*.wgsl") if "// unroll" in path.read_text()]
    assert "register_tiles" in marked
    for name in marked:
        assert "// unroll" not in source.text(Kernel.of(name, **dict.fromkeys(names.split(), 2)))
