"""The graph: a `Tensor` is a node, and an `Op` makes a node out of other nodes."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinygrad_nn.autograd import operands, recipes
from tinygrad_nn.autograd.leaf import Leaf, store_gradients
from tinygrad_nn.autograd.modes import recording, scope
from tinygrad_nn.autograd.operands import Formula
from tinygrad_nn.autograd.protocols import NUMPY
from tinygrad_nn.autograd.walk import backpropagate, unit_seed
from tinygrad_nn.data.numbers import as_constant
from tinygrad_nn.dispatch import Array

next_serial = itertools.count().__next__


class Tensor(Leaf):  # not every Tensor is a leaf, but each gets its `value` and `grad` from there
    """An array that remembers how it was computed, so that it can be differentiated.

    >>> w = Tensor([1.0, -3.0])
    >>> loss = np.sum(w**2)
    >>> loss.backward()
    >>> w.grad
    array([ 2., -6.])
    """

    def __init__(
        self,
        data: ArrayLike,
        requires_grad: bool = True,
        name: str | None = None,
        dtype: DTypeLike | None = None,
        label: str | None = None,
    ) -> None:
        value = operands.leaf_value(data, dtype, requires_grad)
        self._set_fields(value, value.dtype)
        self.requires_grad, self.name = requires_grad, name or label

    def _set_fields(self, value: Array, precision: np.dtype) -> None:
        self._value, self._grad, self._lent = value, None, None  # leaf.py has `value` and `grad`
        self.precision = precision  # the float type of what is computed from it
        self.requires_grad = False  # whether it is "tracked": whether gradients flow back to it
        self.op: Op | None = None  # what made it, or None for a leaf
        self.inputs = ()  # what it was made from: Tensors, and plain constants
        self.input_values = ()  # what those held at the time
        self.options = {}  # the op's keywords, such as axis
        self.serial = next_serial()  # counts up, so a node is always younger than its inputs
        self.name, self.scope = None, ()  # for pictures: what it is called, and where it was made

    @classmethod
    def holding(cls, value: Array, precision: np.dtype | None = None) -> Tensor:
        """An untracked Tensor around `value` itself, with no copy and no checks."""
        self = object.__new__(cls)
        self._set_fields(value, value.dtype if precision is None else precision)
        return self

    # NUMPY holds the Op of each NumPy function, so `a * b` and `np.multiply(a, b)` are one Op.

    def __add__(self, other: ArrayLike) -> Tensor:
        return NUMPY[np.add](self, other)

    def __sub__(self, other: ArrayLike) -> Tensor:
        return NUMPY[np.subtract](self, other)

    def __mul__(self, other: ArrayLike) -> Tensor:
        return NUMPY[np.multiply](self, other)

    def __truediv__(self, other: ArrayLike) -> Tensor:
        return NUMPY[np.divide](self, other)

    def __pow__(self, other: ArrayLike) -> Tensor:
        return NUMPY[np.power](self, other)

    def __matmul__(self, other: ArrayLike) -> Tensor:
        return NUMPY[np.matmul](self, other)

    def backward(self, gradient: ArrayLike | None = None) -> None:
        """Set `grad` on every tracked tensor that this one was computed from.

        `gradient` is d(loss)/d(this tensor), needed when this is not a single number.
        """
        seed = unit_seed(self) if gradient is None else self.shaped_like_me(gradient)
        self.check_has_graph()
        store_gradients(backpropagate(self, seed))


class Op:
    """A differentiable function: a name, a forward function, and one rule per input.

    A rule `(g, out, *inputs)` turns g = d(loss)/d(out) into d(loss)/d(its input). Write both in
    plain NumPy. Keyword options reach both, and take no gradient.

    >>> cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    >>> print(tn.grad(cube)(2.0), tn.grad(tn.grad(cube))(2.0))
    12.0 12.0
    """

    kind = "unknown"  # ops/table.py lists the kinds of built-in

    def __init__(self, name: str, forward: Formula, *rules: Formula, pure: bool = False) -> None:
        if not pure:  # `pure` promises that they only read their arguments, and so need no copies
            forward, rules = operands.guarded(name, forward, rules)
        self.name, self.forward, self.rules, self.pure = name, forward, rules, pure

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        # 1. Take the plain values out of the Tensors.
        values, first, tracked = [], None, False
        for x in inputs:
            if isinstance(x, Tensor):
                values.append(x.value)
                first = x if first is None else first
                tracked = tracked or x.requires_grad
            elif hasattr(x, "defer_call"):  # an `nn.Input`, which has no value yet
                return x.defer_call(self, inputs, options)
            else:
                values.append(as_constant(x))
        if first is None:  # no Tensors, so nothing to record: this is how rules run on arrays
            return self.forward(*inputs, **options)

        # 2. Compute the result, with NumPy.
        if options:
            options = operands.frozen(options)  # a copy, since the user may change an index later
        out = Tensor.holding(self.forward(*values, **options), first.precision)
        operands.settle(out, self, inputs, values, options)  # so that float32 stays float32

        # 3. Remember how it was made, unless this is under `no_grad` or nothing is tracked.
        if tracked and (tracking := recording.get()) and out.dtype.kind == "f":
            out.op, out.inputs, out.input_values, out.options = self, inputs, (*values,), options
            out.requires_grad = tracking  # True; on a TensorFlow-style tape, true while it is open
            out.scope = scope.get()
        else:  # a loss may still ask whether it came from a sigmoid or softmax
            out.recipe = recipes.worth_keeping(self, inputs, values, options)
        return out

    def __repr__(self) -> str:
        return f"Op({self.name!r})"
