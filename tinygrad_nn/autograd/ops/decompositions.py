"""Matrix decompositions. An Op has one result, so each factor is an Op of its own."""

import numpy as np

from tinygrad_nn.autograd.ops.table import implements, primitive
from tinygrad_nn.dispatch import Array, DuckArray, every_value, value_of
from tinygrad_nn.support.nested import with_leaves
from tinygrad_nn.support.warning import warn


def lower_half(x: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    return x * (np.tri(x.shape[-1]) - np.eye(x.shape[-1]) / 2).astype(x.dtype)


def onto_lower_triangle(gradient: Array) -> Array:
    """NumPy reads only the lower triangle of a symmetric matrix, where an entry stands for two."""
    return lower_half(gradient + gradient.mT)


def over_gaps(x: Array, gaps: Array, values: Array, g: Array) -> Array:
    """x / gaps. With no gap between two values, any mix of their vectors would do as well."""
    is_gone = abs(gaps) <= np.finfo(x.dtype).eps ** 0.75 * abs(values).max(-1)[..., None, None]
    is_undefined = is_gone & np.any(g != 0, axis=-2, keepdims=True)  # unused vectors do no harm
    if not isinstance(found := every_value(is_undefined), DuckArray) and found.any():
        warn(
            "This gradient is NaN: it goes through the vectors of a repeated eigenvalue or "
            "singular value, which are not unique. So are those that full_matrices=True adds.",
            RuntimeWarning,
        )
    return x / np.where(is_undefined, np.nan, np.where(is_gone, np.inf, gaps))


def turning(g: Array, vectors: Array, values: Array) -> Array:
    """Entry i, j is (vectorᵢ · gⱼ) / (valueⱼ − valueᵢ): a vector turns towards the others."""
    gaps = values[..., None, :] - values[..., None]
    gaps = np.where(np.eye(values.shape[-1], dtype=bool), np.inf, gaps)
    return over_gaps(vectors.mT @ g, gaps, values, g)


def cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    inverse = np.linalg.inv(out)
    return onto_lower_triangle(inverse.mT @ lower_half(out.mT @ g) @ inverse)


def eigenvalues_rule(g: Array, out: Array, a: Array) -> Array:
    vectors = eigenvectors(a)
    return onto_lower_triangle((vectors * g[..., None, :]) @ vectors.mT)


def eigenvectors_rule(g: Array, out: Array, a: Array) -> Array:
    return onto_lower_triangle(out @ turning(g, out, eigenvalues(a)) @ out.mT)


def singular_values_rule(g: Array, out: Array, a: Array) -> Array:
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return (u * g[..., None, :]) @ vh


def singular_vectors_rule(g: Array, u: Array, s: Array, vh: Array) -> Array:
    """For the columns of U. They are the eigenvectors of A·Aᵀ, whose eigenvalues are s²."""
    k, (rows, columns) = s.shape[-1], u.shape[-2:]
    padding = np.eye(k, columns, dtype=s.dtype)  # a full U has columns whose value is 0
    every = s @ padding
    sums = every[..., None, :] + every[..., None]
    turns = turning(g, u, every) / np.where(sums == 0, 1, sums)
    left = u @ ((turns + turns.mT) @ padding.T) * s[..., None, :]
    if columns < rows:  # they can also turn out of the space that they span
        left = left + over_gaps(g - u @ (u.mT @ g), s[..., None, :], s, g)
    return left @ vh[..., :k, :]


def left_rule(g: Array, out: Array, a: Array, **options: bool) -> Array:
    return singular_vectors_rule(g, out, singular_values(a), right_vectors(a, **options))


def right_rule(g: Array, out: Array, a: Array, **options: bool) -> Array:
    return singular_vectors_rule(g.mT, out.mT, singular_values(a), left_vectors(a, **options).mT).mT


def pinv_rule(g: Array, p: Array, a: Array) -> Array:
    """The rule of `inv`, and two terms that vanish where A·P or P·A is the identity."""
    left, right = g.mT @ (p @ p.mT), p.mT @ (p @ g.mT)
    return -p.mT @ (g @ p.mT) + (left - a @ (p @ left)) + (right - right @ (p @ a))


lower_factor = primitive("cholesky", "solves", np.linalg.cholesky, cholesky_rule)
eigenvalues = primitive("eigvalsh", "solves", np.linalg.eigvalsh, eigenvalues_rule)
eigenvectors = primitive("eigh", "solves", lambda a: np.linalg.eigh(a)[1], eigenvectors_rule)
singular_values = primitive("svdvals", "solves", np.linalg.svdvals, singular_values_rule)
left_vectors = primitive("svd_u", "solves", lambda a, **o: np.linalg.svd(a, **o)[0], left_rule)
right_vectors = primitive("svd_vh", "solves", lambda a, **o: np.linalg.svd(a, **o)[2], right_rule)
pinv = primitive("pinv", "solves", np.linalg.pinv, pinv_rule)
log_abs_det = primitive(
    "slogdet",
    "solves",
    lambda a: np.linalg.slogdet(a)[1],
    lambda g, out, a: g[..., None, None] * np.linalg.inv(a).mT,
)

implements(np.linalg.svdvals)(singular_values)
# The rule's products are small for a tall matrix.
implements(np.linalg.pinv)(lambda a: pinv(a) if a.shape[-2] >= a.shape[-1] else pinv(a.mT).mT)
implements(np.linalg.cholesky)(
    lambda a, upper=False: lower_factor(a.mT).mT if upper else lower_factor(a)
)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return eigenvalues({"L": a, "U": a.mT}[UPLO.upper()])


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> tuple[Array, Array]:
    if UPLO != "L":  # the signs of the vectors would not be NumPy's
        raise TypeError("np.linalg.eigh on a Tensor reads the lower triangle. Pass a.mT instead.")
    named_tuple = np.linalg.eigh([[1]])
    return with_leaves(named_tuple, [eigenvalues(a), eigenvectors(a)])


@implements(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Array | tuple[Array, ...]:
    if not compute_uv:
        return singular_values(a)
    u, vh = (op(a, full_matrices=full_matrices) for op in (left_vectors, right_vectors))
    return with_leaves(np.linalg.svd([[1]]), [u, singular_values(a), vh])


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> tuple[Array, Array]:
    return np.linalg.slogdet(value_of(a))._replace(logabsdet=log_abs_det(a))
