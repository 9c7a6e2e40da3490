"""Files in and out, one module a format."""

from popstrata.formats.source import ReadOptions

__all__ = ["ReadOptions"]
