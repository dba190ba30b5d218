"""The functions of neural networks that NumPy lacks. Each takes arrays or Tensors.

Sigmoid, softplus and the softmaxes are written to avoid overflow. Differentiating those tricks
would give a wrong slope at exactly 0, so each has a rule of its own.
"""

import math
from typing import Any

import numpy as np

from tinygrad_nn.autograd import quick
from tinygrad_nn.autograd.ops.elementwise import no_slope
from tinygrad_nn.autograd.ops.normal import normal_cdf
from tinygrad_nn.autograd.ops.reductions import Axis, aligned, reduced_shape
from tinygrad_nn.autograd.ops.table import primitive
from tinygrad_nn.autograd.tensor import Op, Tensor
from tinygrad_nn.data.numbers import as_floats
from tinygrad_nn.dispatch import Array


@np.errstate(over="ignore")  # e⁻ˣ may become infinite, and then 1/∞ = 0 is right
def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _sigmoid_minus(z: Array, y: Array) -> Array:
    """sigmoid(z) − y. Written plainly, it would be 1 − 1 = 0 wherever the sigmoid rounds to 1."""
    e = np.exp(-abs(z))
    tail = e / (1 + e)  # how far sigmoid(z) is from the nearer of 0 and 1
    return np.where(z > 0, 1 - y - tail, tail - y)


def _shifted(x: Array, axis: Axis) -> Array:
    """Softmax ignores a shift. With the largest entry at 0, no exponential overflows."""
    return x - quick.peak(x, axis)


def _softmax(x: Array, axis: Axis) -> Array:
    e = np.exp(_shifted(x, axis))
    return e / quick.sum(e, axis, keepdims=True)


def _log_softmax(x: Array, axis: Axis) -> Array:
    shifted = _shifted(x, axis)
    return shifted - np.log(quick.sum(np.exp(shifted), axis, keepdims=True))


def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Array:
    peak = x.max(axis=axis, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    result = peak + np.log(np.exp(x - peak).sum(axis=axis, keepdims=True))
    return result.reshape(reduced_shape(x, axis, keepdims))


_relu_op = primitive(
    "relu",
    lambda x: np.maximum(x, quick.zero(x)),
    lambda g, out, x: quick.masked(x > quick.zero(x), g),
)
_sigmoid_op = primitive("sigmoid", _sigmoid, lambda g, out, x: g * out * (1 - out))
_softplus_op = primitive(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))),
    lambda g, out, x: g * sigmoid(x),
)
_softmax_op = primitive(
    "softmax",
    _softmax,
    lambda g, out, x, axis: out * (g - quick.sum(g * out, axis, keepdims=True)),
)
_log_softmax_op = primitive(
    "log_softmax",
    _log_softmax,
    lambda g, out, x, axis: g - np.exp(out) * quick.sum(g, axis, keepdims=True),
)
_logsumexp_op = primitive(
    "logsumexp",
    _logsumexp,
    lambda g, out, x, axis, keepdims: aligned(g, x, axis, keepdims) * softmax(x, axis),
)

sigmoid_minus = primitive(
    "sigmoid_minus",
    _sigmoid_minus,
    lambda g, out, z, y: g * sigmoid(z) * sigmoid(-z),
    lambda g, out, z, y: -g,
)

# The losses of logits z against targets y. Both have the course's gradient: prediction − y.
sigmoid_cross_entropy = primitive(
    "sigmoid_cross_entropy",
    lambda z, y: np.maximum(z, 0) - z * y + np.log1p(np.exp(-abs(z))),
    lambda g, out, z, y: g * sigmoid_minus(z, y),
    lambda g, out, z, y: -g * z,
)
softmax_cross_entropy = primitive(
    "softmax_cross_entropy",
    lambda z, y: -quick.sum(np.where(y == 0, 0, y * _log_softmax(z, -1)), -1),
    lambda g, out, z, y: g[..., None] * (softmax(z) * quick.sum(y, -1, keepdims=True) - y),
    lambda g, out, z, y: -g[..., None] * log_softmax(z),
)


def mean_cross_entropy(logits: Tensor, labels: Array) -> Tensor:
    """The mean of log Σ exp(z) − z[label], as one node: most training steps end in this."""
    latest: list[Array] = []  # the forward pass does most of the work of the rule's softmax

    def forward(z: Array, one_hot: Array) -> Array:
        shifted = _shifted(z, -1)
        e = np.exp(shifted)
        total = quick.sum(e, axis=-1)
        latest[:] = z, e, total
        losses = np.log(total) - quick.picked(one_hot, shifted)
        return quick.sum(losses.ravel(), axis=0) / losses.size

    def rule(g: Array, out: Array, z: Array, one_hot: Array) -> Array:
        latest_z, e, total = latest
        p = e / total[..., None] if z is latest_z else softmax(z)
        return (p - one_hot) * (g / total.size)

    one_hot = Tensor.holding(quick.one_hot(labels, logits.shape[-1]))
    one_hot.name = "one_hot"
    return Op("mean_cross_entropy", forward, rule, no_slope, pure=True)(logits, one_hot)


def _floats(x: Any) -> Array:
    is_ready = isinstance(x, Tensor) or (type(x) is np.ndarray and x.dtype.kind == "f")
    return x if is_ready else as_floats(x)


def _with_logits(out: Array, activation: str, x: Any) -> Array:
    if isinstance(out, Tensor):
        out.activation, out.logits = activation, x
    return out


def relu(x: Array) -> Array:
    """max(0, x).

    >>> relu([-1.0, 2.0])
    array([0., 2.])
    """
    return _relu_op(_floats(x))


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
    return _with_logits(_sigmoid_op(_floats(x)), "sigmoid", x)


def softplus(x: Array) -> Array:
    """log(1 + eˣ), a smooth relu.

    >>> softplus([-1000.0, 1000.0])
    array([   0., 1000.])
    """
    return _softplus_op(_floats(x))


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


def softmax(x: Array, axis: Axis = -1) -> Array:
    """exp(x) / Σ exp(x) along `axis`.

    >>> softmax([1000.0, 1000.0])
    array([0.5, 0.5])
    """
    out = _softmax_op(_floats(x), axis=axis)
    return _with_logits(out, "softmax", x) if axis in (-1, out.ndim - 1) else out


def log_softmax(x: Array, axis: Axis = -1) -> Array:
    """x − log Σ exp(x) along `axis`.

    >>> log_softmax([0.0, -1000.0])
    array([    0., -1000.])
    """
    return _log_softmax_op(_floats(x), axis=axis)


def logsumexp(x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    """log Σ exp(x) along `axis`.

    >>> print(logsumexp([1000.0, -1000.0]))
    1000.0
    """
    return _logsumexp_op(_floats(x), axis=axis, keepdims=keepdims)


# As in micrograd, these are methods too: `x.relu()`, `x.tanh()`.
METHODS = (relu, leaky_relu, elu, sigmoid, softplus, silu, gelu, softmax, log_softmax, logsumexp)
for method in METHODS:
    setattr(Tensor, method.__name__, method)
