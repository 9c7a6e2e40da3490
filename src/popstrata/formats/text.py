"""Lines of text from a file, whatever saved it."""

import math
import unicodedata
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from charset_normalizer import from_bytes

from popstrata.errors import InputError

_SAMPLE_BYTES = 1 << 22
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NOT_TEXT = {
    b"\x1f\x8b": "is compressed. Unpack it with gunzip",
    b"PK\x03\x04": "is a workbook or an archive. Save the table as CSV",
    b"\xd0\xcf\x11\xe0": "is a workbook. Save the table as CSV",
}


def first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_lines(path: Path) -> Iterator[str]:
    """Stream the lines of a file in UTF-8, UTF-16 or Windows-1252, with any line ends.

    Accents are composed, so that names which look the same are the same.
    """
    sample = first_bytes(path, _SAMPLE_BYTES)
    for signature, problem in _NOT_TEXT.items():
        if sample.startswith(signature):
            raise InputError(f"{path} {problem}.")
    if len(sample) == _SAMPLE_BYTES:
        sample = sample.rstrip(bytes(range(128, 256)))  # the last character may be cut
    # The first that fits, since the library's own ranking can put Windows-1252 above valid UTF-8.
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    not_text = InputError(
        f"{path} is not text in UTF-8, UTF-16 or Windows-1252, or holds a NUL. Save it as plain UTF-8."
    )
    if match is None or "\0" in str(match):
        raise not_text
    try:
        with path.open(encoding="utf_8_sig" if match.encoding == "utf_8" else match.encoding) as file:
            yield from map(partial(unicodedata.normalize, "NFC"), file)
    except UnicodeError as error:
        raise not_text from error
