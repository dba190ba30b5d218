import math
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import tinygrad_nn as tn
from tinygrad_nn import Tensor, grad

X = np.array([0.5, -1.0, 2.0])
cube = tn.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(
    ("f", "derivatives"),
    [
        (np.sin, [math.cos(2), -math.sin(2), -math.cos(2), math.sin(2), math.cos(2)]),
        (np.log, [1 / 2, -1 / 4, 2 / 8, -6 / 16, 24 / 32]),
        (cube, [12, 12, 6, 0, 0]),
    ],
)
def test_any_order(f, derivatives):
    for expected in derivatives:
        f = grad(f)
        assert f(2) == pytest.approx(expected)


def test_nested_derivatives_are_not_confused():
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(1.0) == 1
    assert grad(lambda x: grad(lambda y: x * y)(2.0))(3.0) == 1
    assert grad(lambda x: tn.jvp(lambda y: x * y * y, (x,), (x,))[1])(2.0) == 24  # (2x³)′


def test_gradients_have_the_form_of_the_arguments():
    Pair = namedtuple("Pair", "a b")
    params = {"pair": Pair(2, X), "unused": [np.float32([1, 1])]}
    value, g = tn.value_and_grad(lambda p: p["pair"].a * p["pair"].b.sum())(params)
    assert (value, g["pair"].a) == (3, 1.5)
    assert_array_equal(g["pair"].b, [2, 2, 2])
    assert_array_equal(g["unused"][0], np.float32([0, 0]), strict=True)
    assert grad(lambda x, y, *, z: x * y * z, argnums=(1, 0))(2.0, 3.0, z=5) == (10, 15)


def test_jacobian_hessian_and_jvp():
    A = np.arange(6.0).reshape(2, 3)
    expected = A * 3 * X**2
    assert_allclose(tn.jacobian(lambda x: A @ cube(x))(X), expected)
    assert_allclose(tn.jvp(lambda x: A @ cube(x), (X,), (X + 1,))[1], expected @ (X + 1))
    assert_allclose(tn.hessian(rosenbrock)(X), optimize.rosen_hess(X))
    assert_allclose(tn.jvp(grad(rosenbrock), (X,), (X,))[1], optimize.rosen_hess_prod(X, X))
    assert tn.jacobian(lambda a: a.T)(A).shape == (3, 2, 2, 3)
    assert tn.hessian(lambda x, y: x * x * y, (0, 1))(2.0, 3.0) == ((6, 4), (4, 0))
    third = tn.jacobian(tn.hessian(lambda x: cube(x).sum()))(X)
    assert_array_equal(np.einsum("iii->i", third), [6, 6, 6])


def test_jvp_pairs_dicts_by_key():
    primal, tangent = {"a": 2.0, "b": 3.0}, {"b": 0.0, "a": 1.0}
    assert tn.jvp(lambda p: [p["a"] * p["b"]], (primal,), (tangent,)) == ([6], [3])


def test_a_tracked_argument_gives_a_tracked_gradient_and_no_grad_is_written():
    w, other = Tensor(2.0), Tensor(5.0)
    slope = grad(lambda x: other * x**3)(w)
    assert w.grad is None and other.grad is None
    slope.backward()
    assert (w.grad, other.grad) == (60, 12)


def test_transforms_work_under_no_grad_and_with_in_place_operators():
    def f(x):
        x *= 2
        return x * x

    with tn.no_grad():
        assert grad(grad(f))(1.0) == 8


@pytest.mark.parametrize("options", [{}, {"method": "trust-exact", "hess": tn.hessian(rosenbrock)}])
def test_scipy_minimize(options):
    result = optimize.minimize(tn.value_and_grad(rosenbrock), np.zeros(3), jac=True, **options)
    assert_allclose(result.x, 1, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: grad(np.sin)(X), "single number"),
        (lambda: grad(lambda x: None)(X), "return"),
        (lambda: grad(np.sin, argnums=1)(1.0), "argnums"),
        (lambda: tn.jvp(np.sin, (X,), (X[:2],)), "shapes"),
    ],
)
def test_misuse_is_explained(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()
