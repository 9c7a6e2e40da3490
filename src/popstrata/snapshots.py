"""A file as it was when it was opened, without the memory that reading a large one would take."""

import io
import os
import weakref
from pathlib import Path
from typing import IO, Any, ClassVar

_SMALL = 2**20
_MOST_HELD = 64  # well within any system's limit on open files


class _Reader(io.RawIOBase):
    """It keeps its own place in the file, so that threads and forks can share a descriptor."""

    def __init__(self, descriptor: int, owner: object) -> None:
        self._descriptor, self._owner, self._place = descriptor, owner, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = os.pread(self._descriptor, len(buffer), self._place)
        buffer[: len(content)] = content
        self._place += len(content)
        return len(content)


class Snapshot:
    """Runs replace files by renaming, so a large file is only held open. Windows would forbid that rename."""

    _held: ClassVar[weakref.WeakSet[Snapshot]] = weakref.WeakSet()

    def __init__(self, path: Path) -> None:
        self._content: bytes | None = None
        if hasattr(os, "pread") and path.stat().st_size > _SMALL and len(self._held) < _MOST_HELD:
            self._descriptor = os.open(path, os.O_RDONLY)
            self._close = weakref.finalize(self, os.close, self._descriptor)
            self._held.add(self)
        else:
            self._content = path.read_bytes()

    def open(self) -> IO[bytes]:
        if self._content is not None:
            return io.BytesIO(self._content)
        return io.BufferedReader(_Reader(self._descriptor, self), _SMALL)

    def read(self) -> bytes:
        return self.open().read()

    def release(self) -> None:
        """Read the file and close it, so that its folder can be removed on any file system."""
        if self._content is None:
            self._content = self.read()
            self._close()
            self._held.discard(self)

    def __getstate__(self) -> dict[str, bytes]:
        return {"_content": self.read()}
