"""How `fit` works. Read `steps.py`, then `loop.py`, then `runners.py`."""
