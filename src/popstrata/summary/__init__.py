"""From draws to findings. Arrays in, arrays out; no files."""
