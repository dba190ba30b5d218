"""Attention: each position takes a weighted mean of the positions that it finds relevant."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.ops.neural import softmax
from tinygrad_nn.dispatch import Array, Shape
from tinygrad_nn.nn.component import number, whole_number
from tinygrad_nn.nn.initializers import GlorotUniform
from tinygrad_nn.nn.layers.base import Layer
from tinygrad_nn.nn.layers.dropout import drop
from tinygrad_nn.nn.layers.inputs import as_input, shape_of


class MultiHeadAttention(Layer):
    """softmax(Q·Kᵀ / √key_dim)·V in each head, where Q, K and V are projections of the inputs.

    Call it as `layer(query, value, key)` on (batch, time, features); with one input it attends to
    itself. `use_causal_mask`, here or in the call, stops a position from seeing later ones.

    >>> MultiHeadAttention(num_heads=2, key_dim=4, use_causal_mask=True)(np.ones((1, 5, 8))).shape
    (1, 5, 8)
    """

    takes_integers = False

    def __init__(
        self,
        num_heads: int,
        key_dim: int,
        value_dim: int | None = None,
        dropout: float = 0.0,
        use_bias: bool = True,
        *,
        use_causal_mask: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.num_heads = whole_number("num_heads", num_heads)
        self.key_dim = whole_number("key_dim", key_dim)
        self.value_dim = whole_number("value_dim", value_dim or key_dim)
        self.dropout = number("dropout", dropout, below=1)
        self.use_bias, self.use_causal_mask = use_bias, use_causal_mask

    def __call__(  # type: ignore[override]
        self, query: Any, value: Any = None, key: Any = None, **options: Any
    ) -> Any:
        query = as_input(query, self.dtype, False)
        value = query if value is None else as_input(value, self.dtype, False)
        key = value if key is None else as_input(key, self.dtype, False)
        if {query.ndim, value.ndim, key.ndim} != {3}:
            raise ValueError(f"{self.name} expects (batch, time, features), but got {query.shape}.")
        self.build(*map(shape_of, (query, value, key)))
        return super().__call__(query, value, key, **options)

    def build(self, input_shape: Shape, value_shape: Shape = (), key_shape: Shape = ()) -> None:
        value_shape = value_shape or input_shape
        key_shape = key_shape or value_shape
        keys, values = (self.num_heads, self.key_dim), (self.num_heads, self.value_dim)
        self.query_kernel, self.query_bias = self._projection(input_shape[-1:], keys)
        self.key_kernel, self.key_bias = self._projection(key_shape[-1:], keys)
        self.value_kernel, self.value_bias = self._projection(value_shape[-1:], values)
        self.output_kernel, self.output_bias = self._projection(values, input_shape[-1:])

    def _projection(self, inputs: Shape, outputs: Shape) -> tuple[Tensor, Tensor | None]:
        def as_a_matrix(shape: Shape, dtype: str) -> np.ndarray:
            return GlorotUniform()((math.prod(inputs), math.prod(outputs)), dtype).reshape(shape)

        kernel = self.add_weight((*inputs, *outputs), as_a_matrix)
        return kernel, self.add_weight(outputs, "zeros") if self.use_bias else None

    def call(  # type: ignore[override]
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor,
        *,
        attention_mask: ArrayLike | None = None,
        use_causal_mask: bool = False,
        return_attention_scores: bool = False,
        training: bool = False,
    ) -> Any:
        """`attention_mask` is (batch, query time, key time), true where attention is allowed."""
        q = self._heads(query, self.query_kernel, self.query_bias)
        k = self._heads(key, self.key_kernel, self.key_bias)
        v = self._heads(value, self.value_kernel, self.value_bias)
        scores = q @ k.mT * (1 / math.sqrt(self.key_dim))
        is_causal = use_causal_mask or self.use_causal_mask
        allowed = np.tri(q.shape[2], k.shape[2], dtype=bool) if is_causal else None
        if attention_mask is not None:
            given = as_input(attention_mask, self.dtype, False) != 0
            given = given[:, None] if given.ndim == 3 else given
            allowed = given if allowed is None else given & allowed
        shares = softmax(scores if allowed is None else np.where(allowed, scores, -1e9))
        if attention_mask is not None:
            shares = shares * allowed  # a row with nothing to attend to is all zeros
        mixed = (drop(shares, self.dropout) if training else shares) @ v
        joined = mixed.transpose(0, 2, 1, 3).reshape(*query.shape[:2], -1)
        out = joined @ self.output_kernel.reshape(joined.shape[-1], -1)
        out = out + self.output_bias if self.use_bias else out
        return (out, shares) if return_attention_scores else out

    def _heads(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Array:
        """The projection of x, as (batch, heads, time, size)."""
        if x.shape[-1] != len(kernel):
            raise ValueError(f"{self.name} expects {len(kernel)} features, but got {x.shape}.")
        flat = x @ kernel.reshape(len(kernel), -1)
        flat = flat if bias is None else flat + bias.ravel()
        return flat.reshape(*x.shape[:2], self.num_heads, -1).transpose(0, 2, 1, 3)
