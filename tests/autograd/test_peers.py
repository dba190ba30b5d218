"""The same expressions, here and in PyTorch and micrograd."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import Tensor, Value


def steps(torch):
    """Pairs of (ours, theirs), each making a 3 x 3 matrix from two others."""
    F = torch.nn.functional
    shared = [
        lambda m, a, b: a + b[0],
        lambda m, a, b: a[:, :1] - b,
        lambda m, a, b: a * b,
        lambda m, a, b: a / (1 + b**2),
        lambda m, a, b: (1 + abs(a)) ** m.tanh(b),
        lambda m, a, b: a @ b.T / 3,
        lambda m, a, b: m.sin(a) * m.cos(b),
        lambda m, a, b: m.exp(-(a**2)) + m.log1p(b**2),
        lambda m, a, b: m.sqrt(1 + a**2) - m.arctan(b),
        lambda m, a, b: m.logaddexp(a, b),
        lambda m, a, b: m.maximum(a, b) - m.minimum(a, b[1]),
        lambda m, a, b: m.where(a > 0.1, b, m.clip(a, -0.7, 0.3)),
        lambda m, a, b: m.amax(a, 0) + b * b.mean(1).reshape(3, 1) + a.sum() / 9,
        lambda m, a, b: m.cumsum(a, 1) * m.tanh(b).prod(0),
        lambda m, a, b: a[[2, 0, 0]] + m.roll(b, 1, 0),
        lambda m, a, b: m.concatenate([a, b])[1::2] + m.stack([a, b]).sum(0),
        lambda m, a, b: m.einsum("ij,kj,k->ik", a, m.tanh(b), m.tanh(b[0])),
        lambda m, a, b: m.tril(a) + m.diag(b[0]) + m.trace(b) / 3,
        lambda m, a, b: m.outer(a[0], b[1]) / (1 + m.linalg.norm(a)),
        lambda m, a, b: m.linalg.solve(m.tanh(a) + 4 * m.diag(a[0] * 0 + 1), b),
        lambda m, a, b: b * m.linalg.det(m.tanh(a)),
    ]
    pairs = [(lambda a, b, f=f: f(np, a, b), lambda a, b, f=f: f(torch, a, b)) for f in shared]
    unary = [(getattr(tn, name), getattr(F, name)) for name in ("relu", "elu", "gelu", "silu")]
    unary += [
        (tn.sigmoid, torch.sigmoid),
        (tn.softplus, lambda a: F.softplus(a, threshold=500)),
        (tn.softmax, lambda a: a.softmax(-1)),
        (lambda a: tn.log_softmax(a, 0), lambda a: a.log_softmax(0)),
        (lambda a: a - tn.logsumexp(a, 0), lambda a: a - a.logsumexp(0)),
        (lambda a: a * a.var(0, ddof=1), lambda a: a * a.var(0)),
        (np.sort, lambda a: a.sort(stable=True).values),
    ]
    return pairs + [(lambda a, b, f=f: f(a) + b, lambda a, b, g=g: g(a) + b) for f, g in unary]


def test_random_expressions_agree_with_pytorch():
    torch = pytest.importorskip("torch")
    choices = steps(torch)
    for seed in range(400):
        rng = np.random.default_rng(seed)
        arrays = rng.normal(size=(3, 3, 3))
        ours = [Tensor(x) for x in arrays]
        theirs = [torch.tensor(x, requires_grad=True) for x in arrays]
        for _ in range(8):
            i, j = rng.choice(len(ours), 2, replace=False)
            for pool, step in zip((ours, theirs), choices[rng.integers(len(choices))], strict=True):
                pool.append(step(pool[i], pool[j]))
        losses = [sum((x * x).mean() for x in pool) for pool in (ours, theirs)]
        for loss in losses:
            loss.backward()
        assert losses[0].item() == pytest.approx(losses[1].item(), rel=1e-10), seed
        for x, y in zip(ours[:3], theirs[:3], strict=True):
            assert_allclose(x.grad, y.grad.numpy(), rtol=1e-8, atol=1e-10, err_msg=f"seed {seed}")


# The next two expressions are from micrograd (Andrej Karpathy, MIT licence): its README and tests.
def readme_example(a, b):
    c = a + b
    d = a * b + b**3
    c += c + 1
    c += 1 + c + (-a)
    d += d * 2 + (b + a).relu()
    d += 3 * d + (b - a).relu()
    f = (c - d) ** 2
    g = f / 2.0
    g += 10.0 / f
    return g


def sanity_check(x):
    z = 2 * x + 2 + x
    q = z.relu() + z * x
    return (z * z).relu() + q + q * x


def test_micrograds_readme_gives_its_published_figures():
    a, b = Value(-4.0), Value(2.0)
    g = readme_example(a, b)
    g.backward()
    assert f"{g.data:.4f} {a.grad:.4f} {b.grad:.4f}" == "24.7041 138.8338 645.5773"


def test_micrograds_sanity_check():
    x = Value(-4.0)
    y = sanity_check(x)
    y.backward()
    # With z = 3x + 2 below zero, y = z² + z·x + z·x² = 3x³ + 14x² + 14x + 4.
    assert (y.data, x.grad) == (-192 + 224 - 56 + 4, 144 - 112 + 14)


def test_micrograds_own_network_trains_on_our_values(monkeypatch):
    their_nn = pytest.importorskip("micrograd.nn")

    def losses():
        their_nn.random.seed(0)
        model, history = their_nn.MLP(2, [4, 1]), []
        for _ in range(5):
            loss = sum((model([x, 1.0]) - x * x) ** 2 for x in (-1.0, 0.5, 2.0))
            model.zero_grad()
            loss.backward()
            for p in model.parameters():
                p.data -= 0.01 * p.grad
            history.append(loss.data)
        return history

    expected = losses()
    monkeypatch.setattr(their_nn, "Value", Value)
    assert_allclose(losses(), expected, rtol=1e-12)
