"""Numba kernels for popstrata. Arrays in, arrays out; only NumPy and Numba are imported."""
