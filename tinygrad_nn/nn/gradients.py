"""What an optimiser is given: checks of its weights and gradients, and clipping."""

import functools
from collections.abc import Iterable

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.leaf import not_a_leaf
from tinygrad_nn.data.numbers import as_floats
from tinygrad_nn.dispatch import Array, value_of
from tinygrad_nn.support.nested import Nest, leaves

Gradients = dict[Tensor, Array]
Pairs = Iterable[tuple[Array | None, Tensor]]  # (gradient, weight), in Keras's order


def as_params(params: Nest) -> list[Tensor]:
    """The weights in any nest or iterator, each once."""
    params = leaves(params if isinstance(params, Tensor | dict) else list(params))
    for weight in map(_leaf, params or [None]):
        weight.requires_grad = weight.trainable  # a tf.Variable is now tracked off tapes too
    return list(dict.fromkeys(params))


def by_weight(pairs: Pairs) -> Gradients:
    """The gradient of each weight that has one and is not frozen, in the weight's dtype."""
    grads: Gradients = {}
    for g, weight in pairs:
        if g is None or not _leaf(weight).trainable:
            continue
        if weight in grads:
            raise ValueError("A weight is listed twice. List it once, with its whole gradient.")
        if type(g) is not np.ndarray or g.dtype != weight.dtype:
            g = as_floats(value_of(g), weight.dtype)
        if g.shape != weight.shape:  # it must not broadcast
            raise ValueError(f"A weight of shape {weight.shape} got a gradient of shape {g.shape}.")
        grads[weight] = g
    if not grads:
        raise ValueError(
            "There are no fresh gradients. Call backward() before each step(), and check that the "
            "loss depends on some weight that is not frozen, and is computed on the tape if there "
            "is one."
        )
    return grads


def clipped(
    grads: Gradients, value: float | None, norm: float | None, global_norm: float | None
) -> Gradients:
    """Within these limits, if any: on each entry, on each weight's norm, on the norm of all."""
    if norm:
        grads = {w: _shortened([g], norm)[0] for w, g in grads.items()}
    if global_norm:
        grads = dict(zip(grads, _shortened(list(grads.values()), global_norm), strict=True))
    if value:
        grads = {w: np.minimum(np.maximum(g, -value), value) for w, g in grads.items()}
    return grads


def _shortened(grads: list[Array], limit: float) -> list[Array]:
    """The gradients, scaled so that their joint norm is at most `limit`."""
    # Measured in units of the largest entry, no square overflows.
    unit = functools.reduce(np.maximum, [abs(g).max() for g in grads], limit)
    scaled = [g / unit for g in grads]
    factor = limit / np.maximum(np.sqrt(sum(np.square(g).sum() for g in scaled)), limit / unit)
    return [(small * factor).astype(g.dtype) for small, g in zip(scaled, grads, strict=True)]


def _leaf(weight: object) -> Tensor:
    if not isinstance(weight, Tensor):
        raise TypeError("params must be leaf Tensors, such as model.parameters() or [w, b].")
    if weight.op:
        raise TypeError(not_a_leaf(weight))
    return weight
