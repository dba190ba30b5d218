"""Functions that turn a function into its derivative. They nest to any order.

An argument may be a number, an array, or lists, tuples and dicts of them; its gradient has the same
form. A result that depends on a tracked Tensor is a Tensor, so that it can be differentiated in
turn. Other results, and all results under `no_grad`, are NumPy values.

With `has_aux=True`, `f` returns a pair (result, extras). The extras are handed back beside the
derivative, and are not differentiated.
"""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.autograd.modes import differentiating, recording, setting
from tinygrad_nn.autograd.ops.table import built_in
from tinygrad_nn.autograd.protocols import Node, is_tracked
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.autograd.vmap import Function, as_it_was, check_returned, map_rows
from tinygrad_nn.autograd.walk import backpropagate, chain_rule, topological_order, unit_seed
from tinygrad_nn.dispatch import Array, value_of
from tinygrad_nn.support.nested import Nest, in_order_of, leaves, map_leaves, with_leaves

Argnums = int | tuple[int, ...]

WALKED_ENTRIES = 2**22  # bounds the memory of finding many rows of a Jacobian at once

_argument = built_in("argument", "moves", lambda x: x, lambda g, out, x: g)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function x -> (f(x), df/dx), where x is the argument(s) at `argnums`.

    >>> value, gradient = value_and_grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    >>> print(value, gradient)
    5.0 [2. 4.]
    """

    @functools.wraps(f)
    def f_and_gradient(*args: Nest, **options: Nest) -> Nest:
        call = RecordedCall(f, argnums, args, options, has_aux)
        if not isinstance(call.output, Tensor):
            kind = type(call.output).__name__
            raise TypeError(
                f"The function must return a single number, but returned a {kind}. For a number "
                "and extras, pass has_aux=True."
            )
        gradients = call.pull_back(call.output, unit_seed(call.output))
        value = call.with_aux(call.result(call.output))
        return value, with_leaves(call.arguments, map(call.result, gradients))

    return f_and_gradient


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function x -> df/dx, for an `f` that returns a single number.

    >>> print(grad(np.sin)(0.0), grad(lambda x, y: x * y, argnums=1)(3.0, 4.0))
    1.0 3.0
    """

    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f)
    def gradient_of_f(*args: Nest, **options: Nest) -> Nest:
        value, gradient = both(*args, **options)
        return (gradient, value[1]) if has_aux else gradient

    return gradient_of_f


def jacobian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function x -> J, where J[i, j] = d f(x)[i] / d x[j]. Each row is a walk, under vmap.

    >>> jacobian(lambda x: x**2)(np.array([1.0, 3.0]))
    array([[2., 0.],
           [0., 6.]])
    """

    @functools.wraps(f)
    def jacobian_of_f(*args: Nest, **options: Nest) -> Nest:
        call = RecordedCall(f, argnums, args, options, has_aux)

        def blocks(y: Tensor) -> Nest:
            first, *rest = _rows_of_jacobian(call, y)
            whole = map(np.concatenate, zip(first, *rest, strict=True)) if rest else first
            shaped = (call.result(rows.reshape(y.shape + rows.shape[1:])) for rows in whole)
            return with_leaves(call.arguments, shaped)

        return call.with_aux(map_leaves(blocks, call.output))

    return jacobian_of_f


def _rows_of_jacobian(call: "RecordedCall", y: Tensor) -> Iterator[list[Array]]:
    """Some rows at a time, for each argument. Row i is the gradient of entry i of `y`."""
    nodes = topological_order(y, call.since)
    count = WALKED_ENTRIES // (1 + sum(x.size for x in nodes + leaves(call.arguments)))
    if any(node.op and node.op.kind == "unknown" for node in nodes):
        count = 0  # a user's rule may need real arrays
    for start in range(0, y.size or 1, count or 1):
        rows = min(count or 1, y.size - start)
        seeds = np.eye(rows, y.size, start, y.precision).reshape(rows, *y.shape)
        if rows == 1:
            yield [np.expand_dims(row, 0) for row in call.pull_back(y, seeds[0])]
        else:
            yield map_rows(functools.partial(call.pull_back, y), (seeds,))


def hessian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function x -> H, where H[i, j] = d²f / dx[i] dx[j].

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian(grad(f, argnums, has_aux), argnums, has_aux)


def jvp(
    f: Function, primals: tuple[Nest, ...], tangents: tuple[Nest, ...], has_aux: bool = False
) -> tuple[Nest, ...]:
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
    call = RecordedCall(f, tuple(range(len(primals))), primals, {}, has_aux)

    def rate(y: Tensor) -> Array:
        def u_jacobian_v(u: Tensor) -> Array | int:
            rows = call.pull_back(y, u, as_graph=True)
            return sum(np.sum(row * v) for row, v in zip(rows, paired, strict=True))

        return call.result(grad(u_jacobian_v)(np.ones_like(y.value)))

    both = map_leaves(call.result, call.output), map_leaves(rate, call.output)
    return (*both, *call.aux)


class RecordedCall:
    """One run of `f`, on fresh nodes that stand for the chosen arguments.

    Fresh nodes keep this derivative apart from any enclosing one that uses the same tensors.
    """

    def __init__(
        self,
        f: Function,
        argnums: Argnums,
        args: tuple[Nest, ...],
        options: dict[str, Nest],
        has_aux: bool = False,
    ) -> None:
        given, chosen = list(args), [argnums] if isinstance(argnums, int) else argnums
        if not all(-len(args) <= number < len(args) for number in chosen):
            raise TypeError(f"argnums is {argnums}, but {len(args)} argument(s) came by position.")
        for number in chosen:
            given[number] = map_leaves(_fresh_node, args[number])
        self.arguments = map_leaves(given.__getitem__, argnums)
        # Nothing older than the arguments can depend on them, so a walk may stop there.
        self.since = min((x.serial for x in leaves(self.arguments)), default=0)
        with setting(recording, True), setting(differentiating, True):
            output = f(*given, **options)
            if has_aux and not (isinstance(output, tuple | list) and len(output) == 2):
                raise TypeError("With has_aux=True, the function must return (result, extras).")
            output, *aux = output if has_aux else [output]
            self.output = map_leaves(_as_tensor, output)
        self.was_given_tensors = any(map(is_tracked, leaves([args, options])))
        self.needs_graph = self.was_given_tensors or self._reaches_outside(self.output)
        self._check_arguments_were_used(leaves([args[number] for number in chosen]))
        self.aux = map_leaves(lambda x: self.result(x) if isinstance(x, Tensor) else x, aux)

    def with_aux(self, result: Nest) -> Nest:
        return (result, *self.aux) if self.aux else result

    def pull_back(self, y: Tensor, seed: Array, as_graph: bool = False) -> list[Array]:
        """The gradient of each argument, given the gradient `seed` of the output `y`."""
        rule = rule_on_tensors if as_graph or self.needs_graph else chain_rule
        found = backpropagate(y, seed, rule, self.since)
        return [found[x] if x in found else np.zeros_like(x.value) for x in leaves(self.arguments)]

    def result(self, y: Array) -> Array:
        """`y` for the caller: as a Tensor if a gradient could flow back through it."""
        if self.was_given_tensors or self._reaches_outside(y):
            return _as_tensor(y)
        value = value_of(y)
        return value.copy()[()] if isinstance(value, np.ndarray) else value

    def _reaches_outside(self, results: Nest) -> bool:
        """Whether these depend on a tracked Tensor other than the arguments' stand-ins."""
        roots = filter(is_tracked, leaves(results))
        nodes = (node for root in roots for node in topological_order(root, self.since))
        return any(
            is_tracked(x) and (x.op is None or x.serial < self.since)
            for node in nodes
            for x in (node, *node.inputs)
        )

    def _check_arguments_were_used(self, originals: list[object]) -> None:
        """An `f` that reads a weight itself, and not its argument, would get a gradient of 0."""
        pairs = list(zip(originals, leaves(self.arguments), strict=True))
        stand_ins = {x: node for x, node in pairs if isinstance(x, Tensor) and x.op is None}
        if not stand_ins and not self.needs_graph:
            return
        nodes = {node for y in leaves(self.output) for node in topological_order(y)}
        if nodes.isdisjoint(leaves(self.arguments)):  # they may be copies, as from get_weights
            arrays = [(x, node) for x, node in pairs if isinstance(x, np.ndarray) and x.any()]
            for weight in (x for x in nodes if x.is_weight and type(x.value) is np.ndarray):
                stand_ins.update((weight, n) for x, n in arrays if np.array_equal(x, weight.value))
        readers = nodes - set(leaves(self.arguments))
        read = {id(x) for node in readers if node.op is not _argument for x in node.inputs}
        for x, stand_in in stand_ins.items():
            if id(x) in read and (x.is_weight or stand_in not in nodes):
                raise ValueError(
                    f"The function uses {x.name or 'the Tensor that you passed'} itself, not its "
                    "own argument, so the gradient would leave that out. Compute from the "
                    "function's parameters, as in model.with_weights(ps)(X); or call "
                    "loss.backward(), and read each weight's .grad."
                )


def rule_on_tensors(node: Node, position: int, g: Array) -> Array:
    """Running a rule on Tensors records the gradient's own graph."""
    inputs = map(as_it_was, node.inputs, node.input_values)
    return node.op.rules[position](_as_tensor(g), node, *inputs, **node.options)


def _fresh_node(x: ArrayLike) -> Tensor:
    """Never a leaf, so that `x += 1` and `copy.deepcopy(x)` inside `f` stay in the graph."""
    if isinstance(x, Tensor) and is_tracked(x):
        x.is_variable = True
        return _argument(x)
    node = Tensor(value_of(x))
    node.op, node.inputs, node.input_values = _argument, (node.value,), (node.value,)
    return node


def _as_tensor(x: ArrayLike) -> Tensor:
    check_returned(x)
    return x if isinstance(x, Tensor) else Tensor(x, requires_grad=False)
