"""Random mixes of shape, stack, layout, type, method and special values. `--examples` sets how many."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes

import gemm_ext
from cases import depth_for
from checks import assert_equal, assert_product
from gemm_ext import dtypes
from gemm_ext.settings import METHODS
from oracle import is_floating
from samples import LAYOUTS, laid_out, poison, random, resident, whole

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
extents = st.integers(1, 9) | st.sampled_from([15, 16, 17, 31, 33, 63, 64, 65, 127, 129])
stacks = mutually_broadcastable_shapes(num_shapes=2, max_dims=2, max_side=3)


def special_values(dtype, method):
    if not is_floating(dtype):
        return [0, 1]
    info = ml_dtypes.finfo(dtype)
    # The textbook kernels leave subnormals to the hardware.
    least = info.smallest_subnormal if method in ("auto", "exact") else 1
    return [0, -0.0, 1, np.inf, -np.inf, np.nan, info.max, -info.smallest_normal, least, 2049]


@pytest.mark.methods(*METHODS)
@given(data=st.data(), generator=seeds, core=st.tuples(extents, extents, extents), batch=stacks)
def test_any_product_keeps_its_promises(case, device, data, generator, core, batch):
    types = [x for x in dtypes.NUMERIC if device.algorithms_for(x, case.method)]
    check_a_draw(case, types, data, generator, core, batch)


@pytest.mark.devices("cuda")
@pytest.mark.methods(*METHODS)
@pytest.mark.dtypes()  # each draws from its own
@pytest.mark.parametrize("scale", [1, 3])
@given(data=st.data(), generator=seeds, core=st.tuples(extents, extents, extents), batch=stacks)
def test_so_does_each_algorithm_that_small_products_would_not_reach(
    case, algorithm, scale, data, generator, core, batch
):
    m, k, n = core
    check_a_draw(
        case, list(algorithm.rates), data, generator, (scale * m, depth_for(algorithm, scale * k), n), batch
    )


def check_a_draw(case, types, data, generator, core, batch):
    dtype = data.draw(st.sampled_from(types))
    m, k, n = (min(core[0], 17), core[1], min(core[2], 17)) if case.method == "exact" else core
    (left, right), specials = batch.input_shapes, st.sampled_from(special_values(dtype, case.method))
    a, b = random(generator, (*left, m, k), dtype), random(generator, (*right, k, n), dtype)
    for x in a, b:
        for value in data.draw(st.lists(specials, max_size=3)):
            x.flat[generator.integers(x.size)] = value

    def placed(x):
        view = laid_out(x, data.draw(st.sampled_from(list(LAYOUTS))))
        return resident(view)[0] if data.draw(st.booleans()) else view

    out = placed(poison((*batch.result_shape, m, n), dtype)) if data.draw(st.booleans()) else None
    assert_product(gemm_ext.matmul(placed(a), placed(b), out), a, b)


@given(data=st.data(), generator=seeds, name=st.sampled_from(["matmul", "matvec", "vecmat"]))
def test_any_shapes_get_numpys_answer_or_its_error(device, data, generator, name):
    ours, theirs = getattr(gemm_ext, name), getattr(np, name)
    fitting = mutually_broadcastable_shapes(signature=theirs.signature, min_side=0, max_side=3, max_dims=3)
    any_shape = array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=2)
    (left, right), result = data.draw(fitting)
    a, b = (whole(generator, data.draw(st.one_of(*[st.just(x)] * 3, any_shape))) for x in (left, right))
    out_shape = data.draw(st.sampled_from([None, result, (2, *result), result[1:]]))

    def call(function):
        return function(a, b, None if out_shape is None else poison(out_shape, np.float32))

    try:
        expected = call(theirs)
    except ValueError:
        with pytest.raises(ValueError):
            call(ours)
    else:
        assert_equal(call(ours), expected)
