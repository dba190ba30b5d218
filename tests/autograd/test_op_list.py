import re
from pathlib import Path

import tinygrad_nn as tn
from tinygrad_nn.autograd.ops import OPS
from tinygrad_nn.autograd.protocols import NUMPY


def test_the_manual_lists_every_op():
    page = (Path(__file__).parents[2] / "docs/tensors.md").read_text(encoding="utf-8")
    section = page.partition("## Ops")[2].partition("\n## ")[0]
    listed = set(re.findall(r"`(?:linalg\.)?(\w+)`", section))
    from_numpy = {
        f.__name__ for f in NUMPY if getattr(f, "__module__", "numpy").startswith("numpy")
    }
    ours = {
        name
        for name, f in vars(tn).items()
        if getattr(f, "__module__", "").startswith("tinygrad_nn.autograd.ops")
    }
    assert len(from_numpy) > 100 and "gelu" in ours
    assert (from_numpy | ours | set(OPS)) - listed == set()
