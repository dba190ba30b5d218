"""Functions that turn a function into its derivative. They nest to any order.

An argument may be a number, an array, or lists, tuples and dicts of them; its gradient has the same
form. Results are NumPy values, except inside another transform or when an argument is a tracked
Tensor: then they are Tensors, so that they can be differentiated in turn. Tracked Tensors that `f`
only closes over do not count, so a NumPy result passes no gradient on to them.
"""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from tinygrad_nn.autograd.infinities import backpropagate
from tinygrad_nn.autograd.modes import recording, setting
from tinygrad_nn.autograd.protocols import is_tracked
from tinygrad_nn.autograd.tensor import Op, Tensor
from tinygrad_nn.autograd.walk import rule_on_values, unit_seed
from tinygrad_nn.dispatch import Array, value_of
from tinygrad_nn.support.nested import in_order_of, leaves, map_leaves, with_leaves

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]

_inside_transform = ContextVar("inside_transform", default=False)
_argument = Op("argument", lambda x: x, lambda g, out, x: g, pure=True)


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function x -> (f(x), df/dx), where x is the argument(s) at `argnums`.

    >>> value, gradient = value_and_grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    >>> print(value, gradient)
    5.0 [2. 4.]
    """

    @functools.wraps(f)
    def f_and_gradient(*args: Any, **options: Any) -> Any:
        call = RecordedCall(f, argnums, args, options)
        if not isinstance(call.output, Tensor):
            kind = type(call.output).__name__
            raise TypeError(f"The function must return a single number, but returned a {kind}.")
        gradients = call.pull_back(call.output, unit_seed(call.output))
        return call.result(call.output), with_leaves(call.arguments, gradients)

    return f_and_gradient


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function x -> df/dx, for an `f` that returns a single number.

    For a plain x the result is a constant. To use it in a loss, pass `Tensor(x)`.

    >>> print(grad(np.sin)(0.0), grad(lambda x, y: x * y, argnums=1)(3.0, 4.0))
    1.0 3.0
    """
    both = value_and_grad(f, argnums)
    return functools.wraps(f)(lambda *args, **options: both(*args, **options)[1])


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The function x -> J, where J[i, j] = d f(x)[i] / d x[j]. It takes one walk per output.

    >>> jacobian(lambda x: x**2)(np.array([1.0, 3.0]))
    array([[2., 0.],
           [0., 6.]])
    """

    @functools.wraps(f)
    def jacobian_of_f(*args: Any, **options: Any) -> Any:
        call = RecordedCall(f, argnums, args, options)

        def blocks(y: Tensor) -> Any:
            rows = [call.pull_back(y, _one_hot(y, i)) for i in range(y.size)]
            stacked = [
                np.reshape(np.stack([row[k] for row in rows]) if rows else [], y.shape + x.shape)
                for k, x in enumerate(leaves(call.arguments))
            ]
            return with_leaves(call.arguments, stacked)

        return map_leaves(blocks, call.output)

    return jacobian_of_f


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The function x -> H, where H[i, j] = d²f / dx[i] dx[j].

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian(grad(f, argnums), argnums)


def jvp(f: Function, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
    """(f(x), J·v): the value at x = `primals`, and its rate of change along v = `tangents`.

    Backpropagation gives uᵀJ for any u. That is linear in u, so the gradient of uᵀJ·v is J·v.

    >>> print(*jvp(lambda x: x**3, (2.0,), (0.5,)))
    8.0 6.0
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes tuples of arguments, as in jvp(f, (x,), (v,)).")
    paired = in_order_of(primals, tangents)
    shapes = [list(map(np.shape, values)) for values in (leaves(primals), paired)]
    if shapes[0] != shapes[1]:
        raise ValueError(f"The tangents have shapes {shapes[1]}, but the primals {shapes[0]}.")
    call = RecordedCall(f, tuple(range(len(primals))), primals, {})
    call.returns_tensors |= any(map(is_tracked, paired))

    def rate(y: Tensor) -> Array:
        def u_jacobian_v(u: Tensor) -> Array:
            rows = call.pull_back(y, u, as_graph=True)
            return sum(np.sum(row * v) for row, v in zip(rows, paired, strict=True))

        with setting(_inside_transform, call.returns_tensors):
            return grad(u_jacobian_v)(np.ones_like(y.value))

    return map_leaves(call.result, call.output), map_leaves(rate, call.output)


class RecordedCall:
    """One run of `f`, on fresh nodes that stand for the chosen arguments.

    Fresh nodes keep this derivative apart from any enclosing one that uses the same tensors.
    """

    def __init__(self, f: Function, argnums: Argnums, args: Any, options: dict[str, Any]) -> None:
        nested = _inside_transform.get() and recording.get()
        self.returns_tensors = nested or any(map(is_tracked, leaves([args, options])))
        args, chosen = list(args), [argnums] if isinstance(argnums, int) else argnums
        if not all(-len(args) <= number < len(args) for number in chosen):
            raise TypeError(f"argnums is {argnums}, but {len(args)} argument(s) came by position.")
        for number in chosen:
            args[number] = map_leaves(_fresh_node, args[number])
        self.arguments = map_leaves(args.__getitem__, argnums)
        # Nothing older than the arguments can depend on them, so a walk may stop there.
        self.since = min((x.serial for x in leaves(self.arguments)), default=0)
        with setting(recording, True), setting(_inside_transform, True):
            self.output = map_leaves(_as_tensor, f(*args, **options))

    def pull_back(self, y: Tensor, seed: Array, as_graph: bool = False) -> list[Array]:
        """The gradient of each argument, given the gradient `seed` of the output `y`."""
        as_graph = as_graph or self.returns_tensors
        rule = _rule_on_tensors if as_graph else rule_on_values
        found = backpropagate(y, seed, rule, self.since)
        gradients = [
            found[x] if x in found else np.zeros_like(x.value) for x in leaves(self.arguments)
        ]
        return [_as_tensor(g) if as_graph else _own_copy(g) for g in gradients]

    def result(self, y: Tensor) -> Array:
        return y if self.returns_tensors else _own_copy(y)


def _rule_on_tensors(node: Any, position: int, g: Array) -> Array:
    """Running a rule on Tensors records the gradient's own graph."""
    inputs = [
        x.as_it_was(value) if isinstance(x, Tensor) else value
        for x, value in zip(node.inputs, node.input_values, strict=True)
    ]
    return node.op.rules[position](_as_tensor(g), node, *inputs, **node.options)


def _fresh_node(x: Any) -> Tensor:
    """Never a leaf, so that `x += 1` and `copy.deepcopy(x)` inside `f` stay in the graph."""
    source = x if is_tracked(x) else Tensor(value_of(x))
    with setting(recording, True):
        return _argument(source)


def _as_tensor(x: Any) -> Tensor:
    if x is None:
        raise TypeError("The function returned None. Is its `return` missing?")
    return x if isinstance(x, Tensor) else Tensor(x, requires_grad=False)


def _own_copy(x: Array) -> Array:
    x = value_of(x)
    return x.copy()[()] if isinstance(x, np.ndarray) else x


def _one_hot(like: Tensor, position: int) -> np.ndarray:
    seed = np.zeros(like.shape, like.precision)
    seed.flat[position] = 1
    return seed
