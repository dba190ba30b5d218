import numpy as np
import pytest

from tests.nn.cases import ENGINES


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def rows():
    """20 rows of 4 features, with labels 0, 1 and 2."""
    return np.random.default_rng(0).normal(size=(20, 4)), np.arange(20) % 3
