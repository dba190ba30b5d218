"""Three stages: `trace` records NumPy calls, `plan` lays them out, and `engines` run them."""
