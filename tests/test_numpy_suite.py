"""The installed NumPy's own tests of `matmul`, with each device in its place."""

import warnings
from types import ModuleType
from unittest.mock import Mock

import numpy as np
import pytest

import gemm_ext

with warnings.catch_warnings(action="ignore", category=pytest.PytestUnknownMarkWarning):
    from numpy._core.tests import test_multiarray as upstream


@pytest.fixture(autouse=True)
def substitute(request, device, monkeypatch):
    """NumPy's tests reach the function through their class, or through their module's name `np`."""
    matmul = Mock(side_effect=gemm_ext.matmul)
    numpy = ModuleType("numpy")
    numpy.matmul, numpy.__getattr__ = matmul, lambda name: getattr(np, name)
    monkeypatch.setattr(upstream, "np", numpy)
    request.instance.matmul = matmul
    # The first type has to be bool, which the tests of values leave out.
    supported = [code for code in "bhilqBHILQefdFD" if device.algorithms_for(np.dtype(code), "auto")]
    request.instance.types = "?" + "".join(supported)
    yield
    assert matmul.called


@pytest.mark.dtypes("bool")
class TestEachType(upstream.MatmulCommon):
    pass


@pytest.mark.dtypes("bool", "float32", "float64", "complex64", "complex128")
class TestOutAndStrides(upstream.TestMatmul):
    pass


# Leaves out what the first class has run, and the tests of object arrays, which no device takes.
for name in dir(upstream.TestMatmul):
    is_about_objects = name == "test_matmul_empty" or name.startswith(("test_matmul_ob", "test_matmul_exc"))
    if name.startswith("test_") and (is_about_objects or hasattr(upstream.MatmulCommon, name)):
        setattr(TestOutAndStrides, name, None)
