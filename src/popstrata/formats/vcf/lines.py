"""The text of a VCF."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.dosages import HardCaller
from popstrata.formats.source import counted, named_loci, some
from popstrata.formats.text import read_lines, read_text
from popstrata.formats.vcf import records
from popstrata.formats.vcf.records import AGAIN
from popstrata.genotypes import CallBlock, offsets
from popstrata_kernels.scanning import DECLINED, scan_sites

_COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]


def read_header(path: Path) -> tuple[list[str], str]:
    """The individuals, and the header's lines that say how to read their cells."""
    kept, line = list[str](), ""
    for line in map(str.strip, read_lines(path)):
        if line.startswith(("##fileformat=", "##FORMAT=")):
            kept.append(line)
        elif line and not line.startswith("##"):
            break
    titles = [title.strip() for title in line.split("\t")]
    if len(titles) < len(_COLUMNS) - 1 or list(map(str.upper, titles[:9])) != _COLUMNS[: len(titles)]:
        raise InputError(
            f"{path} has no valid VCF header: lines that begin with ##, and then the tab-separated titles "
            f"{' '.join(_COLUMNS)} and the IDs. {AGAIN}"
        )
    ids = titles[9:]
    if odd := [name or "an empty ID" for name, count in Counter(ids).items() if count > 1 or not name]:
        raise InputError(f"The header of {path} must name each individual once. Rename {some(odd)}.")
    return ids, "\n".join(kept)


def blocks(path: Path, header: str, n: int, step: int, caller: HardCaller) -> Iterator[CallBlock]:
    done = 0
    # No line of calls is shorter, so a run of text has about `step` loci at most.
    for first_line, n_lines, text in _runs(path, step * (2 * n + 18)):
        block = _scanned(text, n_lines, n, done) if caller.threshold is None else None
        if block is None and (parsed := list(_parsed(path, text, first_line, header, n, caller))):
            block = records.block(parsed, done, f"{path}, line")
        if block is not None:
            done += len(block.loci)
            yield block


def _runs(path: Path, size: int) -> Iterator[tuple[int, int, str]]:
    """The whole lines below the header, `size` characters at a time, after their first number and count."""
    pieces, line = read_text(path), 1
    for piece in pieces:
        titles = re.search(r"^[^\S\n]*#CHROM\t.*\n?", piece, re.MULTILINE | re.IGNORECASE)
        line += piece.count("\n", 0, titles.end() if titles else None)
        if titles:
            pieces = chain([piece[titles.end() :]], pieces)
            break
    held, length = list[str](), 0
    for piece in chain(pieces, [None]):
        if piece is not None:
            held.append(piece)
            length += len(piece)
        if length >= size or (length and piece is None):
            text, held, length = "".join(held), [], 0
            n_lines = text.count("\n")
            if not text.endswith("\n"):
                _check_last_line(path, line + n_lines, text[text.rfind("\n") + 1 :])
                text, n_lines = text + "\n", n_lines + 1
            yield line, n_lines, text
            line += n_lines


def _check_last_line(path: Path, number: int, line: str) -> None:
    """One with no line end was cut, unless its last cell has all the fields, and its neighbour's ploidy."""
    if line.isspace():
        return
    cells = line.rstrip().split("\t")
    copies = [len(re.split("[/|]", cell.partition(":")[0])) for cell in cells[-2:]]
    has_fields = len(cells) > 9 and cells[-1].count(":") == cells[8].count(":")
    if not has_fields or cells[-1][-1] in "/|:," or copies[-1] < max(copies[0], 2):
        raise InputError(
            f"{path} ends in the middle of line {number}, so it seems cut short. {AGAIN} "
            "If it is whole, add a line end."
        )


def _scanned(text: str, n_loci: int, n: int, first: int) -> CallBlock | None:
    """None unless every line has a GT of one or two copies."""
    if len(text) < 2 * n * n_loci:
        return None
    raw, calls = np.frombuffer(text.encode(), np.uint8), np.empty((n_loci, 2, n), np.int8)
    numbers, words = np.empty((2, n_loci), np.int64), np.empty((2, len(raw)), np.uint8)
    sizes = scan_sites(raw, calls, numbers[0], numbers[1], words)
    if DECLINED in sizes:
        return None
    names, alleles = (
        np.array(row[: size - 1].tobytes().decode().split("\t"), object)
        for row, size in zip(words, sizes, strict=True)
    )
    return CallBlock(
        named_loci(first, names[1::2], names[::2], numbers[0], alleles, offsets(numbers[1])), calls
    )


def _parsed(
    path: Path, text: str, first_line: int, header: str, n: int, caller: HardCaller
) -> Iterator[records.Record]:
    """By htslib, which would drop surplus columns. It gets no more of a site than a record needs."""
    titles = "\t".join(chain(_COLUMNS, map(str, range(n))))
    where, parser = f"{path}, line", None
    with contextlib.ExitStack() as stack:
        for number, line in enumerate(text.split("\n"), first_line):
            if not (line := line.rstrip()):
                continue
            if (found := line.count("\t")) != 8 + n:
                raise InputError(
                    f"{where} {number}: {counted(found + 1, 'tab-separated column')} where the header has "
                    f"{9 + n:,}. Correct the line, or export the file again."
                )
            parser = parser or stack.enter_context(records.parser(path, header, titles))
            with records.placed(where, number):
                record = _record(parser, line, number, caller)
            yield record


def _record(parser: Any, line: str, number: int, caller: HardCaller) -> records.Record:
    chromosome, position, name, ref, alt, *_, rest = line.split("\t", 8)
    if not (chromosome and name and ref and alt and position.isdecimal()):
        raise ValueError
    site = "\t".join([records.CONTIG, position, name, ref, alt, ".", ".", ".", rest])
    return records.record(parser.variant_from_string(site), number, caller)._replace(chromosome=chromosome)
