import pickle
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.support.nested import leaves

normal = np.random.default_rng(0).normal


def two_layers(W1, b1, W2, b2, X, y):
    h = np.tanh(X @ W1 + b1)
    error = h @ W2 + b2 - y
    return np.mean(error**2)


def classifier(params, X, labels):
    h = tn.relu(X @ params["W1"] + params["b1"])
    return -tn.log_softmax(h @ params["W2"])[np.arange(8), labels].mean()


cube = tn.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * np.mean(x[None], axis=0) ** 2)
SHAPES = [(3, 4), (4,), (4, 1), (1,), (8, 3), (8, 1)]
MATRIX = normal(size=(3, 3))

# A function, and how to draw its arguments.
EXPORTS = [
    (tn.value_and_grad(two_layers, (0, 1, 2, 3)), lambda: [normal(size=s) for s in SHAPES]),
    (
        tn.value_and_grad(classifier),
        lambda: [
            {"W1": normal(size=(3, 4)), "b1": normal(size=4), "W2": normal(size=(4, 3))},
            normal(size=(8, 3)),
            normal(size=(8, 3)).argmax(axis=1),
        ],
    ),
    (tn.hessian(lambda x: np.sum(cube(x) @ MATRIX * x)), lambda: [normal(size=3)]),
    (
        tn.grad(lambda x, y: (-x) ** 2 - (x - y) / (y * -2) + 2**-x, (0, 1)),
        lambda: [normal(), normal()],
    ),
    *(
        (tn.value_and_grad(lambda x, f=f: np.sum(np.sin(f(x)))), lambda: [normal(size=(3, 3))])
        for f in [
            lambda x: np.sort(x, axis=0) * MATRIX,
            lambda x: np.linalg.solve(x, MATRIX) + np.linalg.inv(x) * np.linalg.det(x),
            lambda x: np.einsum("ij,jk->ik", x, x).cumsum(axis=1),
            lambda x: np.concatenate([x, x[::-1, 1:].T]).reshape(3, 5, order="F") * np.arange(5),
            lambda x: np.pad(x, 1, constant_values=2) + np.tile(x, 2).max(),
            lambda x: tn.gelu(x) + tn.softplus(x) + tn.logsumexp(x, 0) + x.std() + x.prod(),
            lambda x: np.clip(x, -0.5, 0.5) + np.maximum(x, 0) + np.triu(x) + np.linalg.norm(x),
        ]
    ),
]


def test_the_source_runs_by_itself_and_agrees_with_the_engine(tmp_path):
    programs = [tn.trace(f, *draw()) for f, draw in EXPORTS]
    fresh = [draw() for _, draw in EXPORTS]
    jobs = [(p.source, p.name, args) for p, args in zip(programs, fresh, strict=True)]
    script = """
import pickle, sys
results = []
for source, name, args in pickle.load(sys.stdin.buffer):
    exec(source, names := {})
    results.append(names[name](*args))
assert "tinygrad_nn" not in sys.modules
pickle.dump(results, sys.stdout.buffer)
"""
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps(jobs), cwd=tmp_path
    )
    for (f, _), program, args, alone in zip(
        EXPORTS, programs, fresh, pickle.loads(output), strict=True
    ):
        for wanted, *got in zip(*map(leaves, [f(*args), program(*args), alone]), strict=True):
            np.testing.assert_allclose(got, [wanted, wanted], 1e-9, 1e-12)


def test_it_reads_like_a_derivation():
    f, draw = EXPORTS[0]
    source = tn.trace(f, *draw()).source
    assert len([line for line in source.splitlines() if line]) <= 15
    for line in ["(W1, b1, W2, b2, X, y):", "h = np.tanh(X @ W1 + b1)", "dW2 = h.T @ derror"]:
        assert line in source
    assert "reshape" not in source and "broadcast" not in source


def test_float32_stays_float32():
    arguments = [normal(size=shape).astype(np.float32) for shape in SHAPES]
    results = tn.trace(EXPORTS[0][0], *arguments)(*arguments)
    assert {x.dtype for x in leaves(results)} == {np.dtype(np.float32)}


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "branch"),
        (lambda x: x * float(x[0]), "plain number"),
        (lambda x: x * x[0].item(), "plain number"),
        (lambda x: x[x > 0], "depends on values"),
        (lambda x: np.unique(x), "cannot be traced"),
        (lambda x: np.where(x > 0), "cannot be traced"),
        (lambda x: nn.Dropout(0.5)(x, training=True), "training=False"),
        (lambda x: nn.BatchNormalization()(x[:, None], training=True), "training=False"),
    ],
)
def test_what_depends_on_values_is_refused(f, message):
    with pytest.raises(tn.TraceError, match=message):
        tn.trace(f, np.ones(3))


def test_other_arguments_are_refused():
    program = tn.trace(lambda x, rows: x[rows], np.ones(3), np.array([0, 1]))
    for wrong in [(np.ones(4), np.array([0, 1])), (np.ones(3),), (np.ones(3), np.array([0.5, 1]))]:
        with pytest.raises(tn.TraceError):
            program(*wrong)


def test_an_export_is_frozen_and_its_results_are_fresh():
    w, x = tn.Tensor([1.0, 2.0]), np.ones(2)
    program = tn.trace(lambda x: (x * w, x), x)
    w.data[:] = 0
    product, same = program(x)
    assert product.tolist() == [1, 2] and not np.shares_memory(same, x) and w.grad is None


def test_a_model_can_be_exported():
    model, x = nn.MLP([3, 4, 2], output_activation="softmax"), normal(size=(5, 3))
    np.testing.assert_allclose(tn.trace(model, x)(x), model.predict(x), rtol=1e-6)


@pytest.mark.parametrize("key", ["np", "lambda", "a b", "权重", "ﬁ", "1", "x']\nimport os #", ""])
def test_names_stay_text(key):
    def f(np_, t1):
        return (np_[key] * np_["fi"] * t1).exp()

    arguments = {key: 0.5, "fi": 2.0}, 3.0
    assert tn.trace(tn.grad(f), *arguments)(*arguments) == pytest.approx(tn.grad(f)(*arguments))
