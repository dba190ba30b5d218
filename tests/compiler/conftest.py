from collections import Counter

import pytest

from tinygrad_nn.compiler.engines.replay import Replay


@pytest.fixture
def replays(monkeypatch):
    """How many steps each engine has really replayed."""
    counts, make, run = Counter(), Replay.__init__, Replay.run

    def noting_engine(self, plan, engine, *rest):
        self.counted_as = engine
        make(self, plan, engine, *rest)

    def counting(self, steps, generator):
        counts[self.counted_as] += steps
        return run(self, steps, generator)

    monkeypatch.setattr(Replay, "__init__", noting_engine)
    monkeypatch.setattr(Replay, "run", counting)
    return counts
