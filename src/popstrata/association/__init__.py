"""Tests of association."""
