"""Functions of `scipy.special`. They are entered by name, so SciPy loads only if they are used."""

import math
from importlib import import_module

import numpy as np

from tinygrad_nn.autograd.ops.neural import sigmoid_op
from tinygrad_nn.autograd.ops.table import primitive
from tinygrad_nn.autograd.protocols import SCIPY
from tinygrad_nn.autograd.tensor import Formula, Op
from tinygrad_nn.data.numbers import as_constant
from tinygrad_nn.dispatch import Array


def special(name: str, rule: Formula) -> Op:
    def forward(x: Array) -> Array:
        return getattr(import_module("scipy.special"), name)(x)

    SCIPY[name] = op = primitive(name, "entrywise", forward, rule)
    return op


special("erf", lambda g, out, x: g * np.exp(-(x**2)) * (2 / math.sqrt(math.pi)))
special("logit", lambda g, out, x: g / (x * (1 - x)))
special("gammaln", lambda g, out, x: g * digamma(x))
digamma: Op = special("psi", lambda g, out, x: g * zeta(x, power=2))
zeta: Op = primitive(  # Σ 1 / (x + n)^power, over n = 0, 1, 2, ...
    "zeta",
    "entrywise",
    lambda x, power: import_module("scipy.special").zeta(power, x),
    lambda g, out, x, power: -g * power * zeta(x, power=power + 1),
)


def xlogy(x: Array, y: Array) -> Array:
    """x · log y, but 0 where x is 0."""
    x, y = as_constant(x), as_constant(y)
    return x * np.log(np.where((x == 0) & ((y <= 0) | (y == np.inf)), 1, y))


SCIPY.update(expit=sigmoid_op, xlogy=xlogy)
