"""The course's TensorFlow spellings: write `tinygrad_nn.tf` where a notebook imports `tensorflow`.

These are only names. Each layer, loss and optimiser is the very object that `nn` defines.

>>> from tinygrad_nn.tf.keras.layers import Dense
>>> Dense is nn.Dense
True
"""

import logging
from typing import Any

import numpy as np

import tinygrad_nn.nn as _nn
import tinygrad_nn.random as _random
from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.protocols import NUMPY
from tinygrad_nn.support.advice import explain_missing_names
from tinygrad_nn.tf import keras
from tinygrad_nn.tf.namespaces import ONLY_PART, namespace

float32, float64 = np.float32, np.float64
losses, metrics, optimizers = keras.losses, keras.metrics, keras.optimizers

nn = namespace("nn", **_nn.activations.BY_NAME)
math = namespace("math", sigmoid=nn.sigmoid, softmax=nn.softmax, softplus=nn.softplus, tanh=nn.tanh)
sigmoid, tanh = nn.sigmoid, nn.tanh
random = namespace("random", set_seed=_random.set_seed)
# Notebooks call this to quieten TensorFlow. Here there is nothing to quieten.
autograph = namespace("autograph", set_verbosity=lambda level, alsologtostdout=False: None)


def constant(value: Any, dtype: Any = None) -> Tensor:
    """A Tensor that takes no gradient.

    >>> constant([1, 2], float32).numpy()
    array([1., 2.], dtype=float32)
    """
    return Tensor(value, requires_grad=False, dtype=dtype)


def get_logger() -> logging.Logger:
    """The logger that notebooks set to ERROR. Nothing here writes to it."""
    return logging.getLogger("tensorflow")


namespace("data")  # left out, and empty so that an import from it can say so
explain_missing_names(__name__, ONLY_PART, NUMPY)
