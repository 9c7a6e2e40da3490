"""Writing files whole or not at all, and recognising them later."""

import contextlib
import errno
import glob
import hashlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

PARTIAL_SUFFIX = ".partial"


def is_full(error: BaseException) -> bool:
    """Whether a disk, a quota or a limit on the size of files left no room."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once the block ends and its bytes are on disk."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        if is_full(error):  # it names no file, or a temporary one
            error.filename = str(path.parent)
        raise
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(path: Path) -> None:
    """Remove what killed writers of this file have left."""
    for partial in path.parent.glob(f".*{glob.escape(path.name)}.*{PARTIAL_SUFFIX}"):
        if partial.name.lstrip(".").startswith(f"{path.name.lstrip('.')}."):
            partial.unlink(missing_ok=True)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
