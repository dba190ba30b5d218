"""Each way in which Python can hold state, under `tn.jit` and in `fit`, against the eager run.

A case is a script. It defines `f`, and perhaps `change`, which is called between steps.
"""

import re
import sys
import types

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.compiler.guard.guard import Guard

X, Y = np.random.default_rng(0).normal(size=(2, 8, 3))
PRELUDE = """import collections, dataclasses, functools, math, random, time, types, numpy as np
import tinygrad_nn as tn; np.random.seed(0); random.seed(0); change = effect = lambda: None
"""

REPLAYED = {
    "global": "k = 2\ndef f(x): return x * k\ndef change(): globals()['k'] += 1",
    "global of a helper": "k = 2\ng = lambda x: [x * k for _ in 'a'][0]\nf = lambda x: g(x)\n"
    "def change(): globals()['k'] += 1",
    "helper": "g = np.sin\nf = lambda x: g(x)\ndef change(): globals()['g'] = np.cos",
    "shadowed built-in": "f = lambda x: abs(x)\ndef change(): globals()['abs'] = np.sin",
    "closure": "def make(k):\n def change():\n  nonlocal k; k += 1\n"
    " return (lambda x: x * k), change\nf, change = make(2)",
    "default": "def f(x, k=2): return x * k\ndef change(): f.__defaults__ = (3,)",
    "keyword default": "def f(x, *, k=2): return x * k\ndef change(): f.__kwdefaults__['k'] = 3",
    "code": "f = lambda x: x * 2\ndef change(): f.__code__ = (lambda x: x * 3).__code__",
    "function attribute": "def f(x): return x * f.k\nf.k = 2\ndef change(): f.k += 1",
    "nested container": "c = {'a': ([1, 2],)}\nf = lambda x: x * c['a'][0][1]\n"
    "def change(): c['a'][0][1] += 1",
    "length": "c = [1]\nf = lambda x: x * len(c)\ndef change(): c.append(1)",
    "set": "c = {1}\nf = lambda x: x * (1 + (2 in c))\ndef change(): c.add(2)",
    "sign of zero": "c = [0.0]\nf = lambda x: x * (2 + math.copysign(1, c[0]))\n"
    "def change(): c[0] = -0.0",
    "array's entry": "a = np.ones(3)\nf = lambda x: x * a\ndef change(): a[1] += 1",
    "array's base": "a = np.ones(6); b = a[::2]\nf = lambda x: x * b\ndef change(): a[2] += 1",
    "tensor": "t = tn.Tensor(np.ones(3), False)\nf = lambda x: x * t\ndef change(): t.data[0] += 1",
    "tensor's label": "t = tn.Tensor(1.0).detach()\nf = lambda x: x * (2 if t.label else 1)\n"
    "def change(): t.label = 't'",
    "tensor's attribute": "t = tn.Tensor(1.0); t.k = 2\nf = lambda x: x * t.k\n"
    "def change(): t.k += 1",
    "class attribute": "class C: k = 2\nf = lambda x: x * C.k\ndef change(): C.k += 1",
    "inherited": "class B: k = 2\nclass C(B): pass\nc = C()\nf = lambda x: x * c.k\n"
    "def change(): B.k += 1",
    "shadowed by instance": "class C: k = 2\nc = C()\nf = lambda x: x * c.k\ndef change(): c.k = 3",
    "class of an instance": "class B: k = 2\nclass C: k = 3\nc = B()\nf = lambda x: x * c.k\n"
    "def change(): c.__class__ = C",
    "bases of a class": "class A: k = 2\nclass B: k = 3\nclass C(A): pass\nc = C()\n"
    "f = lambda x: x * c.k\ndef change(): C.__bases__ = (B,)",
    "whole namespace": "class C: pass\nc = C(); c.k = 2\nf = lambda x: x * c.k\n"
    "def change(): c.__dict__ = {'k': 3}",
    "names exchanged": "c = dataclasses.make_dataclass('C', 'jk')(1, 2)\nf = lambda x: x * c.j\n"
    "def change(): del c.j; c.k = 1; c.j = 2",
    "shadowed by a tensor": "class T(tn.Tensor): k = 2\nt = T(1.0)\nf = lambda x: x * t.k\n"
    "def change(): t.k = 3",
    "array's dtype": "a = np.full(3, 255, 'u1')\nf = lambda x: x * (a / 99)\n"
    "def change(): a.__setstate__(a.view('i1').__reduce__()[2])",
    "module attribute": "m = types.ModuleType('m'); m.k = 2\nf = lambda x: x * m.k\n"
    "def change(): m.k += 1",
    "property": "class C:\n k = property(lambda self: self.j)\nc = C(); c.j = 2\n"
    "f = lambda x: x * c.k\ndef change(): c.j += 1",
    "method": "class C:\n def __call__(self, x): return self.g(x)\n"
    " def g(self, x): return x * self.k\nc = C(); c.k = 2; c.rng = random.Random()\n"
    "f = lambda x: c(x)\ndef change(): c.k += 1",
    "super": "class B:\n def g(self): return self.k\nclass C(B):\n"
    " def g(self): return super().g()\nc = C(); c.k = 2\nf = lambda x: x * c.g()\n"
    "def change(): c.k += 1",
    "made in the step": "k = [2]\nclass C:\n def __init__(self): self.j = k[0]\n"
    "f = lambda x: x * C().j\ndef change(): k[0] += 1",
    "dataclass": "C = dataclasses.make_dataclass('C', ['k']); c = C(2)\nf = lambda x: x * c.k\n"
    "def change(): c.k += 1",
    "named tuple": "c = collections.namedtuple('C', 'k')([2])\nf = lambda x: x * c.k[0]\n"
    "def change(): c.k[0] += 1",
    "named tuple's method": "import typing; k = [2]\nclass C(typing.NamedTuple):\n j: int\n"
    " def g(self): return k[0]\nc = C(1)\nf = lambda x: x * c.g()\ndef change(): k[0] += 1",
    "property that the library reads": "k = [0.1]\nclass D(tn.nn.Dropout):\n"
    " rate = property(lambda self: k[0], lambda self, rate: None)\n"
    "d = D(0.1); d(np.ones((1, 3)))\nf = lambda x: d(x, training=True)\ndef change(): k[0] = 0.7",
    "namespace": "c = types.SimpleNamespace(k=2)\nf = lambda x: x * c.k\ndef change(): c.k += 1",
    "partial": "c = [2]; g = functools.partial(lambda c, x: x * c[0], c)\nf = lambda x: g(x)\n"
    "def change(): c[0] += 1",
    "op": "c = [2]\nop = tn.Op('op', lambda x: x * c[0], lambda g, out, x: g * c[0])\n"
    "f = lambda x: op(x)\ndef change(): c[0] += 1",
    "decorated": "c = [2]\n@tn.no_grad()\ndef g(): return c[0]\nf = lambda x: x * g()\n"
    "def change(): c[0] += 1",
    "jitted": "c = [2]\ng = tn.jit(lambda x: x * c[0])\nf = lambda x: g(x)\n"
    "def change(): c[0] += 1",
    "draws": "f = lambda x: x * tn.random.normal(x.shape) + tn.random.uniform(3)\n"
    "def change(): tn.random.normal(5)",
}

# The line at fault is the last.
EAGER = {
    "getattr": "c = types.SimpleNamespace(k=2)\ndef change(): c.k += 1\n"
    "f = lambda x: x * getattr(c, 'K'.lower())",
    "vars": "c = types.SimpleNamespace(k=2)\ndef change(): c.k += 1\n"
    "f = lambda x: x * c.__dict__['k']",
    "globals": "k = 2\ndef change(): globals()['k'] += 1\nf = lambda x: x * globals()['k']",
    "slots": "class C: __slots__ = ['k']\nc = C(); c.k = 2\ndef change(): c.k += 1\n"
    "f = lambda x: x * c.k",
    "module as a value": "m = types.ModuleType('m'); m.k = 2\ndef change(): m.k += 1\n"
    "f = lambda x: x * [m][0].k",
    "global counter": "n = 0\neffect = lambda: n\ndef f(x): global n; n += 1; return x * n",
    "nonlocal counter": "def make(n):\n def f(x): nonlocal n; n += 1; return x * n\n return f\n"
    "f = make(0)",
    "attribute counter": "c = types.SimpleNamespace(n=0)\neffect = lambda: c.n\n"
    "def f(x): c.n += 1; return x * c.n",
    "class counter": "class C: n = 0\neffect = lambda: C.n\ndef f(x): C.n += 1; return x",
    "array counter": "a = np.zeros(1)\neffect = a.tolist\ndef f(x): a[0] += 1; return x",
    "counter with a view": "a = np.zeros(1); b = np.broadcast_to(a, 3)\neffect = a.tolist\n"
    "def f(x): a[0] += 1; return x + b",
    "dict counter": "d = {}\neffect = d.copy\ndef f(x): d['n'] = d.get('n', 0) + 1; return x",
    "order of a dict": "d = collections.OrderedDict(a=1, b=2)\neffect = lambda: list(d)\n"
    "def f(x): d.move_to_end(list(d)[0]); return x * list(d.values())[0]",
    "log": "seen = []\neffect = lambda: len(seen)\ndef f(x): seen.append(x); return x",
    "kept result": "c = types.SimpleNamespace()\neffect = lambda: c.last.tolist()\n"
    "def f(x): c.last = x.detach(); return x",
    "iterator": "it = iter(range(99))\nf = lambda x: x * next(it)",
    "np.random": "effect = np.random.rand\nf = lambda x: x * np.random.rand()",
    "generator": "rng = np.random.default_rng(0)\neffect = rng.random\n"
    "f = lambda x: x * rng.random()",
    "our generator": "f = lambda x: x * tn.random.generator().random()",
    "an initializer": "f = lambda x: x * tn.nn.initializers.get('uniform')((3,), dtype='float32')",
    "random": "effect = random.random\nf = lambda x: x * random.random()",
    "clock": "seen = set()\neffect = lambda: len(seen)\n"
    "def f(x): seen.add(time.perf_counter_ns()); return x",
    "print": "def f(x): print('step'); return x",
    "branch": "f = lambda x: x if x.sum() > 0 else -x",
    "branch on an item": "f = lambda x: x if x.sum().item() > 0 else -x",
    "text of a value": "f = lambda x: x * len(f'{x.data[0, 0] > 0}')",
    "type of a value": "f = lambda x: x * (1 + isinstance(x.data, np.ndarray))",
    "caught branch": "def f(x):\n try: return x if x.sum() > 0 else -x\n"
    " except TypeError: return x",
    "failure after effects": "n = [0]\neffect = lambda: (n[0], tn.random.uniform())\n"
    "def f(x): n[0] += 1; x = x + tn.random.normal(3); return x if x.sum() > 0 else -x",
}


def script(source, monkeypatch):
    module = types.ModuleType("case")
    monkeypatch.setitem(sys.modules, "case", module)
    exec(compile(PRELUDE + source, "case.py", "exec"), vars(module))
    tn.random.set_seed(0)
    return module


def own_loop(case, compiled):
    w, f = tn.Tensor(np.eye(3)), case.f

    def step(x):
        loss = np.mean(np.tanh(f(x @ w)) ** 2)
        loss.backward()
        w.data -= 0.1 * w.grad
        return loss

    step, numbers = tn.jit(step) if compiled else step, []
    for number in range(6):
        numbers.append(step(X * (-1) ** number).item())
        if number == 2:
            case.change()
    return [*numbers, *w.data.flat], step


def fit(case, compiled):
    class Change(nn.Callback):
        def on_epoch_end(self, epoch, logs):
            case.change() if epoch == 0 else None

    model = nn.Sequential([nn.Input((3,)), nn.Dense(3), nn.Activation(case.f)])
    model.compile(nn.SGD(0.001), "mse", engine="auto" if compiled else "eager")
    history = model.fit(X, Y, batch_size=3, epochs=2, verbose=0, callbacks=[Change()])
    return [*history.history["loss"], *model.get_weights()[0].flat], history


@pytest.mark.parametrize("run", [own_loop, fit])
@pytest.mark.parametrize("name", REPLAYED)
def test_a_change_holds_and_every_step_is_replayed(name, run, monkeypatch, replays):
    expected, _ = run(script(REPLAYED[name], monkeypatch), False)
    unchanged, _ = run(script(REPLAYED[name] + "\nchange = effect", monkeypatch), False)
    assert not np.allclose(unchanged, expected, 1e-4)
    replays.clear()
    got, report = run(script(REPLAYED[name], monkeypatch), True)
    assert report.why_eager is None and replays[report.engine] == 6
    np.testing.assert_allclose(got, expected, 1e-5, 1e-6)


@pytest.mark.parametrize("run", [own_loop, fit])
@pytest.mark.parametrize("name", EAGER)
def test_the_rest_runs_eagerly_and_says_where(name, run, monkeypatch, replays, capsys):
    seen = []
    for compiled in (False, True):
        numbers, report = run(case := script(EAGER[name], monkeypatch), compiled)
        seen.append((numbers, case.effect(), capsys.readouterr().out))
    assert seen[0] == seen[1]
    assert report.engine == "eager" and not replays
    line = (PRELUDE + EAGER[name]).count("\n") + 1 - 2 * (name == "nonlocal counter")
    assert re.match(rf"case.py:{line} .*\. [A-Z]", report.why_eager), report.why_eager


def test_built_ins_alone_are_not_taken_for_the_users_code():
    """If they were, every replay would copy the weights first, in case a check failed."""
    model = nn.Sequential([nn.Input((2,)), nn.BatchNormalization(), nn.Dense(2, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(np.eye(2), [0, 1], verbose=0)
    guard = Guard(model)
    assert not guard.refusal and not guard.has_own_code
