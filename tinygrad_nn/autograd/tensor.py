"""The graph: a `Tensor` is a node, and an `Op` makes a node out of other nodes."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_nn.autograd.guarding import guarded
from tinygrad_nn.autograd.infinities import backpropagate
from tinygrad_nn.autograd.modes import recording, scope
from tinygrad_nn.autograd.protocols import ActsLikeArray, warn_of_column_against_row
from tinygrad_nn.autograd.values import as_constant, as_floats
from tinygrad_nn.autograd.walk import unit_seed
from tinygrad_nn.dispatch import Array, DuckArray
from tinygrad_nn.support.nested import map_leaves

Function = Callable[..., Any]

_serials = itertools.count()
_NO_OPTIONS: dict[str, Any] = {}


class Tensor(ActsLikeArray):
    """An array that remembers how it was computed, so that it can be differentiated.

    >>> w = Tensor([1.0, -3.0])
    >>> loss = np.sum(w**2)
    >>> loss.backward()
    >>> w.grad
    array([ 2., -6.])
    """

    # How a node was made. A leaf keeps these defaults.
    op: "Op | None" = None
    inputs: tuple[Any, ...] = ()  # Tensors and plain constants
    values: Any = ()  # what the inputs held at the time
    options = _NO_OPTIONS
    scope: tuple[str, ...] = ()  # the layers that were running

    name: str | None = None
    activation: str | None = None  # "sigmoid", say; a loss can then use its input, the `logits`
    _logits: Any = None
    requires_grad = False
    grad_is_fresh = False  # whether `grad` was computed since the value last changed
    _grad: Array = None
    _lent: Array = None  # the writable copy that `data` handed out

    def __init__(
        self, data: Any, requires_grad: bool = True, name: str | None = None, dtype: Any = None
    ) -> None:
        if isinstance(data, Tensor):
            data = data.untracked_value()
        # The value is replaced, never written to, so a graph can hold it without a copy.
        self._value = as_floats(data, dtype)
        self.precision = self._value.dtype  # the float type that results will have
        if requires_grad and self.precision.kind != "f":
            raise TypeError(f"Only floats can have gradients, not {self.precision}.")
        self.requires_grad, self.name = requires_grad, name
        self.serial = next(_serials)  # a node is always younger than its inputs

    @classmethod
    def holding(cls, value: Array, precision: Any = None) -> "Tensor":
        """An untracked Tensor around `value` itself, which nobody may write to afterwards."""
        tensor = object.__new__(cls)
        tensor._value, tensor.serial = value, next(_serials)
        tensor.precision = value.dtype if precision is None else precision
        return tensor

    @property
    def value(self) -> Array:
        """The current value, for reading only."""
        if self._lent is not None:
            self._notice_writes()
        return self._value

    @value.setter
    def value(self, value: Array) -> None:
        self._value, self._lent, self.grad_is_fresh = value, None, False

    @property
    def data(self) -> Array:
        """The value as a NumPy array or scalar. A leaf's can be changed: `w.data -= step`."""
        if not isinstance(self._value, np.ndarray) or not self.shape:
            return self._value[()]
        if self.op is not None:
            return np.broadcast_to(self._value, self.shape)  # a read-only view
        if self._lent is None:
            self._lent = self._value.copy()
        return self._lent

    @data.setter
    def data(self, data: Any) -> None:
        if self.op is not None:
            raise ValueError(f"Only a leaf can be changed; this is the result of {self.op.name}.")
        still_lent = data if data is self._lent else None  # `w.data -= step` hands it back
        self.value = self._shaped_like_me(data)
        self._lent = still_lent

    def _notice_writes(self) -> None:
        """Take in a change such as `w.data[0] = 1`, of which NumPy tells us nothing."""
        if self._lent is not None and self._lent.tobytes() != self._value.tobytes():
            self._value, self.grad_is_fresh = self._lent.copy(), False

    @property
    def grad(self) -> Array:
        """d(loss)/d(this tensor), or None until a backward pass reaches it."""
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        self._notice_writes()  # an earlier write through `data` must not outdate this gradient
        self._grad = None if grad is None else self._shaped_like_me(grad)
        self.grad_is_fresh = grad is not None

    def _shaped_like_me(self, data: Any) -> Array:
        value = as_floats(data.value if isinstance(data, Tensor) else data, self.dtype)
        if value.shape not in (self.shape, ()):
            raise ValueError(f"Expected shape {self.shape} or one number, but got {value.shape}.")
        return value if value.shape == self.shape else np.full(self.shape, value)

    def backward(self, gradient: Any = None) -> None:
        """Set `grad` on every tracked tensor that this one was computed from.

        A leaf's gradients add up over passes until its value changes; then it starts from zero.
        `gradient` is d(loss)/d(this tensor), needed when this is not a single number.
        """
        seed = unit_seed(self) if gradient is None else self._shaped_like_me(gradient)
        self.check_has_graph()
        for node, grad in backpropagate(self, seed):
            if node.op is None:
                node._notice_writes()
                grad = node._grad + grad if node.grad_is_fresh else grad.copy()[()]
                node.grad_is_fresh = True
            node._grad = grad

    def check_has_graph(self) -> None:
        if not self.requires_grad:
            raise ValueError(
                "This tensor has no graph: it was computed under no_grad, or from constants only."
            )

    def as_it_was(self, value: Array) -> "Tensor":
        """This tensor when it held `value`: a leaf may have been changed since."""
        if self.value is value:
            return self
        return Op("snapshot", lambda _: value, lambda g, out, x: g, pure=True)(self)

    @property
    def logits(self) -> Any:
        """What went into the sigmoid or softmax that made this tensor, or None."""
        return None if self._logits is None else Tensor.as_it_was(*self._logits)

    @logits.setter
    def logits(self, z: Any) -> None:
        self._logits = None if z is None else (z, z.value)

    def assign(self, data: Any) -> None:
        """Keras's spelling of `t.data = data`."""
        self.data = data

    def detach(self) -> "Tensor":
        """The same value as a constant: no gradient flows back through it."""
        return Tensor.holding(self.value, self.precision)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles are leaves, with serials of their own."""
        kept = {"precision": self.precision, "scope": self.scope}
        return Tensor, (self.value, self.requires_grad, self.name, self.dtype), kept

    def __copy__(self, memo: Any = None) -> "Tensor":
        """A leaf's copy is a new leaf. Any other copy stays in the graph."""
        if self.op is not None:
            return self.copy()
        twin = Tensor(self.value, self.requires_grad, self.name, self.dtype)
        twin.precision, twin.scope = self.precision, self.scope
        return twin

    __deepcopy__ = __copy__


class Op:
    """A differentiable function: a name, a forward function, and one rule per input.

    A rule `(g, out, *inputs)` turns g = d(loss)/d(out) into d(loss)/d(its input). Write both in
    plain NumPy. Keyword options reach both, and take no gradient.

    >>> cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    >>> print(tn.grad(cube)(2.0), tn.grad(tn.grad(cube))(2.0))
    12.0 12.0
    """

    def __init__(self, name: str, forward: Function, *rules: Function, pure: bool = False) -> None:
        if not pure:  # `pure` promises that they only read their arguments, and so need no copies
            forward, rules = guarded(forward), tuple(map(guarded, rules))
        self.name, self.forward, self.rules, self.pure = name, forward, rules, pure

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        if options:
            options = {key: _as_option(option) for key, option in options.items()}
        for x in inputs:
            if isinstance(x, Tensor):
                precision = x.precision
                break
        else:  # no Tensors, so nothing to record: this is how rules run on plain arrays
            return self.forward(*inputs, **options)

        # 1. Take the plain values out of the Tensors.
        values, tracked = [], False
        for x in inputs:
            if isinstance(x, Tensor):
                values.append(x._value if x._lent is None else x.value)
                tracked = tracked or x.requires_grad
            else:
                values.append(x if type(x) is float else as_constant(x))
        if len(values) != len(self.rules):
            raise TypeError(
                f"{self.name} has {len(self.rules)} rule(s) but got {len(values)} input(s). Give "
                "one rule per input, and pass options such as axis by keyword."
            )

        # 2. Compute the result.
        value = self.forward(*values, **options) if options else self.forward(*values)
        if value.dtype is not precision:
            value, precision = _settle_dtype(value, inputs, values, options)
            tracked = tracked and value.dtype.kind == "f"
        if len(values) > 1 and value.ndim == 2 and len(value) == value.shape[1] and not options:
            warn_of_column_against_row(self.name, values, value)

        # 3. Make its node, skipping the copy and the checks of `Tensor(...)`.
        out = object.__new__(Tensor)
        out._value, out._lent, out.precision, out.serial = value, None, precision, next(_serials)
        out.requires_grad = tracked = tracked and recording.get()
        if tracked:
            out.op, out.inputs, out.values = self, inputs, tuple(values)
            out.options, out.scope = options or _NO_OPTIONS, scope.get() or ()
        return out

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


def _as_option(option: Any) -> Any:
    """A snapshot of an option, so that changing an index array later changes no gradient."""
    if isinstance(option, int | slice | np.generic | type):
        return option
    if isinstance(option, tuple | list | dict):
        return map_leaves(_as_option, option)
    if isinstance(option, DuckArray):
        return option.untracked_value() if isinstance(option, Tensor) else option
    return np.array(option) if hasattr(option, "__array__") else option


def _settle_dtype(value: Any, inputs: Any, values: Any, options: Any) -> tuple[Array, np.dtype]:
    """Give a result the widest float type of its inputs: masks and integers never widen it."""
    if value.dtype.kind not in "biuf":
        raise TypeError(f"Tensors hold real numbers, but this result is {value.dtype}.")
    floats = [v.dtype for v in values if hasattr(v, "dtype") and v.dtype.kind == "f"]
    inherited = [x.precision for x in inputs if isinstance(x, Tensor) and x.precision.kind == "f"]
    precision = np.result_type(*floats or inherited or [np.dtype(float)])
    if value.dtype.kind != "f":
        return value, precision
    if "dtype" in options or value.dtype == precision:
        return value, value.dtype
    return value.astype(precision), precision
