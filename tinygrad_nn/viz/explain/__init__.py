"""Backpropagation, step by step. Read `steps`, then `explanation`."""
