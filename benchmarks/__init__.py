"""Timings of the kernels, and side-by-side runs against other programs."""
