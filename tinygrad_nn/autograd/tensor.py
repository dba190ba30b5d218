"""The graph: a `Tensor` is a node, and an `Op` makes a node out of other nodes."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_nn.autograd.guarding import guarded
from tinygrad_nn.autograd.infinities import backpropagate
from tinygrad_nn.autograd.modes import recording, scope
from tinygrad_nn.autograd.protocols import ActsLikeArray, warn_of_column_against_row
from tinygrad_nn.autograd.walk import unit_seed
from tinygrad_nn.data.numbers import as_constant, as_floats
from tinygrad_nn.dispatch import Array, DuckArray
from tinygrad_nn.support.nested import map_leaves

Function = Callable[..., Any]

_serials = itertools.count()
blank = object.__new__  # `blank(Tensor)._start(...)` skips the copy and the checks of `Tensor(...)`
_NO_OPTIONS: dict[str, Any] = {}


class Tensor(ActsLikeArray):
    """An array that remembers how it was computed, so that it can be differentiated.

    >>> w = Tensor([1.0, -3.0])
    >>> loss = np.sum(w**2)
    >>> loss.backward()
    >>> w.grad
    array([ 2., -6.])
    """

    # `_start` says what each one holds. Slots make every op about a tenth quicker than a dict does.
    __slots__ = (
        "_value", "_shape", "precision", "serial", "op", "inputs", "input_values", "options", "scope",
        "requires_grad", "_grad", "_grad_is_fresh", "_shares_grad", "_lent",
        "name", "activation", "_logits",
    )  # fmt: skip

    def __init__(
        self, data: Any, requires_grad: bool = True, name: str | None = None, dtype: Any = None
    ) -> None:
        value = as_floats(data.untracked_value() if isinstance(data, Tensor) else data, dtype)
        if requires_grad and value.dtype.kind != "f":
            raise TypeError(f"Only floats can have gradients, not {value.dtype}.")
        self._start(value, value.dtype)
        self.requires_grad, self.name = requires_grad, name

    @classmethod
    def holding(cls, value: Array, precision: Any = None) -> "Tensor":
        """An untracked Tensor around `value` itself, which nobody may write to afterwards."""
        return blank(cls)._start(value, value.dtype if precision is None else precision)

    def _start(
        self,
        value: Array,
        precision: np.dtype,
        op: Any = None,
        inputs: tuple[Any, ...] = (),
        values: tuple[Any, ...] = (),
        options: dict[str, Any] = _NO_OPTIONS,
    ) -> "Tensor":
        self._value = value  # replaced, never written to, so a graph can hold it without a copy
        self._shape = value.shape
        self.precision = precision  # the float type that results will have
        self.serial = next(_serials)  # a node is always younger than its inputs

        self.op = op  # what made it, or None for a leaf
        self.inputs = inputs  # Tensors and plain constants
        self.input_values = values  # what the inputs held at the time
        self.options = options
        self.scope = () if op is None else scope.get() or ()  # the layers that were running

        self.requires_grad = op is not None
        self._grad: Array = None
        self._grad_is_fresh = False  # whether `grad` was computed since the value last changed
        self._shares_grad = False  # whether other nodes may hold the very same array
        self._lent: Array = None  # the writable copy that `data` handed out
        self.name = None
        self.activation: str | None = None  # "sigmoid", say; a loss can then use the `logits`
        self._logits: Any = None
        return self

    @property
    def value(self) -> Array:
        """The current value, for reading only."""
        if self._lent is not None:
            self._notice_writes()
        return self._value

    @value.setter
    def value(self, value: Array) -> None:
        self._value, self._lent, self._grad_is_fresh = value, None, False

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
            self._value, self._grad_is_fresh = self._lent.copy(), False

    @property
    def grad(self) -> Array:
        """d(loss)/d(this tensor), or None until a backward pass reaches it."""
        if self._shares_grad:
            self._grad, self._shares_grad = self._grad.copy()[()], False
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        self._notice_writes()  # an earlier write through `data` must not outdate this gradient
        self._grad = None if grad is None else self._shaped_like_me(grad)
        self._shares_grad, self._grad_is_fresh = False, grad is not None

    def fresh_grad(self) -> Array:
        """The gradient, for reading only; or None if the value has changed since it was made."""
        if self._lent is not None:
            self._notice_writes()
        return self._grad if self._grad_is_fresh else None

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
        for node, grad in backpropagate(self, seed).items():
            if node.op is None:
                if (earlier := node.fresh_grad()) is not None:
                    grad = earlier + grad
                node._grad_is_fresh = True
            node._grad, node._shares_grad = grad, True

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
        return Tensor, (self.value, self.requires_grad, self.name, self.dtype), (None, kept)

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
        self.may_broadcast = len(rules) > 1

    def __call__(self, *inputs: Any, **options: Any) -> Any:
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
        if options:
            options = {key: _as_option(option) for key, option in options.items()}
        value = self.forward(*values, **options) if options else self.forward(*values)
        if value.dtype is not precision:
            value, precision = _settle_dtype(value, inputs, values, options)
            tracked = tracked and value.dtype.kind == "f"
        if self.may_broadcast and value.ndim == 2 and len(value) == value.shape[1] and not options:
            warn_of_column_against_row(self.name, values, value)

        # 3. Make its node.
        if not (tracked and recording.get()):
            return blank(Tensor)._start(value, precision)
        options = options or _NO_OPTIONS  # shared, to keep nodes small
        return blank(Tensor)._start(value, precision, self, inputs, tuple(values), options)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


def _as_option(option: Any) -> Any:
    """A snapshot of an option, so that changing an index array later changes no gradient."""
    if type(option) is np.ndarray:
        return option.copy()
    if isinstance(option, (int, slice, np.generic, type)):
        return option
    if isinstance(option, (tuple, list, dict)):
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
