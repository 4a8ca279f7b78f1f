"""One suite over every back end.

A test that takes `device` runs on each one, with that device set by `gemm_ext.config`. If it also takes
`dtype`, it runs for each type that the device has; if it takes `algorithm`, for each row of the device's
table, with the planner left no other choice. The markers `devices`, `dtypes` and `methods` narrow these.
"""

import importlib
import math
import os
import zlib

import hypothesis
import numpy as np
import pytest

import gemm_ext
import portable_devices
from cases import FAMILIES, cases_for
from gemm_ext import backends, dtypes, placement

PACKAGES = ("torch", "cupy", "jax", "dask", "opt_einsum")
MARKERS = (
    "devices(*names): the back ends to run on; by default all, or the CPU for a test without a device",
    "dtypes(*types): the types to run with or, for a test without `dtype`, those that the device must have",
    "methods(*names): the values of `method` to run under, where the device has them; by default auto",
)


def pytest_addoption(parser):
    group = parser.getgroup("gemm_ext")
    group.addoption("--devices", default=",".join(FAMILIES), metavar="A,B", help="test only these back ends")
    group.addoption(
        "--require",
        action="append",
        default=[],
        choices=(*FAMILIES, *PACKAGES, "memory"),
        help="fail, rather than skip, if this is absent; may be repeated",
    )
    group.addoption("--examples", type=int, default=60, metavar="N", help="random cases per property test")
    group.addoption("--metal-standin", action="store_true", help="run Metal's kernels on the CPU, as C++")
    group.addoption(
        "--thorough",
        action="store_true",
        help="on an emulated GPU too, run every algorithm in every type, not a sample of the pairs",
    )


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    chosen, required = set(_chosen_families(config)), set(config.getoption("require"))
    if unknown := chosen - set(FAMILIES):
        raise pytest.UsageError(f"--devices takes {', '.join(FAMILIES)}, not {', '.join(unknown)}")
    if left_out := required & set(FAMILIES) - chosen:
        raise pytest.UsageError(f"--devices leaves out {', '.join(left_out)}, which is required")
    if config.getoption("metal_standin"):
        portable_devices.stand_in_for_metal()

    # Parallel workers inherit these, and would otherwise each take every core and most of the GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    for library in "OMP", "OPENBLAS", "MKL":
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    for setting in "DEVICE", "METHOD", "MEMORY_LIMIT":
        os.environ.pop(f"GEMM_EXT_{setting}", None)

    hypothesis.settings.register_profile(
        "seeded",
        max_examples=config.getoption("examples"),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    hypothesis.settings.load_profile("seeded")


def pytest_generate_tests(metafunc):
    if "case" not in metafunc.fixturenames:
        return
    test = metafunc.definition
    # Some of NumPy's tests have a parameter of their own by that name.
    has_own_dtype = any(marker.args[0] == "dtype" for marker in test.iter_markers("parametrize"))
    each_dtype = "dtype" in metafunc.fixturenames and not has_own_dtype
    types = [np.dtype(x) for x in _marked(test, "dtypes", dtypes.NUMERIC if each_dtype else [np.float32])]
    cases = [
        case
        for family in _marked(test, "devices", FAMILIES)
        if family in _chosen_families(metafunc.config)
        for case in cases_for(
            family,
            _marked(test, "methods", ["auto"]),
            types,
            each_algorithm="algorithm" in metafunc.fixturenames,
            each_dtype=each_dtype,
        )
    ]
    if not metafunc.config.getoption("thorough"):
        cases = portable_devices.affordable(cases)
    metafunc.parametrize("case", cases or [None], ids=str, indirect=True)


def pytest_itemcollected(item):
    """Keeps the tests that need a library together, so that few parallel workers pay for importing it."""
    fixtures, case = getattr(item, "fixturenames", ()), _case_of(item)
    if "peer" in fixtures and case and case.family == "cuda":
        item.add_marker(
            pytest.mark.xdist_group(f"cublas{case.dtype.itemsize if case.dtype is not None else 4}")
        )
    elif package := next((name for name in PACKAGES if name in fixtures), None):
        item.add_marker(pytest.mark.xdist_group(package))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Drops what no chosen device offers, and lets one skip in each file speak for an absent device."""
    reported = set()

    def is_wanted(item):
        if "case" not in getattr(item, "fixturenames", ()):
            return bool(set(_marked(item, "devices", ["cpu"])) & set(_chosen_families(config)))
        case = _case_of(item)
        if case is None or (item.path, case) in reported:
            return False
        if case.absence:
            reported.add((item.path, case))
        return True

    items[:] = filter(is_wanted, items)


def _chosen_families(config):
    return config.getoption("devices").split(",")


def _marked(node, name, default):
    marker = node.get_closest_marker(name)
    return marker.args if marker else default


def _case_of(item):
    return item.callspec.params.get("case") if hasattr(item, "callspec") else None


@pytest.fixture(scope="session")
def lacking(pytestconfig):
    """Ends a test for want of something: with a skip, or with a failure if `--require` names it."""

    def end(name, reason):
        if name in pytestconfig.getoption("require"):
            pytest.fail(f"{name} is required, but {reason}", pytrace=False)
        pytest.skip(reason)

    return end


@pytest.fixture
def case(request, lacking):
    if request.param.absence:
        lacking(request.param.family, request.param.absence)
    return request.param


@pytest.fixture
def backend(case):
    return backends.named(case.family)


@pytest.fixture
def device(case, backend):
    with gemm_ext.config(device=backend.device, method=case.method):
        yield backend.device


@pytest.fixture
def dtype(case, device):
    return case.dtype


@pytest.fixture
def algorithm(case, alter_device):
    alter_device(algorithms=(case.algorithm,))
    return case.algorithm


@pytest.fixture
def alter_device(device, monkeypatch):
    """Changes what the planner knows of the device, until the test ends."""

    def alter(**fields):
        # In place, since the back end and its arrays hold the device itself.
        for name, value in fields.items():
            monkeypatch.setitem(vars(device), name, value)
        placement.plan_call.cache_clear()

    yield alter
    placement.plan_call.cache_clear()


@pytest.fixture
def intercept(backend, monkeypatch):
    """Has a hook see the arguments of each call of one of the back end's methods, before the call."""

    def install(name, hook):
        method = getattr(type(backend), name)

        def hooked(self, *arguments, **options):
            hook(*arguments, **options)
            return method(self, *arguments, **options)

        monkeypatch.setattr(type(backend), name, hooked)

    return install


class Allocations(list):
    """The bytes of each array asked of a back end. Those above `room` are refused."""

    room = math.inf

    def request(self, size):
        self.append(size)
        if size > self.room:
            raise MemoryError


@pytest.fixture
def allocations(intercept):
    sizes = Allocations()
    intercept("empty", lambda layout: sizes.request(layout.nbytes))
    intercept("upload", lambda source, dtype: sizes.request(source.size * dtype.itemsize))
    return sizes


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so that a test sees the same data alone, in parallel and on every device."""
    return np.random.default_rng(zlib.crc32(request.node.originalname.encode()))


@pytest.fixture(scope="session")
def import_optional(lacking):
    def load(name):
        try:
            return importlib.import_module(name)
        except ImportError as error:
            lacking(name, f"{name} cannot be imported: {error}")

    return load


@pytest.fixture
def torch(case, import_optional, lacking):
    torch = import_optional("torch")
    if case.family == "cuda" and not torch.cuda.is_available():
        lacking("torch", "this PyTorch has no CUDA")
    return torch
