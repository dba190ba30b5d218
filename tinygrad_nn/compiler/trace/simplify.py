"""Rewrites that make a program shorter, applied to each call as it is recorded."""

from collections.abc import Callable

import numpy as np

from tinygrad_nn import dispatch
from tinygrad_nn.compiler.trace.program import Function, Node, is_elementwise
from tinygrad_nn.support.notation import shortest

Call = Callable[..., Node]

# x + 0, x * 1 and so on: the number, and the sides on which it changes nothing.
NEUTRAL: dict[Function, tuple[int, tuple[int, ...]]] = {
    np.add: (0, (0, 1)),
    np.subtract: (0, (1,)),
    np.multiply: (1, (0, 1)),
    np.divide: (1, (1,)),
    np.power: (1, (1,)),
}


def simplified(node: Node, call: Call) -> Node | None:
    """A simpler node with the same value, if there is one. `call` records new nodes."""
    if is_elementwise(node.function):
        return _simpler_elementwise(node, call)
    if node.function in (np.reshape, np.broadcast_to, np.transpose):
        return _simpler_view(node, call)
    if node.function is dispatch.take and all(map(_keeps_entries, np.index_exp[node.args[1]])):
        return call(np.reshape, node.args[0], node.shape)
    if node.function is np.concatenate and len(node.args[0]) == 1:
        return call(np.reshape, node.args[0][0], node.shape)
    return None


def _simpler_elementwise(node: Node, call: Call) -> Node | None:
    function, args = node.function, node.args
    if function is np.astype and args[0].dtype == node.dtype:
        return args[0]
    if function is np.negative and args[0].function is np.negative:
        return args[0].args[0]

    # Compute first and broadcast afterwards; most broadcasts then vanish.
    narrow = [
        x.args[0] if isinstance(x, Node) and x.function is np.broadcast_to else x for x in args
    ]
    numeric = narrow[1:] if function is np.where else narrow
    plain = [_as_number(x, numeric) for x in narrow]
    if any(new is not old for new, old in zip(plain, args, strict=True)):
        return call(np.broadcast_to, call(function, *plain), node.shape)

    number, sides = NEUTRAL.get(function, (None, ()))
    for side in sides:
        other = args[1 - side]
        if args[side] == number and other.dtype == node.dtype:
            return other
    return None


def _as_number(x: object, operands: list[object]) -> object:
    """A constant scalar as a Python number, if another operand keeps its dtype in play."""
    if not isinstance(x, Node) or x.constant is None or x.shape:
        return x
    variables = [y for y in operands if isinstance(y, Node) and y.constant is None]
    same_dtype = variables and all(y.dtype == x.dtype for y in variables)
    return shortest(x.constant.flat[0]) if same_dtype else x


def _simpler_view(node: Node, call: Call) -> Node | None:
    function, x = node.function, node.args[0]
    if x.function is np.broadcast_to and not x.args[0].shape:  # one number everywhere
        return call(np.broadcast_to, x.args[0], node.shape)
    if function is np.transpose:
        plain = tuple(axis % len(x.shape) for axis in node.args[1])
        if plain == tuple(range(len(x.shape))):
            return x
        if x.function is np.transpose:
            return call(np.transpose, x.args[0], tuple(x.args[1][axis] for axis in plain))
    else:
        plain = node.shape
        if plain == x.shape:
            return x
        if x.function is function:
            return call(function, x.args[0], plain)
    return None if node.args[1] == plain else call(function, x, plain)


def _keeps_entries(index: object) -> bool:
    return index is None or index is ... or index == slice(None)
