"""The engine that docs/from-micrograd.md builds agrees with ours and with finite differences."""

import ast
import contextlib
import operator
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_nn as tn

PAGE = Path(__file__).parents[2] / "docs" / "from-micrograd.md"
TEXT = PAGE.read_text(encoding="utf-8")
_, *STEPS = re.findall(r"^```python\n(.*?)^```", TEXT, re.S | re.M)

SHAPES = [(), (1,), (3,), (2, 1), (1, 3), (2, 3), (3, 3), (3, 2), (4, 1, 3), (4, 2, 1)]
MOVES = [  # each is smooth everywhere, and keeps its result of modest size
    operator.add,
    operator.sub,
    lambda a, b: np.tanh(a * b),
    lambda a, b: a / (1 + np.square(b)),
    lambda a, b: np.tanh(a @ b / 3) if min(a.value.ndim, b.value.ndim) > 1 else a - 2 * b,
    lambda a, b: np.log(2 + np.tanh(a)) - np.mean(b),
    lambda a, b: 1 / np.exp(np.tanh(a)) + np.sum(b) / 10,
    lambda a, b: (1 - a) * np.array([0.5, -1, 2]),
    lambda a, b: np.array([[0.5, -1], [1, 0.3]]) @ a if a.value.ndim > 1 else np.ones(3) - a,
]


@pytest.fixture(scope="module")
def engine():
    names = {}
    exec("\n".join(STEPS), names)
    return SimpleNamespace(**names)


def random_expression(seed, leaves):
    """Later moves draw on all earlier results, so that nodes are shared."""
    rng, nodes = np.random.default_rng(seed), list(leaves)
    while len(nodes) < len(leaves) + 12:
        a, b = (nodes[i] for i in rng.integers(len(nodes), size=2))
        with contextlib.suppress(ValueError):  # the shapes do not fit
            nodes.append(MOVES[rng.integers(len(MOVES))](a, b))
    return sum(np.sum(node * rng.normal(size=node.value.shape)) for node in nodes)


def random_values(seed):
    rng = np.random.default_rng([seed, 1])
    return [rng.normal(size=SHAPES[i]) for i in rng.integers(len(SHAPES), size=4)]


@pytest.mark.filterwarnings("ignore:.*To pair them entry by entry")
@pytest.mark.parametrize("seed", range(30))
def test_gradients_match_ours_and_finite_differences(engine, seed):
    values = random_values(seed)
    nodes, tensors = [engine.Node(x) for x in values], [tn.Tensor(x) for x in values]
    loss, our_loss = random_expression(seed, nodes), random_expression(seed, tensors)
    engine.backward(loss)
    our_loss.backward()
    assert loss.value == pytest.approx(our_loss.item())

    rng = np.random.default_rng(seed)
    for node, tensor in zip(nodes, tensors, strict=True):
        np.testing.assert_allclose(node.grad, tensor.grad, rtol=1e-9, atol=1e-12, strict=True)
        direction, nudged = rng.normal(size=tensor.shape), []
        for step in (1e-6, -1e-6):
            moved = [engine.Node(x.value + step * direction) if x is node else x for x in nodes]
            nudged.append(random_expression(seed, moved).value)
        slope = (nudged[0] - nudged[1]) / 2e-6
        assert np.sum(node.grad * direction) == pytest.approx(slope, rel=1e-5, abs=1e-6)


def test_the_random_expressions_use_every_rule(engine):
    losses = [random_expression(s, list(map(engine.Node, random_values(s)))) for s in range(30)]
    used = {node.op for loss in losses for node in engine.topological_order(loss)}
    assert used == {None, *engine.RULES}


@pytest.mark.parametrize(
    "call", [lambda x: np.sum(x, axis=0), np.add.reduce, np.sin, lambda x: x @ np.ones(2)]
)
def test_what_the_engine_lacks_raises(engine, call):
    with pytest.raises((TypeError, KeyError, ValueError)):
        engine.backward(np.sum(call(engine.Node(np.eye(2)))))


def test_the_engine_has_about_sixty_lines():
    latest = {}
    for node in ast.parse("\n".join(STEPS)).body:
        name = getattr(node, "name", None) or ast.unparse(node)
        if hasattr(node, "name") or name.startswith(("import", "RULES", "SERIALS")):
            latest[name] = node.end_lineno - node.lineno + 1
    assert 50 <= sum(latest.values()) <= 65


def test_each_idea_lives_where_the_page_says():
    places = re.findall(r"\]\((\S+\.py)\): ([^|]+)", TEXT)
    assert places
    for path, names in places:
        source = (PAGE.parent / path).read_text(encoding="utf-8")
        for name in re.findall(r"`(\w+)`", names):
            assert re.search(rf"(def|class) {name}\b", source), (path, name)
