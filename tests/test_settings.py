"""`config` and the environment variables."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import gemm_ext
from gemm_ext import settings
from gemm_ext.settings import Settings, current


@pytest.fixture
def environment(monkeypatch):
    def put(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"GEMM_EXT_{name}", value)
        settings._from_environment.cache_clear()

    yield put
    settings._from_environment.cache_clear()


def test_config_nests_and_ends_with_its_block():
    with gemm_ext.config(device="cpu", memory_limit=1000):
        with pytest.raises(KeyError), gemm_ext.config(method="kahan", progress=False):
            assert current() == Settings("cpu", "kahan", 1000, False)
            raise KeyError
        assert current() == Settings("cpu", memory_limit=1000)
    assert current() == Settings()


def test_arguments_come_before_config_and_that_before_the_environment(environment):
    environment(DEVICE="cuda:99", METHOD="naive", MEMORY_LIMIT="2 MiB")
    assert current() == Settings("cuda:99", "naive", 2 << 20)
    with gemm_ext.config(device="cpu"):
        with pytest.raises(gemm_ext.DeviceError, match="'naive' is not available on cpu"):
            gemm_ext.matmul([2], [3])
        assert gemm_ext.matmul([2], [3], method="auto") == 6


def test_config_does_not_reach_another_thread():
    with ThreadPoolExecutor(1) as pool:
        before = pool.submit(current).result()
        with gemm_ext.config(device="cpu"):
            assert pool.submit(current).result() == before != current()


def test_each_task_keeps_its_own_config():
    async def task(limit):
        with gemm_ext.config(memory_limit=limit):
            await asyncio.sleep(0)
            return current().memory_limit

    async def both():
        return await asyncio.gather(task(1), task(2))

    assert asyncio.run(both()) == [1, 2]


@pytest.mark.parametrize(
    ("text", "size"),
    [(4096, 4096), (2e9, 2 * 10**9), ("512", 512), ("2 GiB", 2 << 30), ("1.5kb", 1500), ("3M", 3 * 10**6)],
)
def test_memory_limit_takes_bytes_or_units(text, size):
    with gemm_ext.config(memory_limit=text):
        assert current().memory_limit == size


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("device", "gpu"),
        ("device", "cuda:"),
        ("device", 0),
        ("method", "fast"),
        ("memory_limit", 0),
        ("memory_limit", 0.5),
        ("memory_limit", -1),
        ("memory_limit", "lots"),
    ],
)
def test_a_wrong_setting_is_named(environment, name, value):
    with pytest.raises(ValueError, match=f"{name} must be.*{value}"), gemm_ext.config(**{name: value}):
        pass
    environment(**{name.upper(): str(value)})
    with pytest.raises(ValueError, match=f"environment.*{name} must be"):
        gemm_ext.matmul([1], [1])
