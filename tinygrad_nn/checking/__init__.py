"""Gradient checking. Read `check.py`, then `comparing.py`, then `slopes.py`."""

from tinygrad_nn.checking.check import gradcheck
from tinygrad_nn.checking.report import GradientCheckError, Report

__all__ = ["GradientCheckError", "Report", "gradcheck"]
