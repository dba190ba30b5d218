"""Dropout: a network that cannot count on any one unit overfits less."""

from typing import Any

import numpy as np

from tinygrad_nn import dispatch, random
from tinygrad_nn.autograd import Tensor
from tinygrad_nn.dispatch import Array
from tinygrad_nn.nn.component import number
from tinygrad_nn.nn.layers.base import Layer


class Dropout(Layer):
    """In training, zeroes each entry with probability `rate` and scales the rest by 1 / (1 − rate).

    >>> sorted(set(Dropout(0.5)(np.ones((1, 50)), training=True).tolist()[0]))
    [0.0, 2.0]
    """

    takes_integers = False

    def __init__(self, rate: float, **options: Any) -> None:
        super().__init__(**options)
        self.rate = number("rate", rate, below=1)

    def call(self, x: Tensor, training: bool = False) -> Array:
        return drop(x, self.rate) if training else x


def drop(x: Any, rate: float) -> Array:
    if not rate:
        return x
    is_kept = dispatch.uniform(x.value, random.generator()) >= rate
    return np.where(is_kept, x * (1 / (1 - rate)), 0)
