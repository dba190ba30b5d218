"""Plumbing that knows nothing of gradients: optional imports, messages, files."""
