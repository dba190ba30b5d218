import copy

import numpy as np

from tinygrad_nn import nn


def test_only_the_outermost_model_has_no_cluster():
    model = nn.Sequential([nn.Residual([nn.Dense(2, name="inner")], name="block")], name="all")
    out = model(np.ones((1, 2)))
    assert (out.scope, out.inputs[1].scope) == (("block",), ("block", "inner"))


def test_copies_and_named_layers_use_up_no_automatic_names():
    nn.Dense(1)
    first = nn.Dense(1)
    copy.deepcopy(first), nn.Dense(1, name="mine")
    assert nn.Dense(1).name == f"dense_{int(first.name.removeprefix('dense_')) + 1}"
