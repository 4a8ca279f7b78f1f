"""Living in a real program: threads, forks and long runs."""

import gc
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gemm_ext
from checks import assert_equal
from gemm_ext.view import address_of
from samples import sized

THREADS = 16


@pytest.mark.parametrize("place", [np.asarray, gemm_ext.to_device])
def test_each_of_many_threads_gets_its_own_answer(device, place):
    start = threading.Barrier(THREADS)

    def work(number):
        n = sized(device, 150, 20) + number
        with gemm_ext.config(device=device, memory_limit=2 * n * n * 4 if number % 8 == 7 else None):
            start.wait(60)
            for repeat in range(4):
                a, b = np.full((n, n), number, np.float32), np.full((n, n), repeat, np.float32)
                assert_equal(gemm_ext.matmul(place(a), place(b)), n * a * b)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))


def outcome(call):
    try:
        return np.asarray(call()).flat[0].item()
    except gemm_ext.DeviceError as error:
        return "refused" if "fork" in str(error) else str(error)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork_auto_answers_and_a_gpu_refuses(device):
    x = np.ones((1000, 1000), np.float32)
    inherited = gemm_ext.to_device(x[:8, :8])
    calls = [
        lambda: gemm_ext.matmul(x, x, device="auto"),
        lambda: gemm_ext.matmul(x[:8, :8], x[:8, :8]),
        lambda: inherited @ inherited,
        lambda: gemm_ext.transpose(inherited, device="auto"),
        lambda: inherited,
    ]
    in_parent = [outcome(call) for call in calls]
    assert in_parent == [1000, 8, 8, 1, 1]

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=lambda: sender.send([*map(outcome, calls)]))
    child.start()
    sender.close()
    try:
        assert receiver.poll(60), "the child hangs"
        assert receiver.recv() == (in_parent if device.link is None else [1000, *["refused"] * 4])
    finally:
        child.kill()
        child.join()
    assert [outcome(call) for call in calls] == in_parent


def resident_set_bytes():
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) * 1024


def test_memory_stays_flat_over_many_calls_of_changing_shape(case, device, rng):
    calls, sizes = sized(device, (10_000, range(1, 240, 10)), (1000, range(1, 40, 10)))
    depths = 3, 40, 64, 130
    arrays = {(m, k): gemm_ext.to_device(np.ones((m, k), np.float32)) for m in sizes for k in depths}
    on_host, mebibytes_used = np.ones((70, 70), np.float32), set()

    def usage_after(count):
        for i, (m, k, n) in enumerate(
            zip(*(rng.choice(x, count) for x in (sizes, depths, sizes)), strict=True)
        ):
            c = arrays[m, k] @ arrays[n, k].T
            # Free memory is a figure for the whole card; but results drift to new addresses if any leaks.
            mebibytes_used.add(address_of(c._data) >> 20 if case.family == "cuda" else 0)
            if i % 50 == 0:
                assert (np.asarray(gemm_ext.to_device(np.asarray(c))) == k).all()
                assert (gemm_ext.matmul(on_host, on_host) == len(on_host)).all()
        gc.collect()
        return np.array([sys.getallocatedblocks(), resident_set_bytes() >> 20, len(mebibytes_used)])

    settled = usage_after(calls * 3 // 10)
    objects, host_mebibytes, device_mebibytes = usage_after(calls * 7 // 10) - settled
    assert objects < calls / 2
    assert host_mebibytes < 32
    assert device_mebibytes < 32
