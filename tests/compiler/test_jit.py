"""`tn.jit(step)` has the results and effects of `step`."""

import copy
import gc
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.autograd.ops import OPS
from tinygrad_nn.support.nested import leaves

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(8, 3)).astype("f"), RNG.integers(0, 3, 8)


@pytest.fixture(params=["numpy", "numba"])
def engine(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(tn.compiler.jit, "has_native_engine", lambda: False)
    return request.param


def assert_same(got, expected):
    for a, b in zip(leaves(got), leaves(expected), strict=True):
        assert type(a) is type(b) and getattr(a, "dtype", None) == getattr(b, "dtype", None)
        if a is not None:
            a, b = (x.numpy() if isinstance(x, tn.Tensor) else x for x in (a, b))
            np.testing.assert_allclose(a, b, 1e-4, 1e-5)


class Trainer:
    def __init__(self):
        tn.random.set_seed(0)
        middle = [nn.Dense(4, "tanh"), nn.BatchNormalization(), nn.Dropout(0.2)]
        self.model = nn.Sequential([nn.Input((3,)), *middle, nn.Dense(3)])
        self.spare = tn.Tensor(np.ones(3, "f"))
        self.params = [*self.model.parameters(), self.spare]
        self.optimizer = nn.Adam(0.01, params=self.params)
        self.loss = nn.SparseCategoricalCrossentropy(from_logits=True)

    def backward(self, x, y, uses_spare=False):
        out = self.model(x, training=True)
        loss = self.loss(y, out * self.spare if uses_spare else out)
        loss.backward()
        return loss

    def by_optimizer(self, x, y, uses_spare=False):
        loss = self.backward(x, y, uses_spare)
        self.optimizer.step()
        return {"loss": loss, "item": loss.item(), "data": loss.data, "rows": len(x)}

    def through_data(self, x, y):
        self.backward(x, y, True)
        for p in self.params:
            p.grad *= 0.5
            p.data -= 0.1 * p.grad
        return self.spare.grad.copy()

    def in_place(self, x, y):
        self.optimizer.zero_grad()
        self.backward(x, y, True)
        with tn.no_grad():
            for p in self.params:
                p -= 0.1 * p.grad
                p.grad[...] = 0

    def state(self):
        memory = [self.optimizer.iterations, list(self.optimizer.memory.values())]
        return [x.numpy() for x in leaves([self.model.weights, self.spare, memory])]

    def grads(self):
        return [None if p.grad is None else p.grad.copy() for p in self.params]


STEPS = ["backward", "by_optimizer", "through_data", "in_place"]


@pytest.mark.parametrize("name", STEPS)
def test_results_and_effects(name, engine, replays):
    seen = []
    for wrap in (lambda f: f, tn.jit):
        trainer = Trainer()
        step = wrap(getattr(trainer, name))
        seen.append([(step(X + n, LABELS), trainer.state(), trainer.grads()) for n in range(5)])
    assert_same(*seen)
    assert (step.engine, step.why_eager) == (engine, None) and replays[engine] >= 4


@pytest.mark.parametrize("seed", range(4))
def test_any_mixture_of_steps_and_meddling(seed, replays, monkeypatch):
    monkeypatch.setattr(tn.compiler.jit, "has_native_engine", lambda: False)
    monkeypatch.setattr(tn.compiler.rehearsal.Patience, "TO_RECORD", 0)

    def run(wrap):
        trainer, rng, log = Trainer(), np.random.default_rng(seed), []
        held, steps = [trainer.spare.data], [wrap(getattr(trainer, name)) for name in STEPS]
        moves = [lambda step=step: step(X, LABELS) for step in steps] + [
            lambda: steps[1](X, LABELS, uses_spare=True),
            lambda: trainer.backward(X, LABELS, True),
            lambda: held[0].__setitem__(0, 2) or trainer.spare.numpy(),
            lambda: held.__setitem__(0, trainer.spare.data),
            lambda: trainer.spare.grad is None or trainer.spare.grad.fill(3),
            trainer.optimizer.zero_grad,
            trainer.grads,
        ]
        for move in rng.integers(len(moves), size=40):
            log.append((moves[move](), held[0].copy()))
        return log, trainer.state(), trainer.grads()

    assert_same(run(tn.jit), run(lambda f: f))
    assert replays["numpy"] > 10


def test_a_method_that_calls_another_with_weights_as_arguments(engine, replays):
    class Descent:
        def __init__(self, rate):
            self.rate = rate

        @tn.jit
        def loss(self, w, x):
            return np.sum((w * x) ** 2)

        @tn.jit
        def step(self, w, x):
            self.loss(w, x).backward()
            w.data -= self.rate * w.grad
            return w

    for rate in (0.125, 0.25):
        descent, w = Descent(rate), tn.Tensor([1.0, 2.0])
        for _ in range(3):
            assert descent.step(w, tn.Tensor([1.0, 1.0], requires_grad=False)) is w
        np.testing.assert_allclose(w.data, np.array([1, 2]) * (1 - 2 * rate) ** 3)
    assert descent.step.engine == engine and replays == {engine: 6}


def test_new_shapes_and_numbers_record_again(engine, replays):
    f = tn.jit(lambda x, power: np.sum(x**power))
    for n, power in [(2, 2), (3, 2), (2, 3), (2, 2)] * 2:
        assert f(np.full(n, 2.0), power) == n * 2**power
    assert replays == {engine: 8}


def test_a_key_that_keeps_changing_settles_on_eager(replays):
    f = tn.jit(lambda x, k: x * k)
    assert [f(np.ones(1), k)[0] for k in range(300)] == list(range(300))
    assert f.engine == "eager" and "keeps changing" in f.why_eager and replays.total() < 15


def test_transforms_inside(engine):
    w = tn.Tensor(2.0)

    @tn.jit
    def step(t):
        curvature = tn.grad(lambda t: tn.grad(lambda t: np.sin(w * t).sum())(t).sum())(t)
        curvature.sum().backward()
        return curvature.detach(), tn.jacobian(np.sin)(t)

    t = np.array([0.5, 1.0])
    curvature, jacobian = step(t)
    assert step.engine == engine
    np.testing.assert_allclose(curvature.data, -4 * np.sin(2 * t))
    np.testing.assert_allclose(jacobian, np.diag(np.cos(t)))
    np.testing.assert_allclose(w.grad, np.sum(-4 * np.sin(2 * t) - 4 * t * np.cos(2 * t)))


def test_a_graph_that_is_needed_outside_is_kept():
    w = tn.Tensor(3.0)
    f = tn.jit(lambda x: (w**2 * x).sum())
    f(np.ones(2)).backward()
    assert w.grad == 12 and "no_grad" in f.why_eager
    with tn.no_grad():
        assert f(np.ones(2)).item() == 18 and f.why_eager is None
    assert tn.grad(tn.jit(lambda x: x**2))(3.0) == 6


def test_a_second_backward_pass_is_refused_not_lost():
    with pytest.raises(ValueError, match="inside the step"):
        (tn.jit(Trainer().backward)(X, LABELS) + tn.Tensor(1.0)).backward()


@pytest.mark.parametrize("bad", [-1, 3, 0.5])
def test_a_bad_label_gives_the_eager_error(bad, engine):
    seen = []
    for wrap in (lambda f: f, tn.jit):
        trainer = Trainer()
        step, labels = wrap(trainer.by_optimizer), LABELS.astype(type(bad))
        step(X, labels), step(X, labels)
        with pytest.raises(ValueError, match=f"y holds {bad} in row 7"):
            step(X, np.append(labels[1:], bad))
        seen.append([step(X, labels), trainer.state()])
    assert_same(*seen)
    assert step.engine == engine


def test_a_gradient_that_is_not_finite_warns(engine):
    w = tn.Tensor([1.0])
    step = tn.jit(lambda x: np.sqrt(w * x).sum().backward())
    step(np.ones(1))
    assert step.engine == engine
    with pytest.warns(RuntimeWarning, match="not finite"), np.errstate(all="ignore"):
        step(-np.ones(1))


def test_a_patch_between_calls_holds(engine, monkeypatch):
    f = tn.jit(tn.grad(lambda x: np.tanh(x).sum()))
    assert f(np.zeros(1)) == 1
    monkeypatch.setattr(OPS["tanh"], "rules", (lambda g, out, x: 5 * g,))
    assert f(np.zeros(1)) == 5 and f.engine == engine


def test_arguments_that_the_step_changes_are_changed():
    def step(params, x):
        params["w"] = params["w"] + 1

    def double(x):
        x *= 2

    params, x = {"w": np.zeros(2)}, np.ones(2)
    tn.jit(step)(params, x), tn.jit(double)(x)
    assert params["w"].tolist() == [1, 1] and x.tolist() == [2, 2]


def test_data_from_before_an_update_is_live():
    w = tn.Tensor([1.0, 2.0])

    def step():
        first = w.data[:1]
        w.data -= 1
        return first + 0

    assert tn.jit(step)() == 0


def test_a_number_from_the_data_does_not_widen_float32(engine):
    w = tn.Tensor(np.ones(2, "f"), requires_grad=False)
    f = tn.jit(lambda x: w * x.sum())
    assert f(np.ones(2)).dtype == np.float32 and f.engine == engine


def test_other_threads_do_not_see_a_recording():
    model, errors, done = nn.MLP([3, 2]), [], threading.Event()
    expected = model.predict(X)

    def predict():
        while not done.is_set():
            errors.append(abs(model.predict(X) - expected).max())

    (thread := threading.Thread(target=predict)).start()
    try:
        for rows in range(1, 9):
            with tn.no_grad():
                np.testing.assert_allclose(tn.jit(model)(X[:rows]).data, expected[:rows], 1e-5)
    finally:
        done.set(), thread.join()
    assert errors and max(errors) == 0


def test_a_patched_method_or_function_holds_between_calls(monkeypatch):
    layer, x = nn.Dropout(0.5), np.ones(2, "f")
    f = tn.jit(lambda x: layer(x, training=True).data)
    for owner, name, patch in [
        (nn.layers.dropout, "drop", lambda x, rate: 5 * x),
        (nn.Dropout, "__call__", lambda self, x, training: tn.Tensor(5 * x)),
    ]:
        assert f(x).max() <= 2
        monkeypatch.setattr(owner, name, patch)
        assert f(x).tolist() == [5, 5] and f.why_eager is None
        monkeypatch.undo()


def test_a_gradient_tape_inside(engine):
    from tinygrad_nn import tf

    w, optimizer = tf.Variable([1.0, 2.0]), nn.SGD(0.125)

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            cost = tf.reduce_sum((w * x) ** 2)
        optimizer.apply_gradients(zip(tape.gradient(cost, [w]), [w], strict=True))
        w.assign(2 * w)
        return cost

    costs = [float(step(tf.constant([1.0, 1.0]))) for _ in range(4)]
    assert (step.engine, step.why_eager) == (engine, None)
    np.testing.assert_allclose(costs, 5 * 2.25 ** np.arange(4))


def test_per_example_gradients_inside(engine):
    model = nn.MLP([3, 4, 1], "tanh")
    f = tn.vmap(tn.grad(lambda ws, x: model.with_weights(ws)(x[None]).sum()), (None, 0))
    expected, f = f(model.get_weights(), X), tn.jit(f)
    assert_same(f(model.get_weights(), X), expected)
    assert (f.engine, f.why_eager) == (engine, None)
    with pytest.raises(ValueError, match="drew random numbers"):
        tn.jit(tn.vmap(lambda x: x + tn.random.normal(3)))(X)


def test_a_normalization_that_is_not_adapted_is_refused():
    model = nn.Sequential([nn.Input((3,)), nn.Normalization()])
    with pytest.raises(ValueError, match="adapt"):
        tn.jit(model)(X)


def test_an_infinite_constant_is_no_sign_of_trouble(engine):
    mask = tn.Tensor(np.array([0, 0, -np.inf], "f"), requires_grad=False)
    f = tn.jit(lambda x: tn.softmax(x + mask))
    assert f(np.zeros(3, "f")).tolist() == [0.5, 0.5, 0] and f.engine == engine
    model = nn.Sequential([nn.Dense(3), nn.Activation(f)])
    model.compile("sgd", "mse", engine=engine)
    assert not model.fit(X, X, verbose=0).diverged


def test_added_losses_count_and_are_never_stale(engine):
    class Shy(nn.Layer):
        def call(self, x):
            self.add_loss(np.sum(x**2))
            return x

    layer, x = Shy(), np.ones(2, "f")
    f, read = tn.jit(lambda x: layer(x).sum() + sum(layer.losses)), tn.jit(lambda: layer.losses[0])
    for k in (1, 2, 3):
        layer(k * x)
        assert read().item() == 2 * k**2
    assert [f(k * x).item() for k in (1, 2)] == [4, 12] and f.engine == engine
    with pytest.raises(tn.TraceError, match="add_loss"):
        sum(layer.losses)


def test_a_copy_of_a_jitted_method_belongs_to_the_copy():
    trainer = Trainer()
    trainer.step = tn.jit(trainer.through_data)
    trainer.step(X, LABELS)
    twin, before = copy.deepcopy(trainer), trainer.state()
    twin.step(X, LABELS)
    assert_same(trainer.state(), before)
    assert abs(twin.spare.data - trainer.spare.data).max() > 0


@pytest.mark.parametrize("is_passed", [False, True])
def test_a_view_of_data_from_outside_sees_the_update(is_passed):
    w = tn.Tensor([1.0, 2.0])
    first = w.data[:1]

    def update(x):
        w.data -= 1
        return x + 0

    step = tn.jit(update if is_passed else lambda _: update(first))
    assert [step(first if is_passed else None)[0] for _ in range(3)] == [0, -1, -2]
    assert ".copy()" in step.why_eager


def test_a_gradient_held_outside_sees_a_write():
    w = tn.Tensor([1.0, 2.0])

    @tn.jit
    def halve():
        w.grad *= 0.5

    (w**2).sum().backward()
    held = w.grad
    halve()
    assert held.tolist() == w.grad.tolist() == [1, 2]


def test_undoing_a_recording_leaves_what_the_step_never_reads():
    trainer = Trainer()
    trainer.epoch, step = 0, tn.jit(trainer.by_optimizer)
    for _ in range(3):
        step(X, LABELS)
    trainer.epoch = 5
    trainer.spare.sum().backward()  # so that the next recording makes the optimizer's memory for it
    step(X, LABELS)
    assert "changes memory" in step.why_eager and trainer.epoch == 5


def test_a_returned_tensor_has_its_gradient(engine):
    w = tn.Tensor([1.0, 2.0])

    @tn.jit
    def step(x):
        z = w * x
        (z**2).sum().backward()
        return z

    assert step(np.full(2, 3.0)).grad.tolist() == [6, 12] and step.engine == engine


@pytest.mark.parametrize(
    "f",
    [
        lambda x: {2: 1}.get(x, 0),
        lambda x: x in {1, 2},
        lambda x: (x > 1).item() is True,
        lambda x: isinstance(x, float),
        lambda x: isinstance(x.item(), int | float),
    ],
)
def test_a_numpy_number_is_looked_up_and_typed_as_itself(f):
    assert tn.jit(f)(np.float64(2)) == 1


def test_a_data_frame_is_named_as_the_reason():
    f = tn.jit(lambda x: x * 2)
    assert f(pytest.importorskip("pandas").Series([1.0]))[0] == 2 and "to_numpy" in f.why_eager


def test_the_attribute_that_keeps_changing_is_named():
    layer = nn.Dropout(0.5)
    f = tn.jit(lambda x: layer(x, training=True))
    for layer.rate in np.linspace(0.1, 0.5, 14):
        f(X)
    assert "depends on rate" in f.why_eager


def test_the_logits_behind_a_probability_are_never_frozen():
    loss, y = nn.BinaryCrossentropy(), np.ones(1)
    given, held = tn.jit(lambda p: loss(y, p)), tn.jit(lambda: loss(y, p))
    p = tn.sigmoid(tn.Tensor([0.0], requires_grad=False))
    for z in (0.0, 0.0, 1.0, 2.0):
        fresh = tn.sigmoid(tn.Tensor([z], requires_grad=False))
        assert given(fresh).item() == pytest.approx(np.log1p(np.exp(-z)))
        p.data = fresh
        assert held().item() == pytest.approx(np.log1p(np.exp(-z)))


def test_returned_probabilities_are_still_known_to_be_such():
    predict, loss = tn.jit(lambda z: tn.sigmoid(z)[:, 0]), nn.BinaryCrossentropy(from_logits=True)
    for z in (1.0, 2.0):
        p = predict(tn.Tensor([[z]], requires_grad=False))
        assert loss([1], p).item() == pytest.approx(np.log1p(np.exp(-z)))
    assert predict.why_eager is None


def test_a_new_learning_rate_for_each_step_is_replayed_and_can_be_logged():
    w, logged = tn.Tensor(0.0), []
    optimizer = nn.SGD(params=[w])
    step = tn.jit(lambda: ((w * 1).backward(), optimizer.step()))
    for rate in range(1, 101):
        optimizer.learning_rate = rate
        logged.append(optimizer.learning_rate)
        step()
    assert (w.item(), step.why_eager) == (-5050, None)
    assert [x.item() for x in logged] == list(range(1, 101))


def test_a_fit_leaves_its_memory_to_no_garbage_collection(engine):
    gc.collect(), gc.disable(), tracemalloc.start()
    try:
        model = nn.MLP([3, 701, 701, 3])
        model.compile("adam", nn.SparseCategoricalCrossentropy(from_logits=True), engine=engine)
        model.fit(X, LABELS, verbose=0)
        size, alive = 4 * model.count_params(), weakref.ref(model)
        before = tracemalloc.get_traced_memory()[0]
        gc.collect()
        assert before - tracemalloc.get_traced_memory()[0] < size
        model.fit(X, LABELS, verbose=0)
        del model
        assert alive() is None
    finally:
        gc.enable(), tracemalloc.stop()
