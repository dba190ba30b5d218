"""The functions of neural networks that NumPy lacks. Each takes arrays or Tensors.

Sigmoid, softplus and the softmaxes are written to avoid overflow. Differentiating those tricks
would give a wrong slope at exactly 0, so each has a rule of its own.
"""

import functools
import math

import numpy as np

from tinygrad_nn.autograd.ops.elementwise import no_slope
from tinygrad_nn.autograd.ops.reductions import Axis, aligned, reduced_shape
from tinygrad_nn.autograd.ops.table import primitive
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.data.numbers import as_floats
from tinygrad_nn.dispatch import Array
from tinygrad_nn.support.advice import spellchecked

relu_op = primitive(
    "relu", "entrywise", lambda x: np.maximum(x, 0), lambda g, out, x: np.where(x > 0, g, 0)
)


def relu(x: Array) -> Array:
    """max(0, x).

    >>> relu([-1.0, 2.0])
    array([0., 2.])
    """
    return relu_op(_floats(x))


def _floats(x: Array) -> Array:
    """Lists and integers become arrays of floats."""
    is_ready = isinstance(x, Tensor) or (type(x) is np.ndarray and x.dtype.kind == "f")
    return x if is_ready else as_floats(x)


@np.errstate(over="ignore")  # e⁻ˣ may become infinite, and then 1/∞ = 0 is right
def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _shifted(x: Array, axis: Axis) -> Array:
    """Softmax ignores a shift. With the largest entry at 0, no exponential overflows."""
    return x - x.max(axis=axis, keepdims=True)


def _softmax(x: Array, axis: Axis) -> Array:
    e = np.exp(_shifted(x, axis))
    return e / e.sum(axis=axis, keepdims=True)


def _log_softmax(x: Array, axis: Axis) -> Array:
    shifted = _shifted(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Array:
    peak = x.max(axis=axis, keepdims=True) if x.size else np.zeros((), x.dtype)
    peak = np.where(np.isfinite(peak), peak, 0)
    result = peak + np.log(np.exp(x - peak).sum(axis=axis, keepdims=True))
    return result.reshape(reduced_shape(x, axis, keepdims))


sigmoid_op = primitive("sigmoid", "entrywise", _sigmoid, lambda g, out, x: g * out * (1 - out))
softplus_op = primitive(
    "softplus",
    "entrywise",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))),
    lambda g, out, x: g * sigmoid(x),
)
softmax_op = primitive(
    "softmax",
    "mixes",
    _softmax,
    lambda g, out, x, axis: out * (g - (g * out).sum(axis=axis, keepdims=True)),
)
log_softmax_op = primitive(
    "log_softmax",
    "mixes",
    _log_softmax,
    lambda g, out, x, axis: g - np.exp(out) * g.sum(axis=axis, keepdims=True),
)
logsumexp_op = primitive(
    "logsumexp",
    "mixes",
    _logsumexp,
    lambda g, out, x, axis, keepdims: aligned(g, x, axis, keepdims) * softmax(x, axis),
)


def _sigmoid_minus(z: Array, y: Array) -> Array:
    """sigmoid(z) − y. Written plainly, it would be 1 − 1 = 0 wherever the sigmoid rounds to 1."""
    e = np.exp(-abs(z))
    tail = e / (1 + e)  # how far sigmoid(z) is from the nearer of 0 and 1
    return np.where(z > 0, 1 - y - tail, tail - y)


def one_hot(labels: Array, like: Array) -> Array:
    """True in the column of each row's label."""
    return labels[..., None] == np.arange(like.shape[-1])


def _sparse_cross_entropy(z: Array, y: Array) -> Array:
    """−log softmax(z)[y] = log Σ exp(z) − z[y]."""
    z = _shifted(z, -1)
    return np.log(np.exp(z).sum(axis=-1)) - np.where(one_hot(y, z), z, 0).sum(axis=-1)


sigmoid_minus = primitive(
    "sigmoid_minus",
    "entrywise",
    _sigmoid_minus,
    lambda g, out, z, y: g * sigmoid(z) * sigmoid(-z),
    lambda g, out, z, y: -g,
)

# The losses of logits z against targets y. Each has the course's gradient: prediction − y.
sigmoid_cross_entropy = primitive(
    "sigmoid_cross_entropy",
    "entrywise",
    lambda z, y: np.maximum(z, 0) - z * y + np.log1p(np.exp(-abs(z))),
    lambda g, out, z, y: g * sigmoid_minus(z, y),
    lambda g, out, z, y: -g * z,
)
softmax_cross_entropy = primitive(
    "softmax_cross_entropy",
    "mixes",
    lambda z, y: -np.where(y == 0, 0, y * _log_softmax(z, -1)).sum(axis=-1),
    lambda g, out, z, y: g[..., None] * (softmax(z) * y.sum(axis=-1, keepdims=True) - y),
    lambda g, out, z, y: -g[..., None] * log_softmax(z),
)
sparse_cross_entropy = primitive(
    "sparse_cross_entropy",
    "mixes",
    _sparse_cross_entropy,
    lambda g, out, z, y: g[..., None] * (softmax(z) - one_hot(y, z)),
    no_slope,
)


@functools.cache
def _erfc_fit(degree: int) -> list[float]:
    """NumPy has no erf. This is the polynomial p for which erfc(z) ≈ t·exp(p(2t − 1) − z²)."""
    t = 0.54 + 0.46 * np.cos(np.linspace(0, np.pi, 200))  # t = 2 / (2 + z), for z from 0 to 23
    z = 2 / t - 2
    exact = np.log(np.vectorize(math.erfc)(z) / t) + z * z
    return np.polyfit(2 * t - 1, exact, degree).tolist()


def _normal_cdf(x: Array) -> Array:
    """Φ(x) = erfc(−x/√2) / 2, to the precision of x's dtype."""
    z = abs(x) * math.sqrt(0.5)
    t = 2 / (2 + z)
    u, p = 2 * t - 1, 0.0
    for coefficient in _erfc_fit(22 if x.dtype == np.float64 else 9):
        p = p * u + coefficient
    tail = t * np.exp(p - z * z) / 2
    return np.where(x < 0, tail, 1 - tail)


normal_cdf = primitive(
    "normal_cdf",
    "entrywise",
    _normal_cdf,
    lambda g, out, x: g * np.exp(-0.5 * x**2) / math.sqrt(2 * math.pi),
)


def leaky_relu(x: Array, negative_slope: float = 0.2) -> Array:
    """x if x > 0, else negative_slope · x.

    >>> leaky_relu([-1.0, 2.0])
    array([-0.2,  2. ])
    """
    x = _floats(x)
    return np.where(x > 0, x, negative_slope * x)


def elu(x: Array, alpha: float = 1.0) -> Array:
    """x if x > 0, else alpha · (eˣ − 1).

    >>> elu([-1000.0, 2.0])
    array([-1.,  2.])
    """
    x = _floats(x)
    return np.where(x > 0, x, alpha * np.expm1(np.where(x > 0, 0, x)))


def sigmoid(x: Array) -> Array:
    """1 / (1 + e⁻ˣ).

    >>> sigmoid([-1000.0, 0.0, 1000.0])
    array([0. , 0.5, 1. ])
    """
    return sigmoid_op(_floats(x))


def softplus(x: Array) -> Array:
    """log(1 + eˣ), a smooth relu.

    >>> softplus([-1000.0, 1000.0])
    array([   0., 1000.])
    """
    return softplus_op(_floats(x))


def silu(x: Array) -> Array:
    """x · sigmoid(x).

    >>> silu([0.0, 1000.0])
    array([   0., 1000.])
    """
    return _floats(x) * sigmoid(x)


def gelu(x: Array, approximate: bool = False) -> Array:
    """x · Φ(x), where Φ is the normal distribution function, or its usual tanh approximation.

    >>> gelu([0.0, 1.0]).round(4)
    array([0.    , 0.8413])
    """
    x = _floats(x)
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2
    return x * normal_cdf(x)


@spellchecked
def softmax(x: Array, axis: Axis = -1) -> Array:
    """exp(x) / Σ exp(x) along `axis`.

    >>> softmax([1000.0, 1000.0])
    array([0.5, 0.5])
    """
    return softmax_op(_floats(x), axis=axis)


@spellchecked
def log_softmax(x: Array, axis: Axis = -1) -> Array:
    """x − log Σ exp(x) along `axis`.

    >>> log_softmax([0.0, -1000.0])
    array([    0., -1000.])
    """
    return log_softmax_op(_floats(x), axis=axis)


@spellchecked
def logsumexp(x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    """log Σ exp(x) along `axis`.

    >>> print(logsumexp([1000.0, -1000.0]))
    1000.0
    """
    return logsumexp_op(_floats(x), axis=axis, keepdims=keepdims)


# As in micrograd, these are methods too: `x.relu()`, `x.tanh()`.
METHODS = (relu, leaky_relu, elu, sigmoid, softplus, silu, gelu, softmax, log_softmax, logsumexp)
for method in METHODS:
    setattr(Tensor, method.__name__, method)
