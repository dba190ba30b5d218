"""Optimisers: each is one formula from a weight and its gradient to the next weight."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor, quick
from tinygrad_nn.data.numbers import as_floats
from tinygrad_nn.dispatch import Array, value_of
from tinygrad_nn.nn.component import Component, by_name, choose, number
from tinygrad_nn.nn.unrolled import Memory, roll_into
from tinygrad_nn.support.nested import leaves


class _ScheduledRate(Tensor):
    def assign(self, data: Any) -> None:
        raise TypeError("The rate follows a schedule. To end that: optimizer.learning_rate = ...")


class Optimizer(Component):
    """Give one to `compile`, or give it `params` and call `step()` after each `backward()`.

    `learning_rate` (or `lr`) is a number, or a function of the step count. Gradients can be clipped
    entry by entry (`clipvalue`), weight by weight (`clipnorm`) or all together (`global_clipnorm`).
    `weight_decay` shrinks each weight by lr · weight_decay · w before its update.

    >>> class SignDescent(Optimizer):
    ...     def update(self, w, g, lr):
    ...         return (w - lr * np.sign(g),)
    >>> w = Tensor(3.0)
    >>> (w**2).backward(); SignDescent(0.5, params=[w]).step()
    >>> w.item()
    2.5
    """

    remembers: tuple[str, ...] = ()  # what it keeps for each weight, starting from zeros
    _rate: Tensor | Callable[[Array], Array]

    def __init__(
        self,
        learning_rate: Any = 0.001,
        *,
        lr: Any = None,
        params: Iterable[Tensor] | None = None,
        weight_decay: float | None = None,
        clipvalue: float | None = None,
        clipnorm: float | None = None,
        global_clipnorm: float | None = None,
    ) -> None:
        self.learning_rate = learning_rate if lr is None else lr
        self.params = None if params is None else _checked(params)
        self.weight_decay = weight_decay and number("weight_decay", weight_decay)
        self.clipvalue = clipvalue and number("clipvalue", clipvalue)
        self.clipnorm = clipnorm and number("clipnorm", clipnorm)
        self.global_clipnorm = global_clipnorm and number("global_clipnorm", global_clipnorm)
        self.iterations = Tensor(0.0, requires_grad=False)
        self.memory = Memory()

    @property
    def learning_rate(self) -> Tensor:
        """The rate of the next step. Assign a number or a schedule to change it."""
        if isinstance(self._rate, Tensor):
            return self._rate
        return _ScheduledRate.holding(
            as_floats(value_of(self._rate(self.iterations.value)), np.float64)
        )

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        if isinstance(rate, Iterable) and not isinstance(rate, str | Tensor | np.ndarray):
            raise TypeError(f"The rate comes first: write {type(self).__name__}(params=...).")
        if not callable(rate):
            rate = Tensor(number("learning_rate", rate), requires_grad=False)
        self._rate = rate

    lr = learning_rate

    def update(self, w: Array, g: Array, lr: Array, *memory: Array) -> tuple[Array, ...]:
        """The next weights, then the next value of each thing that it `remembers`."""
        raise NotImplementedError

    def step(self) -> None:
        """Update each of `params` that a backward pass has reached since it last changed."""
        if self.params is None:
            raise ValueError(f"step() needs the weights: {type(self).__name__}(params=...).")
        grads = {p: g for p in self.params if (g := p.fresh_grad()) is not None}
        if not grads:
            raise ValueError("There are no fresh gradients. Call backward() before each step().")
        self.apply(grads)

    def zero_grad(self) -> None:
        """Forget the gradients. This is optional: after a step they start from zero anyway."""
        for p in self.params or []:
            p.grad = None

    def check_is_for(self, weights: list[Tensor]) -> None:
        """Another model's step count would spoil schedules, and the start of Adam."""
        known = {weight for group in self.memory for weight in group}
        if self.iterations.item() and known and known.isdisjoint(weights):
            raise ValueError(
                "This optimizer has already trained another model. Give each model its own: "
                f"compile(optimizer={type(self).__name__}(...))."
            )

    def apply(self, grads: dict[Tensor, Array]) -> None:
        """Take one step. The weights are unrolled into one vector, so the formula runs once."""
        grads, rate = self._clipped(grads), self.learning_rate.value
        self.iterations.value = self.iterations.value + 1
        for group in self.memory.groups(tuple(grads)):
            w = np.concatenate([p.value.ravel() for p in group])
            g = np.concatenate([grads[p].ravel() for p in group])
            lr, memory = quick.number(rate, w.dtype), self.memory.of(group, len(self.remembers))
            if self.weight_decay:
                w = w - w * (lr * self.weight_decay)
            w, *remembered = self.update(w, g, lr, *[kept.value for kept in memory])
            roll_into(group, w)
            for kept, value in zip(memory, remembered, strict=True):
                kept.value = value

    def build(self, params: list[Tensor]) -> None:
        """Get the memory ready for steps that update these weights."""
        for group in self.memory.groups(tuple(params)):
            self.memory.of(group, len(self.remembers))

    def _clipped(self, grads: dict[Tensor, Array]) -> dict[Tensor, Array]:
        if limit := self.clipnorm:
            grads = {p: g * (limit / np.maximum(_norm([g]), limit)) for p, g in grads.items()}
        if limit := self.global_clipnorm:
            shrink = limit / np.maximum(_norm(grads.values()), limit)
            grads = {p: g * shrink.astype(g.dtype) for p, g in grads.items()}
        if limit := self.clipvalue:
            grads = {p: np.minimum(np.maximum(g, -limit), limit) for p, g in grads.items()}
        return grads

    def get_config(self) -> dict[str, Any]:
        config = {key: x for key, x in super().get_config().items() if key not in ("lr", "params")}
        if "learning_rate" in config:
            config["learning_rate"] = self._rate if callable(self._rate) else self._rate.item()
        return config


class SGD(Optimizer):
    """Gradient descent: v = momentum · v − lr · g, then w += v.

    >>> w = Tensor(1.0)
    >>> optimizer = SGD(0.1, params=[w])
    >>> (w**2).backward(); optimizer.step()
    >>> w.item()
    0.8
    """

    remembers = ("velocity",)

    def __init__(
        self,
        learning_rate: Any = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.momentum, self.nesterov = number("momentum", momentum, below=1), nesterov

    def update(self, w: Array, g: Array, lr: Array, *memory: Array) -> tuple[Array, ...]:
        (v,) = memory
        if not self.momentum:
            return w - lr * g, v
        v = self.momentum * v - lr * g
        return w + (self.momentum * v - lr * g if self.nesterov else v), v


class RMSprop(Optimizer):
    """v = rho · v + (1 − rho) · g², then w −= lr · g / √(v + epsilon). The default of `compile`.

    >>> w = Tensor(1.0)
    >>> optimizer = RMSprop(0.1, rho=0.75, params=[w])
    >>> (w**2).backward(); optimizer.step()
    >>> round(w.item(), 4)
    0.8
    """

    remembers = ("mean_square",)

    def __init__(
        self, learning_rate: Any = 0.001, rho: float = 0.9, *, epsilon: float = 1e-7, **options: Any
    ) -> None:
        super().__init__(learning_rate, **options)
        self.rho, self.epsilon = number("rho", rho, below=1), number("epsilon", epsilon)

    def update(self, w: Array, g: Array, lr: Array, *memory: Array) -> tuple[Array, ...]:
        (v,) = memory
        v = self.rho * v + (1 - self.rho) * np.square(g)
        return w - g * lr / np.sqrt(v + self.epsilon), v


class Adam(Optimizer):
    """w −= lr · √(1 − β₂ᵗ) / (1 − β₁ᵗ) · m / (√v + epsilon), where m and v are means of g and g².

    A weight whose gradient keeps its direction moves by about lr; one that oscillates moves less.

    >>> w = Tensor([1.0, -100.0])
    >>> optimizer = Adam(0.1, params=[w])
    >>> (w**2).sum().backward(); optimizer.step()
    >>> w.data.round(4)
    array([  0.9, -99.9])
    """

    remembers = ("mean", "mean_square")

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.beta_1, self.beta_2 = number("beta_1", beta_1, 1), number("beta_2", beta_2, 1)
        self.epsilon = number("epsilon", epsilon)

    def update(self, w: Array, g: Array, lr: Array, *memory: Array) -> tuple[Array, ...]:
        (m, v), t = memory, self.iterations.value
        correction = np.sqrt(1 - self.beta_2**t) / (1 - self.beta_1**t)  # m and v started from 0
        lr = lr * quick.number(correction, w.dtype)
        m = m + (g - m) * (1 - self.beta_1)
        v = v + (np.square(g) - v) * (1 - self.beta_2)
        return w - m * lr / (np.sqrt(v) + self.epsilon), m, v


class AdamW(Adam):
    """Adam, after w −= lr · weight_decay · w. Unlike an L2 penalty, this is not scaled by v.

    >>> w = Tensor(1.0)
    >>> optimizer = AdamW(0.1, weight_decay=0.5, params=[w])
    >>> (w**2).backward(); optimizer.step()
    >>> round(w.item(), 4)
    0.85
    """

    def __init__(
        self, learning_rate: Any = 0.001, weight_decay: float = 0.004, **options: Any
    ) -> None:
        super().__init__(learning_rate, weight_decay=weight_decay, **options)


def _norm(arrays: Iterable[Array]) -> Array:
    return np.sqrt(sum(np.square(x).sum() for x in arrays))


def _checked(params: Any) -> list[Tensor]:
    params = leaves(params if isinstance(params, Tensor | dict) else list(params))
    if not params or not all(isinstance(p, Tensor) and p.op is None for p in params):
        raise TypeError("params must be leaf Tensors, such as model.parameters() or [w, b].")
    return list(dict.fromkeys(params))


def get(optimizer: Any) -> Optimizer:
    """The optimiser for a name such as "adam", a class or an instance."""
    optimizer = choose("optimizer", optimizer, by_name(SGD, RMSprop, Adam, AdamW))
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"Expected an optimizer such as 'adam' or Adam(), but got {optimizer!r}. A loss is "
            "given by keyword: compile(loss=...)."
        )
    return optimizer
