"""Writing HDF5 files so that a full disk is one plain OSError.

Once a write has failed, HDF5 cannot close its file: it raises other errors, prints a traceback for each
object, and may crash at exit. So it is never told, and the error is raised when it has finished.
"""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py


class _Sink(io.FileIO):
    error: BaseException | None = None

    def write(self, data: Any) -> int:
        left = whole = memoryview(data).cast("B")
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except (OSError, KeyboardInterrupt) as error:
            self.error = error.with_traceback(None)
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def check(self) -> None:
        if self.error:
            raise self.error from None


@contextlib.contextmanager
def writing(path: Path, mode: str = "w", **options: Any) -> Iterator[Any]:
    """An h5py.File, new or with "r+" as it is. A long writer calls its `check_written` to stop early.

    From the layout of HDF5 1.8 on, its own records have checksums, so damage to a name or a type shows.
    """
    with _Sink(path, "w+" if mode == "w" else mode) as sink:
        try:
            with h5py.File(sink, mode, libver=("v108", "v108"), **options) as file:
                file.check_written = sink.check
                yield file
        finally:
            sink.check()
