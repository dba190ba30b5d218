"""The package's architecture: imports point down a list, and heavy packages load only on use."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_nn

PACKAGE = Path(tinygrad_nn.__file__).parent
ROWS = [
    {"tf", "diagnose", "theta"},
    {"nn"},
    {"trees"},
    {"viz", "checking"},
    {"compiler"},
    {"autograd"},
    {"data"},
    {"random", "datasets"},
    {"dispatch"},
    {"support"},
]
DEPTH = {part: depth for depth, row in enumerate(ROWS) for part in row}
FILES = sorted(path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")


def imported_parts(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute, so that this test can read them"
        if isinstance(node, ast.Import | ast.ImportFrom):
            stem = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, part, *_ = f"{stem}{alias.name}.".split(".")
                if package == "tinygrad_nn":
                    yield part


def misplaced(own, source):
    return [p for p in imported_parts(source) if p != own and DEPTH.get(p, -1) <= DEPTH[own]]


def test_imports_point_down():
    found = {
        str(path): misplaced(path.relative_to(PACKAGE).parts[0].removesuffix(".py"), source)
        for path in FILES
        for source in [path.read_text(encoding="utf-8")]
    }
    assert len(found) > 50
    assert {path: parts for path, parts in found.items() if parts} == {}


@pytest.mark.parametrize(
    "line",
    [
        "from tinygrad_nn import nn",
        "import tinygrad_nn.trees.nodes",
        "import tinygrad_nn",
        "def f():\n    from tinygrad_nn.checking import gradcheck",
    ],
)
def test_an_upward_or_sideways_import_is_noticed(line):
    assert misplaced("viz", line)


def module_name(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions, and those only for annotations, count too."""
    paths = {module_name(path): path for path in FILES}
    imports = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                inner = f"{node.module}.{alias.name}"
                imports[name] |= {inner if inner in paths else node.module} & paths.keys() - {name}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(paths)


def test_importing_changes_nothing_in_the_process():
    script = """
import sys, warnings, tracemalloc, numpy as np
def state():
    return list(sys.meta_path), list(warnings.filters), np.geterr(), np.get_printoptions()
import numpy.random
before = state()
tracemalloc.start()
import tinygrad_nn.tf, tinygrad_nn.diagnose, tinygrad_nn.theta, tinygrad_nn.trees
held, peak = tracemalloc.get_traced_memory()
print(state() == before, peak - held < 8e6)  # freeing a large block makes glibc hoard memory
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True"] * 2
    )


def test_importing_loads_nothing_but_numpy():
    script = """
import sys
before = set(sys.modules)
import tinygrad_nn.tf, tinygrad_nn.diagnose, tinygrad_nn.theta, tinygrad_nn.trees
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*sorted(name for name in loaded - sys.stdlib_module_names if "cython" not in name))
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["numpy", "tinygrad_nn"]
