"""Set up a virtual environment in .venv, then run the digits example or the tests.

python run.py digits
python run.py test [pytest options]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
JOBS = {  # the extra to install, and what to run
    "digits": ("plot", ["examples/digits.py"]),
    "test": ("dev", ["-m", "pytest", "--numprocesses=2"]),
}

if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
    sys.exit(__doc__)
extra, command = JOBS[sys.argv[1]]
if not PYTHON.exists():
    venv.create(ROOT / ".venv", with_pip=True)
print(f"Installing .[{extra}] into .venv ...", flush=True)
for arguments in (["-m", "pip", "install", "--quiet", "-e", f".[{extra}]"], command + sys.argv[2:]):
    if status := subprocess.call([PYTHON, *arguments], cwd=ROOT):
        sys.exit(status)
