"""What layers, losses, optimisers and the rest share: settings, names, and help with spelling."""

import functools
import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any, Self

from tinygrad_nn.support.advice import check_keywords
from tinygrad_nn.support.text import suggest

BUILT_IN: dict[str, type] = {}  # every component that this package defines, by class name
_names_used: Counter[str] = Counter()


class Component:
    """A part of a model, which can be rebuilt from its `get_config()`."""

    _keywords: list[str]  # of a built-in's constructor
    _made_by: functools.partial[Any]  # the call that made one of the user's

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("tinygrad_nn."):
            BUILT_IN[cls.__name__], cls._keywords = cls, _settings(cls)

    def __new__(cls, *args: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        if is_built_in(cls):
            check_keywords(cls.__name__, options, cls._keywords)
        else:
            self._made_by = functools.partial(cls, *args, **options)
        return self

    def get_config(self) -> dict[str, Any]:
        """The keyword arguments that would build this again."""
        if is_built_in(type(self)):
            return {key: getattr(self, key) for key in self._keywords if hasattr(self, key)}
        names = list(inspect.signature(type(self).__init__).parameters)[1:]
        return dict(zip(names, self._made_by.args, strict=False)) | self._made_by.keywords

    def check_settings_match(self, rebuilt: Self) -> None:
        """A number or text that was changed after `__init__` must not be lost in a rebuild."""
        for key in _settings(type(self)):
            now, then = vars(self).get(key), vars(rebuilt).get(key)
            if isinstance(now, Real | str) and now != then:
                raise ValueError(f"{key} of {self!r} is {now!r}, but would come back as {then!r}.")

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles skip `__new__`, which would use up a layer's name."""
        return object.__new__, (type(self),), vars(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {getattr(self, 'name', '')}".rstrip() + ">"


class unless_set:
    """Like `property`, but a subclass may still use the name for an attribute of its own."""

    def __init__(self, getter: Callable[[Any], Any]) -> None:
        self.getter = getter

    def __get__(self, layer: object, cls: type) -> Any:
        return self if layer is None else self.getter(layer)


Choice = str | Callable[..., Any] | Component  # a name such as "adam", a class, or the thing itself


def is_built_in(cls: type) -> bool:
    return BUILT_IN.get(cls.__name__) is cls


@functools.lru_cache(256)
def takes(function: Callable[..., Any], parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


def _settings(cls: Any) -> list[str]:
    """The keywords of the constructor, and of each parent's that it passes `**options` on to."""
    names = []
    for base in cls.__mro__[:-1]:
        if "__init__" in vars(base):
            _, *parameters = inspect.signature(vars(base)["__init__"]).parameters.values()
            names += [p.name for p in parameters if p.kind != p.VAR_KEYWORD]
            if all(p.kind != p.VAR_KEYWORD for p in parameters):
                break
    return names


def snake_case(name: str) -> str:
    """Keras's spelling of a class name: `BinaryCrossentropy` -> `binary_crossentropy`."""
    return re.sub(r"(?:(?<=[a-z])|(?<=\dD))(?=[A-Z][a-z])", "_", name).lower()


def next_name(cls: type) -> str:
    """Layers are named as in Keras: dense, dense_1, dense_2 and so on."""
    stem = snake_case(cls.__name__)
    _names_used[stem] += 1
    return f"{stem}_{_names_used[stem] - 1}".removesuffix("_0")


def reserve_name(name: str) -> None:
    """Keep new layers from being given the name of one that was made elsewhere."""
    stem, _, count = name.rpartition("_")
    stem, number = (stem, int(count)) if count.isdecimal() else (name, 0)
    _names_used[stem] = max(_names_used[stem], number + 1)


@contextmanager
def on_trial() -> Iterator[None]:
    """Layers that are made in this block and thrown away use up no names."""
    before = _names_used.copy()
    try:
        yield
    finally:
        _names_used.clear()
        _names_used.update(before)


def choose(kind: str, wanted: Any, choices: Mapping[str, Any]) -> Any:
    """What a user means by `wanted`: a name from `choices`, a class, or the thing itself."""
    if isinstance(wanted, str):
        name = snake_case(wanted)
        if name not in choices:
            raise ValueError(f"Unknown {kind} {wanted!r}. {suggest(name, choices)}")
        wanted = choices[name]
    return wanted() if isinstance(wanted, type) else wanted


def by_name(*classes: type, **aliases: type) -> dict[str, Any]:
    """The choices for `choose`."""
    return {snake_case(cls.__name__): cls for cls in classes} | aliases


def whole_number(name: str, value: Any, least: int = 1) -> int:
    is_whole = hasattr(value, "__index__") and not getattr(value, "ndim", 0)
    if isinstance(value, bool) or not is_whole or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r:.60}.")
    return int(value)


def number(name: str, value: Any, below: float = float("inf")) -> float:
    """`value` as a float, if it is in [0, below)."""
    if not hasattr(value, "__float__") or not 0 <= float(value) < below:
        limit = f" and below {below}" if below < float("inf") else ""
        raise ValueError(f"{name} must be a number of at least 0{limit}, not {value!r:.60}.")
    return float(value)
