"""A Tensor's `value` and `grad`, and all that can happen to a leaf: updates, sums and copies.

A leaf is a Tensor that no op made, such as a weight. Its gradient belongs to the values that it was
computed at. Backward passes add up while those values hold, and start again once one has changed.
"""

import itertools
import math
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.autograd.modes import recording
from tinygrad_nn.autograd.protocols import NUMPY, Node, is_tracked
from tinygrad_nn.data.numbers import as_floats
from tinygrad_nn.dispatch import Array, as_data, value_of

Sources = dict[int, "weakref.ref[Leaf]"]  # the leaves that a gradient was computed from

_clock = itertools.count(1)
_latest_pass = [0]  # when `backward` last ran
_on_loan = threading.local()  # leaves with a gradient, whose `data` this thread has taken since


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    """`t -= x` either updates a weight or makes a new tensor. Where it might mean both, refuse."""

    def in_place(self: "Leaf", other: ArrayLike) -> Any:
        is_leaf = self.op is None and (self.requires_grad or self.is_weight)
        if is_leaf and not recording.get():
            self.data = NUMPY[ufunc](self, other)
            return self
        # `total += loss` builds the graph. So does `h += 1`, unless h's gradient is being applied.
        is_being_applied = self._grad is not None and (self._owns_grad or not recording.get())
        if is_leaf and (self.is_weight or self.is_variable or not is_tracked(other)):
            advice = "To update it, write `p.data -= lr * p.grad`, or use `with tn.no_grad():`."
        elif self.op is not None and (self.is_variable or is_being_applied):
            advice = not_a_leaf(self)
        else:
            return NUMPY[ufunc](self, other)
        raise ValueError(
            f"This would make a new tensor and leave this one unchanged. {advice} To build the "
            "graph, write `x = x + 1`."
        )

    return in_place


def not_a_leaf(x: Node) -> str:
    return (
        f"Only a leaf can be changed or trained, and this is the result of {x.op.name}. Compute a "
        "weight's first value before making its Tensor: Tensor(a * 0.1), not Tensor(a) * 0.1."
    )


class Leaf(Node):
    is_weight = False  # whether a layer holds it
    is_variable = False  # whether a derivative has been taken with respect to it

    _lent: np.ndarray | None  # the writable copy that `data` handed out
    _grad: Array | None
    _owns_grad = True  # if not, other nodes may hold the very same array
    _sources: Sources = {}
    _changed_at = _grad_at = 0  # by the clock

    @property
    def value(self) -> Array:
        """The array inside. It is replaced, never written to, so a graph can hold on to it."""
        if self._lent is not None and self._lent.tobytes() != self._value.tobytes():
            self._forget_used_grad()
            self._value, self._changed_at = self._lent.copy(), next(_clock)  # `w.data[0] = 1`
        return self._value

    @value.setter
    def value(self, value: Array) -> None:
        self._value, self._lent, self._changed_at = value, None, next(_clock)

    @property
    def data(self) -> Array:
        """The value, for the user's hands. A leaf's can be changed: `w.data -= step`."""
        if not isinstance(self._value, np.ndarray) or not self.shape:
            return self._value[()]
        if self.op is not None:
            return np.broadcast_to(self._value, self.shape)  # a read-only view
        if self._lent is None:
            self._lent, self.recipe = self._value.copy(), None
        if self._grad is not None:
            vars(_on_loan)[str(self.serial)] = weakref.ref(self)
        return self._lent

    @data.setter
    def data(self, data: ArrayLike) -> None:
        if self.op is not None:
            raise ValueError(not_a_leaf(self))
        self._forget_used_grad()
        still_lent = self._lent if data is self._lent else None  # `w.data -= step` hands it back
        self.value, self.recipe = self.shaped_like_me(as_data(data)), None
        self._lent = still_lent

    def assign(self, data: ArrayLike) -> None:
        """Keras's spelling of `t.data = data`."""
        self.data = data

    __iadd__, __isub__, __imul__ = map(_in_place, (np.add, np.subtract, np.multiply))
    __itruediv__, __ifloordiv__ = map(_in_place, (np.divide, np.floor_divide))
    __imod__, __ipow__, __imatmul__ = map(_in_place, (np.remainder, np.power, np.matmul))

    @property
    def grad(self) -> Array | None:
        """d(loss)/d(this tensor), or None until a backward pass reaches it."""
        if self._grad is None:
            return None
        self.changed_at()
        self._forget_used_grad()
        if not self._owns_grad:
            self._grad, self._owns_grad = np.copy(self._grad)[()], True
        return self._grad

    @grad.setter
    def grad(self, grad: ArrayLike | None) -> None:
        self.changed_at()  # an earlier write through `data` must not outdate this gradient
        self._grad = None if grad is None else self.shaped_like_me(grad)
        self._owns_grad, self._grad_at, self._sources = True, next(_clock), {}

    def _forget_used_grad(self) -> None:
        """A gradient is gone once its leaf has changed, and the next pass has not renewed it."""
        if self._grad is not None and self._grad_at < self._changed_at < _latest_pass[0]:
            self._grad = np.zeros_like(self._grad)[()]

    def unused_grad(self, last_step: float = math.inf) -> Array | None:
        """The gradient, for reading only; or None if the value has changed since it was made.

        An optimiser gives the time of its `last_step`, and gets any gradient that is newer. So a
        weight that was clipped or decayed by hand in between still takes its step.
        """
        return self._grad if min(self.changed_at(), last_step) < self._grad_at else None

    def changed_at(self) -> int:
        if self._lent is not None:
            _ = self.value  # which notices any write through `data`
        return self._changed_at

    def shaped_like_me(self, data: ArrayLike) -> Array:
        value = as_floats(value_of(data), self.dtype)
        if value.shape not in (self.shape, ()):
            raise ValueError(f"Expected shape {self.shape} or one number, but got {value.shape}.")
        if value.shape == self.shape:
            return value
        return np.broadcast_to(value, self.shape).copy()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles are leaves, with serials of their own."""
        kept = {"precision": self.precision, "scope": self.scope, "is_weight": self.is_weight}
        return type(self), (self.value, self.requires_grad, self.name, self.dtype), kept

    def __copy__(self, memo: object = None) -> Self:
        """A leaf's copy is a new leaf. Any other copy stays in the graph."""
        if self.op is not None:
            return self.copy()
        make, arguments, kept = self.__reduce__()
        twin = make(*arguments)
        vars(twin).update(kept)
        return twin

    __deepcopy__ = __copy__


def store_gradients(grads: dict[Any, Array]) -> None:
    """Put one backward pass into `.grad`. Only a leaf adds it to what is there."""
    notice_writes()
    leaves, sources = [], {}
    for x in grads:
        if x.op is None:
            leaves.append(x)
            sources[x.serial] = weakref.ref(x)
        elif x._grad is not None:
            _check_is_current(x)
    adding_up = _still_adding_up(leaves, sources)
    for x, grad in grads.items():
        x._grad = x._grad + grad if x in adding_up else grad
        x._owns_grad = False
    now = _latest_pass[0] = next(_clock)
    for x in leaves:
        x._sources, x._grad_at, x.is_variable = adding_up.get(x, sources), now, True


def notice_writes() -> None:
    """A write through `data` is dated when it is noticed, and must not seem to follow this pass."""
    while loans := vars(_on_loan):
        if (x := loans.popitem()[1]()) is not None:
            x.changed_at()


def _still_adding_up(leaves: list[Leaf], latest: Sources) -> dict[Leaf, Sources]:
    """Those with a gradient whose sources all are unchanged, and the sources of each one's sum."""
    by_pass: dict[int, list[Leaf]] = {}  # so that each earlier pass is looked at once
    for x in leaves:
        if x.unused_grad() is not None:
            by_pass.setdefault(id(x._sources), []).append(x)
    found: dict[Leaf, Sources] = {}
    for group in by_pass.values():
        alive = [y for ref in group[0]._sources.values() if (y := ref()) is not None]
        if all(y.changed_at() < group[0]._grad_at for y in alive):
            found |= dict.fromkeys(group, {y.serial: weakref.ref(y) for y in alive} | latest)
    return found


def _check_is_current(node: Leaf) -> None:
    """For a node that an earlier pass went through. Its old gradient would be applied again."""
    for x, then in zip(node.inputs, node.input_values, strict=True):
        if is_tracked(x) and x.value is not then:
            raise ValueError(
                f"This {node.op.name} was computed before {x.name or 'its input'} last changed, "
                "and has been differentiated already. Compute it inside the training loop; or if "
                "it is carried from one step to the next, as a state is, keep its .detach()."
            )
