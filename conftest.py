import os

import pytest

# Tests run two at a time, and BLAS threads that wait for a busy core are very slow.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np  # noqa: E402

import tinygrad_nn as tn  # noqa: E402


@pytest.fixture(autouse=True)
def seeded(doctest_namespace):
    """Every test starts from one seed, and docstring examples need no imports."""
    tn.random.set_seed(0)
    doctest_namespace.update(np=np, tn=tn, nn=tn.nn, Tensor=tn.Tensor)
    with np.printoptions():  # an example that runs in this process may change them
        yield
