"""The Numba engine. Read `source.py`, then `emitter.py`. Only this folder imports Numba."""
