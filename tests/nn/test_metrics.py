"""AUC and F1 against scikit-learn, and the ways to reduce a loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.metrics import f1_score, roc_auc_score

from tinygrad_nn import nn

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(70, 3)).round(1)  # rounded, so that there are ties
LABELS, BITS = (Z + RNG.normal(size=Z.shape)).argmax(1), Z + RNG.normal(size=Z.shape) > 0


def figures(z, y, activation, loss, metrics, engine="eager"):
    """The metrics of a model that passes z on, from `fit` and from `evaluate` alike."""
    model = nn.MLP([z.shape[1]] * 2, output_activation=activation, dtype="float64")
    model.set_weights([np.eye(z.shape[1]), np.zeros(z.shape[1])])
    model.compile(nn.SGD(0.0), loss, metrics=metrics, engine=engine)
    trained = model.fit(z, y, batch_size=8, verbose=0).history
    found = model.evaluate(z, y, batch_size=2)[1:]
    assert_allclose(np.ravel([*trained.values()])[1:], found)
    return found


@pytest.mark.parametrize("activation", [None, "sigmoid"])
def test_yes_or_no(activation, engine):
    z, y, loss = Z[:, :1], BITS[:, 0], nn.BinaryCrossentropy(from_logits=True)
    metrics = ["AUC", "f1_score", nn.F1Score(threshold=0.7, name="strict")]
    expected = [roc_auc_score(y, z), f1_score(y, z > 0), f1_score(y, z > np.log(0.7 / 0.3))]
    assert_allclose(figures(z, y, activation, loss, metrics, engine), expected)


@pytest.mark.parametrize("activation", [None, "softmax"])
@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_classes_and_labels(average, activation):
    loss, metrics = nn.SparseCategoricalCrossentropy(True), [nn.F1Score(average), nn.AUC()]
    f1, auc = figures(Z, LABELS, activation, loss, metrics)
    assert f1 == pytest.approx(f1_score(LABELS, Z.argmax(1), average=average))
    pooled = roc_auc_score(np.eye(3)[LABELS], softmax(Z, 1), average="micro")
    assert auc == pytest.approx(pooled, abs=1e-3)  # rounding breaks some ties
    found = figures(Z, BITS, activation and "sigmoid", nn.BinaryCrossentropy(True), metrics)
    expected = f1_score(BITS, Z > 0, average=average), roc_auc_score(BITS, Z, average="micro")
    assert_allclose(found, expected)


def test_called_directly():
    assert nn.AUC()(BITS, Z) == pytest.approx(roc_auc_score(BITS, Z, average="micro"))
    assert nn.F1Score("macro", 0)(BITS, Z) == pytest.approx(f1_score(BITS, Z > 0, average="macro"))
    assert nn.BinaryAccuracy(threshold=0)(BITS[:, 0], Z[:, 0]) == ((Z > 0) == BITS)[:, 0].mean()
    assert np.isnan(nn.AUC()([1, 1], [0.2, 0.7]))


@pytest.mark.parametrize(
    "use, fix",
    [
        (lambda: nn.F1Score()(LABELS, Z), "average='macro'"),
        (lambda: nn.F1Score()(BITS[:, 0], Z[:, 0]), "tn.sigmoid"),
        (lambda: nn.AUC()(Z[:, 0], Z[:, 0]), "targets of 0 and 1"),
        (lambda: nn.MeanSquaredError(reduction="max"), "one of"),
        (lambda: nn.MeanSquaredError(reduction="sum")([0, 0], [1, 3]), "two axes"),
        (lambda: nn.MLP([1, 1]).compile(loss=nn.Huber(reduction=None)), "one number"),
        (lambda: nn.MLP([1, 1]).compile("sgd", "mse", metrics=nn.Huber(reduction="sum")), "a mean"),
    ],
)
def test_refusals(use, fix):
    with pytest.raises(ValueError, match=fix):
        use()


def test_a_summed_loss_is_evaluated_in_batches_of_32_as_in_keras():
    model = nn.MLP([1, 1], kernel_initializer="zeros")
    model.compile(loss=nn.MeanSquaredError(reduction="sum"))
    assert model.evaluate(np.ones(640), np.ones(640)) == 32


def test_a_loss_of_ones_own_takes_a_name_and_a_reduction(tmp_path):
    class Quartic(nn.Loss):
        def call(self, y_true, y_pred):
            return (y_pred - y_true) ** 4

    assert Quartic(reduction="none")([0, 0], [1.0, 2.0], [3, 1]).tolist() == [3, 16]
    model = nn.MLP([1, 1], kernel_initializer="zeros")
    model.compile(loss=Quartic(reduction="sum"), metrics=[Quartic(), Quartic(name="again")])
    model.save(tmp_path / "model")
    found = nn.load_model(tmp_path / "model", Quartic).evaluate([0, 0], [1, 2], return_dict=True)
    assert found == {"loss": 17, "quartic": 8.5, "again": 8.5}


def test_compile_knows_a_loss_function_as_its_class():
    assert type(nn.losses.get(nn.losses.MSE)) is nn.MeanSquaredError
