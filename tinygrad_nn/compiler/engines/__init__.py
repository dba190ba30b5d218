"""Stage 3: run a plan, as NumPy calls or as machine code."""
