"""Calibration, power and coverage of the association results, beside GEMMA and PLINK 2."""
