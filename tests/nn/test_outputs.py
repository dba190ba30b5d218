"""Whether an output is a logit or a probability is read from what computed it."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import tinygrad_nn as tn
from tinygrad_nn import Tensor, diagnose, nn

BCE = nn.BinaryCrossentropy(from_logits=True)
Z, Y = np.array([[0.3], [-0.3], [2.0], [-1.0]]), np.array([1, 0, 0, 1])
AS_IF_PLAIN = -np.mean(np.log(np.where(Y, expit(Z[:, 0]), expit(-Z[:, 0]))))

ON_THE_WAY = {
    "index": lambda p: p[:, 0],
    "ravel": lambda p: p.ravel(),
    "squeeze and cast": lambda p: np.squeeze(p, 1).astype("float64"),
    "transposes": lambda p: p.T[0],
    "join and drop": lambda p: np.concatenate([p, p], axis=1)[:, 1:],
    "mean": lambda p: np.tile(p, 3).mean(axis=1),
    "average by hand": lambda p: (p + p + p) / 3,
    "weighted average": lambda p: 0.3 * p + 0.7 * p,
    "largest": lambda p: np.stack([p, p]).max(axis=0),
    "clip": lambda p: np.clip(p, 1e-6, 1 - 1e-6),
    "minimum": lambda p: np.minimum(p, 0.999),
    "average by a product": lambda p: np.tile(p, 2) @ np.float32([0.3, 0.7]),
    "np.average": lambda p: np.average(np.tile(p, 2), axis=1, weights=[1, 3]),
    "geometric mean": lambda p: np.sqrt(p * p),
    "einsum": lambda p: np.einsum("ij->i", p),
    "padding": lambda p: np.pad(p, [(0, 0), (0, 1)])[:, 0],
    "an op of one's own": tn.Op("same", lambda x: x, lambda g, out, x: g),
    "complement twice": lambda p: 1 - (1 - p),
}


class Ending(nn.Model):
    def __init__(self, after):
        self.dense, self.after = nn.Dense(1, "sigmoid", kernel_initializer="ones"), after

    def call(self, x):
        return self.after(self.dense(x))


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("after", ON_THE_WAY.values(), ids=ON_THE_WAY)
def test_a_probability_stays_one(after, from_logits):
    model, loss = Ending(after), nn.BinaryCrossentropy(from_logits)
    model.compile(nn.SGD(0.0), loss, metrics=["accuracy"])
    history = model.fit(Z, Y, verbose=0).history
    assert_allclose([*history.values()], [[AS_IF_PLAIN], [0.5]], rtol=1e-6)
    assert_allclose(model.evaluate(Z, Y), [AS_IF_PLAIN, 0.5], rtol=1e-6)
    assert model.predict_classes(Z).tolist() == [1, 0, 1, 0]
    for mode in (contextlib.nullcontext(), tn.no_grad()):
        with mode:
            assert loss(Y, after(tn.sigmoid(Tensor(Z)))).item() == pytest.approx(AS_IF_PLAIN)


@pytest.mark.parametrize(
    "move", [lambda p: p[:, None][:, 0], lambda p: p.T.T, lambda p: p[:, ::-1]]
)
def test_moved_probabilities_keep_their_logits(move):
    z, labels = Tensor([[1000.0, -1000.0]]), move(np.array([[0.0, 1.0]]))
    loss = nn.CategoricalCrossentropy()(labels, move(tn.softmax(z)))
    loss.backward()
    assert (loss.item(), z.grad.tolist()) == (2000, [[1, -1]])
    assert nn.BinaryCrossentropy()(labels, move(tn.sigmoid(z))).item() == 1000


def test_the_logits_are_no_way_round_no_grad():
    p = tn.sigmoid(Tensor([[0.3], [0.5]]))
    with tn.no_grad():
        moved = p[:, 0]
    assert not nn.BinaryCrossentropy()([1, 0], moved).requires_grad


@pytest.mark.parametrize("is_tracked", [True, False])
def test_a_derivative_with_respect_to_the_probabilities_does_not_bypass_them(is_tracked):
    p, bce = tn.sigmoid(Tensor([0.3, 0.5], is_tracked)), nn.BinaryCrossentropy()
    expected = [-0.5 / expit(0.3), 0.5 / (1 - expit(0.5))]
    assert_allclose(tn.grad(lambda p: bce([1, 0], p))(p).tolist(), expected)
    leaf = p.detach() if is_tracked else p
    leaf.requires_grad = True
    bce([1, 0], leaf).backward()
    assert_allclose(leaf.grad, expected)


def test_detached_probabilities_are_not_squashed_again():
    p = tn.sigmoid(Tensor(Z)).detach()
    assert nn.BinaryCrossentropy(from_logits=True)(Y, p).item() == pytest.approx(AS_IF_PLAIN)


def test_a_softmax_down_the_columns_is_not_taken_for_one_along_the_rows():
    z = np.array([[0.0, 1.0], [2.0, -1.0], [0.5, 0.5]])
    loss = nn.SparseCategoricalCrossentropy(from_logits=True)([0, 2], tn.softmax(Tensor(z), 0).T)
    assert loss.item() == pytest.approx(-np.log(softmax(z, 0)[[0, 2], [0, 1]]).mean())


@pytest.mark.parametrize("from_logits", [True, False])
def test_dropout_after_a_softmax_is_refused(from_logits, engine):
    model = nn.Sequential([nn.Dense(2, "softmax"), nn.Dropout(1e-9)])
    model.compile("sgd", nn.SparseCategoricalCrossentropy(from_logits), engine=engine)
    with pytest.raises(ValueError, match="Dropout earlier") as refusal:
        model.fit(Z, Y, verbose=0)
    assert "from_logits" not in str(refusal.value) and model.optimizer.iterations.item() == 0


def test_a_sigmoid_written_by_hand_is_not_squashed_again():
    model = Ending(lambda z: 1 / (1 + np.exp(-z)))
    model.dense = nn.Dense(1)
    model.compile("sgd", BCE)
    for use in (model.fit, model.evaluate):
        with pytest.raises(ValueError, match="leave from_logits out"):
            use(Z, Y)


@pytest.mark.parametrize("after", [lambda p: 8 * p - 4, lambda p: p * Z, np.log])
def test_logits_may_be_made_from_a_sigmoid(after):
    z = after(expit(Z))[:, 0]
    loss = BCE(Y, after(tn.sigmoid(Tensor(Z))))
    assert loss.item() == pytest.approx(np.mean(np.logaddexp(0, z) - Y * z))


def test_a_difference_of_two_probabilities_is_a_logit_even_for_one_row():
    loss = BCE([1], tn.sigmoid(Tensor([1.0])) - tn.sigmoid(Tensor([0.0])))
    assert loss.item() == pytest.approx(np.logaddexp(0, 0.5 - expit(1)))


def identity(units, activation, loss, metrics=()):
    model = nn.MLP([units, units], output_activation=activation)
    model.set_weights([np.eye(units), np.zeros(units)])
    model.compile(nn.SGD(0.0), loss, metrics=list(metrics))
    return model


OWN_LOSSES = [
    lambda y, z: BCE(y, z),
    lambda y, z: tn.softplus(z) - y * z,
    lambda y, z: tn.relu(1 - (2 * y - 1) * z),
]


@pytest.mark.parametrize("activation", [None, "sigmoid"])
@pytest.mark.parametrize("loss", OWN_LOSSES)
@pytest.mark.parametrize("z", [[[0.3], [-0.3]], [[0.3, -0.3, 0.2], [-0.1, 0.4, -2]]])
def test_a_loss_of_ones_own_says_how_to_read_the_outputs(z, loss, activation):
    labels = np.squeeze(np.array(z) > 0).astype(int)
    model = identity(len(z[0]), activation, loss, metrics=["accuracy"])
    assert model.predict_classes(z).tolist() == labels.tolist()
    assert model.evaluate(z, labels)[1] == 1
    assert model.fit(z, labels, verbose=0).history["accuracy"] == [1]
    assert diagnose.error(model, z, labels, "misclassification") == 0


def test_other_losses_of_ones_own_keep_their_reading():
    sparse = nn.SparseCategoricalCrossentropy(from_logits=True)
    for loss in (lambda y, z: sparse(y, z), lambda y, z: -(y * tn.log_softmax(z)).sum(-1)):
        assert identity(3, None, loss).predict_classes([[0.3, 0.4, 0.2]]).tolist() == [1]
    squared = identity(1, None, lambda y, out: (y - out) ** 2)
    assert squared.predict_classes([[0.3], [0.7]]).tolist() == [0, 1]


def test_a_threshold_of_zero_cuts_logits_at_zero(engine):
    z, y = [2.0, -1.0, 1.0], [1, 0, 1]
    assert nn.Precision(thresholds=0)(y, z) == 1
    model = identity(1, None, BCE)
    model.compile(nn.SGD(0.0), BCE, metrics=[nn.Precision(thresholds=0)], engine=engine)
    history = model.fit(z, y, verbose=0)
    assert (history.engine, history.history["precision"]) == (engine, [1])


def test_exactly_one_half_says_no_everywhere():
    model = identity(1, "sigmoid", "binary_crossentropy", ["accuracy"])
    assert model.predict_classes([0.0]).tolist() == [0] and model.evaluate([0.0], [0])[1] == 1
    assert diagnose.error(model, [[0.0]], [0]) == 0 and nn.Accuracy()([0], [0.5]) == 1


@pytest.mark.parametrize("x", [[[1.0], [2.0]], [[1.0], [-1.0]], [[1.0]], [[0.0]]])
def test_the_reading_does_not_depend_on_the_batchs_values(x):
    given = nn.Input((1,))
    gate, z = (nn.Dense(1, f, kernel_initializer="ones")(given) for f in ("sigmoid", None))
    model, logits = nn.Model(given, z * gate), np.ravel(x * expit(x))
    model.compile("sgd", BCE)
    assert model.evaluate(x, np.zeros(len(x))) == pytest.approx(np.logaddexp(0, logits).mean())


def test_an_lstm_gives_logits_with_or_without_a_graph():
    model = nn.Sequential([nn.LSTM(1, kernel_initializer="ones", recurrent_initializer="ones")])
    model.compile("sgd", BCE)
    x = np.ones((1, 2, 1))
    assert model.evaluate(x, [0]) == pytest.approx(np.logaddexp(0, model.predict(x).item()))


def dice(y, z):
    return 1 - 2 * np.sum(y * tn.sigmoid(z)) / (np.sum(y) + np.sum(tn.sigmoid(z)))


def balanced(y, z):
    return y * tn.softplus(-z) / y.mean() + (1 - y) * tn.softplus(z) / (1 - y.mean())


@pytest.mark.parametrize("loss", [dice, balanced, lambda y, z: tn.relu((1 - 2 * y) * z)])
@pytest.mark.parametrize("z", [[[0.3], [-0.3]], [[0.3, -0.3, 0.2], [-0.1, 0.4, -2]]])
def test_more_losses_on_the_logit_of_each_label(z, loss):
    labels = np.squeeze(np.array(z) > 0).astype(int)
    assert identity(len(z[0]), None, loss).predict_classes(z).tolist() == labels.tolist()


def margins(y, z):
    return (tn.relu(1 + z - np.sum(y * z, -1, keepdims=True)) * (1 - y)).sum(-1)


@pytest.mark.parametrize(
    "loss",
    [
        lambda y, z: tn.logsumexp(z, axis=-1) - np.sum(y * z, -1),
        lambda y, z: tn.logsumexp(z, axis=-1) ** 2 / 1e4 - (y * tn.log_softmax(z)).sum(-1),
        lambda y, z: tn.relu(1 + ((1 - y) * z).max(-1) - (y * z).sum(-1)),
        lambda y, z: tn.logsumexp(z, axis=-1) - z[np.arange(len(z)), y],
        margins,
        lambda y, z: nn.CategoricalCrossentropy(True)(y, z / 20) + 0.1 * np.mean(z**2),
    ],
)
@pytest.mark.parametrize("classes", [2, 3, 70])
def test_losses_whose_outputs_compete(classes, loss):
    z = np.linspace(0.1, 0.4, classes)[None]
    assert identity(classes, None, loss).predict_classes(z).tolist() == [classes - 1]


BY_HAND = [
    lambda z: 1 / (1 + np.e**-z),
    lambda z: np.minimum(tn.relu(z / 6 + 0.5), 1),
    tn.Op("logistic", expit, lambda g, out, x: g * out * (1 - out)),
]


@pytest.mark.parametrize("squash", BY_HAND)
def test_other_sigmoids_by_hand_are_known_too(squash):
    model = identity(3, squash, BCE)
    with pytest.raises(ValueError, match="leave from_logits out"):
        model.fit([[0.3, -0.3, 0.2]], [[1, 0, 1]])
    model.compile(loss=lambda y, p: -np.log(y * p + (1 - y) * (1 - p)))
    assert model.predict_classes([[0.3, -0.3, 0.2]]).tolist() == [[1, 0, 1]]


@pytest.mark.parametrize("epsilon, low", [(0, None), (1e-7, None), (0, 1e-7)])
def test_a_softmax_by_hand_gives_one_class(epsilon, low):
    def shares(z):
        p = np.exp(z) / (np.exp(z).sum(-1, keepdims=True) + epsilon)
        return np.clip(p, low, 1 - low) if low else p

    model = identity(3, shares, lambda y, p: -y * p)
    assert model.predict_classes([[0.3, 0.4, 0.2]]).tolist() == [1]


@pytest.mark.parametrize(
    "metric", [nn.BinaryAccuracy(), nn.F1Score("macro", 0.5), nn.Precision(class_id=1)]
)
def test_a_metric_does_not_cut_several_logits_at_one_half(metric):
    with pytest.raises(ValueError, match=r"tn\.sigmoid\(logits\)"):
        metric([[0, 1], [1, 0]], [[-2.0, 0.3], [0.3, -2.0]])


def test_metrics_called_directly_read_what_they_are_told():
    assert nn.AUC(from_logits=True)([0, 1], [[1.0, 0.0], [5.0, 6.0]]) == 1
    p = tn.sigmoid(Tensor([[1.0, 1.0], [1.0, -1.0]]))
    assert nn.Precision()([[1, 1], [0, 0]], p) == pytest.approx(2 / 3)


@pytest.mark.parametrize("y", [[[1], [0]], [[1, 0, 1], [0, 1, 0]]])
def test_a_step_knows_the_logits_before_any_fit(y):
    y = np.array(y, np.float32)
    model = identity(y.shape[1], None, BCE, ["accuracy"])
    right, answers = model.test_step((y * 0.6 - 0.3, y))["accuracy"]
    assert right == answers == y.size


def test_binary_accuracy_needs_no_loss_to_read_each_output_alone():
    z = [[0.3, 0.3, -0.3]]

    class Own(nn.Sequential):
        def compute_loss(self, x, y, y_pred, sample_weight=None):
            return BCE(y, y_pred)

    model = Own([identity(3, None, BCE)])
    model.compile(metrics=["binary_accuracy"])
    assert model.evaluate(z, [[1, 1, 0]])[1] == 1


def clipped(y, p):
    p = np.clip(p, 1e-7, 1 - 1e-7)
    return -(y * np.log(p) + (1 - y) * np.log(1 - p))


def overlap(smooth):
    return lambda y, p: 1 - (2 * np.sum(y * p) + smooth) / (np.sum(y) + np.sum(p) + smooth)


@pytest.mark.parametrize("loss", [clipped, overlap(0), overlap(1)])
def test_a_loss_on_probabilities_cuts_at_one_half_whatever_made_them(loss):
    model = identity(1, lambda z: np.clip(z / 6 + 0.5, 0, 1), loss)
    assert model.predict_classes([[0.3], [-0.3]]).tolist() == [1, 0]


def test_smoothed_labels_and_signed_ones_are_still_for_logits():
    for loss in (
        lambda y, z: BCE(0.1 + 0.8 * y, z),
        lambda y, z: tn.softplus(-y * z),
        lambda y, z: (2 * y - 1 - z) ** 2,
    ):
        assert identity(2, None, loss).predict_classes([[0.3, 0.2]]).tolist() == [[1, 1]]


def test_an_auc_of_several_labels_pools_their_logits():
    assert nn.AUC(from_logits=True)([[1, 1], [0, 0]], [[3.0, 2.0], [1.0, -5.0]]) == 1
