"""Layers of one's own, layers inside layers, freezing and the summary."""

import copy
from collections import OrderedDict, deque

import numpy as np
import pytest

from tinygrad_nn import Tensor, nn


class Scale(nn.Layer):
    def __init__(self):  # without super().__init__()
        self.factor = Tensor(1.0)

    def call(self, x):
        return x * self.factor


def test_a_layer_of_ones_own_trains():
    model = nn.Sequential([Scale()])
    model.compile(nn.SGD(0.1), "mse")
    assert model.fit([1, 2], [3, 6], epochs=30, verbose=0).engine == "numpy"
    assert model.layers[0].factor.item() == pytest.approx(3)


def test_a_layer_written_for_keras():
    class Linear(nn.Layer):
        def __init__(self, units, **options):
            super().__init__(**options)
            self.units = units

        def build(self, input_shape):
            super().build(input_shape)
            self.w = self.add_weight((input_shape[-1], self.units), "ones", regularizer=nn.L2(0.5))
            self.offset = self.add_weight(initializer="ones", trainable=False)
            self.built = True

        def call(self, x):
            return x @ self.w + self.offset

    layer = Linear(2, name="mine", trainable=False)
    assert layer([[1, 2]]).tolist() == [[4, 4]] and layer.trainable_weights == layer.losses == []
    layer.trainable = True
    assert [w.name for w in layer.trainable_weights] == ["mine/w"] and layer.count_params() == 5
    assert [penalty.item() for penalty in layer.losses] == [2]


@pytest.mark.parametrize(
    "hold", [list, deque, lambda x: {"a": [tuple(x)]}, lambda x: OrderedDict(enumerate(x))]
)
def test_layers_are_found_in_any_container(hold, rows):
    first, second = nn.Dense(3, "tanh"), nn.Dense(1)

    class Net(nn.Model):
        def __init__(self):
            self.parts = hold([first, second])
            self.parts_owner = [self]

        def call(self, x):
            return second(first(x))

    model = Net()
    model.compile("adam", "mse")
    model.fit(*rows, verbose=0)
    assert model.weights == [first.kernel, first.bias, second.kernel, second.bias]
    assert first.bias.numpy().all() and second.bias.numpy().all()


def test_a_shared_layer_is_counted_penalised_and_updated_once(engine):
    shared = nn.Dense(1, use_bias=False, kernel_regularizer=nn.L2(0.5))
    model = nn.Sequential([nn.Input((1,)), shared, nn.Sequential([shared])])
    model.set_weights([[[2]]])
    model.compile(nn.SGD(0.01), "mse", engine=engine)
    assert model.fit([1], [0], verbose=0).history["loss"] == [2**4 + 0.5 * 2**2]
    assert shared.kernel.item() == pytest.approx(2 - 0.01 * (4 * 2**3 + 2))


def test_freezing_reaches_inner_layers_and_can_be_undone(engine, rows):
    base = nn.Sequential([nn.Dense(3, "tanh"), nn.BatchNormalization()])
    base.trainable = False
    model = nn.Sequential([nn.Input((4,)), base, nn.Dense(1)])
    model.compile("adamw", "mse", engine=engine)

    def moved():
        before = model.get_weights()
        model.fit(*rows, verbose=0)
        return [(a != b).any() for a, b in zip(before, model.get_weights(), strict=True)]

    assert moved() == [False] * 6 + [True] * 2
    base.trainable = True
    assert all(moved()) and len(model.trainable_weights) == 6
    base.layers[0].kernel.requires_grad = False  # PyTorch's way
    assert moved() == [False] + [True] * 7
    model.trainable = False
    with pytest.raises(ValueError, match="frozen"):
        moved()


def test_adding_and_building_keep_the_weights():
    model = nn.Sequential([nn.Dense(3, input_dim=2)])
    kernel = model.get_weights()[0]
    with pytest.raises(ValueError, match="height"):
        model.add(nn.Conv2D(1, 1))
    model.add(nn.Dense(5))
    model.build(input_shape=(None, 2))
    assert len(model.layers) == 2 and (model.get_weights()[0] == kernel).all()
    assert (model.input.shape.as_list(), model.output.shape.as_list()) == ([None, 2], [None, 5])


def test_names_count_up_whatever_is_copied_or_saved(tmp_path):
    class Counted(nn.ReLU):
        pass

    first = Counted()
    copy.deepcopy(first)
    nn.Sequential([first]).save(tmp_path / "model")
    assert [first.name, Counted().name] == ["counted", "counted_1"]


def test_float64(engine, rows):
    model = nn.MLP([4, 3, 1], dtype="float64")
    model.compile("adam", "mse", engine=engine)
    model.fit(*rows, verbose=0)
    w1, b1, w2, b2 = model.get_weights()
    expected = np.maximum(rows[0] @ w1 + b1, 0) @ w2 + b2
    np.testing.assert_allclose(model.predict(rows[0]), expected, rtol=1e-12)


def test_summary(capsys):
    layers = [nn.Dense(25, name="hidden"), nn.BatchNormalization(name="norm")]
    nn.Sequential(layers).summary()
    assert capsys.readouterr().out.count("not built") == 2
    nn.Sequential([nn.Input((400,)), *layers], name="net").summary()
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == 'Model: "net"' and lines[3:] == [
        "hidden (Dense) (None, 25) 10,025",
        "norm (BatchNormalization) (None, 25) 100",
        "Total params: 10,125",
        "Trainable params: 10,075",
        "Non-trainable params: 50",
    ]


def test_a_loss_that_replaces_call_is_used(monkeypatch):
    class Squared(nn.SparseCategoricalCrossentropy):
        def call(self, y_true, y_pred):
            return super().call(y_true, y_pred) ** 2

    y, z = [0, 1], np.log([[1.0, 3.0], [1.0, 1.0]])
    losses = np.log([4, 2])
    assert Squared(from_logits=True)(y, z).item() == pytest.approx(np.mean(losses**2))
    plain = nn.SparseCategoricalCrossentropy(from_logits=True)
    assert plain(y, z).item() == pytest.approx(losses.mean())
    assert plain(y, z, sample_weight=[2, 0]).item() == pytest.approx(losses[0])
    monkeypatch.setattr(plain, "call", lambda y_true, y_pred: y_pred[:, 1])
    assert plain(y, z).item() == pytest.approx(np.log(3) / 2)


@pytest.mark.filterwarnings("error")
def test_one_feature_into_as_many_units_as_rows_is_no_slip():
    layer = nn.Dense(3, kernel_initializer="ones")
    assert layer([[1.0], [2.0], [3.0]]).tolist() == [[1] * 3, [2] * 3, [3] * 3]


def test_layers_are_found_however_they_were_attached():
    model, extra = nn.MLP([2, 3]), nn.MLP([3, 1])
    twin = copy.copy(model)
    twin._layers = None
    vars(model).update(extra=extra)
    assert model.count_params() == 9 + 4
