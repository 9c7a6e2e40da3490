"""Excel and OpenDocument workbooks, through python-calamine."""

import csv
import io
import unicodedata
import zipfile
from collections.abc import Iterator
from pathlib import Path

from popstrata.errors import InputError

MAX_WORKBOOK_BYTES = 1 << 30
MAX_CELLS = 30_000_000


def is_workbook(start: bytes) -> bool:
    """By a file's first bytes: xlsx, xlsb and ods are zip archives, and xls is a compound file."""
    return start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def worksheets(path: Path) -> Iterator[tuple[str, str]]:
    """The name of each visible worksheet that is not empty, and its cells as tab-separated text."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        if _unpacked_bytes(path) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{path} unpacks to more than 1 GiB, the limit for a workbook. Save it as CSV.")
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for sheet in workbook.sheets_metadata:
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
                    cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
                    _check_cells(path, sheet.name, cells.end)
                    text = io.StringIO()
                    rows = cells.to_python(skip_empty_area=False)
                    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
                        map(_cell_text, row) for row in rows
                    )
                    if text.getvalue().strip():
                        yield sheet.name, unicodedata.normalize("NFC", text.getvalue())
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError, OSError) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it again, without a password, or as CSV. "
            "If it is a zip archive, unpack it."
        ) from error


def worksheet_text(path: Path) -> str:
    return next(worksheets(path), ("", ""))[1]


def _check_cells(path: Path, name: str, end: tuple[int, int] | None) -> None:
    rows, columns = (last + 1 for last in end or (0, 0))
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"The worksheet {name} of {path} reaches row {rows:,} and column {columns:,}, and the limit is "
            f"{MAX_CELLS:,} cells. Delete any stray cell there, or save it as CSV."
        )


def _unpacked_bytes(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _cell_text(value: object) -> str:
    """Workbooks keep every number as a float. Rows stay on one line, so that messages can count them."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return " ".join(str(value).splitlines())
