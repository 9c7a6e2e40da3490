"""Lines of text from a file, whatever saved or compressed it."""

import contextlib
import io
import math
import unicodedata
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes
from xopen import xopen

from popstrata.errors import InputError
from popstrata.formats.workbooks import is_workbook, worksheet_text

COMPRESSED = (".gz", ".bgz", ".zst", ".bz2", ".xz")
MAX_LINE = 250_000_000
_SAMPLE_BYTES = 1 << 22
_PIECE = 1 << 16
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def _unreadable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror}. Check the path.")


def first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise _unreadable(path, error) from error


def plain_name(path: Path) -> Path:
    """Without the ending that compression added."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[BinaryIO]:
    """A file's bytes, through gzip, zstd, bzip2 or xz if need be. Do nothing but read them in this block."""
    try:
        # By its descriptor, or xopen would go by the name, which browsers keep when they unpack a download.
        with (
            path.open("rb", buffering=0) as raw,
            open(raw.fileno(), "rb", _PIECE, closefd=False) as nameless,
            xopen(nameless, "rb", threads=0) as file,
        ):
            yield file
    except InputError, UnicodeError, MemoryError:
        raise
    except Exception as error:  # each codec has an error of its own
        if isinstance(error, OSError) and error.errno:
            raise _unreadable(path, error) from error
        raise InputError(f"{path} is cut short or damaged ({error}). Copy or export it again.") from error


def read_text(path: Path) -> Iterator[str]:
    """Stream a file in UTF-8, UTF-16 or Windows-1252, with any line ends, in pieces of whole lines.

    Accents are composed, so that names which look the same are the same. A workbook gives its first
    worksheet, with tabs between the cells.
    """
    if is_workbook(first_bytes(path, 4)):
        yield worksheet_text(path)
        return
    with unpacked(path) as file:
        sample = file.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:
        sample = sample.rstrip(bytes(range(128, 256)))  # the last character may be cut
    # The first that fits, since the library's own ranking can put Windows-1252 above valid UTF-8.
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    encoding = min((match.encoding for match in matches), key=_ENCODINGS.index, default=None)
    del sample, matches
    not_text = InputError(
        f"{path} is not text in UTF-8, UTF-16 or Windows-1252, or holds a NUL. Save it as plain UTF-8."
    )
    if encoding is None:
        raise not_text
    try:
        with unpacked(path) as file:
            text = io.TextIOWrapper(file, "utf_8_sig" if encoding == "utf_8" else encoding)
            while piece := text.read(_PIECE):
                piece += text.readline(MAX_LINE)
                if "\0" in piece:
                    raise not_text
                if len(piece) >= MAX_LINE + _PIECE:
                    raise InputError(
                        f"{path} has a line of more than {MAX_LINE:,} characters, which is the limit. "
                        "Give so many loci as PLINK bed, pgen or VCF."
                    )
                yield unicodedata.normalize("NFC", piece)
    except UnicodeError as error:
        raise not_text from error


def read_lines(path: Path) -> Iterator[str]:
    """Each with its line end."""
    return chain.from_iterable(map(io.StringIO, read_text(path)))
