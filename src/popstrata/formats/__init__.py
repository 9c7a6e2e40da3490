"""Files in and out, one module a format."""

from popstrata.formats.read_options import ReadOptions

__all__ = ["ReadOptions"]
