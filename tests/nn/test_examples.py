"""The claims of the examples, on runs short enough for the suite."""

import re
import runpy
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def output(name, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(EXAMPLES / name))
    return capsys.readouterr().out


def test_the_convolutional_net_reads_held_out_digits(monkeypatch, capsys):
    text = output("cnn.py", ["--epochs", "4"], monkeypatch, capsys)
    assert float(re.search(r"digits: ([\d.]+)%", text)[1]) >= 96 and "eager" not in text


def test_the_transformer_learns_the_users_text(tmp_path, monkeypatch, capsys):
    (file := tmp_path / "text.txt").write_text("déjà vu, déjà dit. " * 60, encoding="utf-8")
    text = output("transformer.py", [str(file), "--quick", "--epochs", "3"], monkeypatch, capsys)
    assert text.count("déjà vu, déjà dit. ") >= 3 and "eager" not in text


def test_two_towers_learn_the_ratings_and_the_genres(monkeypatch, capsys):
    text = output("two_towers.py", [], monkeypatch, capsys)
    assert float(re.search(r"ratings: ([\d.]+)", text)[1]) < 0.02 and "genre: 100%" in text


def test_the_vae_redraws_digits_better_than_their_mean(monkeypatch, capsys):
    text = output("vae.py", ["--quick"], monkeypatch, capsys)
    error, baseline = map(float, re.findall(r" (0\.\d+)\n", text))
    assert error < 0.6 * baseline and "eager" not in text
