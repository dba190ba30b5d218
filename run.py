"""Set up a virtual environment in .venv, then run the digits example or the tests.

python run.py digits
python run.py test [pytest options]
"""

from __future__ import print_function  # noqa: UP010

import os
import subprocess
import sys

# An old Python must get as far as this line, so the file uses no new syntax, not even f-strings.
if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("tinygrad_nn needs Python 3.11 or newer, and this is " + sys.version.split()[0] + ".")

ROOT = os.path.dirname(os.path.realpath(__file__))
VENV = os.path.join(ROOT, ".venv")
PYTHON = os.path.join(VENV, "Scripts/python.exe" if os.name == "nt" else "bin/python")
JOBS = {  # what to install, the extras to add if they have wheels here, and what to run
    "digits": (".", [".[plot]", ".[fast]"], ["examples/digits.py"]),
    "test": (".[dev]", [], ["-m", "pytest", "--numprocesses=2"]),
}
INSTALL = [PYTHON, "-m", "pip", "install", "--quiet", "--prefer-binary", "--editable"]


def run(command):
    status = subprocess.call(command, cwd=ROOT)
    if status:
        sys.exit(status)


def works(command):
    try:
        return subprocess.run(command, cwd=ROOT, capture_output=True).returncode == 0
    except OSError:
        return False


if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
    sys.exit(__doc__)
needed, optional, command = JOBS[sys.argv[1]]
if not works([PYTHON, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]):
    run([sys.executable, "-m", "venv", "--clear", VENV])  # it is missing, broken or too old
elif not works([PYTHON, "-m", "pip", "--version"]):
    run([PYTHON, "-m", "ensurepip"])
print("Installing " + " and ".join(optional or [needed]) + " into .venv ...", flush=True)
missing = [x for x in optional if not works(INSTALL + [x, "--only-binary=llvmlite,pygraphviz"])]
if missing == optional:
    run(INSTALL + [needed])
for extra in missing:
    print("Going on without " + extra + ", which pip could not install here.", flush=True)
run([PYTHON] + command + sys.argv[2:])
