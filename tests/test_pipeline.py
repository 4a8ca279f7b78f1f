"""Products that run in blocks: limits on memory, files as operands, failures, interrupts and progress."""

import itertools
from unittest.mock import Mock

import numpy as np
import pytest

import gemm_ext
from checks import assert_equal, assert_product, peak_host_bytes
from samples import laid_out, poison, random, sized, whole

LIMIT = 1 << 18
NUMPY_BUFFER_BYTES = 8 * np.getbufsize()


@pytest.fixture
def pair(rng):
    """Operands that must be cast to float32, which takes working memory even on the CPU."""
    return whole(rng, (300, 260), np.int16), whole(rng, (260, 200), np.float16)


@pytest.fixture
def limited(device):
    with gemm_ext.config(memory_limit=LIMIT):
        yield


def product_of(a, b):
    return a.astype(np.float32) @ b


def raising_at(count, error):
    """A hook that raises on its call of that number."""
    return Mock(side_effect=itertools.chain([None] * count, [error], itertools.repeat(None)))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((700, 20, 9), (700, 9, 11)),
        ((5, 1, 190, 70), (3, 70, 180)),
        ((9001, 17), (17, 9)),
        ((9, 17), (17, 9001)),
        ((5, 40_001), (40_001, 3)),
        ((301, 303), (303, 299)),
        ((150_001,), (150_001,)),
    ],
    ids=str,
)
def test_blocks_along_each_axis_stay_within_the_limit(limited, allocations, rng, left, right):
    a, b = whole(rng, left, np.int16), whole(rng, right, np.float16)
    expected = np.asarray(product_of(a, b))
    out = poison(expected.shape, np.float32)
    assert gemm_ext.explain(a, b, out).blocks > 1
    assert peak_host_bytes(lambda: gemm_ext.matmul(a, b, out)) <= LIMIT + NUMPY_BUFFER_BYTES
    assert max(allocations, default=0) <= LIMIT
    assert_equal(out, expected)


def test_every_type_across_blocks(limited, dtype, rng):
    a, b = random(rng, (2, 70, 900), dtype), laid_out(random(rng, (900, 90), dtype), "reversed")
    assert_product(gemm_ext.matmul(a, b), a, b)


@pytest.mark.parametrize("residence", list(itertools.product("hd", repeat=3)), ids="".join)
def test_blocks_of_arrays_on_the_host_and_on_the_device(limited, pair, residence):
    arrays = *pair, poison((200, 300), np.float32).T
    a, b, out = (gemm_ext.to_device(x) if at == "d" else x for x, at in zip(arrays, residence, strict=True))
    assert_equal(gemm_ext.matmul(a, b, out), product_of(*pair))


@pytest.mark.devices("cuda", "metal", "wgpu")
def test_large_host_arrays_in_overlapping_panels(device, rng):
    m, k, n = sized(device, (60_000, 384, 256), (3000, 96, 64))
    a, b = rng.integers(0, 4, (m, k), np.uint8).astype(np.float32), whole(rng, (k, n))
    assert np.array_equal(gemm_ext.matmul(a, b), a @ b), gemm_ext.explain(a, b)


def test_memory_maps_as_operands_and_out(limited, pair, tmp_path):
    for name, x in zip("abc", (*pair, poison((300, 200), np.float32)), strict=True):
        np.save(tmp_path / name, x)
    a, b, out = (np.load(tmp_path / f"{x}.npy", "r+" if x == "c" else "r") for x in "abc")
    gemm_ext.matmul(a, b, out).flush()
    assert_equal(np.load(tmp_path / "c.npy"), product_of(*pair))
    assert type(gemm_ext.matmul(a, b)) is np.ndarray


def test_a_limit_too_low_for_any_block_says_so(device, pair):
    out = np.zeros((300, 200), np.float32)
    with gemm_ext.config(memory_limit=2), pytest.raises(MemoryError, match="memory_limit"):
        gemm_ext.matmul(*pair, out)
    assert not out.any()


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_failed_allocation_is_survived(device, limited, pair, intercept, count):
    for step in "empty", "multiply", *(("upload", "download") if device.link else ()):
        out, failure = poison((300, 200), np.float32), raising_at(count, MemoryError)
        intercept(step, failure)
        assert_equal(gemm_ext.matmul(*pair, out), product_of(*pair))
        assert failure.call_count > count, step


@pytest.mark.devices("cuda", "metal", "wgpu")
def test_a_lack_of_scratch_memory_for_resident_arrays_is_survived(device, intercept, rng):
    a = whole(rng, (200, 200))
    x = gemm_ext.to_device(a)
    intercept("multiply", raising_at(0, MemoryError))
    assert_equal(x @ x, a @ a)


def test_a_device_that_others_have_nearly_filled(device, pair, allocations):
    out = poison((300, 200), np.float32)
    allocations.room = 40_000
    assert_equal(gemm_ext.matmul(*pair, out), product_of(*pair))


def test_a_device_without_any_memory_raises(limited, pair, intercept):
    def refuse(*_):
        raise MemoryError

    intercept("multiply", refuse)
    with pytest.raises(MemoryError):
        gemm_ext.matmul(*pair)


@pytest.mark.parametrize("count", [0, 2])
def test_the_library_works_after_an_interrupt(limited, pair, intercept, count):
    intercept("multiply", raising_at(count, KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        gemm_ext.matmul(*pair)
    assert_equal(gemm_ext.matmul(*pair), product_of(*pair))


@pytest.mark.parametrize(("progress", "is_shown"), [(True, True), (False, False), (None, False)])
def test_a_progress_bar_shows_on_request_and_not_in_a_log(limited, pair, capsys, progress, is_shown):
    with gemm_ext.config(progress=progress):
        gemm_ext.matmul(*pair)
    output = capsys.readouterr()
    assert (f"/{gemm_ext.explain(*pair).blocks} " in output.err) == is_shown
    assert not output.out


def test_a_long_product_shows_progress_on_a_terminal(limited, pair, capsys, monkeypatch):
    monkeypatch.setattr("gemm_ext.pipeline.QUIET_SECONDS", 0)
    gemm_ext.matmul(*pair)
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    gemm_ext.matmul(*pair)
    assert "matmul" in capsys.readouterr().err
