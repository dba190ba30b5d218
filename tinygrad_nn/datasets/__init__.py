"""Data that needs no download: real handwritten digits, and seeded toy problems."""

from tinygrad_nn.datasets.mnist import digits
from tinygrad_nn.datasets.toys import blobs, coffee, moons, spirals, xor

__all__ = ["blobs", "coffee", "digits", "moons", "spirals", "xor"]
