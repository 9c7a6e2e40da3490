"""Writing files whole or not at all, and recognising them later."""

import contextlib
import errno
import glob
import hashlib
import os
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import xxhash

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


@contextlib.contextmanager
def synced_meanwhile(path: Path) -> Iterator[None]:
    """Send a growing file to disk while it is written, so that the last sync has little to wait for."""
    done = threading.Event()

    def sync() -> None:
        while not done.wait(0.1):
            os.fsync(file.fileno())

    with path.open("rb+") as file, ThreadPoolExecutor(1) as thread:
        syncing = thread.submit(sync)
        try:
            yield
        finally:
            done.set()
        syncing.result()  # the system reports a failed write only once


def remove_partials(path: Path) -> None:
    """Remove what killed writers of this file have left."""
    for partial in path.parent.glob(f".*{glob.escape(path.name)}.*{PARTIAL_SUFFIX}"):
        if partial.name.lstrip(".").startswith(f"{path.name.lstrip('.')}."):
            partial.unlink(missing_ok=True)


def file_digest(path: Path, like: str = "") -> str:
    """XXH3-128, or SHA-256 if the digest that it will be compared with is one, as in older runs."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256" if len(like) == 64 else xxhash.xxh3_128).hexdigest()
