import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor, dispatch
from tinygrad_nn.autograd.ops import neural
from tinygrad_nn.viz.explain.steps import forward_rows


def rows(step):
    return {row.label: row.text for row in step.rows()}


def formulas(loss):
    return [step.rule.formula for step in tn.explain(loss).steps]


def test_paths_add_up_before_a_gradient_is_passed_on():
    x = Tensor(3.0, name="x")
    u = 2 * x
    explanation = tn.explain(u * u + u, names={"u": u})
    into_u = [step for step in explanation.steps if step.input.name == "u"]
    assert [step.contribution for step in into_u] == [1, 6, 6]
    assert [step.total for step in into_u] == [1, 7, 13]
    assert [step.paths_left for step in into_u] == [2, 1, 0]
    assert "7 + 6" in rows(into_u[2])["running sum"]
    assert "u.grad waits for 2 more paths" in str(explanation)
    assert rows(explanation.steps[-1])["in numbers"] == "13 * 2"
    assert x.grad is None and u.grad is None


def test_earlier_paths_are_named():
    x = Tensor(np.ones((3, 3)), name="x")
    a, b = np.sin(x), np.cos(x)
    last = tn.explain(np.sum(a + b), names=locals()).steps[-1]
    assert last.node.name == "a" and rows(last)["earlier paths"].startswith("through b:")
    many = tn.explain(sum(np.sum(x * k) for k in range(7))).steps[-1]
    assert "and 2 more:" in rows(many)["earlier paths"]


def test_large_arrays_show_their_shapes():
    W = Tensor(np.ones((9, 7)), name="W")
    shown = rows(tn.explain(np.sum(np.ones((8, 9)) @ W)).steps[-1])
    for label, shape in {"upstream": (8, 7), "where": (8, 9), "contribution": (9, 7)}.items():
        assert f"shape {shape}" in shown[label]


def test_a_slash_in_a_users_name_stays():
    assert formulas(Tensor(2.0, name="km/h") ** 3) == ["loss.grad * 3 * (km/h)**2"]


def gives(working, result):
    """Whether a reader who types in `working` gets `result`, to the digits that it shows."""
    value = eval(working, {**vars(np), **vars(neural)})
    digits = len(result.partition("e")[0].replace(".", "").lstrip("-0"))
    return float(f"{value:.{max(digits, 4)}g}") == float(result)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.tanh(x - 7),
        lambda x: (x + 1000) - 1000.987654,
        lambda x: tn.sigmoid(x + 11) * x,
        lambda x: np.exp2(x * 30) / np.sqrt(x),
        lambda x: np.sin(x) * 1000 - np.sin(x) * 999.99,
    ],
)
def test_the_working_gives_its_result_as_shown(f, dtype):
    for x in np.random.default_rng(0).uniform(0.5, 2, 10):
        explanation = tn.explain(f(Tensor(x, dtype=dtype)))
        forward = [forward_rows(vertex)[1] for vertex in explanation.vertices if vertex.inputs]
        for lines in [*forward, *(step.rows() for step in explanation.steps)]:
            shown = {row.label: row.text for row in lines}
            assert dtype == "float32" or "rounding" not in shown
            result = shown.get("rounding") or shown.get("result") or shown["contribution"]
            if "in numbers" in shown:
                assert gives(shown["in numbers"], result.split()[-1]), shown
            if "earlier paths" in shown:
                terms, total = (
                    line.partition("= ")[2] for line in shown["running sum"].split("\n")
                )
                assert gives(terms, total), shown


def test_a_result_that_float32_has_spoiled_is_pointed_out():
    lossy = tn.Op("lossy", lambda x: x, lambda g, out, x: g * (x + 1e8 - 1e8))
    shown = rows(tn.explain(lossy(Tensor(1.5, dtype="float32"))).steps[0])
    assert shown["contribution"] == "0" and shown["rounding"].split()[-1] == "1.5"


def test_the_text_shows_the_digits_that_cancel():
    assert "loss = x - 1000 = 0.4" in str(tn.explain(Tensor(1000.4, name="x") - 1000))
    assert "x = 1000.4" in str(tn.explain(Tensor(1000.4, name="x") - 1000))
    assert "= 1000.456 - 1000 = 0.456" in str(tn.explain(Tensor(1000.456) - 1000))


def test_a_broadcast_shows_the_digits_that_cancel():
    step = tn.explain(np.sum(Tensor(1.0) * np.array([1.23456, -1.23]))).steps[-1]
    assert rows(step)["rule gives"] == "[1.23456 -1.23]"
    assert rows(step)["contribution"] == "0.00456"


def test_a_broadcast_is_summed_away():
    b = Tensor([[1.0, 2.0]], name="b")
    total, product = tn.explain(np.sum(np.arange(24.0).reshape(3, 4, 2) * b)).steps
    assert (total.summed_axes, product.summed_axes) == ((), (0, 1))
    assert "from (1, 2) to (3, 4, 2)" in rows(product)["broadcast"]
    assert product.contribution.tolist() == [[132, 144]]


def test_formulas_read_like_the_rules():
    x = Tensor(-2.0, name="x")
    assert formulas(tn.sigmoid(x)) == ["loss.grad * loss * (1 - loss)"]
    assert formulas(tn.relu(x)) == ["where(x > 0, loss.grad, 0)"]
    assert formulas(tn.softplus(x)) == ["loss.grad * sigmoid(x)"]
    A, B = Tensor(np.ones((2, 3)), name="A"), Tensor(np.ones((3, 4)), name="B")
    assert formulas((A @ B).sum())[1:] == ["t1.grad @ B.T", "A.T @ t1.grad"]


def test_a_users_op_gets_a_formula():
    cube = tn.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    loss = cube(Tensor(-2.0, name="x"))
    with tn.no_grad():
        (step,) = tn.explain(loss).steps
    assert step.title == "loss = cube(x), back to x"
    assert step.rule.formula == "loss.grad * 3 * x**2"
    assert step.rule.with_numbers == "1 * 3 * (-2)**2"


def test_a_rule_that_branches_shows_the_branch_that_it_took():
    leaky = tn.Op("leaky", lambda x: max(x, x / 10), lambda g, out, x: g if 2 * x > 0 else g / 10)
    assert formulas(leaky(Tensor(1.0))) == ["loss.grad"]
    assert formulas(leaky(Tensor(-1.0))) == ["loss.grad / 10"]


def masked_in_place(g, out, x):
    g = g.copy()
    g[x < 0] = 0
    return g


def endless(g, out, x):
    for _ in range(200):
        g = (g + g) / 2
    return g


@pytest.mark.parametrize(
    "rule, expected",
    [
        (masked_in_place, [0, 1]),
        (lambda g, out, x: g * np.array([math.exp(v) for v in x]), [math.exp(-1), math.exp(2)]),
        (endless, [1, 1]),
    ],
)
def test_a_rule_with_no_formula_is_named_and_keeps_its_numbers(rule, expected):
    step = tn.explain(tn.Op("odd", lambda x: x, rule)(Tensor([-1.0, 2.0], name="x")).sum()).steps[1]
    assert step.rule.formula == "odd.rules[0](t1.grad, t1, x)"
    assert step.total.tolist() == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_cancelled_infinity_is_pointed_out():
    x = Tensor(1000.0, name="x")
    steps = tn.explain(np.where(x <= 0, np.exp(x), 1 + x)).steps
    assert [step.node.source.op.name for step in steps if "0 * inf" in rows(step)] == ["exp"]
    assert steps[-1].total == 1


class Named(np.ndarray):
    """An array that can carry a `.grad`, for running a printed formula."""


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: a / b - a**b + (a - b) ** 2 + (-2) ** np.ones(3) * a,
        lambda a, b: np.sqrt(a) * np.log(b) + np.tanh(a) * np.arctan2(a, b) + abs(-a),
        lambda a, b: np.maximum(a, b) + np.where(a > 1, a, b) + np.clip(a, 1, 1.2),
        lambda a, b: a.max(axis=1, keepdims=True) * a.mean(axis=0) + a.sum(axis=1)[:, None],
        lambda a, b: tn.softmax(a) * tn.log_softmax(a * b) + tn.logsumexp(a),
        lambda a, b: (
            neural.softmax_cross_entropy(a, a * b) + neural.sigmoid_cross_entropy(a, b).sum()
        ),
        lambda a, b: (a @ b) @ a + np.einsum("ij,j->j", a, b) + np.cumsum(b),
        lambda a, b: np.concatenate([a.T.reshape(-1), b[[0, 0, 2]], a[1, ::2]]),
        lambda a, b: np.linalg.solve(a @ a.T + np.eye(2), b[:2]) * np.linalg.det(a[:, :2]),
    ],
)
def test_printed_formulas_compute_the_gradient(f):
    generator = np.random.default_rng(0)
    a, b = Tensor(generator.uniform(0.5, 2, (2, 3))), Tensor(generator.uniform(0.5, 2, 3))
    loss = np.sum(np.sin(f(a, b)))
    explanation = tn.explain(loss)
    loss.backward()
    for step in explanation.steps:
        scope = {**vars(np.linalg), **vars(np), **vars(dispatch), **vars(neural), "np": np}
        scope["concatenate"] = lambda *inputs, axis: np.concatenate(inputs, axis)
        scope["einsum"] = lambda *inputs, subscripts: np.einsum(subscripts, *inputs)
        scope |= {x.name: np.array(x.value).view(Named) for x in [step.node, *step.node.inputs]}
        scope |= step.node.source.options
        scope[step.node.name].grad = step.upstream
        np.testing.assert_allclose(eval(step.rule.formula, scope), step.raw, err_msg=step.title)
        if step.rule.with_numbers and np.ndim(step.raw) == 0 == np.ndim(step.upstream):
            assert eval(step.rule.with_numbers, scope) == pytest.approx(step.raw, rel=0.01)
        if not step.paths_left:
            np.testing.assert_allclose(step.total, step.input.source.grad)


def test_text_is_saved(tmp_path):
    explanation = tn.explain(Tensor(3.0, name="权重") * 2)
    text = explanation.save(tmp_path / "steps.txt").read_text(encoding="utf-8")
    assert "loss = 权重 * 2 = 6" in text and "权重.grad = 2" in text


def test_bad_requests_name_the_cause():
    with pytest.raises(TypeError, match="takes a Tensor"):
        tn.explain(1.0)
    with pytest.raises(ValueError, match="no graph"):
        tn.explain(Tensor(1.0, requires_grad=False))
    with pytest.raises(ValueError, match="single number"):
        tn.explain(Tensor([1.0, 2.0]) * 2)
    with pytest.raises(ValueError, match="1,200 tensors"):
        tn.explain(sum(Tensor(1.0) for _ in range(600)))
