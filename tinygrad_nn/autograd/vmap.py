"""`vmap`: write a function for one example, and run it on many at once."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.autograd.batching import Batch, Batched
from tinygrad_nn.autograd.draws import generators_near, state_of
from tinygrad_nn.autograd.ops.table import built_in
from tinygrad_nn.autograd.protocols import is_tracked
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.autograd.walk import topological_order
from tinygrad_nn.data.numbers import as_array
from tinygrad_nn.dispatch import Array, DuckArray, every_value, value_of
from tinygrad_nn.support.nested import CONTAINERS, Nest, leaves, with_leaves

Function = Callable[..., Nest]


def vmap(f: Function, in_axes: Nest = 0, out_axes: Nest = 0) -> Function:
    """The function xs -> np.stack([f(x) for x in xs]), computed by one call of `f`.

    `in_axes` is the axis to loop over, or None for an argument that is the same in every call: one
    for all arguments, or a tuple with one for each. `out_axes` is where the results get that axis.

    >>> vmap(np.dot, in_axes=(0, None))(np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([10.0, 1.0]))
    array([12., 34.])
    >>> vmap(tn.grad(lambda x: x**3))(np.array([1.0, 2.0]))
    array([ 3., 12.])
    """

    @functools.wraps(f, updated=())
    def on_each_row(*args: Nest, **options: Nest) -> Nest:
        run = functools.partial(map_rows, functools.partial(f, **options), args, in_axes, out_axes)
        generators, may_make_one = generators_near(f, args, options)
        before = list(map(state_of, generators))
        result = run()
        drew = list(map(state_of, generators)) != before
        if drew or (may_make_one and not _are_alike(result, run())):  # an unseeded one differs
            raise ValueError(
                "The function drew random numbers, and under vmap every row would get the same "
                "ones. Draw them outside, a row for each, and pass them in. A model must be built "
                "already, and be called without training=True if it has Dropout."
            )
        return result

    return on_each_row


def map_rows(f: Function, args: tuple[Nest, ...], in_axes: Nest = 0, out_axes: Nest = 0) -> Nest:
    """`vmap(f)(*args)`, but the rows may share a random draw."""
    given, axes = leaves(args), _axis_of_each(in_axes, args)
    mapped = {i: _axis_first(given[i], axis) for i, axis in enumerate(axes) if axis is not None}
    if len(sizes := {len(x) for x in mapped.values()}) != 1:
        raise ValueError(f"vmap needs one length to loop over, but in_axes gives {sorted(sizes)}.")
    batch = Batch(*sizes)
    enter = built_in("row", "moves", batch.hide, Batched.__setitem__)
    for i, x in mapped.items():
        given[i] = enter(x)
    whole = {given[i]: x for i, x in mapped.items()}  # for a node of one row, that of all the rows
    handed_out = [value_of(x) for x in mapped.values()]

    def leave(y: Array, axis: int | None) -> Array:
        check_returned(y)
        if axis is None:
            if batch.owns(value_of(y)):
                raise ValueError("out_axes is None for a result that differs from row to row.")
            return y
        if isinstance(y, Tensor) and is_tracked(y):
            return np.moveaxis(_replayed(y, batch, whole), 0, axis)
        rows = np.moveaxis(batch.rows(value_of(y)), 0, axis)
        if isinstance(rows, np.ndarray):  # as from np.stack, each result is an array of its own
            others = (x for x in handed_out if isinstance(x, np.ndarray))
            if not rows.flags.writeable or any(np.may_share_memory(rows, x) for x in others):
                rows = rows.copy()
            handed_out.append(rows)
        return Tensor.holding(rows, y.precision) if isinstance(y, Tensor) else rows

    try:
        result = f(*with_leaves(args, given))
        return with_leaves(result, map(leave, leaves(result), _axis_of_each(out_axes, result)))
    finally:
        batch.is_open = False


def _replayed(y: Tensor, batch: Batch, whole: dict[Array, Array]) -> Array:
    """Make the graph of one row again, on all the rows. What is left is an ordinary graph."""

    def operand(x: Array, value: Array) -> Array:
        if not batch.owns(value):
            return as_it_was(x, value)
        return batch.hide(whole[x]) if x in whole else value

    for node in topological_order(y, batch.since):
        if node.op and node not in whole and batch.owns(node.value):
            inputs = map(operand, node.inputs, node.input_values)
            whole[node] = batch.call(node.op, *inputs, **node.options).rows
    return batch.rows(operand(y, y.value))


def check_returned(result: object) -> None:
    if result is None:
        raise TypeError("The function returned None. Is its `return` missing?")


def as_it_was(x: object, value: Array) -> Array:
    """An op's input `x` when it held `value`: a leaf may have been changed since."""
    if not isinstance(x, Tensor):
        return value
    if x.value is value:
        return x
    return built_in("snapshot", "entrywise", lambda _: value, lambda g, out, x: g)(x)


def _axis_of_each(axes: Nest, nest: Nest) -> list[int | None]:
    """An axis for each leaf of `nest`. One axis serves all that lies inside its part."""
    if not isinstance(axes, CONTAINERS):
        return [axes] * len(leaves(nest))
    if not isinstance(nest, CONTAINERS) or len(axes) != len(nest):
        raise ValueError(f"The axes {axes} do not fit: give one for each argument or result.")
    keys = nest if isinstance(nest, dict) else range(len(nest))
    return [axis for key in keys for axis in _axis_of_each(axes[key], nest[key])]


def _axis_first(x: ArrayLike, axis: int) -> Array:
    x = x if isinstance(x, DuckArray) else as_array(x)
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"vmap cannot loop over axis {axis} of shape {x.shape}. Put None in in_axes for an "
            "argument that stays the same, and pass a list of numbers as an array."
        )
    return np.moveaxis(x, axis, 0) if axis else x


def _are_alike(first: Nest, second: Nest) -> bool:
    pairs = zip(map(every_value, leaves(first)), map(every_value, leaves(second)), strict=False)
    return all(np.allclose(a, b, equal_nan=True) for a, b in pairs if isinstance(a, np.ndarray))
