import numpy as np
import pytest

import tinygrad_nn as tn


@pytest.fixture(autouse=True)
def seeded(doctest_namespace):
    """Every test starts from one seed, and docstring examples need no imports."""
    tn.random.set_seed(0)
    doctest_namespace.update(np=np, tn=tn, nn=tn.nn, Tensor=tn.Tensor)
