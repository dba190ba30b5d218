"""Replay a step in place of running it again: `guard` says when that is safe, `runner` does it."""
