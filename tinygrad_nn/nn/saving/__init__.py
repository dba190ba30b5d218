"""Saved models. `models` writes and reads the layers and weights, and `settings` their options."""
