"""No gradient is cut off without a word, and none is made up."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn, theta

X = np.array([[0.5, -1.0], [2.0, 1.0]])
SLOPES = [
    lambda f: tn.grad(f)(3.0),
    lambda f: tn.value_and_grad(f)(3.0)[1],
    lambda f: tn.jacobian(f)(3.0),
    lambda f: tn.jvp(f, (3.0,), (1.0,))[1],
    lambda f: tn.hessian(lambda x: f(x) * x / 3)(3.0),
]


@pytest.mark.parametrize("slope", SLOPES)
def test_a_derivative_that_depends_on_a_tracked_tensor_is_tracked(slope):
    k = Tensor(2.0)
    (k + slope(lambda x: k * x**2)).backward()  # k + 6k
    assert k.grad == pytest.approx(7)
    with tn.no_grad():
        plain = slope(lambda x: k * x**2)
    assert plain == pytest.approx(12) and not isinstance(plain, Tensor)
    assert not isinstance(slope(lambda x: x**2), Tensor)


def test_a_penalty_on_the_slope_reaches_weights_that_are_made_on_first_use():
    model = nn.Sequential([nn.Dense(1, kernel_initializer="ones")])
    (tn.grad(lambda x: model(x).sum())(X) ** 2).sum().backward()  # 2 rows of Σw²
    assert_allclose(model.layers[0].kernel.grad, [[4], [4]])


@pytest.mark.parametrize("extra", [lambda ps: 0, lambda ps: sum((p * p).sum() for p in ps)])
def test_a_function_that_ignores_the_weights_passed_to_it_is_refused(extra):
    model = nn.MLP([2, 1])
    with pytest.raises(ValueError, match="with_weights"):
        tn.grad(lambda ps: model(X).sum() + extra(ps))(model.parameters())
    kernel, bias = tn.grad(lambda ps: model.with_weights(ps)(X).sum())(model.parameters())
    assert_allclose([*kernel.numpy().ravel(), bias.item()], [2.5, 0, 2])


def set_and_use(model, x):
    model.layers[0].kernel.data = x[:, :1]
    return model(X).sum()


@pytest.mark.parametrize(
    "f",
    [
        lambda model, x: model.predict(x).sum(),
        lambda model, x: model.evaluate(x * 2, [0, 1]),
        lambda model, x: theta.forward([[[0, 1, 1]]], x).h.sum(),
        set_and_use,
    ],
)
def test_plain_data_cannot_be_differentiated_through(f):
    model = nn.MLP([2, 1])
    model.compile(loss="mse")
    with pytest.raises(TypeError, match=r"model\(x\)"):
        tn.grad(f, 1)(model, X)
    f(model, Tensor(X))


def test_a_maximum_has_no_values():
    with pytest.raises(AttributeError, match="values"):
        _ = Tensor(X).max(1, keepdims=True).values


UNSURE = [
    (lambda x: np.cbrt(x) ** 3, 0.0),
    (lambda x: np.cos(np.sqrt(x)), 0.0),
    (lambda x: np.sqrt(x) * np.sqrt(x), 0.0),
    (lambda x: np.where(x >= 0, np.cbrt(x) ** 3, 0), 0.0),
    (lambda x: 1 / (1 / x), 0.0),
    (lambda x: np.exp(np.log(x)), 0.0),
    (lambda x: np.log(1 + np.exp(x)), 1000.0),
]


@pytest.mark.parametrize("f, x", UNSURE)
def test_a_zero_that_proves_nothing_cancels_nothing(f, x):
    with np.errstate(all="ignore"), pytest.warns(RuntimeWarning, match="It starts at"):
        assert np.isnan(tn.grad(f)(x))


SURE = [
    (lambda x: np.where(x <= 0, np.exp(x), 1 + x), [1000.0], [1]),
    (lambda x: 1 / (1 + np.exp(-x)), [-1000.0], [0]),
    (lambda x: 1 / (1 + np.exp(-x)) ** 2, [-1000.0], [0]),
    (lambda x: np.where(x > 0, np.tanh(2 + np.sqrt(x)) * 0 + x, 0), [-1.0, 4.0], [0, 1]),
    (lambda x: np.sqrt(x) * [0, 1], [0.0, 4.0], [0, 0.25]),
    (lambda x: np.sqrt(x) * (x > 1), [0.0, 4.0], [0, 0.25]),
    (lambda x: np.maximum(np.log(x), 0), [0.0, 4.0], [0, 0.25]),
    (lambda x: np.sqrt(x).max(), [0.0, 4.0], [0, 0.25]),
    (lambda x: (np.sqrt(x)[:, None] @ np.ones((1, 3)))[1], [0.0, 4.0], [0, 0.75]),
    (lambda x: np.where(x > 0, np.sqrt(x) + np.zeros((3, 1)), 0), [0.0, 4.0], [0, 0.75]),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("f, x, expected", SURE)
def test_an_unused_entry_has_slope_zero_also_when_traced(f, x, expected):
    gradient = tn.grad(lambda x: f(x).sum())
    with np.errstate(all="ignore"):
        assert_allclose(gradient(np.array(x)), expected)
        assert_allclose(tn.trace(gradient, np.ones(len(x)))(np.array(x)), expected)


def test_a_jacobian_keeps_an_infinite_slope_in_its_place():
    with pytest.warns(RuntimeWarning):
        assert tn.jacobian(np.sqrt)(np.array([0.0, 4.0])).tolist() == [[np.inf, 0], [0, 0.25]]


def test_a_printed_gradient_has_no_mask_that_could_not_matter():
    def loss(w, X, y):
        h = tn.sigmoid(X @ w)
        return -np.mean(y * np.log(h) + (1 - y) * np.log(1 - h))

    assert "where" not in tn.trace(tn.grad(loss), X[0], X, X[0]).source
    masked = tn.trace(tn.grad(lambda x, mask: np.sum(np.sin(np.sqrt(x)) * mask)), X[0], X[0])
    with np.errstate(all="ignore"):
        assert masked.source.count("where") == 1
        assert_allclose(masked(np.array([0.0, 4.0]), np.array([0.0, 1.0])), [0, np.cos(2) / 4])


def test_copies_of_the_weights_do_not_stand_for_them():
    model = nn.MLP([1, 1], kernel_initializer="ones")
    with pytest.raises(ValueError, match="with_weights"):
        tn.grad(lambda weights: model([[3.0]]).sum())(model.get_weights())
    assert tn.grad(lambda x: model([[3.0]]).sum())(np.full((1, 1), 2.0)).item() == 0


def test_a_metric_passes_no_gradient_off_as_zero():
    with pytest.raises(TypeError, match="would be lost"):
        tn.grad(lambda x: nn.metrics.MeanSquaredError()([1.0], x))(np.array([3.0]))
    with pytest.raises(TypeError, match="is a metric"):
        nn.MLP([1, 1]).compile(loss=nn.metrics.MeanSquaredError())


def test_predict_cuts_no_gradient_inside_a_layer_a_loss_or_a_tape():
    critic = nn.MLP([1, 1], kernel_initializer="ones")

    class Through(nn.Model):
        def __init__(self):
            self.first, self.last = nn.Dense(1), nn.Dense(1)

        def call(self, x):
            return self.last(critic.predict(self.first(x)))

    def judged(y, out):
        return (y - out) ** 2 + critic.predict(out)

    for model, loss in (Through(), "mse"), (nn.MLP([1, 1]), judged):
        model.compile("sgd", loss)
        with pytest.raises(TypeError, match=r"Write model\(x\)"):
            model.fit([1.0], [1.0], verbose=0)
    with tn.tf.GradientTape(), pytest.raises(TypeError, match=r"Write model\(x\)"):
        critic.predict(critic([[2.0]]))
    assert critic.predict(critic([[2.0]])).item() == 2  # just to look at


def test_the_huber_loss_curves_at_no_error():
    assert tn.hessian(lambda out: nn.Huber()([1.0], out))(np.array([1.0])).item() == 1
