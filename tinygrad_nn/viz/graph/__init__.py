"""The picture of a graph. Read `vertices`, then `cards`."""
