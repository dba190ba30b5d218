"""`Variable` and `GradientTape`: TensorFlow's way to say what gradients are taken of."""

import enum
import sys
import weakref
from contextvars import ContextVar
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import differentiating, recording, setting
from tinygrad_nn.autograd.tensor import next_serial
from tinygrad_nn.autograd.transforms import rule_on_tensors
from tinygrad_nn.autograd.walk import backpropagate, chain_rule, topological_order
from tinygrad_nn.dispatch import Array, as_data
from tinygrad_nn.support.advice import OF_TAPES, missing
from tinygrad_nn.support.nested import Nest, leaves, map_leaves
from tinygrad_nn.tf.functions import convert_to_tensor

_open: ContextVar[tuple["GradientTape", ...]] = ContextVar("open tapes", default=())
_unspent: "weakref.WeakSet[GradientTape]" = weakref.WeakSet()  # those that may yet be asked


class Tracking(enum.Enum):
    """The `requires_grad` of a Variable and of a tape's results: outside tapes, they are plain."""

    ON_TAPE = "true while a tape is open"

    def __bool__(self) -> bool:
        return bool(_open.get())


ON_TAPE: Any = Tracking.ON_TAPE


class Variable(Tensor):
    """A Tensor that can be changed with `assign`, and that every tape watches if it is trainable.

    >>> Variable([1.0, 2.0]).assign_sub([0.5, 0.5]).numpy()
    array([0.5, 1.5], dtype=float32)
    """

    def __init__(
        self,
        initial_value: ArrayLike,
        trainable: bool | None = True,
        name: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        value = convert_to_tensor(initial_value, dtype).value
        super().__init__(value, False, name, value.dtype)
        if self.dtype.kind == "f" and trainable in (True, None, ON_TAPE):
            self.requires_grad = ON_TAPE

    trainable = property(lambda self: self.requires_grad is not False)

    def assign(self, data: ArrayLike) -> Self:  # type: ignore[override]
        self.data = convert_to_tensor(as_data(data), self.dtype)
        return self

    def __getitem__(self, index: Any) -> Tensor:
        part = super().__getitem__(index)
        part.assign = lambda data: self.data.__setitem__(index, as_data(data))  # v[0].assign(1)
        return part

    def __repr__(self) -> str:
        return f"Variable({self.value!r}, trainable={self.trainable}, name={self.name!r})"

    def _refuse(self, other: ArrayLike) -> NoReturn:
        raise TypeError("This would leave the Variable unchanged. Use assign_add or assign_sub.")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = _refuse  # type: ignore[assignment]


class GradientTape:
    """Records what its `with` block computes from trainable Variables, weights and watched Tensors.

    >>> x = Variable(3.0)
    >>> with GradientTape() as tape:
    ...     y = x**2
    >>> float(y), float(tape.gradient(y, x))
    (9.0, 6.0)
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self.persistent, self._watches_variables = persistent, watch_accessed_variables
        self._spans: list[range] = []  # the serials of the Tensors made while it was open
        self._watched: dict[Tensor, int] = {}  # from which serial on
        self._constants: list[Tensor] = []  # tracked only until the outermost tape closes
        _unspent.add(self)

    def __enter__(self) -> Self:
        if differentiating.get() or self in _open.get():
            raise ValueError("A tape cannot open inside itself or inside tn.grad. Nest two tapes.")
        self._tokens = _open.set((*_open.get(), self)), recording.set(ON_TAPE)
        self._spans.append(range(next_serial(), sys.maxsize))
        self.watch(list(self._watched))
        return self

    def __exit__(self, *error: object) -> None:
        self._spans[-1] = range(self._spans[-1].start, next_serial())
        _open.reset(self._tokens[0])
        recording.reset(self._tokens[1])
        while self._constants:
            self._constants.pop().requires_grad = False

    def __getattr__(self, name: str) -> NoReturn:
        raise missing("GradientTape", name, OF_TAPES.get(name, ""))

    def watch(self, tensor: Nest) -> None:
        """Record what is computed from these Tensors from now on."""
        if self not in _open.get():
            raise ValueError("Call watch inside the tape's `with` block.")
        for x in _tensors(tensor):
            self._watched.setdefault(x, next_serial())
            if x.dtype.kind == "f" and not x.requires_grad:
                x.requires_grad = ON_TAPE
                _open.get()[0]._constants.append(x)

    def gradient(self, target: Nest, sources: Nest) -> Nest:
        """d(the sum of `target`)/d(each source), or None where the tape does not connect them."""
        if self not in _unspent:
            raise RuntimeError("This tape is used up. For more gradients, pass persistent=True.")
        wanted, targets = set(_tensors(sources)), _tensors(target)
        if not self.persistent:
            _unspent.remove(self)
        is_recorded = any(tape in _unspent for tape in _open.get())  # for a higher derivative
        grads: dict[Tensor, Array] = {}
        with setting(_open, (*_open.get(), self)), setting(recording, is_recorded and ON_TAPE):
            since = self._spans[0].start if self._spans else sys.maxsize
            graphs = [topological_order(y, since) for y in targets]
            for nodes in graphs:
                for x, g in self._pull_back(nodes, wanted, is_recorded).items():
                    grads[x] = grads[x] + g if x in grads else g

        # Free what no tape needs, so that a list of losses does not hold every step's graph.
        others = list(_unspent)
        for node in (node for nodes in graphs for node in nodes if self._made(node) and node.op):
            if not any(tape._made(node) or node in tape._watched for tape in others):
                node.op, node.inputs, node.input_values, node.requires_grad = None, (), (), False
        return map_leaves(lambda x: convert_to_tensor(grads[x]) if x in grads else None, sources)

    def _pull_back(
        self, nodes: list[Tensor], sources: set[Tensor], is_recorded: bool
    ) -> dict[Tensor, Array]:
        """Backpropagate through a copy of just the paths on this tape from `sources`."""
        on_tape: set[Tensor] = set()
        copies: dict[Tensor, Tensor] = {}

        def is_on_tape(x: Tensor | Array, serial: int = sys.maxsize) -> bool:
            return isinstance(x, Tensor) and (x in on_tape or self._watches(x, serial))

        def copy_of(x: Any) -> Tensor | None:
            if is_on_tape(x) and x in sources and x not in copies:
                copies[x] = _stand_in(x)
            return copies.get(x) if isinstance(x, Tensor) else None

        for node in filter(self._made, nodes):
            if any(is_on_tape(x, node.serial) for x in node.inputs):
                on_tape.add(node)
                inputs = tuple(map(copy_of, node.inputs))
                if any(x is not None for x in inputs):
                    copy = copies[node] = _stand_in(node)
                    copy.op, copy.inputs = node.op, inputs
                    copy.input_values, copy.options = node.input_values, node.options
        if (root := copy_of(nodes[-1])) is None:
            return {}
        original: dict[Any, Tensor] = {copy: x for x, copy in copies.items()}
        rule = rule_on_tensors if is_recorded else chain_rule
        seed = np.ones(root.shape, root.dtype)[()]
        grads = backpropagate(root, seed, lambda copy, i, g: rule(original[copy], i, g))
        return {original[copy]: g for copy, g in grads.items() if original[copy] in sources}

    def _made(self, x: Tensor) -> bool:
        return any(x.serial in span for span in self._spans)

    def _watches(self, x: Tensor, serial: int) -> bool:
        if self._watches_variables and x.op is None and x.trainable not in (False, ON_TAPE):
            return True
        return x.dtype.kind == "f" and self._watched.get(x, serial) < serial


def _stand_in(x: Tensor) -> Tensor:
    copy = x.detach()
    copy.requires_grad = True
    return copy


def _tensors(nest: Nest) -> list[Tensor]:
    for x in leaves(nest):
        if not isinstance(x, Tensor):
            raise TypeError(
                f"A tape works on Tensors, not on a {type(x).__name__}. Make what you train a "
                "tf.Variable, and compute from it without .numpy()."
            )
    return leaves(nest)
