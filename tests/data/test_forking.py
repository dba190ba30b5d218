import os
import subprocess
import sys

import pytest

SCRIPT = """
import os
import tinygrad_nn as tn
{}
for worker in range(3):
    if os.fork() == 0:
        print(tn.nn.MLP([1, 1]).get_weights()[0].item(), flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(("start", "distinct"), [("", 3), ("tn.random.set_seed(1)", 1)])
def test_forked_workers_differ_unless_seeded(start, distinct):
    weights = subprocess.check_output([sys.executable, "-c", SCRIPT.format(start)]).split()
    assert (len(weights), len(set(weights))) == (3, distinct)
