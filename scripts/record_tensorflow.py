"""Record what TensorFlow makes of the programs in tests/course/tf_cases.py.

It needs `pip install tensorflow-cpu`. The tests then compare with the recording, and do not.
"""

import json
import runpy
from pathlib import Path

import tensorflow as tf

TESTS = Path(__file__).parents[1] / "tests"
cases = runpy.run_path(str(TESTS / "course" / "tf_cases.py"))


def outcome(program):
    try:
        return cases["run"](program, tf)
    except Exception as error:
        return f"refused: {type(error).__name__}"


recording = {"version": tf.__version__} | {text: outcome(text) for text in cases["PROGRAMS"]}
lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in recording.items())
(TESTS / "fixtures" / "tensorflow.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
