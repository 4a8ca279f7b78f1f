"""`gemm_ext.dask.matmul`: in this process, and on worker processes that talk over the loopback interface."""

import doctest
import importlib
import os
import signal
from collections import Counter

import numpy as np
import pytest

import gemm_ext
from checks import assert_equal, assert_product, assert_same_bits
from gemm_ext import dtypes
from samples import random, random_pair, whole

TIMEOUT = 120


@pytest.fixture
def dask(import_optional, lacking):
    """With blocks so small that every product here has many."""
    dask = import_optional("dask")
    for module in "dask.array", "distributed":
        try:
            importlib.import_module(module)
        except ImportError as error:
            lacking("dask", f"{module} cannot be imported: {error}")
    with dask.config.set({"array.chunk-size": "16KiB"}):
        yield dask


@pytest.fixture
def product(dask):
    """The lazy product of NumPy arrays, each in chunks that suit neither the other nor the blocks."""

    def multiply(a, b, **options):
        return gemm_ext.dask.matmul(dask.array.from_array(a, 23), dask.array.from_array(b, 17), **options)

    return multiply


@pytest.fixture(scope="module")
def cluster(import_optional):
    import_optional("dask")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2, "memory_limit": 0}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # any free port
    with importlib.import_module("distributed").LocalCluster(n_workers=2, **options) as cluster:
        yield cluster


@pytest.fixture
def client(dask, cluster):
    with cluster.get_client() as client:
        client.wait_for_workers(2, TIMEOUT)
        yield client


def test_every_type_keeps_the_contract(product, dtype, rng):
    a, b = random_pair(rng, 140, 150, 130, dtype)
    c = product(a, b)
    assert c.dtype == dtype and c.npartitions > 1
    assert_product(c.compute(), a, b)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((9000,), (9000,)),
        ((300,), (3, 300, 40)),
        ((3, 40, 300), (300,)),
        ((5, 1, 30, 70), (4, 70, 20)),
        ((900, 3, 3), (900, 3, 3)),
        ((1, 1), (1, 1)),
        ((4, 0), (0, 5)),
        ((0, 4), (4,)),
    ],
    ids=str,
)
def test_shapes_and_types_are_numpys(product, rng, left, right):
    a, b = whole(rng, left, np.int16), whole(rng, right)
    c = product(a, b)
    assert (c.shape, c.dtype) == (np.shape(a @ b), np.float32)
    assert_equal(c.compute(), a @ b)


def test_uneven_and_empty_chunks_a_numpy_operand_and_dtype(dask, rng):
    a, b = whole(rng, (100, 300), np.int8), whole(rng, (300, 90), np.int8)
    x = dask.array.from_array(a, ((1, 0, 99), (250, 0, 3, 47)))
    assert_equal(gemm_ext.dask.matmul(x, b, dtype=np.int32).compute(), a.astype(np.int32) @ b)


def test_small_chunks_are_joined_and_a_huge_outer_product_is_cut(dask):
    ones = dask.array.ones
    assert gemm_ext.dask.matmul(ones((128, 32), chunks=4), ones((32, 32), chunks=2)).chunks == (
        (64, 64),
        (32,),
    )
    assert np.prod(gemm_ext.dask.matmul(ones((900, 1)), ones((1, 900))).chunksize) * 8 <= 16 << 10


@pytest.mark.dtypes(*dtypes.HALVES)
def test_partial_sums_of_halves_stay_wide(product, dtype):
    a = np.repeat(np.array([[64, 1, -64]], dtype), [5000, 1, 5000], axis=1)
    assert_equal(product(a, np.ones((10_001, 2), dtype)).compute(), np.ones((1, 2), dtype))


@pytest.mark.parametrize("shape", [(300, 150), (2, 90, 100)], ids=str)
def test_a_product_with_its_own_transpose_is_symmetric(dask, device, rng, shape):
    a = random(rng, shape, np.float32)
    x = dask.array.from_array(a, 31)
    transposed = x.T if x.ndim == 2 else x.swapaxes(-1, -2)
    for lazy, operands in ((transposed, x), (a.mT, a)), ((x, transposed), (a, a.mT)):
        c = gemm_ext.dask.matmul(*lazy).compute()
        assert_same_bits(c, c.mT)
        assert_product(c, *operands)


def test_refusals_come_before_any_work(dask):
    x = dask.array.ones((4, 3))
    with pytest.raises(ValueError, match=r"\(4, 3\) and \(4, 3\)"):
        gemm_ext.dask.matmul(x, x)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        gemm_ext.dask.matmul(x[x[:, 0] > 0], x.T)
    with pytest.raises(gemm_ext.DeviceError, match="cuda"):
        gemm_ext.dask.matmul(x, x.T, device="cuda:99")


def test_docstring_example(dask):
    failed, attempted = doctest.testmod(gemm_ext.dask)
    assert attempted and not failed


@pytest.mark.parametrize("kind", ["float16", "float32", "complex128", "int64"])
def test_exact_on_a_cluster_gives_the_bits_of_one_machine(client, product, rng, kind):
    a, b = random_pair(rng, 40, 300, 30, kind)
    assert_same_bits(
        product(a, b, method="exact").compute(), gemm_ext.matmul(a, b, method="exact", device="cpu")
    )


@pytest.mark.devices("cuda", "wgpu")  # Metal's stand-in exists only in this process
def test_each_gpu_goes_to_one_worker(client, product, device, rng):
    def watch(dask_worker):
        dask_worker.devices_used = used = Counter()
        run = gemm_ext.pipeline.run
        gemm_ext.pipeline.run = lambda plan, *rest: (used.update([plan.device.name]), run(plan, *rest))

    client.run(watch)
    a, b = random_pair(rng, 100, 200, 90)
    assert_product((product(a, b) + 0).compute(), a, b)
    used = client.run(lambda dask_worker: set(dask_worker.devices_used))
    assert sorted(used.values(), key=len) == [set(), {device.name}]


@pytest.mark.devices("cpu", "cuda", "wgpu")
def test_a_worker_killed_in_mid_product(client, dask, device, rng, tmp_path):
    """On a GPU it is the owner that dies, so the other worker must take over."""
    grave = tmp_path / "killed"

    class Fatal(np.ndarray):
        """A block that kills the first process to multiply it."""

        def __array_function__(self, function, types, arguments, options):
            if function is np.matrix_transpose and not grave.exists():
                grave.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__array_function__(function, types, arguments, options)

    def arm(block, block_id):
        return block.view(Fatal) if block_id[0] == 10 else block

    a = whole(rng, (16 * 64, 64))
    x = dask.array.from_array(a, 64).map_blocks(arm, dtype=a.dtype, meta=a[:0, :0])
    before = client.run(os.getpid)
    c = client.compute(gemm_ext.dask.matmul(x.T, x)).result(TIMEOUT)
    assert int(grave.read_text()) in before.values()
    assert_equal(c, a.T @ a)


@pytest.mark.parametrize("columns", [64, 128])
def test_memory_is_bounded_by_the_chunks(client, dask, columns):
    def watch(dask_scheduler):
        class Peak(importlib.import_module("distributed").SchedulerPlugin):
            nbytes = 0

            def transition(self, *_, **__):
                self.nbytes = max(self.nbytes, sum(x.nbytes for x in dask_scheduler.workers.values()))

        dask_scheduler.add_plugin(Peak(), name=f"peak{columns}")

    client.run_on_scheduler(watch)
    x = dask.array.random.default_rng(0).integers(0, 2, (160 * 64, columns), np.int32, chunks=(64, columns))
    c = gemm_ext.dask.matmul(x.T, x, device="cpu").compute()
    peak = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.plugins[f"peak{columns}"].nbytes)
    assert 0 < peak < x.nbytes / 4
    assert_equal(c.diagonal(), x.sum(0, np.int32).compute(scheduler="sync"))
