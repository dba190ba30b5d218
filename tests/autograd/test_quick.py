"""The quicker ways must give what the usual ways give."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import Tensor
from tinygrad_nn.autograd import quick
from tinygrad_nn.autograd.ops import OPS, neural
from tinygrad_nn.autograd.protocols import NUMPY

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
pytestmark = pytest.mark.filterwarnings("ignore:invalid value")

# Small whole numbers add up exactly, in whatever order.
ENTRIES = st.sampled_from([-3.0, -1.0, -0.0, 0.0, 2.0, 5.0, np.inf, -np.inf, np.nan])
LAYOUTS = st.sampled_from(
    [
        lambda x: x,
        lambda x: x.T if x.size else x,
        lambda x: x[..., ::-1],
        lambda x: np.broadcast_to(x[:1], x.shape),
    ]
)
DTYPES = st.sampled_from([np.float16, np.float32, np.float64])
SHAPES = arrays.array_shapes(max_dims=3, max_side=4) | st.sampled_from([(0, 3), (40, 3)])
ARRAYS = st.builds(lambda x, f: f(x), arrays.arrays(DTYPES, SHAPES, elements=ENTRIES), LAYOUTS)


def same(found, expected):
    assert_array_equal(found, expected, strict=True)


@seeded
@given(ARRAYS, st.sampled_from([0, -1, None, (0,)]), st.booleans())
def test_sum(x, axis, keepdims):
    same(quick.sum(x, axis, keepdims), x.sum(axis, keepdims=keepdims))


@seeded
@given(ARRAYS)
def test_largest_and_least(x):
    same(quick.peak(x, -1), x.max(-1, keepdims=True))
    if x.size:
        assert_array_equal(quick.extremes(x), (x.min(), x.max()))


@seeded
@given(ARRAYS)
def test_masks(x):
    numbers = np.random.default_rng(0).integers(0, 3, x.shape)
    for mask in (numbers > 0, numbers, numbers[:1] > 0):
        same(quick.masked(mask, x), np.where(mask, x, 0))
    same(np.maximum(x, quick.zero(x)), np.maximum(x, 0))


@seeded
@given(ARRAYS)
def test_product_and_spread(x):
    finite = np.nan_to_num(x, posinf=1, neginf=1)
    y = np.arange(2 * x.shape[-1], dtype=x.dtype).reshape(-1, 2)
    same(quick.matmul(finite, y), finite @ y)
    same(quick.spread(x[..., :1], x), np.broadcast_to(x[..., :1], x.shape))


@pytest.mark.parametrize("classes", [2, 7, 500])
@pytest.mark.parametrize("shape", [(), (5,), (2, 3)])
def test_labels(shape, classes):
    rng = np.random.default_rng(0)
    labels, x = np.array(rng.integers(0, classes, shape)), rng.normal(size=(*shape, classes))
    one_hot = quick.one_hot(labels, classes)
    same(one_hot, labels[..., None] == np.arange(classes))
    for layout in (x, np.asfortranarray(x)):
        same(quick.picked(one_hot, layout), np.take_along_axis(x, labels[..., None], -1)[..., 0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_a_shortcut_makes_the_node_that_its_op_makes(shape, dtype):
    ufuncs = [f for f in NUMPY if isinstance(f, np.ufunc) and f.__name__ in OPS and not f.signature]
    assert np.tanh in ufuncs and np.add in ufuncs
    for ufunc in ufuncs:
        inputs = [Tensor(np.full(shape, x, dtype)) for x in (0.25, 0.5)[: ufunc.nin]]
        short, full = ufunc(*inputs), OPS[ufunc.__name__](*inputs)
        same(short.value, full.value)
        assert [id(x) for x in short.inputs] == [id(x) for x in inputs]
        for key in ("op", "precision", "options", "scope", "requires_grad"):
            assert getattr(short, key) == getattr(full, key)


def test_a_shortcut_sees_writes_and_no_grad():
    x, y = Tensor([1.0, 2.0]), Tensor([3.0, 4.0])
    with tn.no_grad():
        assert not (x * y).requires_grad and not np.exp(x).requires_grad
    x.data[0] = 5
    assert (x * x).tolist() == [25, 4]
    x.data[0] = 6
    assert (y * x).tolist() == [18, 8]
    x.data[0] = 7
    assert (-x).tolist() == [-7, -2]


def test_the_loss_for_labels_reuses_only_its_own_softmax():
    z, labels = np.log([[1.0, 3.0], [1.0, 1.0]]), np.array([0, 1])
    slopes = np.array([[-0.75, 0.75], [0.5, -0.5]]) / 2  # (p − y) / m
    logits = Tensor(z)
    loss = neural.mean_cross_entropy(logits, labels)
    loss.op.forward(z + [9, 0], loss.input_values[1])  # as the gradient checker does
    loss.backward()
    assert_allclose(logits.grad, slopes)

    gradient = tn.grad(lambda z: neural.mean_cross_entropy(z, labels))
    assert_allclose(gradient(z), slopes)
    assert tn.gradcheck(gradient, z).ok


def test_a_lone_zero_hides_no_nan():
    column, zero = np.array([[np.nan], [np.inf], [1.0]]), np.zeros((1, 1))
    same(quick.matmul(column, zero), column @ zero)
    same(quick.matmul(zero, column.T), zero @ column.T)


def test_a_long_float32_sum_keeps_its_digits():
    bias = Tensor(np.zeros(1, np.float32))
    (np.zeros((3_000_000, 1), np.float32) + bias).mean().backward()
    assert_allclose(bias.grad, 1, rtol=1e-6)
    assert_allclose(tn.softmax(np.full((1, 3_000_000), 0.1, np.float32)).sum(), 1, rtol=1e-6)
