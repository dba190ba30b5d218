"""The course's TensorFlow spellings: write `tinygrad_nn.tf` where a notebook imports `tensorflow`.

Each layer, loss and optimiser is the very object that `nn` defines.

>>> from tinygrad_nn.tf.keras.layers import Dense
>>> Dense is nn.Dense
True
"""

import logging

import numpy as np

import tinygrad_nn.nn as _nn
import tinygrad_nn.random as _random
from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.protocols import NUMPY
from tinygrad_nn.compiler.guard.trusted import LIBRARY as _LIBRARY
from tinygrad_nn.support.advice import explain_missing_names
from tinygrad_nn.tf import keras
from tinygrad_nn.tf.functions import ARRAYS, MATH, RANDOM, convert_to_tensor, function
from tinygrad_nn.tf.keras import ONLY_PART, namespace
from tinygrad_nn.tf.tape import GradientTape, Variable

float32, float64, int32, int64, newaxis = np.float32, np.float64, np.int32, np.int64, None
losses, metrics, optimizers = keras.losses, keras.metrics, keras.optimizers

nn = namespace("nn", **_nn.activations.BY_NAME, l2_normalize=MATH["l2_normalize"])
sigmoid, tanh = nn.sigmoid, nn.tanh
math = namespace(
    "math", **MATH, sigmoid=sigmoid, tanh=tanh, softmax=nn.softmax, softplus=nn.softplus
)
linalg = namespace("linalg", matmul=ARRAYS["matmul"], l2_normalize=MATH["l2_normalize"])
random = namespace("random", **RANDOM, set_seed=_random.set_seed)
globals().update(MATH, **ARRAYS)
# Notebooks call this to quieten TensorFlow. Here there is nothing to quieten.
autograph = namespace("autograph", set_verbosity=lambda level, alsologtostdout=False: None)


def get_logger() -> logging.Logger:
    """The logger that notebooks set to ERROR. Nothing here writes to it."""
    return logging.getLogger("tensorflow")


namespace("data")  # left out, and empty so that an import from it can say so
explain_missing_names(__name__, ONLY_PART, NUMPY)
_LIBRARY.note()
