"""The benchmark harness runs and reports. No timing is judged here."""

import json
import subprocess
import sys
from pathlib import Path

RUN = Path(__file__).parents[1] / "benchmarks" / "run.py"


def test_a_workload_is_compared_and_written_out(tmp_path):
    command = [sys.executable, RUN, "tree fit, 1,000 x 20", "--repeats", "1", "--out", tmp_path]
    printed = subprocess.check_output(command, text=True)
    (result,) = json.loads((tmp_path / "benchmarks.json").read_text())
    (ratio,) = result["ratios"]
    (ours,), (theirs,) = (result["contenders"][x]["seconds"] for x in ("eager", "scikit-learn"))
    assert ratio["ratio"] == theirs / ours and ratio["comparable"]
    assert "scikit-learn" in printed
    assert (tmp_path / "benchmarks.png").read_bytes().startswith(b"\x89PNG")
