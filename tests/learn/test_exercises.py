"""The exercises run blank and solved, and their checks name each typical slip."""

import ast
import json
import re
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
NOTEBOOK = (EXAMPLES / "exercises.ipynb").read_text(encoding="utf-8")
SOLUTIONS = (EXAMPLES / "exercises_solutions.py").read_text(encoding="utf-8")
SETUP, *CELLS = [
    "".join(cell["source"]) for cell in json.loads(NOTEBOOK)["cells"] if cell["cell_type"] == "code"
]
EXERCISES = {re.search(r"^check_(\w+)", cell, re.M)[1]: cell for cell in CELLS}


def functions(source):
    nodes = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    return {
        node.name: "\n".join(source.splitlines()[node.lineno - 1 : node.end_lineno])
        for node in nodes
    }


def solved(cell):
    for name, with_blanks in functions(cell).items():
        cell = cell.replace(with_blanks, functions(SOLUTIONS)[name])
    return cell


@pytest.fixture
def verdict(capsys):
    def of_solution_with(exercise, old, new):
        cell, names = solved(EXERCISES[exercise]), {}
        assert old in cell
        exec(SETUP, names)
        exec(cell.replace(old, new), names)
        return capsys.readouterr().out

    return of_solution_with


def test_the_notebook_runs_alone_blank_and_then_solved(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.reads(NOTEBOOK, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells), "Clear the notebook's outputs."
    mistyped = solved(EXERCISES["rule"]).replace("g * out", "g * output")
    notebook.cells += map(nbformat.v4.new_code_cell, [*map(solved, CELLS), mistyped])

    nbclient.execute(notebook, cwd=tmp_path, timeout=60)

    outputs = [cell.outputs for cell in notebook.cells if cell.get("outputs")]
    *printed, error = ["".join(output.text for output in each) for each in outputs]
    assert [re.match(r"[\w ]+", x)[0] for x in printed] == ["Not done yet"] * 7 + ["Right"] * 7
    assert "return g * output * (1 - out)\nNameError" in error


@pytest.mark.parametrize("exercise", EXERCISES)
def test_a_solution_only_fills_the_blanks(exercise):
    cell = EXERCISES[exercise]
    assert re.fullmatch(".+".join(map(re.escape, cell.split("blank()"))), solved(cell))


@pytest.mark.parametrize("exercise", EXERCISES)
def test_any_one_blank_left_is_not_done_yet(exercise, verdict):
    pairs = zip(
        EXERCISES[exercise].splitlines(), solved(EXERCISES[exercise]).splitlines(), strict=True
    )
    verdicts = [verdict(exercise, filled, line) for line, filled in pairs if line != filled]
    assert verdicts and all(x.startswith("Not done yet") for x in verdicts)


PENALTY = "lam * np.column_stack([np.zeros(len(Theta)), Theta[:, 1:]])"
CORRECTIONS = "m / (1 - beta1**t)\n    v_hat = v / (1 - beta2**t)"
CHILDREN = "(len(left) * entropy(left) + len(right) * entropy(right)) / len(y)"

# For each exercise: a piece of the solution, what a learner writes instead, and the slip's name.
SLIPS = {
    "rule": [
        ("g * out", "out", "forgot g"),
        ("g * out", "g + out", "chain rule multiplies"),
        ("g * out * (1 - out)", "g * out - out**2", "chain rule multiplies"),
        ("out * (1 - out)", "x * (1 - x)", "mixed up"),
        ("out * (1 - out)", "tn.sigmoid(out) * (1 - tn.sigmoid(out))", "mixed up"),
        ("1 - out", "out - 1", "sign"),
        ("1 - out", "1 - out**2", "should be"),
        ("return ", "", "returns nothing"),
    ],
    "unbroadcast": [
        ("g.sum(axis=0)", "g", "sum is missing"),
        ("g.sum(axis=0)", "g[0]", "sum is missing"),
        ("g.sum(axis=axis, keepdims=True)", "g", "sum is missing"),
        (", keepdims=True", "", "use keepdims"),
        ("axis=0", "axis=0, keepdims=True", "needs no keepdims"),
        ("axis=0", "axis=-1", "wrong axis"),
        ("axis=0", "", "wrong axis"),
        ("axis=axis", "axis=0", "wrong axis"),
        ("axis=axis", "axis=1", "wrong axis"),
        ("sum(axis=0", "mean(axis=0", "take a mean"),
        ("sum(axis=axis", "mean(axis=axis", "take a mean"),
    ],
    "walk": [
        ("grads[x] + share", "share", "overwrite"),
        ("reversed(order)", "order", "Wrong order"),
        ("g = grads[node]", "g = 1.0", "forgot g"),
        ("g = grads[node]", "g = grads[loss]", "forgot g"),
        ("g = grads[node]", "g = grads[x]", "Nothing reaches"),
        ("g = grads[node]", "g = node.grad", "not node.grad"),
        ("grads[x] + share", "grads[x] * share", "Nothing reaches"),
        ("= 1.0", "= 0.0", "d(loss)/d(loss)"),
        ("= 1.0", "= loss", "d(loss)/d(loss)"),
        ("g = grads[node]", "g = node", "not a node"),
        ("reversed(order)", "order.reverse()", "TypeError"),
    ],
    "deltas": [
        ("a - Y", "Y - a", "sign"),
        ("a - Y", "(a - Y) * a * (1 - a)", "needs no slope"),
        ("a - Y", "(a - Y) / len(a)", "Leave the 1/m"),
        ("delta_next @ Theta", "Theta.T @ delta_next", "each shape"),
        ("arriving * a * (1 - a)", "arriving", "forgot the slope"),
        ("* a * (1 - a)", "* tn.sigmoid(a) * (1 - tn.sigmoid(a))", "sigmoid twice"),
        ("delta[:, 1:]", "delta", "bias unit has no delta"),
        ("delta[:, 1:]", "delta[:, :-1]", "last column"),
        ("delta[:, 1:]", "delta[1:]", "shape"),
        ("(total + penalty) / m", "total + penalty", "1/m is missing"),
        ("(total + penalty) / m", "total / m + penalty", "missing from the penalty"),
        ("(total + penalty) / m", "total / m", "penalty is missing"),
        (PENALTY, "lam * Theta", "regularise the bias"),
        (PENALTY, "lam * Theta; penalty[0] = 0", "first row"),
        (PENALTY, "Theta; penalty[:, 0] = 0; penalty = lam * penalty", "changed an array"),
        ("lam * np", "lam / m * np", "by m twice"),
        ("lam * np", "lam / 2 * np", "half its size"),
        ("lam * np", "np", "lam is 0"),
    ],
    "softmax": [
        ("z - z.max(axis=1, keepdims=True)", "z", "Overflow"),
        ("z.max(", "z.min(", "Overflow"),
        ("z.max(", "z.mean(", "Overflow"),
        ("z.max(axis=1, keepdims=True)", "z.max()", "Underflow"),
        ("z.max(axis=1, keepdims=True)", "z.max(axis=1)", "keepdims"),
        ("e.sum(axis=1, keepdims=True)", "e.sum(axis=1)", "keepdims"),
        ("e.sum(axis=1, keepdims=True)", "e.sum()", "give an axis"),
        ("axis=1", "axis=0", "Wrong axis"),
        ("e / e.sum(axis=1, keepdims=True)", "e", "Divide by its sum"),
    ],
    "adam": [
        (CORRECTIONS, "m\n    v_hat = v", "There is no bias correction"),
        ("m / (1 - beta1**t)", "m", "m has no bias correction"),
        ("v / (1 - beta2**t)", "v", "v has no bias correction"),
        ("beta2**t", "beta2", "power t"),
        ("beta1**t", "beta1 * t", "power t"),
        ("g**2", "g", "square the gradient"),
        ("np.sqrt(v_hat)", "v_hat", "square root"),
        (" + eps", "", "Add eps"),
        ("w - lr", "w + lr", "climb"),
        ("w - lr", "-lr", "old w"),
        ("lr * m_hat", "m_hat", "learning rate"),
        ("beta1 * m + ", "", "m forgets"),
        ("(1 - beta1) * g", "g", "needs a weight"),
        ("beta1 * m + (1 - beta1) * g", "(1 - beta1) * m + beta1 * g", "swapped"),
        ("beta2 * v + (1 - beta2)", "beta1 * v + (1 - beta1)", "use beta2"),
        ("w, m, v\n", "w, m_hat, v_hat\n", "before the bias correction"),
    ],
    "information_gain": [
        (CHILDREN, "entropy(left) + entropy(right)", "unweighted"),
        (CHILDREN, "(entropy(left) + entropy(right)) / 2", "unweighted"),
        ("(left) + len(right) * entropy(right)", "(right) + len(right) * entropy(left)", "swapped"),
        (" / len(y)", "", "counts"),
        ("entropy(y) - remaining", "remaining", "entropy that remains"),
        ("entropy(y) - remaining", "remaining - entropy(y)", "sign"),
        ("log2", "log", "natural logarithm"),
        ("p in (0, 1)", "p == 0", "logarithm of 0"),
        ("p in (0, 1)", "p == 1", "logarithm of 0"),
        ("p in (0, 1)", "p == 0 or 1", "mixed labels"),
    ],
}


@pytest.mark.parametrize(
    "exercise, old, new, slip", [(name, *case) for name in EXERCISES for case in SLIPS[name]]
)
def test_a_wrong_answer_has_its_slip_named(exercise, old, new, slip, verdict):
    printed = verdict(exercise, old, new)
    assert printed.startswith("Not quite") and slip in printed and printed.isascii()


@pytest.mark.parametrize(
    "exercise, old, new",
    [
        ("rule", "out * (1 - out)", "np.exp(-x) / (1 + np.exp(-x)) ** 2"),
        ("unbroadcast", "g.sum(axis=axis, keepdims=True)", "np.expand_dims(g.sum(axis), axis)"),
        ("walk", "reversed(order)", "order[::-1]"),
        ("walk", "= 1.0", "= 1"),
        ("deltas", PENALTY, "lam * Theta; penalty[:, 0] = 0"),
        ("softmax", "z.max(axis=1, keepdims=True)", "np.max(z, -1)[:, None]"),
        ("adam", "np.sqrt(v_hat) + eps", "np.sqrt(v_hat + eps)"),
        ("adam", "w = w - lr", "w -= lr"),
        ("information_gain", "p in (0, 1)", "len(set(y)) < 2"),
    ],
)
def test_another_right_answer_passes(exercise, old, new, verdict):
    assert verdict(exercise, old, new).startswith("Right!")
