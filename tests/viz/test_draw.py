import errno
import shutil
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor
from tinygrad_nn.autograd import modes
from tinygrad_nn.viz import colors


def boxes(picture):
    return {box.title: box for box in picture.diagram.boxes}


def facts(box):
    return {row.label: row.text for row in box.rows}


def squared_error():
    w, b = Tensor(2.0, name="w"), Tensor(1.0, name="b")
    x = Tensor(-3.0, name="x", requires_grad=False)
    return w, (w * x + b) ** 2


def layered(depth):
    h = Tensor(np.ones((2, 3)), requires_grad=False)
    for index in range(depth):
        with modes.setting(modes.scope, ("net", f"layer{index}")):
            kernel = Tensor(np.eye(3), name=f"layer{index}/kernel")
            h = np.tanh(h @ kernel)
    return h.sum()


def test_cards_show_formulas_values_and_gradients():
    _, loss = squared_error()
    loss.backward()
    cards = boxes(tn.draw(loss))
    assert facts(cards["loss = t2**2"]) == {"value": "25", "grad": "1"}
    assert facts(cards["t1 = w * x"]) == {"value": "-6", "grad": "-10"}
    assert facts(cards["w"]) == {"value": "2", "grad": "30"}
    assert facts(cards["x"]) == {"value": "-3"}


def test_parameters_inputs_and_constants_look_different():
    cards = boxes(tn.draw(squared_error()[1]))
    assert len({cards[title].fill for title in ("w", "x", "2", "t1 = w * x")}) == 4
    assert (cards["w"].note, cards["x"].note) == ("parameter", "input")


def test_no_gradient_is_shown_before_backward():
    assert "grad" not in tn.draw(squared_error()[1]).source


def test_a_leaf_shows_the_value_that_the_graph_used():
    w, loss = squared_error()
    w.data = 100.0
    assert facts(boxes(tn.draw(loss))["w"])["value"] == "2"


def test_a_refilled_buffer_is_two_inputs():
    w, buffer = Tensor([1.0, 1.0]), np.array([1.0, 2.0])
    first = w * buffer + buffer
    buffer[:] = 5
    drawn = tn.draw(first * buffer).diagram.boxes
    assert [facts(box)["value"] for box in drawn if "input" in box.note] == ["[1 2]", "[5 5]"]


def test_a_large_array_has_a_heat_map(either_layout):
    small, row = (
        Tensor(np.ones((6, 6)), name="small"),
        Tensor([-2, -1, 0, 1, 2, np.nan, 0], name="row"),
    )
    wide = Tensor(np.outer(np.arange(100) - 49.5, np.ones(500)), name="wide")
    picture = tn.draw(small.sum() + row.sum() + wide.sum())
    maps = {name: box.rows[0].heat_map for name, box in boxes(picture).items()}
    below, above = colors.tint(colors.NEGATIVE, 0.5), colors.tint(colors.POSITIVE, 0.5)
    finite = [colors.NEGATIVE, below, colors.WHITE, above, colors.POSITIVE]
    assert maps["row"] == [[*finite, colors.NOT_FINITE, colors.WHITE]] and not maps["small"]
    assert len(maps["wide"]) == 8
    assert (maps["wide"][0], maps["wide"][-1]) == ([colors.NEGATIVE] * 12, [colors.POSITIVE] * 12)
    assert f'fill="{above}"' in picture.svg()


def test_a_graph_of_many_large_arrays_stays_a_small_file():
    y = Tensor(np.ones((20, 20)))
    for _ in range(150):
        y = np.sin(y)
    assert len(tn.draw(y).svg()) < 500_000


def test_small_arrays_are_whole_and_large_ones_summarised():
    small, large = Tensor([[1, 2], [3, 4]], name="s"), Tensor(np.arange(101), name="l")
    cards = boxes(tn.draw(small.sum() + large.sum()))
    assert facts(cards["s"])["value"] == "[[1 2]\n [3 4]]"
    assert facts(cards["l"])["value"] == f"from 0 to 100\nmean 50, std {np.sqrt(850):.4g}"
    assert "(101,)" in cards["l"].note


@pytest.mark.filterwarnings("ignore:A gradient is not finite")
def test_larger_gradients_are_darker():
    a, b, c, d, e = (Tensor(0.0, name=name) for name in "abcde")
    loss = 0 * a + 1e-6 * b - 1e-2 * c + 50 * d + np.sqrt(e)
    loss.backward()
    cards = boxes(tn.draw(loss))
    blues = [int(cards[name].rows[1].fill[-2:], 16) for name in "abcd"]
    assert blues == sorted(set(blues), reverse=True)
    assert cards["e"].rows[1].fill == colors.NOT_FINITE


def test_names_come_from_a_dict_and_never_clash():
    w, twin, x = Tensor(1.0, name="t1"), Tensor(2.0, name="t1"), np.array(3.0)
    z = w * x
    titles = list(boxes(tn.draw(z * twin + 1, names={"z": z, "_": z, "x": x})))
    assert titles == ["t1", "x", "z = t1 * x", "t1#2", "t2 = z * t1#2", "1", "loss = t2 + 1"]


def test_names_appear_as_typed(svg_texts, awkward_names):
    total = 0
    for name in awkward_names:
        with modes.setting(modes.scope, (name,)):
            total = total + Tensor(1.0, name=name)
    picture = tn.draw(total)
    texts = svg_texts(picture)
    for name in awkward_names:
        assert texts.count(name) == 2  # the card and the cluster
        assert name in str(picture)


def test_control_characters_are_spelled_out(svg_texts):
    assert r"a\x00\nb" in svg_texts(tn.draw(Tensor(1.0, name="a\0\nb")))


def test_layers_are_clusters_that_fold():
    loss = layered(2)
    loss.backward()
    assert tn.draw(loss).source.count("subgraph cluster") == 3
    one = boxes(tn.draw(loss, fold="layer0"))
    assert "kernel.grad" in facts(one["layer0"]) and "layer1/kernel" in one
    folded = tn.draw(loss, fold=True).diagram
    titles = [box.title for box in folded.boxes]
    links = {(titles[arrow.tail], titles[arrow.head]) for arrow in folded.arrows}
    assert links == {("x", "layer0"), ("layer0", "layer1"), ("layer1", titles[-1])}
    assert len(tn.draw(loss, fold=["net", "layer1"]).diagram.boxes) == 3
    with pytest.raises(ValueError, match="Did you mean 'layer1'"):
        tn.draw(loss, fold="layr1")


def test_a_wide_picture_runs_downwards():
    assert tn.draw(squared_error()[1]).diagram.direction == "right"
    assert tn.draw(layered(5)).diagram.direction == "down"


def test_a_large_graph_folds_by_itself():
    assert len(tn.draw(layered(20)).diagram.boxes) == 22
    assert len(tn.draw(layered(20), fold=False).diagram.boxes) == 62


def test_a_huge_graph_is_cut_with_a_note(svg_texts):
    y = Tensor(1.0)
    for _ in range(20_000):
        y = np.sin(y)
    picture = tn.draw(y, max_nodes=30)
    assert len(picture.diagram.boxes) == 30
    assert "Cut at max_nodes=30: 19,971 earlier ops are not drawn." in svg_texts(picture)


def test_a_weight_reused_in_a_long_loop_gets_the_quick_layout(svg_texts):
    y = w = Tensor(1.0, name="w")
    for _ in range(150):
        y = y * w
    assert tn.draw(y).diagram.is_tangled and not tn.draw(layered(20), fold=False).diagram.is_tangled
    assert "loss = t149 * w" in svg_texts(tn.draw(y))


@pytest.mark.parametrize("value", [np.zeros((0, 3)), np.ones((2, 1, 2)), [np.nan, np.inf], 1e308])
def test_odd_values_are_drawn(value, svg_texts):
    x = Tensor(value, name="x")
    loss = np.where(x > 0, x, 0).sum()
    loss.backward()
    assert "x" in svg_texts(tn.draw(loss))


@pytest.mark.parametrize(
    "suffix, start",
    [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph"), ("txt", b"w ")],
)
def test_saving(suffix, start, tmp_path, either_layout):
    path = tn.draw(squared_error()[1]).save(tmp_path / "new" / f"graph.{suffix}")
    assert path.read_bytes().startswith(start)


@pytest.fixture(params=["absent", "exits with 1", "no processes"])
def useless_dot(request, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("bin")
    monkeypatch.setenv("PATH", str(folder))
    if request.param == "exits with 1":
        (folder / "dot").write_text("#!/bin/sh\necho broken >&2\nexit 1\n")
        (folder / "dot").chmod(0o755)
    elif request.param == "no processes":  # as in Pyodide
        refusal = OSError(errno.ENOTSUP, "emscripten does not support processes.")
        monkeypatch.setattr(subprocess, "Popen", Mock(side_effect=refusal))


def test_pygraphviz_needs_no_dot(useless_dot):
    assert "t1 = w * x" in tn.draw(squared_error()[1]).svg()


@pytest.mark.skipif(not shutil.which("dot"), reason="There is no dot on the PATH.")
def test_dot_stands_in_for_a_pygraphviz_that_fails(monkeypatch):
    monkeypatch.setattr("pygraphviz.AGraph.draw", Mock(side_effect=ValueError("no such format")))
    assert "t1 = w * x" in tn.draw(squared_error()[1]).svg()


def test_without_any_graphviz_there_is_text_and_advice(useless_dot, tmp_path, monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    loss = squared_error()[1]
    picture = tn.draw(loss)
    assert picture._repr_svg_() is None and "t1 = w * x" in repr(picture)
    assert tn.explain(loss)._repr_html_() is None
    with pytest.raises(ImportError, match="pip install pygraphviz.*apt install graphviz"):
        picture.save(tmp_path / "graph.svg")
    assert not list(tmp_path.iterdir()) and not capfd.readouterr().err


@pytest.mark.filterwarnings("ignore:overflow")
def test_text_is_ascii():
    x, deep = Tensor(1000.0), layered(3)
    deep.backward()
    cancelled = tn.explain(np.where(x <= 0, np.exp(x), 1 + x))
    views = [tn.draw(deep, fold=True), tn.draw(deep, max_nodes=3), tn.explain(deep), cancelled]
    assert all(str(view).isascii() for view in views)


def test_bad_requests_name_the_cause(tmp_path):
    pandas = pytest.importorskip("pandas")
    for subject in (np.ones(3), pandas.DataFrame({"a": [1]}), np.sin):
        with pytest.raises(TypeError, match="a Tensor, a model or a tree"):
            tn.draw(subject)
    with pytest.raises(ValueError, match=r"must end in \.svg"):
        tn.draw(Tensor(1.0)).save(tmp_path / "graph.jpg")
    with pytest.raises(ValueError, match="down, right"):
        tn.draw(Tensor(1.0), direction="LR")
