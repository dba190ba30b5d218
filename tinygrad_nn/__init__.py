"""A readable autograd engine and neural network library on NumPy."""
