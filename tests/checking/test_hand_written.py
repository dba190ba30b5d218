"""A learner's own backpropagation, in the course's notation, with each classic slip."""

import numpy as np
import pytest

import tinygrad_nn as tn

M, LAMBDA = 5, 3.0


def sines(rows, columns):
    return np.sin(np.arange(1, 1 + rows * columns)).reshape(rows, columns, order="F") / 10


def with_ones(a):
    return np.hstack([np.ones((len(a), 1)), a])


def network(inputs=3, hidden=5, slip=None):
    """The weights, cost and gradient of the course's small test network."""
    a1, Y = with_ones(sines(M, inputs)), np.eye(3)[np.arange(1, M + 1) % 3]

    def forward(thetas):
        a2 = with_ones(tn.sigmoid(a1 @ thetas[0].T))
        return a2, tn.sigmoid(a2 @ thetas[1].T)

    def cost(thetas):
        h = forward(thetas)[1]
        penalty = LAMBDA / 2 * sum(np.sum(theta[:, 1:] ** 2) for theta in thetas)
        return (penalty - np.sum(Y * np.log(h) + (1 - Y) * np.log(1 - h))) / M

    def gradient(thetas):
        a2, h = forward(thetas)
        delta2 = ((h - Y) @ thetas[1] * a2 * (1 - a2))[:, 1:]
        data = [delta2.T @ a1 / M, (h - Y).T @ a2 / M]
        penalty = [LAMBDA / M * theta * (np.arange(theta.shape[1]) > 0) for theta in thetas]
        last = slip(data[1], penalty[1], thetas[1]) if slip else data[1] + penalty[1]
        return [data[0] + penalty[0], last]

    return [sines(hidden, inputs + 1), sines(3, hidden + 1)], cost, gradient


def unrolled(thetas, cost, gradient):
    def roll(vector):
        parts = np.split(vector, [thetas[0].size])
        return [p.reshape(t.shape, order="F") for p, t in zip(parts, thetas, strict=True)]

    def unroll(matrices):
        return np.concatenate([matrix.ravel("F") for matrix in matrices])

    return unroll(thetas), lambda v: cost(roll(v)), lambda v: unroll(gradient(roll(v)))


SLIPS = {
    "1/m missing": lambda data, penalty, theta: M * (data + penalty),
    "sign is flipped": lambda data, penalty, theta: -(data + penalty),
    "transposed": lambda data, penalty, theta: (data + penalty).T,
    "bias regularised": lambda data, penalty, theta: data + LAMBDA / M * theta,
    "penalty's gradient missing": lambda data, penalty, theta: data,
}


def test_the_courses_figure():
    thetas, cost, gradient = network()
    assert 0 < tn.gradcheck(cost, thetas, grad=gradient, eps=1e-4).relative_difference < 1e-9
    assert 0 < tn.gradcheck(cost, thetas, eps=1e-4).relative_difference < 1e-9


@pytest.mark.parametrize("size", [(3, 5), (3, 2), (60, 40)])
@pytest.mark.parametrize("words", SLIPS)
def test_slips_in_a_list_of_matrices(words, size):
    thetas, cost, gradient = network(*size, SLIPS[words])
    report = tn.gradcheck(cost, thetas, grad=gradient, raise_exception=False)
    assert not report.ok and report.culprit == "thetas[1]"
    assert words in str(report)


@pytest.mark.parametrize("words", SLIPS)
def test_slips_in_one_vector(words):
    thetas, *functions = network(slip=SLIPS[words])
    vector, cost, gradient = unrolled(thetas, *functions)
    options = {"grad": gradient, "raise_exception": False}
    report = tn.gradcheck(cost, vector, **options)
    assert words in str(report) and "between entries 2" in str(report)
    report = tn.gradcheck(cost, vector, shapes=[t.shape for t in thetas], order="F", **options)
    assert words in str(report) and report.culprit == "block[1]"


def test_a_missing_mean_beside_a_right_penalty():
    thetas, cost, gradient = network(slip=lambda data, penalty, theta: M * data + penalty)
    assert "1/m missing" in str(tn.gradcheck(cost, thetas, grad=gradient, raise_exception=False))


def test_data_may_follow_the_parameters_and_functions_may_write_to_their_arguments():
    def cost(theta, X):
        fit = np.sum((X @ theta) ** 2)
        theta[0] = 0
        return fit + theta @ theta

    def gradient(theta, X):
        return 2 * X.T @ X @ theta + 2 * theta * [0, 1, 1]

    report = tn.gradcheck(cost, np.ones(3), sines(4, 3).astype(np.float32), grad=gradient)
    assert [row.name for row in report.rows] == ["theta"]


def test_gradients_of_several_arguments_or_by_key():
    assert tn.gradcheck(lambda w, b: w * b**2, 2.0, 3.0, grad=lambda w, b: (b**2, 2 * w * b))
    assert tn.gradcheck(lambda w, b: w * b**2, 2.0, 3.0, grad=lambda w, b: [b**2, 2 * w * b])
    point = {"w": 2.0, "b": 3.0}
    assert tn.gradcheck(lambda p: p["w"] * p["b"], point, grad=lambda p: {"b": p["w"], "w": p["b"]})
    with pytest.raises(ValueError, match="shapes"):
        tn.gradcheck(np.sum, np.ones(3), grad=lambda x: np.ones(2))
