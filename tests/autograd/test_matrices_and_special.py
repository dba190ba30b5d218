"""Decompositions and special functions: against PyTorch, and where their formulas break down."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn
from tinygrad_nn.support.nested import leaves

RNG = np.random.default_rng(0)
SQUARE, TALL, PROBABILITIES = RNG.normal(size=(4, 4)), RNG.normal(size=(5, 3)), RNG.random(5)
ROTATION = np.linalg.qr(SQUARE)[0]
TWICE = ROTATION @ np.diag([1.0, 1.0, 2.0, 5.0]) @ ROTATION.T  # an eigenvalue repeats

# m is NumPy or PyTorch, and s its special functions. Squares hide the vectors' arbitrary signs.
BOTH = [
    (lambda m, s, a: m.linalg.slogdet(a)[1], SQUARE),
    (lambda m, s, a: m.linalg.cholesky(a @ a.T), SQUARE),
    (lambda m, s, a: [y**2 for y in m.linalg.eigh(a + a.T)], SQUARE),
    (lambda m, s, a: [y**2 for y in m.linalg.svd(a, full_matrices=False)], TALL),
    (lambda m, s, a: [y**2 for y in m.linalg.svd(a, full_matrices=False)], TALL.T),
    (lambda m, s, a: m.linalg.pinv(a), TALL),
    (lambda m, s, a: m.linalg.pinv(a[:3] @ a[:3].T @ a.T), TALL),
    (lambda m, s, a: m.linalg.pinv(a[:, :2] @ a[:2]), SQUARE),
    (lambda m, s, a: m.kron(a, a[:2]), TALL),
    (lambda m, s, a: m.linalg.cross(a[0], a[1]), TALL),
    (lambda m, s, a: m.cumprod(a, 1), np.array([[2.0, 0, 3, 4], [0, 2, 0, 3]])),
    (
        lambda m, s, a: m.nan_to_num(a, nan=1, posinf=2, neginf=3),
        np.array([np.nan, np.inf, 1, -np.inf]),
    ),
    (lambda m, s, a: [m.fmax(*a), m.fmin(*a)], TALL[:2]),
    (lambda m, s, a: [s.expit(a), s.logit(a), s.erf(a), s.gammaln(a), s.digamma(a)], PROBABILITIES),
    (lambda m, s, a: s.xlogy(*a), np.array([[0, 2.0], [3, 4]])),
]


@pytest.mark.parametrize("f, x", BOTH)
def test_gradients_are_pytorchs(f, x):
    torch = pytest.importorskip("torch")
    ours, theirs = Tensor(x), torch.tensor(x, requires_grad=True)
    for m, s, a in [(np, special, ours), (torch, torch.special, theirs)]:
        sum(m.sin(y).sum() for y in leaves(f(m, s, a))).backward()
    assert_allclose(ours.grad, theirs.grad, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", ["cholesky", "eigvalsh"])
def test_the_unread_triangle_has_no_gradient_and_pytorch_gives_the_symmetric_part(name):
    torch = pytest.importorskip("torch")
    theirs = torch.tensor(SQUARE @ SQUARE.T, requires_grad=True)
    getattr(torch.linalg, name)(theirs).sin().sum().backward()
    G = tn.grad(lambda a: np.sin(getattr(np.linalg, name)(a)).sum())(SQUARE @ SQUARE.T)
    assert not np.triu(G, 1).any()
    assert_allclose((G + G.T) / 2, theirs.grad)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "f, a",
    [
        (lambda a: np.log(np.linalg.eigh(a).eigenvalues).sum(), TWICE),
        (lambda a: np.linalg.eigh(a).eigenvectors[:, -1] ** 2, TWICE),
        (lambda a: np.linalg.svd(a).S.sum(), TWICE),
        (lambda a: np.linalg.svd(a).U[:, :2] ** 2, TWICE),
        (lambda a: np.linalg.svd(a).U[:, :3] ** 2, TALL),
        (lambda a: np.linalg.svd(a).Vh[-1] ** 2, SQUARE[:3]),
        (lambda a: np.linalg.svd(a, False).U[:, 0] ** 2, np.outer(TALL[:, 0], TALL[0])),
    ],
)
def test_repeated_values_do_no_harm_while_their_vectors_are_unused(f, a):
    assert tn.gradcheck(f, a)


@pytest.mark.parametrize(
    "f, a",
    [
        (lambda a: np.linalg.eigh(a)[1], TWICE),
        (lambda a: np.linalg.eigh(a)[1], np.eye(2)),
        (lambda a: np.linalg.svd(a)[2], TWICE),
        (lambda a: np.linalg.svd(a)[0], TALL),
        (lambda a: np.linalg.svd(a, False)[0], np.outer(TALL[:, 0], [1, 2])),
        (tn.grad(lambda a: np.sum(np.linalg.eigvalsh(a) ** 2)), TWICE),
    ],
)
def test_vectors_that_are_not_unique_give_nan_and_say_why(f, a):
    with pytest.warns(RuntimeWarning) as warnings:
        assert np.isnan(tn.grad(lambda a: np.sin(f(a)).sum())(a)).any()
    assert "not unique" in str(warnings[0].message)


@pytest.mark.parametrize("xp", [[1.0], [0, 1, 1, 2], [0, 0, 2, 2]])
def test_interp_at_ends_and_jumps(xp):
    x, fp = np.array([-np.inf, -1, 0, 0.5, 1, 2, 3, np.inf]), np.arange(len(xp)) ** 2 + 1
    assert_allclose(np.interp(Tensor(x), xp, fp).numpy(), np.interp(x, xp, fp))


@pytest.mark.filterwarnings("error")
def test_xlogy_is_zero_at_zero():
    value, slope = tn.value_and_grad(lambda y: special.xlogy([0, 2], y).sum())(np.array([0, 1.0]))
    assert value == 0 and slope.tolist() == [0, 2]


@pytest.mark.parametrize("f", [np.fmax, np.fmin])
def test_a_nan_is_passed_over_with_its_gradient(f):
    value, slope = tn.value_and_grad(lambda a: f(*a).sum())(np.array([[np.nan, 1], [3, np.nan]]))
    assert value == 4 and slope.tolist() == [[0, 1], [1, 0]]


def test_float32_stays_float32_beside_plain_numbers():
    x = Tensor([0.5, 2], dtype=np.float32)
    results = (
        special.xlogy(x, 2),
        special.xlogy(2, x),
        np.fmax(x, 1.0),
        np.linspace(0, x, 3),
        np.kron(2.0, x),
    )
    assert {y.dtype.name for y in results} == {"float32"}


def test_expit_counts_as_a_sigmoid():
    z = Tensor([[-200.0]])
    nn.BinaryCrossentropy()([[1.0]], special.expit(z)).backward()
    assert z.grad.item() == pytest.approx(-1)  # a clipped probability would give 0
