"""Matrix products and linear algebra."""

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_nn.autograd.ops.table import built_in, implements, primitive
from tinygrad_nn.autograd.tensor import Formula
from tinygrad_nn.data.numbers import as_constant
from tinygrad_nn.dispatch import Array, every_value


def left_rule(g: Array, out: Array, x: Array, y: Array) -> Array:
    """g @ yᵀ, with a vector standing for a row (on the left) or a column (on the right)."""
    if y.ndim == 1:
        return g[..., None] * y[None] if x.ndim > 1 else g * y
    return g @ y.mT if x.ndim > 1 or y.ndim == 2 else g[..., None, :] @ y.mT


def right_rule(g: Array, out: Array, x: Array, y: Array) -> Array:
    """xᵀ @ g, likewise."""
    if x.ndim == 1:
        return x[:, None] * g[..., None, :] if y.ndim > 1 else g * x
    if x.ndim > 2 and y.ndim == 2 and x.size and g.size:  # all the rows of a stack met the same y
        x, g = x.reshape(-1, x.shape[-1]), g.reshape(-1, g.shape[-1])
    return x.mT @ g if y.ndim > 1 or x.ndim == 2 else g[..., None, :] @ x


matmul = implements(np.matmul)(primitive("matmul", "mixes", np.matmul, left_rule, right_rule))

implements(np.outer)(lambda a, b: np.reshape(a, (np.size(a), 1)) * np.reshape(b, (1, np.size(b))))
implements(np.vdot)(lambda a, b: np.ravel(a) @ np.ravel(b))
implements(np.inner)(lambda a, b: np.tensordot(a, b, (-1, -1) if np.ndim(a) * np.ndim(b) else 0))
implements(np.linalg.matmul)(matmul)
implements(np.linalg.outer)(np.outer)
implements(np.linalg.tensordot)(np.tensordot)
implements(np.linalg.matrix_transpose)(np.matrix_transpose)
implements(np.linalg.trace)(lambda x, offset=0: np.trace(x, offset, -2, -1))
implements(np.linalg.diagonal)(lambda x, offset=0: np.diagonal(x, offset, -2, -1))
implements(np.linalg.vecdot)(lambda x1, x2: np.einsum("...i,...i", x1, x2))


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    """Each entry of `a` times the whole of `b`, set side by side."""
    ndim = max(np.ndim(a), np.ndim(b))
    sizes = [(1,) * (ndim - np.ndim(x)) + np.shape(x) for x in (a, b)]
    a = np.reshape(a, [length for n in sizes[0] for length in (n, 1)]) if np.ndim(a) else a
    b = np.reshape(b, [length for n in sizes[1] for length in (1, n)]) if np.ndim(b) else b
    return np.multiply(a, b).reshape([m * n for m, n in zip(*sizes, strict=True)])


@implements(np.cross, np.linalg.cross)
def cross(a: Array, b: Array, *, axis: int = -1) -> Array:
    a, b = np.moveaxis(as_constant(a), axis, -1), np.moveaxis(as_constant(b), axis, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"cross takes vectors of length 3, not {a.shape[-1]} and {b.shape[-1]}.")
    i, j = [1, 2, 0], [2, 0, 1]
    return np.moveaxis(a[..., i] * b[..., j] - a[..., j] * b[..., i], -1, axis)


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    return matmul(a, b) if np.ndim(b) <= 2 else np.tensordot(a, b, (-1, -2))


@implements(np.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    """Gather the summed axes into one and the others into another: then it is a matrix product."""
    in_a, in_b = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    in_a, in_b = normalize_axis_tuple(in_a, np.ndim(a)), normalize_axis_tuple(in_b, np.ndim(b))
    a, b = np.moveaxis(a, in_a, range(len(in_a))), np.moveaxis(b, in_b, range(len(in_b)))
    summed, rows, columns = a.shape[: len(in_a)], a.shape[len(in_a) :], b.shape[len(in_b) :]
    if summed != b.shape[: len(in_b)]:
        raise ValueError(f"The summed axes have lengths {summed} and {b.shape[: len(in_b)]}.")
    a = a.reshape(math.prod(summed), math.prod(rows))
    b = b.reshape(math.prod(summed), math.prod(columns))
    return (a.T @ b).reshape(rows + columns)


@implements(np.einsum)
def einsum(subscripts: str, *operands: Array, optimize: bool | str = False) -> Array:
    terms, result = spelled_out(subscripts, [np.ndim(x) for x in operands])
    terms, inputs = zip(*map(without_repeats, terms, operands), strict=True)

    def swapped(position: int) -> Formula:
        """The gradient is the same sum with this input's letters and the result's exchanged."""

        def rule(g: Array, out: Array, *inputs: Array, subscripts: str) -> Array:
            own, other_terms = terms[position], [result, *terms[:position], *terms[position + 1 :]]
            shared = "".join(letter for letter in own if letter in "".join(other_terms))
            others = (g, *inputs[:position], *inputs[position + 1 :])
            grad = np.einsum(f"{','.join(other_terms)}->{shared}", *others, optimize=bool(optimize))
            grad = np.expand_dims(grad, [i for i, letter in enumerate(own) if letter not in shared])
            return np.broadcast_to(grad, np.broadcast_shapes(grad.shape, inputs[position].shape))

        return rule

    def forward(*inputs: Array, subscripts: str) -> Array:
        return np.einsum(subscripts, *inputs, optimize=optimize)

    op = built_in("einsum", "mixes", forward, *map(swapped, range(len(inputs))))
    return op(*inputs, subscripts=f"{','.join(terms)}->{result}")


def spelled_out(subscripts: str, ndims: list[int]) -> tuple[Sequence[str], str]:
    """The letters of each input and of the result, with `...` and an implied result written out."""
    if not isinstance(subscripts, str):
        raise TypeError("np.einsum on Tensors takes its subscripts as a string, such as 'ij,j->i'.")
    left, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ndims):
        raise ValueError(f"{subscripts!r} names {len(terms)} inputs, but {len(ndims)} came.")
    if not arrow:
        result = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    dots = [n - len(term) + 3 if "..." in term else 0 for term, n in zip(terms, ndims, strict=True)]
    if max(dots) and "..." not in result:
        raise ValueError(f"{subscripts!r} needs '...' in its result too.")
    terms = [term.replace("...", spare[:n][::-1]) for term, n in zip(terms, dots, strict=True)]
    return terms, result.replace("...", spare[: max(dots)][::-1])


def without_repeats(term: str, x: Array) -> tuple[str, Array]:
    """A letter that is repeated within one input means its diagonal."""
    for letter in term:
        if term.count(letter) > 1:
            first, last = term.index(letter), term.rindex(letter)
            if np.shape(x)[first] != np.shape(x)[last]:
                raise ValueError(f"The axes named {letter!r} differ in length: {np.shape(x)}.")
            rest = term[:first] + term[first + 1 : last] + term[last + 1 :]
            return without_repeats(rest + letter, np.diagonal(x, 0, first, last))
    return term, x


def cofactors(x: Array, determinant: Array) -> Array:
    """d(det x)/dx. The shortcut det(x)·x⁻ᵀ fails for a singular x, where the minors do not."""
    n = x.shape[-1]
    if n > 8 and np.all(np.linalg.matrix_rank(every_value(x)) == n):
        return determinant[..., None, None] * np.linalg.inv(x).mT
    if n == 0:
        return np.zeros_like(x)
    others = np.array([np.delete(np.arange(n), i) for i in range(n)])
    minors = [np.linalg.det(x[..., rows[None, :, None], others[:, None, :]]) for rows in others]
    return np.stack(minors, -2) * (-1) ** np.add.outer(range(n), range(n))


solved = primitive(
    "solve",
    "solves",
    np.linalg.solve,
    lambda g, out, a, b: -np.linalg.solve(a.mT, g) @ out.mT,
    lambda g, out, a, b: np.linalg.solve(a.mT, g),
)
implements(np.linalg.inv)(
    primitive("inv", "solves", np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT)
)
implements(np.linalg.det)(
    primitive(
        "det", "solves", np.linalg.det, lambda g, out, a: g[..., None, None] * cofactors(a, out)
    )
)


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    return solved(a, np.expand_dims(b, -1))[..., 0] if np.ndim(b) == 1 else solved(a, b)
