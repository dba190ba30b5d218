"""Layers that look up a learned vector: for a token, or for a position."""

from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.data import checks
from tinygrad_nn.dispatch import Array, Shape
from tinygrad_nn.nn import initializers, regularizers
from tinygrad_nn.nn.component import Choice, whole_number
from tinygrad_nn.nn.layers.base import Layer


class Embedding(Layer):
    """embeddings[x]: a vector of `output_dim` numbers for each token from 0 to input_dim − 1.

    >>> Embedding(10, 4)([[7, 0, 7]]).shape
    (1, 3, 4)
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Choice = "uniform",
        embeddings_regularizer: Choice | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.input_dim = whole_number("input_dim", input_dim)
        self.output_dim = whole_number("output_dim", output_dim)
        self.embeddings_initializer = initializers.get(embeddings_initializer)
        self.embeddings_regularizer = regularizers.get(embeddings_regularizer)

    def build(self, input_shape: Shape) -> None:
        shape = self.input_dim, self.output_dim
        self.embeddings = self.add_weight(shape, self.embeddings_initializer)

    def call(self, x: Tensor) -> Tensor:
        self.check_tokens(x)
        return self.embeddings[x.value.astype(np.int64)]

    def check_tokens(self, x: Array) -> None:
        """Raise an error that names the first row with a token that has no vector."""
        if (tokens := checks.numbers_in(x)) is not None:
            is_bad = (tokens < 0) | (tokens >= self.input_dim) | (tokens != tokens // 1)
            rule = f"{self.name} takes whole numbers from 0 to {self.input_dim - 1}."
            checks.refuse(is_bad, tokens, "The input", rule)


class PositionEmbedding(Layer):
    """x[:, t] + embeddings[t]: tells attention, which has no sense of order, where each token is.

    >>> PositionEmbedding(sequence_length=8)(np.zeros((1, 3, 4))).shape
    (1, 3, 4)
    """

    takes_integers = False

    def __init__(self, sequence_length: int, **options: Any) -> None:
        super().__init__(**options)
        self.sequence_length = whole_number("sequence_length", sequence_length)

    def build(self, input_shape: Shape) -> None:
        self.embeddings = self.add_weight((self.sequence_length, input_shape[-1]), "uniform")

    def call(self, x: Tensor) -> Tensor:
        self.check_input(x, ndim=3)
        length = x.shape[1]
        if length > self.sequence_length:
            raise ValueError(f"{self.name} knows {self.sequence_length} positions, not {length}.")
        return x + self.embeddings[:length]
