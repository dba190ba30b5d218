"""An update changes the weight that was meant, by the gradient that was meant, or is refused."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn, tf

A = np.array([1.0, 2.0])
FIX = r"Tensor\(a \* 0\.1\)"


def step_under_no_grad(p):
    with tn.no_grad():
        p -= 0.1 * p.grad


def step_while_recording(p):
    p -= 0.1 * p.grad


def step_through_data(p):
    p.data = p.data - 0.1 * p.grad


STEPS = [step_under_no_grad, step_while_recording, step_through_data, lambda p: nn.SGD(params=[p])]


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("make", [lambda t: t * 0.1, lambda t: t.reshape(2, 1), np.float32])
def test_a_weight_that_is_no_leaf_is_refused(make, step):
    W = Tensor(A).astype(make) if make is np.float32 else make(Tensor(A))
    (W * W).sum().backward()
    with pytest.raises((ValueError, TypeError), match=FIX):
        step(W)


class MadeInInit(nn.Model):
    def __init__(self):
        self.parts = {"w": [Tensor(A) * 0.1]}

    def call(self, x):
        return x * self.parts["w"][0]


class MadeInBuild(nn.Layer):
    def build(self, input_shape):
        self.w = self.add_weight((2,)) * 0.1

    def call(self, x):
        return x * self.w


def assigned_later():
    model = nn.MLP([2, 2])
    model.layers[0].bias = Tensor(A) / 2
    return model


@pytest.mark.parametrize("use", ["fit", "gradcheck"])
@pytest.mark.parametrize(
    "make", [MadeInInit, assigned_later, lambda: nn.Sequential([nn.Dense(2), MadeInBuild()])]
)
def test_a_model_refuses_a_weight_that_is_no_leaf(make, use):
    model = make()
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=FIX):
        getattr(model, use)([A], [A])


def test_a_layer_may_keep_its_last_output():
    class Keeping(nn.Model):
        def __init__(self):
            self.w = Tensor(1.0)

        def call(self, x):
            self.last = x * self.w
            return self.last

    model = Keeping()
    model.compile(nn.SGD(0.25), "mse")
    model.fit([1.0], [3.0], epochs=2, verbose=0)
    assert model.weights == [model.w] and model.w.item() == 2.5  # halfway to 3, twice


@pytest.mark.parametrize("f", [lambda ps: ps[0] ** 2 + ps[1] ** 2, lambda ps: ps[0] * ps[1]])
def test_a_step_by_a_transforms_gradient_happens_or_is_refused(f):
    ps = [Tensor(2.0), Tensor(2.0)]
    grads = tn.grad(f)(ps)
    expected = [2 - 0.1 * g.item() for g in grads]
    for p, g in zip(ps, grads, strict=True):
        with pytest.raises(ValueError, match="no_grad"):
            p -= 0.1 * g
        with tn.no_grad():
            p -= 0.1 * g
    assert_allclose([p.item() for p in ps], expected)


def test_a_frozen_weight_is_updated_in_place_too():
    model = nn.MLP([1, 1], kernel_initializer="ones")
    model.trainable = False
    with tn.no_grad():
        for w in model.weights:
            w += 1
    assert model.predict([[1.0]]).item() == 3


def pair():
    g, d = Tensor(1.0), Tensor(1.0)
    return g, d, nn.SGD(1.0, params=[g]), nn.SGD(1.0, params=[d])


def test_a_gradient_starts_again_once_any_weight_behind_it_has_changed():
    g, d, for_g, for_d = pair()
    (10 * g * d).backward()
    (g * 1).backward()
    for_g.step()
    (d * 1).backward()
    for_d.step()
    assert (g.item(), d.item()) == (1 - 11, 1 - 1)


def test_one_pass_feeds_two_optimisers_and_passes_add_up_on_purpose():
    g, d, for_g, for_d = pair()
    data, other = Tensor(1.0), Tensor(5.0)
    for _ in range(3):
        (2 * g * d * data).backward()
        (other * data).backward()  # another model, which shares the data and is stepped between
        other.data -= 1
    for_g.step()
    for_d.step()
    assert (g.item(), d.item()) == (1 - 6, 1 - 6)


def test_a_generator_finds_the_mean_without_zero_grad():
    rng, mean, w, b = np.random.default_rng(0), Tensor(0.0), Tensor(0.1), Tensor(0.0)
    for_g, for_d = nn.SGD(0.05, params=[mean]), nn.SGD(0.2, params=[w, b])
    for _ in range(600):
        real, fake = rng.normal(3, 1, 64), rng.normal(size=64) + mean
        (tn.softplus(-w * real - b) + tn.softplus(w * fake.detach() + b)).mean().backward()
        for_d.step()
        tn.softplus(-w * fake - b).mean().backward()
        for_g.step()
    assert mean.item() == pytest.approx(3, abs=0.3)


def test_a_used_gradient_is_gone_after_the_next_pass():
    a, b = Tensor(A), Tensor(A)
    for loss in (lambda: a + b, lambda: a * 1, lambda: a * 1):
        loss().sum().backward()
        for p in (a, b):
            p.data -= p.grad
    assert_allclose([a.data, b.data], [A - 3, A - 1])


def test_a_layer_that_is_thawed_after_its_optimiser_was_made_trains():
    model = nn.MLP([1, 1], kernel_initializer="ones")
    model.layers[0].kernel.trainable = False
    optimizer = nn.SGD(0.5, params=model.parameters())
    for expected in ([1, -0.5], [0.5, -1]):
        model([[1.0]]).sum().backward()
        optimizer.step()
        assert [w.item() for w in model.weights] == expected
        model.trainable = True


@pytest.mark.parametrize("engine", ["eager", "numpy", "numba"])
def test_adam_counts_each_weights_own_steps(engine, tmp_path):
    model = nn.MLP([1, 1], kernel_initializer="zeros")
    model.compile(nn.Adam(0.001), "mae", engine=engine)  # far from the target, a constant gradient
    model.layers[0].kernel.trainable = False
    model.fit(np.ones(300), np.full(300, 100), batch_size=1, verbose=0)
    model.trainable = True
    for _ in range(2):
        assert model.fit(np.ones(10), np.full(10, 100), batch_size=1, verbose=0).engine == engine
        model.save(tmp_path / "model")
        model = nn.load_model(tmp_path / "model")
    assert_allclose([w.item() for w in model.weights], [0.020, 0.320], rtol=1e-4)


@pytest.mark.parametrize("engine", ["eager", "numpy", "numba"])
@pytest.mark.parametrize("clip", ["clipnorm", "global_clipnorm"])
@pytest.mark.parametrize("dtype, size", [("float32", 1e10), ("float64", 1e100)])
def test_a_huge_gradient_is_clipped(dtype, size, clip, engine):
    model = nn.MLP([2, 1], kernel_initializer="ones", use_bias=False, dtype=dtype)
    model.compile(nn.SGD(0.5, **{clip: 1}), "mse", engine=engine)
    assert model.fit([[3 * size, 4 * size]], [0], verbose=0).engine == engine
    assert_allclose(model.get_weights()[0].ravel(), [1 - 0.3, 1 - 0.4], rtol=1e-6)


def test_a_running_total_of_losses_is_no_update():
    w, total = Tensor(2.0), 0
    for _ in range(2):
        loss = w * w
        loss.backward()
        loss /= 4
        total += loss
    with tn.no_grad():
        total /= 2
    assert total.item() == 1


def decay(w):
    w.data *= 0.5


def decay_in_place(w):
    w.data[...] = w.data / 2


@pytest.mark.parametrize("wrap", [lambda step: step, tn.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("touch", [decay, decay_in_place, lambda w: w.assign(w.data / 2)])
def test_a_weight_that_is_touched_before_the_step_still_takes_it(touch, wrap):
    w, b = Tensor([8.0]), Tensor([8.0])
    optimizer = nn.SGD(1.0, params=[w, b])

    @wrap
    def step():
        (w + b).sum().backward()
        touch(w)
        optimizer.step()

    for _ in range(4):
        step()
    assert (w.item(), b.item()) == ((((8 / 2 - 1) / 2 - 1) / 2 - 1) / 2 - 1, 4)
    assert getattr(step, "why_eager", None) is None
    with pytest.raises(ValueError, match="no fresh gradients"):
        optimizer.step()


@pytest.mark.parametrize("wrap", [lambda step: step, tn.jit], ids=["eager", "jit"])
def test_each_optimiser_uses_a_gradient_once(wrap):
    shared = Tensor(0.0)
    first, second = nn.SGD(1.0, params=[shared]), nn.SGD(10.0, params=[shared])
    second_step = wrap(lambda: second.step())
    second.memory_of(shared)
    for _ in range(4):
        (shared * 1).backward()
        first.step()
        second_step()
        assert getattr(second_step, "why_eager", None) is None
        with pytest.raises(ValueError, match="no fresh gradients"):
            second_step()
    assert shared.item() == -44


def by_slice(p):
    p.data[:] -= p.grad


def after_a_touch(p):
    p.data = p.data + 0
    p.data -= p.grad


@pytest.mark.parametrize("update", [by_slice, after_a_touch])
def test_a_used_gradient_is_gone_however_the_weight_was_changed(update):
    a, b = Tensor(A), Tensor(A)
    for loss in (lambda: a + b, lambda: a * 1, lambda: a * 1):
        loss().sum().backward()
        update(a), update(b)
    assert_allclose([a.data, b.data], [A - 3, A - 1])


def test_a_result_from_before_the_update_is_not_trained_on_again():
    r = Tensor(0.0, name="r")
    scale, optimizer = np.exp(r), nn.SGD(0.1, params=[r])
    for _ in range(2):  # before any update, it may be gone through as often as one likes
        ((scale - 2) ** 2).backward()
    optimizer.step()
    with pytest.raises(ValueError, match="exp was computed before r last changed"):
        ((scale - 2) ** 2).backward()
    assert (r.item(), r.grad) == (pytest.approx(0.4), -4)


def test_a_variable_in_an_optimisers_params_is_trained_by_backward():
    v, w = tf.Variable(1.0), Tensor(2.0)
    optimizer = nn.SGD(0.25, params=[v, w])
    (v * w).backward()
    optimizer.step()
    assert (v.item(), w.item()) == (0.5, 1.75)


class InAHelper(nn.Model):
    def __init__(self):
        self.dense, self.neuron = nn.Dense(2), SimpleNamespace(parts=[Tensor(A)])

    def call(self, x):
        return self.dense(x) * self.neuron.parts[0]


class InTheClass(nn.Model):
    w = Tensor(A)

    def __init__(self):
        self.dense = nn.Dense(2)

    def call(self, x):
        return self.dense(x) * self.w


def with_kernel(make):
    model = nn.MLP([2, 2, 2])
    model.layers[1].kernel = make(model.layers[0].kernel)
    return model


@pytest.mark.parametrize(
    "make, message",
    [
        (InAHelper, "does not hold it"),
        (InTheClass, "does not hold it"),
        (lambda: with_kernel(lambda first: first.T), "computed only once"),
        (lambda: with_kernel(Tensor.numpy), r"layer\.kernel\.assign"),
        (lambda: with_kernel(Tensor.detach), r"layer\.kernel\.assign"),
    ],
)
def test_fit_refuses_a_weight_that_it_would_never_train(make, message):
    model = make()
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=message):
        model.fit(A[None], A[None])


def test_fit_refuses_an_optimiser_that_is_for_only_some_of_the_weights():
    model = nn.MLP([2, 2, 2], "linear")
    model.compile(nn.SGD(params=model.layers[1].parameters()), "mse")
    with pytest.raises(ValueError, match="freeze the others"):
        model.fit([A], [A])
    model.layers[0].trainable, before = False, model.get_weights()
    model.fit([A], [A], verbose=0)
    is_same = list(map(np.array_equal, before, model.get_weights()))
    assert is_same == [True, True, False, False]


@pytest.mark.parametrize("wrap", [lambda step: step, tn.jit], ids=["eager", "jit"])
def test_another_models_pass_before_the_step_changes_nothing(wrap):
    w, b, c = Tensor([8.0]), Tensor([8.0]), Tensor(1.0)
    optimizer, elsewhere = nn.SGD(1.0, params=[w, b]), wrap(lambda: (c * c).backward())
    for _ in range(4):
        (w + b).sum().backward()
        decay_in_place(w)
        elsewhere()
        optimizer.step()
    assert (w.item(), b.item()) == (-1.375, 4)
    w.sum().backward()
    by_slice(w)
    elsewhere()
    assert w.grad == 0


def test_a_new_optimiser_leaves_a_used_gradient_alone():
    a, b = Tensor(0.0), Tensor(0.0)
    (a + b).backward()
    nn.SGD(1.0, params=[a, b]).step()
    later = nn.SGD(1.0, params=[a, b])
    (a * 1).backward()
    later.step()
    assert (a.item(), b.item()) == (-2, -1)


@pytest.mark.parametrize("touch", [decay, decay_in_place])
def test_a_replayed_touch_brings_no_used_gradient_back(touch):
    w, other = Tensor([8.0]), Tensor(1.0)
    replayed = tn.jit(lambda: touch(w))
    for _ in range(3):
        w.sum().backward()
        w.data -= w.grad
        (other * 1).backward()
        replayed()
        assert w.grad == 0 and replayed.why_eager is None
