"""Turn a user's function and arguments into float64 arrays, one number, and a claimed gradient."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from numbers import Real

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.autograd.protocols import Node
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.autograd.transforms import RecordedCall
from tinygrad_nn.autograd.vmap import Function, check_returned, map_rows
from tinygrad_nn.autograd.walk import backpropagate, topological_order
from tinygrad_nn.data.numbers import as_numbers
from tinygrad_nn.dispatch import Array, value_of
from tinygrad_nn.support.nested import Nest, Path, in_order_of, leaves, paths, with_leaves
from tinygrad_nn.support.rolling import Order

STACKED_ENTRIES = 2**19  # bounds the memory of evaluating many nudges at once


class Problem(ABC):
    """`f` as a function of `arrays`, the float64 copies of the arguments that are checked."""

    def __init__(self, f: Function, args: Nest) -> None:
        self.f, self.args = f, _lists_as_arrays(args)
        self.given = leaves(self.args)
        kinds = [_kind(x) for x in self.given]
        wanted = "f" if "f" in kinds else "iu"  # beside floats, integers are labels or sizes
        self.check_only([i for i, kind in enumerate(kinds) if kind in wanted])
        self.integers = [i for i, kind in enumerate(kinds) if kind in "iu" and kind not in wanted]
        self.bits = random.generator().bit_generator
        self.draws = self.bits.state
        self.nodes: list[Node] = []  # the graph behind the claim, if there is one
        self.inner_size = 0.0  # rounding one of its nodes moves `f` like rounding a term this big

    @abstractmethod
    def output(self) -> np.ndarray:
        """`f` at the present values of `arrays`."""

    @abstractmethod
    def claim(self, weights: np.ndarray) -> list[np.ndarray]:
        """The gradient of Σ weights · output that is to be checked, for each array."""

    def both_sides(self, x: Array, steps: Array, weights: Array) -> dict[int, list[float]]:
        """Σ weights · output a step ahead and behind, by entry of `x`, where that is cheap."""
        return {}

    def check_only(self, places: list[int]) -> None:
        self.places = places
        self.arrays = [as_numbers(value_of(self.given[i])).astype(float, "C") for i in places]
        if not any(x.size for x in self.arrays):
            raise ValueError(
                "There are no numbers to check. Call gradcheck(f, x), with f's input x."
            )

    def names(self, places: list[int]) -> list[str]:
        """What to call each array: a dict's key, or else the name of `f`'s parameter."""
        try:
            parameters = list(inspect.signature(self.f).parameters.values())
        except (TypeError, ValueError):  # functions written in C
            parameters = []
        known = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        known += [f"argument {i}" for i in range(len(known), len(self.args))]
        is_one_dict = len(self.args) == 1 and isinstance(self.args[0], dict)
        found = paths(self.args[0] if is_one_dict else dict(zip(known, self.args, strict=False)))
        return [_name_of(*found[i]) for i in places]

    def call(self, function: Function, values: Iterable[Array]) -> Nest:
        """`function` of the arguments, with `values` in place of the arrays."""
        given = list(self.given)
        for place, value in zip(self.places, values, strict=True):
            given[place] = value
        self.bits.state = self.draws  # so that dropout is the same in every call
        result = function(*with_leaves(self.args, given))
        check_returned(result)
        return result


class EngineProblem(Problem):
    """The claim is the engine's. An array result is reduced to one number by random weights."""

    def output(self) -> np.ndarray:
        return self._output_at([x[()] for x in self.arrays])

    def both_sides(self, x: Array, steps: Array, weights: Array) -> dict[int, list[float]]:
        """Many nudged copies of `x` go through `f` at once, under vmap."""

        def output(copy: Array) -> Array:
            return self._output_at([copy if array is x else array[()] for array in self.arrays])

        widest = max(x.size, *(node.size for node in self.nodes))
        count, sides = max(1, min(x.size, STACKED_ENTRIES // widest)), dict[int, list[float]]()
        with suppress(Exception):  # `f` branches on a value, say: then it is called entry by entry
            copies = np.tile(x.ravel(), (2, count, 1))
            for start in range(0, x.size, count):
                entries = np.arange(start, min(start + count, x.size))
                nudged = np.s_[:, entries - start, entries]
                copies[nudged] += [steps[entries], -steps[entries]]
                outputs = map_rows(output, (copies.reshape(2 * count, *x.shape),))
                values = outputs.reshape(2 * count, -1) @ weights.ravel()
                copies[nudged] = x.flat[entries]
                sides.update(zip(entries.tolist(), values.reshape(2, -1).T.tolist(), strict=False))
        return sides

    def claim(self, weights: np.ndarray) -> list[np.ndarray]:
        call = RecordedCall(self._run, 0, (self.arrays,), {})
        grads = backpropagate(call.output, weights, since=call.since)
        self.nodes = topological_order(call.output, call.since)
        shifts = [np.nan_to_num(abs(g * node.value), posinf=0).sum() for node, g in grads.items()]
        self.inner_size = float(max(shifts))
        used = {id(x) for node in self.nodes for x in node.inputs} | {id(call.output)}
        for place, stand_in in zip(self.places, call.arguments, strict=True):
            if id(self.given[place]) in used and id(stand_in) not in used:
                raise ValueError(
                    "f uses the Tensor that you passed, not its own argument, so nudging the "
                    "argument would check nothing. Compute from f's parameters."
                )
        return [grads.get(x, np.zeros(x.shape)) for x in call.arguments]

    def _output_at(self, values: list[Array]) -> Array:
        return value_of(self._run(map(Tensor.holding, values)))

    def _run(self, values: Iterable[Array]) -> Array:
        result = self.call(self.f, values)
        if not isinstance(result, dict | list | tuple):
            return result
        return np.concatenate([np.ravel(part) for part in leaves(result)])


class HandWrittenProblem(Problem):
    """The claim comes from `grad`. Both functions get copies, which they are free to write to."""

    def __init__(self, f: Function, args: Nest, grad: Function, order: Order) -> None:
        if not callable(grad):
            raise TypeError("grad= takes a function of f's arguments that returns the gradient.")
        super().__init__(f, args)
        self.grad, self.order = grad, order
        first = [place for place in self.places if place < len(leaves(self.args[0]))]
        covered = sum(part.size for part in self._returned())
        if first and covered < sum(x.size for x in self.arrays):  # the other arguments are data
            self.check_only(first)

    def output(self) -> np.ndarray:
        cost = self.call(self.f, self._copies())
        cost = cost[0] if isinstance(cost, tuple) and len(cost) == 2 else cost  # (J, gradient)
        if isinstance(cost, tuple) or np.size(cost) != 1:
            raise TypeError(f"With grad=, f must return the cost alone, but gave {cost!r:.80}.")
        return np.asarray(cost)

    def claim(self, weights: np.ndarray) -> list[np.ndarray]:
        parts, sizes = self._returned(), [x.size for x in self.arrays]
        if len(parts) != len(sizes) and sum(part.size for part in parts) == sum(sizes):
            vector = np.concatenate([part.ravel(self.order) for part in parts])
            parts = np.split(vector, np.cumsum(sizes)[:-1])
        if [part.size for part in parts] != sizes:
            raise ValueError(
                f"The gradient has shapes {[part.shape for part in parts]}, but the arguments have "
                f"shapes {[x.shape for x in self.arrays]}. Return one gradient for each."
            )
        return list(map(self._shaped_like, parts, self.arrays))

    def _shaped_like(self, part: np.ndarray, x: np.ndarray) -> np.ndarray:
        """A vector is rolled up. A matrix keeps its shape, so that a transpose can be reported."""
        is_matrix = part.squeeze().ndim > 1 and x.ndim > 1
        return part if is_matrix else part.reshape(x.shape, order=self.order)

    def _copies(self) -> list[np.ndarray]:
        return [x.copy()[()] for x in self.arrays]

    def _returned(self) -> list[np.ndarray]:
        result = _lists_as_arrays(self.call(self.grad, self._copies()))
        if isinstance(result, dict) and isinstance(self.args[0], dict):
            same_keys = result.keys() == self.args[0].keys()
            result = in_order_of(self.args[0], result) if same_keys else result
        return [as_numbers(part).astype(float) for part in leaves(result)]


def _kind(x: object) -> str:
    """NumPy's letter for the kind of number in `x`, or "-" if it is no candidate for checking."""
    if isinstance(x, Tensor):
        return "f" if x.trainable else "-"
    return as_numbers(x).dtype.kind if isinstance(x, Real) or hasattr(x, "__array__") else "-"


def _lists_as_arrays(nest: Nest) -> Nest:
    """A list of plain numbers, or of equal lists of them, is meant as an array."""
    if isinstance(nest, dict):
        return {key: _lists_as_arrays(item) for key, item in nest.items()}
    if type(nest) not in (list, tuple):
        return nest
    if type(nest) is list and nest and all(isinstance(x, Real) for x in leaves(nest)):
        with suppress(ValueError, TypeError):  # uneven rows and dicts stay as they are
            return as_numbers(nest)
    return type(nest)(map(_lists_as_arrays, nest))


def _name_of(path: Path, x: object) -> str:
    place = str(path[0]) + "".join(f"[{key!r}]" for key in path[1:])
    return (x.name if isinstance(x, Tensor) else None) or place
