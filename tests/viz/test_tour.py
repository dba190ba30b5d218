from pathlib import Path

import pytest

TOUR = Path(__file__).parents[2] / "examples" / "tour.ipynb"


def test_the_tour_runs_and_shows_each_kind_of_view(tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.delenv("MPLBACKEND", raising=False)  # let the kernel show plots inline
    notebook = nbformat.read(TOUR, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "Clear the notebook's outputs."

    nbclient.execute(notebook, cwd=tmp_path, timeout=120)

    views = {"tn.draw(": "image/svg+xml", "tn.explain(": "text/html", "tn.plots.": "image/png"}
    for call, kind in views.items():
        showing = [cell for cell in cells if cell.source.splitlines()[-1].startswith(call)]
        assert showing and all(kind in cell.outputs[-1].data for cell in showing)
