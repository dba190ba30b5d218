"""Run the README's first block, and whatever reads packaged files, on an install with no extras."""

import importlib.resources
import importlib.util
import re
from pathlib import Path

import tinygrad_nn as tn

assert "site-packages" in tn.__file__
assert not any(map(importlib.util.find_spec, ["llvmlite", "matplotlib", "pygraphviz", "scipy"]))
assert all(
    (importlib.resources.files(tn) / x).is_file()
    for x in ("py.typed", "viz/explain/page.html", "viz/theme.css")
)

readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
names = {}
exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
assert names["accuracy"] >= 0.9

names["model"].save("model.safetensors")
assert tn.nn.load_model("model.safetensors").count_params() == names["model"].count_params()
print("The wheel works.")
