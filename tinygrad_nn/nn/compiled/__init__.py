"""Replay a step in place of running it again: `recording` prepares it, and `runner` does it."""
