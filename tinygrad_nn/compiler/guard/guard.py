"""Follow everything that a step can reach, and refuse whatever is not known to be harmless.

Tensors become inputs of the recording. All else is frozen into it, so all else is in the `key`.
An object's attribute is followed once any code that was reached mentions its name.
"""

import abc
import builtins
import os
from collections import OrderedDict, defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping
from contextlib import _GeneratorContextManager
from dataclasses import is_dataclass
from functools import partial
from itertools import chain
from numbers import Number
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.compiler.guard.bytecode import uses
from tinygrad_nn.compiler.guard.trusted import EFFECTS, LIBRARY, Contents, is_ours, is_pure
from tinygrad_nn.compiler.guard.watch import MISSING, NotReplayable, Site, Watch
from tinygrad_nn.support.warning import LIBRARIES

ATOMS = {type(None), type(...), bool, int, float, complex, str, bytes, range, slice}
COLLECTIONS = (tuple, list, dict, set, frozenset, deque, OrderedDict)
BASES = (object, SimpleNamespace, *COLLECTIONS)
PARTS = {  # of the things that only hold other things
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    partial: ("func", "args", "keywords"),
    _GeneratorContextManager: ("func", "args", "kwds"),
}
# What the library has in its objects and classes, but does not use in a step.
UNREAD = {"name", "history", "stop_training", "engine", "columns", "target_columns", "_made_by"}
UNREAD |= {"declared_input", "output_shape", "get_config", "from_config", "build", *EFFECTS}
ALSO_READS = {"get_layer": "name", "label": "name", "output": "output_shape"}
ALSO_READS |= {"compute_metrics": "metrics", "metrics": "answers"}
ALSO_READS |= {"test_step": "compute_loss", "compute_loss": "loss"}
MAKERS = ("__new__", "__init__", "__post_init__")
UNREAD |= {*MAKERS, "__init_subclass__", "__repr__", "__annotate_func__", "__getstate__"}
# A Tensor's own fields. The recording sees to these.
FIELDS = {*vars(Tensor(0.0)), "_lent", "_owns_grad", "_sources", "_changed_at", "_grad_at"}
FIELDS = (FIELDS | {"recipe", "is_variable", "is_weight"}) - {"name"}
IMMUTABLE_TYPE, HEAP_TYPE = 1 << 8, 1 << 9  # flags of a class
MOST_VALUES, MOST_BYTES = 20_000, 2**24
INSTALLED = os.path.dirname(os.__file__), os.path.dirname(np.__path__[0])  # blame who calls these
ADVICE = {
    "random": "Draw with tn.random.normal or tn.random.uniform, or pass the numbers in.",
    "print": "Return the value, and print it outside the step.",
    "attr": "Write the attribute's name out, as in self.rate.",
    "": "Do that outside the step, and pass the result in as an array.",
}


class Guard:
    """Steps with equal `key`s are the same program, of the inputs `tensors`. Or it has a `refusal`.

    The step is known not to use the objects in `unused`, nor the library's attributes in `unread`.
    """

    def __init__(self, root: object, unread: Iterable[str] = (), unused: Iterable[object] = ()):
        self.watch, self.library = Watch(), Contents(LIBRARY.spaces)
        self.refusal, self.has_own_code = "", False
        self.may_build = False  # whether a layer has yet to make its weights
        self.tensors: list[Tensor] = []
        self.lines: dict[str, str] = {}  # where each attribute's name is mentioned
        self.objects = {id(x): (-1, x) for x in unused}  # all that was reached, with its number
        self._unread, self.classes = UNREAD.union(unread), set[type]()
        self.arrays: list[np.ndarray] = []
        self._type_tests: set[str] = set()  # the lines that use `isinstance`
        self._dormant = defaultdict[str, list[tuple[Any, ...]]](list)  # calls of `_attribute`
        self._queue = deque[tuple[Hashable, object, Site]]([("root", root, Site())])
        self._queue += [(place, x, Site("A patch")) for place, x in LIBRARY.patches()]
        key = []
        try:
            while self._queue:
                place, x, site = self._queue.popleft()
                key.append((place, self._described(x, site)))
            check_apart(self.arrays, self.tensors)
        except NotReplayable as reason:
            self.refusal = str(reason)
        self.key = tuple(key)

    def keeps_changing(self, line: str) -> str:
        """Why there is no point in recording again."""
        sites = (site for site, _ in self.watch.changes())
        line, name = next(sites, Site(line, "a shape or a Python number"))
        advice = "Keep shapes fixed, and numbers that change in a Tensor or a NumPy argument."
        return f"{line} depends on {name}, which keeps changing. {advice}"

    def _described(self, x: Any, site: Site) -> object:
        """What stands for `x` in the key. Whatever it holds is queued."""
        kind = type(x)
        if kind in ATOMS or isinstance(x, np.number | np.bool_ | np.dtype):
            return kind, repr(x)  # repr tells 0.0 from -0.0
        if x is isinstance:
            self._type_tests.add(site.line)
        elif kind is type and issubclass(x, Number | np.generic) and site.line in self._type_tests:
            raise site.refusal("asks for a number's type, which recording hides. Use np.ndim.")
        if id(x) in self.objects:
            return self.objects[id(x)][0]
        self.objects[id(x)] = (number := len(self.objects)), x
        if x is MISSING or id(x) in LIBRARY.parts or is_pure(x):
            return (x,)
        if x is str or x is repr or x is format:
            self._mention("__repr__", site.line)
            return (x,)
        if kind is np.ndarray and x.dtype.kind != "O":
            if x.nbytes > MOST_BYTES:
                raise site.refusal(f"reads {site.name}, too large to compare. Pass it in.")
            self.arrays.append(x)
            return self.watch.array(x, site)
        if kind is FunctionType:
            return self._function(x, number, site)
        if kind in PARTS or hasattr(kind, "stands_for"):
            names = PARTS.get(kind, ["stands_for"])
            self._queue += [((number, name), getattr(x, name, None), site) for name in names]
            return kind
        if isinstance(x, type):  # it may be called
            self._class(x, site)
            makers = [vars(base).get(name) for base in _own_bases(x) for name in MAKERS]
            self._queue += [(number, f, site) for f in makers if not hasattr(x, "_fields")]
            return (x,)
        return (self._tensor if isinstance(x, Tensor) else self._instance)(x, number, site)

    def _instance(self, x: object, number: int, site: Site) -> object:
        kind = type(x)
        if hasattr(kind, "to_numpy"):
            raise site.refusal(f"uses a {kind.__name__}. Give it the .to_numpy() of that.")
        self._class(kind, site)
        if isinstance(x, COLLECTIONS):
            if len(x) + len(self._queue) > MOST_VALUES:
                raise site.refusal(f"reads {site.name}, too long to compare. Make it an array.")
            self._queue += [(number, item, site) for item in self.watch.items(x, site)]
        if hasattr(x, "__dict__"):
            # The library finds weights in any attribute, and a dataclass compares all of them.
            is_librarys = any(map(is_ours, kind.__mro__))
            reads_all = is_librarys or is_dataclass(kind)
            self.watch.namespace(x, site, with_values=reads_all)
            for name in vars(x):
                is_read = reads_all and not self._is_unread(x, name)
                self._attribute(number, vars(x), name, site, is_read, is_watched=reads_all)
            if is_librarys and not vars(x).get("built_with"):
                self._queue.append((number, getattr(kind, "build", None), site))
                self.may_build = self.may_build or hasattr(kind, "build")
        return kind

    def _tensor(self, x: Tensor, number: int, site: Site) -> object:
        if x.op or x.recipe:  # a loss may look behind it
            raise site.refusal(f"reads {site.name}, which has a graph. Use its .numpy().")
        self._class(type(x), site)
        self.tensors.append(x)
        self.watch.entry(vars(x), "requires_grad", Site(site.line, f"{site.name}.trainable"))
        # An attribute of its class counts too, since one of its own may come to hide that.
        bases = [] if type(x) is Tensor else _own_bases(type(x))
        for name in chain(vars(x), *map(vars, bases)):
            if name not in FIELDS:
                self._attribute(number, vars(x), name, site)
        return type(x), x.shape, x.dtype, x.precision, x.requires_grad, x.is_weight

    def _is_unread(self, owner: object, name: str) -> bool:
        if name == "name":  # a layer's is for people, but a metric's is a key of the results
            return hasattr(type(owner), "build")
        is_generator = isinstance(vars(owner)[name], np.random.Generator)
        is_for_building = name.endswith("_initializer") or is_generator
        return is_for_building or name in self._unread

    def _class(self, kind: type, site: Site) -> None:
        if kind in self.classes or kind in BASES:
            return
        self.classes.add(kind)
        ours = [base for base in kind.__mro__ if is_ours(base)]
        for base in ours:
            for name in sorted(EFFECTS & vars(base).keys()):
                self._attribute(base, vars(base), name, site, is_watched=True)
        for base in _own_bases(kind):
            if _is_opaque(base):
                raise _unknown(site, kind)
            self.has_own_code = True
            self.watch.namespace(base, site, with_values=True)
            for name, x in vars(base).items():
                if not _is_generated(base, name):
                    is_read = name not in self._unread and _runs_unnamed(name, x, ours)
                    self._attribute(base, vars(base), name, site, is_read, is_watched=True)
                    if isinstance(x, classmethod) and name not in UNREAD:
                        self._queue.append((base, kind, site))

    def _attribute(
        self,
        owner: Hashable,
        space: Mapping[str, object],
        name: str,
        site: Site,
        is_read: bool = False,
        is_watched: bool = False,
    ) -> None:
        """Follow it now if it `is_read` in any case, and otherwise once its name is mentioned."""
        if is_read or name in self.lines:
            there = Site(self.lines.get(name, site.line), name)
            x = space[name] if is_watched else self.watch.entry(space, name, there)
            self._queue.append(((owner, name), x, there))
        else:
            self._dormant[name].append((owner, space, name, site, True, is_watched))

    def _mention(self, name: str, line: str) -> None:
        if name in ("tofile", "dump"):
            raise Site(line).refusal(f"writes a file. {ADVICE['']}")
        self.lines.setdefault(name, line)
        if name in ALSO_READS:
            self._mention(ALSO_READS[name], line)
        for arguments in self._dormant.pop(name, ()):
            self._attribute(*arguments)

    def _function(self, f: FunctionType, number: int, site: Site) -> object:
        code = f.__code__
        cells = dict(zip(code.co_freevars, f.__closure__ or (), strict=True))
        cells.pop("__class__", None)  # for `super()`
        if is_ours(f):
            if f.__name__ in EFFECTS:
                raise _unknown(site, f)
            held = [getattr(cell, "cell_contents", None) for cell in cells.values()]
            self._queue += [(number, x, site) for x in held]
            return code
        if code.co_filename.startswith(LIBRARIES):
            raise _unknown(site, f)
        is_installed = self.has_own_code and code.co_filename.startswith(INSTALLED)
        self.has_own_code = True

        def at(line: int, name: str) -> Site:
            return site if is_installed else Site(f"{code.co_filename}:{line}", name)

        start = at(code.co_firstlineno, f"a default of {f.__name__}")
        self.watch.attribute(f, "__code__", start)
        for name in ("__defaults__", "__kwdefaults__"):
            self._queue.append((number, self.watch.attribute(f, name, start), start))
        self.watch.namespace(f, start, with_values=False)
        for name in vars(f):
            self._attribute(number, vars(f), name, start)
        for kind, (name, *rest), line in uses(code, code.co_filename, tuple(cells)):
            here = at(line, ".".join([name, *rest]))
            if kind == "refused":
                raise _unknown(site, f) if is_installed else here.refusal(name)
            if kind == "store":
                self.lines[name] = here.line
            if kind in ("store", "attribute"):
                self._mention(name, here.line)
                continue
            if kind == "cell":
                x = self.watch.attribute(cells[name], "cell_contents", here)
            elif (x := self.watch.entry(f.__globals__, name, here)) is MISSING:
                x = self.watch.entry(vars(builtins), name, here)
            while isinstance(x, ModuleType) and rest and rest[0] in vars(x):
                x = self.watch.entry(vars(x), rest.pop(0), here)
            if isinstance(x, type) and rest and not is_pure(x):  # only looked into, not called
                self._class(x, here)
                x = id(x)
            self._queue.append((number, x, here))
        return code


def check_apart(arrays: list[np.ndarray], tensors: list[Tensor]) -> None:
    """A replay reads each array once, and would miss an update of it by way of a Tensor."""
    lent = {id(x._lent) for x in tensors if x._lent is not None}
    if lent and any(id(x) in lent or id(x.base) in lent for x in arrays):
        raise Site().refusal("reads both a Tensor and its .data from outside. Use a .copy().")


def _own_bases(kind: type) -> list[type]:
    bases = [x for x in kind.__mro__ if x.__module__ not in ("numpy.lib.mixins", "abc", "typing")]
    return [x for x in bases if x not in BASES and not is_ours(x)]


def _is_opaque(base: type) -> bool:
    """Whether it, or an object of it, keeps something that is not among the attributes."""
    is_written_in_c = base.__flags__ & IMMUTABLE_TYPE or not base.__flags__ & HEAP_TYPE
    has_metaclass = type(base) not in (type, abc.ABCMeta)
    return bool(is_written_in_c or has_metaclass or vars(base).get("__slots__"))


def _is_generated(base: type, name: str) -> bool:
    """Whether Python wrote this part of a named tuple or a dataclass."""
    if "_fields" in vars(base):
        return name in vars(base)["_fields"] or name in vars(Site) and name.startswith("_")
    return is_dataclass(base) and name in ("__eq__", "__hash__", "__setattr__", "__delattr__")


def _runs_unnamed(name: str, x: object, library_bases: list[type]) -> bool:
    """Whether Python or the library might use this attribute of a class of the user's."""
    if name.startswith("__"):
        return callable(x) and name != "__replace__"
    is_hook = name in LIBRARY.names or any(hasattr(base, name) for base in library_bases)
    return bool(library_bases) and (is_hook or type(x) is not FunctionType) and name != "_abc_impl"


def _unknown(site: Site, x: type | FunctionType) -> NotReplayable:
    about = f"{site.name} {x.__module__}".lower()
    advice = next(text for word, text in ADVICE.items() if word in about)
    return site.refusal(f"uses {site.name}, which a replay cannot repeat. {advice}")
