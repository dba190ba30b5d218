"""Optimisers: each is one formula from a weight and its gradient to the next weight."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.dispatch import Array
from tinygrad_nn.nn import gradients
from tinygrad_nn.nn.component import Choice, Component, by_name, choose, number
from tinygrad_nn.nn.schedules import Paced, Rate


class Optimizer(Paced, Component):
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

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        *,
        lr: Rate | None = None,
        params: Iterable[Tensor] | None = None,
        weight_decay: float | None = None,
        clipvalue: float | None = None,
        clipnorm: float | None = None,
        global_clipnorm: float | None = None,
    ) -> None:
        self.learning_rate = learning_rate if lr is None else lr
        self.params = None if params is None else gradients.as_params(params)
        self.weight_decay = weight_decay and number("weight_decay", weight_decay)
        self.clipvalue = clipvalue and number("clipvalue", clipvalue)
        self.clipnorm = clipnorm and number("clipnorm", clipnorm)
        self.global_clipnorm = global_clipnorm and number("global_clipnorm", global_clipnorm)
        self.iterations = Tensor(0.0, requires_grad=False)
        self.iterations.assign(0)  # which dates it: what others have used before now stays used
        self.memory: dict[Tensor, list[Tensor]] = {}  # see `memory_of`

    def update(self, w: Array, g: Array, lr: Array, *memory: Array) -> tuple[Array, ...]:
        """One weight's next value, then the next value of each thing that it `remembers`."""
        raise NotImplementedError

    def step_size(self, lr: Array, t: Array) -> Array:
        """The `lr` that `update` is given in a weight's step number t, counting from 1."""
        return lr

    def step(self) -> None:
        """Update each of `params` that a backward pass has reached since the last step."""
        if self.params is None:
            raise ValueError(f"step() needs the weights: {type(self).__name__}(params=...).")
        last_step = self.iterations.changed_at()
        self.apply_gradients([(p.unused_grad(last_step), p) for p in self.params])

    def apply_gradients(self, pairs: gradients.Pairs) -> None:
        """Take one step, given pairs of (gradient, weight). Those without a gradient stay put."""
        limits = self.clipvalue, self.clipnorm, self.global_clipnorm
        grads = gradients.clipped(gradients.by_weight(pairs), *limits)
        lr = self._rate_now()
        self.iterations.value = self.iterations.value + 1
        for weight, g in grads.items():
            w, (steps, *memory) = weight.value, self.memory_of(weight)
            steps.value = t = steps.value + 1
            if self.weight_decay:
                w = w - w * (lr * self.weight_decay).astype(w.dtype)
            size = self.step_size(lr, t).astype(w.dtype)
            weight.value, *remembered = self.update(w, g, size, *[kept.value for kept in memory])
            for kept, value in zip(memory, remembered, strict=True):
                kept.value = value

    def memory_of(self, weight: Tensor) -> list[Tensor]:
        """How many steps this weight has taken, then each thing that is remembered about it."""
        if weight not in self.memory:
            zeros = [np.zeros(weight.shape, weight.dtype)[()] for _ in self.remembers]
            self.memory[weight] = [Tensor.holding(x) for x in (np.zeros(())[()], *zeros)]
        return self.memory[weight]

    def zero_grad(self) -> None:
        """Forget the gradients. This is optional: after a step they start from zero anyway."""
        for p in self.params or []:
            p.grad = None

    def check_is_for(self, weights: list[Tensor]) -> None:
        """Another model's step count would spoil a schedule."""
        if self.iterations.item() and self.memory and self.memory.keys().isdisjoint(weights):
            raise ValueError(
                "This optimizer has already trained another model. Give each model its own: "
                f"compile(optimizer={type(self).__name__}(...))."
            )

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
        learning_rate: Rate = 0.01,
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
        self,
        learning_rate: Rate = 0.001,
        rho: float = 0.9,
        *,
        epsilon: float = 1e-7,
        **options: Any,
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
        learning_rate: Rate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.beta_1, self.beta_2 = number("beta_1", beta_1, 1), number("beta_2", beta_2, 1)
        self.epsilon = number("epsilon", epsilon)

    def update(self, w: Array, g: Array, lr: Array, *memory: Array) -> tuple[Array, ...]:
        m, v = memory
        m = m + (g - m) * (1 - self.beta_1)
        v = v + (g * g - v) * (1 - self.beta_2)
        return w - m * lr / (np.sqrt(v) + self.epsilon), m, v

    def step_size(self, lr: Array, t: Array) -> Array:
        return lr * (1 - self.beta_2**t) ** 0.5 / (1 - self.beta_1**t)  # m and v started from 0


class AdamW(Adam):
    """Adam, after w −= lr · weight_decay · w. Unlike an L2 penalty, this is not scaled by v.

    >>> w = Tensor(1.0)
    >>> optimizer = AdamW(0.1, weight_decay=0.5, params=[w])
    >>> (w**2).backward(); optimizer.step()
    >>> round(w.item(), 4)
    0.85
    """

    def __init__(
        self, learning_rate: Rate = 0.001, weight_decay: float = 0.004, **options: Any
    ) -> None:
        super().__init__(learning_rate, weight_decay=weight_decay, **options)


def get(optimizer: Choice) -> Optimizer:
    """The optimiser for a name such as "adam", a class or an instance."""
    optimizer = choose("optimizer", optimizer, by_name(SGD, RMSprop, Adam, AdamW))
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"Expected an optimizer such as 'adam' or Adam(), but got {optimizer!r}. A loss is "
            "given by keyword: compile(loss=...)."
        )
    return optimizer
