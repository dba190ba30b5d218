"""A straight path through `Op.__call__` for the commonest case. It makes the very same node.

An entrywise op on tracked tensors of one shape and dtype has no constants to copy, no broadcast to
warn of, and no dtype to settle. Not looking for them saves a tenth of the time of a small op.
"""

from collections.abc import Callable
from typing import Any

from tinygrad_nn.autograd.modes import recording
from tinygrad_nn.autograd.tensor import Op, Tensor, blank


def unary(op: Op) -> Callable[..., Any]:
    def call(x: Any) -> Any:
        if type(x) is Tensor and x.requires_grad and x._lent is None and recording.get():
            return blank(Tensor)._start(op.forward(x._value), x.precision, op, (x,), (x._value,))
        return op(x)

    return call


def binary(op: Op) -> Callable[..., Any]:
    forward, in_full = op.forward, op.__call__

    def call(x: Any, y: Any) -> Any:
        if type(x) is Tensor and type(y) is Tensor and x.requires_grad and y.requires_grad:
            a, b = values = x._value, y._value
            is_alike = x.precision is y.precision and x._shape == y._shape
            if is_alike and x._lent is None and y._lent is None and recording.get():
                return blank(Tensor)._start(forward(a, b), x.precision, op, (x, y), values)
        return in_full(x, y)

    return call
