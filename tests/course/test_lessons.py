"""Each lesson's example shows what it says it shows."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from tinygrad_nn import diagnose

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    yield lambda name: (runpy.run_path(str(EXAMPLES / f"{name}.py")), capsys.readouterr().out)
    plt.close("all")


def test_linear_layers_are_no_better_than_a_line(run):
    names, _ = run("linear_layers")
    deep, line = (diagnose.error(names[m], names["x"], names["y"]) for m in ("linear", "line"))
    assert deep == pytest.approx(line, rel=1e-3)
    assert names["gap"] < 1e-5


def test_adam_gives_the_flat_direction_the_higher_rate(run):
    names, _ = run("adam")
    assert names["rates"][1] > 10 * names["rates"][0]


def test_the_penalty_cures_high_variance(run):
    _, output = run("regularisation")
    assert output.index("High variance") < output.index("L2(0.1)") < output.index("Neither")


def test_the_best_lambda_is_at_neither_end(run):
    assert 0 < run("choose_lambda")[0]["curve"].best < 10


def test_more_data_helps_only_the_wide_network(run):
    _, output = run("learning_curves")
    assert output.index("is unlikely") < output.index("layer of 25") < output.index("is likely")


def test_units_that_start_equal_stay_equal(run):
    _, output = run("zero_initialisation")
    assert output.index("Distinct units: 1") < output.index("Distinct units: 4")
