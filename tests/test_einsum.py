"""`einsum` and `tensordot`, alone and as opt_einsum's back end."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemm_ext
from checks import assert_equal, assert_product, assert_same_bits, peak_host_bytes
from gemm_ext import dtypes
from gemm_ext.view import address_of
from oracle import rounded_once
from samples import LAYOUTS, laid_out, poison, random, resident, whole

everywhere = pytest.mark.parametrize("place", [np.asarray, gemm_ext.to_device])

SIZES = {"b": 3, "i": 4, "j": 5, "k": 6, "l": 2, "I": 7, "o": 1, "z": 0}
SUBSCRIPTS = [
    *("ij,jk->ik", "ij,jk", "kj,jI", "ij,kj->ki", " i j , j k -> i k ", "i,i", "i,j", "i,i->i", ",", ",ij"),
    *("bij,bjk->bik", "ibj,jkb->kbi", "bij,bij->b", "ijkl,lIj->Iki", "ijk,Il->iIjlk", "ijk,kji"),
    *("iij,jk->ik", "iji,jkk", "ii,jj", "ij,kl->ik", "ijl,jkb->ik", "bij,b->bi", "ij,kl->"),
    *("ioj,ojk->iok", "iz,zk", "zi,ik", "iz,k->ik"),
    *("ij", "ji", "ii", "ii->i", "ijk->kji", "ijk->j", "ij->", "iji->ji", "", "iz->i"),
    *("ij,jk,kl", "bi,bj,bk->ijk", "i,i,i->", "ij,kl,jk,lb->bi"),
]


def operands_for(rng, subscripts, dtype=np.float32):
    terms = subscripts.replace(" ", "").partition("->")[0].split(",")
    return [whole(rng, [SIZES[letter] for letter in term], dtype) for term in terms]


def check_einsum(subscripts, *arrays, place=np.asarray):
    expected, placed = np.einsum(subscripts, *arrays), list(map(place, arrays))
    assert_equal(gemm_ext.einsum(subscripts, *placed), expected)
    out = place(poison(np.shape(expected)[::-1], expected.dtype)).T
    assert gemm_ext.einsum(subscripts, *placed, out=out) is out
    assert_equal(out, expected)


@pytest.fixture
def opt_einsum(import_optional):
    return import_optional("opt_einsum")


@everywhere
def test_subscripts_are_numpys(device, rng, place):
    for subscripts in SUBSCRIPTS:
        check_einsum(subscripts, *operands_for(rng, subscripts), place=place)


@everywhere
@pytest.mark.parametrize(
    ("subscripts", "left", "right"),
    [
        ("...ij,...jk", (2, 1, 4, 5), (3, 5, 6)),
        ("i...j,j...->...i", (4, 2, 3, 5), (5, 3)),
        ("i...,...i->i...", (4, 2, 3), (4,)),
        ("ij,jk->...ik", (4, 5), (5, 6)),
        ("bij,bjk->bik", (1, 4, 5), (3, 5, 6)),
        ("ij,jk", (4, 1), (5, 6)),
        ("ij,ij->ij", (1, 5), (4, 1)),
        ("bj,bj->b", (0, 5), (1, 5)),
    ],
    ids=str,
)
def test_ellipses_and_broadcasting(device, rng, subscripts, left, right, place):
    check_einsum(subscripts, whole(rng, left), whole(rng, right), place=place)


@given(data=st.data())
def test_random_contractions_of_random_views(device, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    sizes = dict(zip("abcdef", rng.choice([1, 2, 3, 4], 6), strict=True))
    terms = ["".join(rng.choice(list(sizes), rng.integers(6))) for _ in range(2)]
    output = "".join(x for x in rng.permutation(sorted(set("".join(terms)))) if rng.random() < 0.6)

    def view(term):
        order = rng.permutation(len(term))
        stored = whole(rng, [sizes[term[axis]] for axis in order], np.int32)
        x = np.flip(stored, [axis for axis in order if rng.random() < 0.2])
        x = x[(*(slice(1 if rng.random() < 0.1 else None) for _ in term), ...)] if term else stored
        return np.broadcast_to(x, stored.shape).transpose(np.argsort(order))

    check_einsum(f"{','.join(terms)}->{output}", *map(view, terms))


@everywhere
def test_every_type_keeps_the_contract(dtype, rng, place):
    a, b = random(rng, (3, 20, 6, 11), dtype), random(rng, (11, 30, 3, 6), dtype)
    c = gemm_ext.einsum("bmjk,knbj->bmn", place(a), place(b))
    assert_product(c, a.reshape(3, 20, 66), b.transpose(2, 3, 0, 1).reshape(3, 66, 30))


@pytest.mark.methods("exact")
@pytest.mark.dtypes("float16", "float32", "float64")
def test_exact_rounds_once_even_over_an_index_of_one_operand(dtype, rng):
    a, b = random(rng, (9, 7, 5), dtype), random(rng, (7, 8), dtype)
    assert_same_bits(gemm_ext.einsum("ijl,jk->ik", a, b), rounded_once(a.reshape(9, 35), b.repeat(5, 0)))


@pytest.mark.dtypes(*dtypes.HALVES)
def test_sums_of_halves_stay_wide(dtype):
    a = np.tile(np.array([[2**15, 2**15, 1], [-(2**15), -(2**15), 0]], dtype), (4, 1, 1))
    assert_equal(gemm_ext.einsum("ijl,jk->ik", a, np.ones((2, 5), dtype)), np.ones((4, 5), dtype))


def test_a_product_with_its_own_transpose_is_symmetric(device, rng):
    x = random(rng, (6, 7, 150), np.float32)
    for c in gemm_ext.einsum("abi,abj", x, x), gemm_ext.tensordot(x, x, ([0, 1], [0, 1])):
        assert_same_bits(c, c.T)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_resident_views_of_any_layout(device, rng, layout):
    a, b = (laid_out(whole(rng, shape), layout) for shape in ((4, 5, 6), (6, 3, 5)))
    expected = laid_out(np.einsum("ijk,klj->li", a, b), layout)
    out, base = resident(laid_out(poison((3, 4), np.float32), layout))
    gemm_ext.einsum("ijk,klj->li", resident(a)[0], resident(b)[0], out=out)
    assert_equal(base, expected.base)


@pytest.mark.parametrize(
    ("subscripts", "left", "right"),
    [
        ("abjk,jkc->abc", (4, 5, 6, 7), (6, 7, 8)),
        ("jkab,cjk->cab", (6, 7, 4, 5), (8, 6, 7)),
        ("ibj,kjb->bki", (4, 3, 5), (6, 5, 3)),
        ("ajm,jc->amc", (3, 5, 300), (5, 8)),
        ("iij,jk->ik", (4, 4, 5), (5, 6)),
    ],
    ids=str,
)
def test_strides_that_allow_it_cost_no_copy(device, intercept, rng, subscripts, left, right):
    a, b = whole(rng, left), whole(rng, right)
    x, y, copies = gemm_ext.to_device(a), gemm_ext.to_device(b), []
    intercept("copy", lambda source, *_: copies.append(address_of(source)))
    c = gemm_ext.einsum(subscripts, x, y)
    assert not copies
    assert_equal(c, np.einsum(subscripts, a, b))


def test_a_copy_does_not_expand_a_broadcast_operand(rng):
    a, b = np.broadcast_to(whole(rng, (4, 50, 2, 50)), (300, 4, 50, 2, 50)), whole(rng, (50, 50))
    with gemm_ext.config(device="cpu"):
        assert peak_host_bytes(lambda: gemm_ext.einsum("rajbk,jk->rab", a, b)) < a.nbytes / 50
        check_einsum("rajbk,jk->rab", a, b)


@everywhere
def test_out_may_be_an_operand(device, rng, place):
    a = whole(rng, (6, 6, 6))
    for subscripts in "ijk,klj->lij", "ijk,ljk->ikl", "ijk,lkm->ijm", "ijk->kij":
        x, count = place(a.copy()), subscripts.count(",") + 1
        assert_equal(gemm_ext.einsum(subscripts, *[x] * count, out=x), np.einsum(subscripts, *[a] * count))


def test_like_in_like_out(device, rng):
    a, b = whole(rng, (4, 5, 6)), whole(rng, (6, 3, 5))
    for x, y in (gemm_ext.to_device(a), b), (a, gemm_ext.to_device(b)):
        c = gemm_ext.einsum("ijk,klj->il", x, y)
        assert (type(c), c.device) == (gemm_ext.Array, device)
        assert_equal(gemm_ext.einsum("ijk,klj->li", x, y, out=np.empty((3, 4), "f")), np.asarray(c).T)
    assert type(gemm_ext.einsum("ijk,ijk", a, a)) is np.float32
    assert type(gemm_ext.tensordot(a, a, 3)) is np.ndarray


def test_types_are_promoted_as_by_matmul(device):
    a = np.full((2, 3), 100, np.int8)
    assert_equal(gemm_ext.einsum("ij,kl->ik", a, a, dtype=np.int32), np.full((2, 2), 90_000, np.int32))
    assert_equal(gemm_ext.einsum("ij->", a), np.int8(600 - 512))
    assert_equal(gemm_ext.einsum("ji", a, dtype=np.float32), a.T.astype(np.float32))
    assert_equal(gemm_ext.tensordot(a, a.astype(">f4")), np.float32(60_000))
    with pytest.raises(TypeError, match="cast"):
        gemm_ext.einsum("ij,ij->i", a, a.astype(np.float32), out=np.empty(2, np.int8))


@pytest.mark.parametrize("kind", [object, np.longdouble])
def test_what_no_device_takes_is_left_to_numpy(rng, kind):
    a = whole(rng, (3, 4), kind)
    assert_equal(gemm_ext.einsum("ij,kj", a, a), a @ a.T)
    assert_equal(gemm_ext.tensordot(a, a, (1, 1)), a @ a.T)
    with pytest.raises(gemm_ext.DeviceError, match="NumPy"):
        gemm_ext.einsum("ij,kj", a, a, method="exact")


@pytest.mark.parametrize(
    "subscripts",
    [
        *("ij", "ij,jk,kl", "i,jk", "ijk,kl", "ij,ik", "ii,jk", "i1,jk", "i..j,jk", "...i...,jk"),
        *("ij,jk->ii", "ij,jk->il", "...j,jk->k", "ij,jk->i->k", "ij,jk-ik", "...,..."),
    ],
)
def test_subscripts_that_numpy_refuses(subscripts):
    for einsum in np.einsum, gemm_ext.einsum:
        with pytest.raises(ValueError):
            einsum(subscripts, np.ones((2, 3)), np.ones((3, 4)))


def test_an_out_of_another_shape_is_refused():
    with pytest.raises(ValueError, match=r"\(2, 2\).*\(2,\)"):
        gemm_ext.einsum("ij,jk", np.eye(2), np.eye(2), out=np.empty(2))


@everywhere
def test_tensordot_is_numpys(device, rng, place):
    a, b = whole(rng, (3, 4, 5)), whole(rng, (4, 5, 3))
    for axes in 0, 2, np.int64(2), (0, -1), ([2, 1], [1, 0]), ((), ()), [(0, 1, 2), (2, 0, 1)]:
        assert_equal(gemm_ext.tensordot(place(a), place(b), axes), np.tensordot(a, b, axes))


def test_tensordot_of_more_axes_than_there_are_letters(device, rng):
    a = whole(rng, (2,) * 4 + (1,) * 26)
    axes = list(range(1, 30, 2))
    assert_equal(gemm_ext.tensordot(a, a, (axes, axes)), np.tensordot(a, a, (axes, axes)))


@pytest.mark.parametrize("axes", [1, 3, ([0], [0, 1]), ([0, 0], [1, 1]), (0, 5), (1, 0)], ids=str)
def test_tensordot_refuses_axes_that_do_not_pair(axes):
    with pytest.raises(ValueError, match="ax"):
        gemm_ext.tensordot(np.ones((2, 1)), np.ones((3, 2)), axes)


@everywhere
@pytest.mark.parametrize("memory_limit", [None, 1])
def test_as_the_back_end_of_opt_einsum(device, opt_einsum, rng, place, memory_limit):
    for subscripts in SUBSCRIPTS:
        if subscripts and "z" not in subscripts:
            arrays = operands_for(rng, subscripts)
            c = opt_einsum.contract(
                subscripts, *map(place, arrays), backend="gemm_ext", memory_limit=memory_limit
            )
            assert isinstance(c, gemm_ext.Array) == (place is gemm_ext.to_device)
            assert_equal(c, np.einsum(subscripts, *arrays))


@pytest.mark.devices("cpu", "cuda")
def test_tensors_give_tensors(torch, case, rng):
    for subscripts in SUBSCRIPTS:
        arrays = operands_for(rng, subscripts)
        tensors = [torch.from_numpy(x).to(case.family) for x in arrays]
        c = gemm_ext.einsum(subscripts, *tensors)
        assert c.device == tensors[0].device and c.is_contiguous()
        assert_equal(c.cpu().numpy(), np.einsum(subscripts, *arrays))
