"""Assigning new individuals to the populations of a finished run."""
