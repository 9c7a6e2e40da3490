"""Lists of chromosomes, such as 1-22,X, and of regions, such as chr6:25,000,000-34,000,000."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from popstrata.errors import InputError
from popstrata.genotypes import Loci
from popstrata.survey.chromosomes import numbered_as_human
from popstrata_kernels.arrays import Bool

_POSITION = r"\d{1,3}(?:,\d{3})+(?![\d:])|\d{1,16}"
_REGION = re.compile(rf"\s*([^\s,]+):\s*({_POSITION})(?:\s*[-–]\s*({_POSITION}))?\s*(?:[,;\s]|$)")
_RANGE = re.compile(r"(\d{1,4})[-–](?:chr)?(\d{1,4})")
_HUMAN = {"x": "23", "y": "24", "xy": "25", "mt": "26"}
_WHOLE = (0, 2**63 - 1)


def _plain(chromosome: str) -> str:
    name = chromosome.casefold().removeprefix("chr")
    return (name.lstrip("0") or "0") if name.isdecimal() else {"m": "mt"}.get(name, name)


def plink_numbers(sizes: Mapping[str, int]) -> dict[str, str]:
    """The numbers that stand for X, Y, XY and MT, if chromosomes with so many loci are numbered as human."""
    numbers = {int(name): size for own, size in sizes.items() if (name := _plain(own)).isdecimal()}
    return _HUMAN if "x" not in map(_plain, sizes) and numbered_as_human(numbers) else {}


@dataclass
class Regions:
    """`spans` has the first and last positions of each chromosome's regions. `met` fills as loci are seen."""

    spans: dict[str, list[tuple[int, int]]]
    met: set[str] = field(default_factory=set)

    def may_mean(self, chromosomes: Iterable[str]) -> bool:
        """Whether one of these may be PLINK's number for a chromosome that is given by name."""
        meant = {number for name, number in _HUMAN.items() if name in self.spans}
        return not meant.isdisjoint(map(_plain, chromosomes))

    def rename(self, numbers: Mapping[str, str]) -> None:
        for name in numbers.keys() & self.spans.keys():
            self.spans.setdefault(numbers[name], []).extend(self.spans.pop(name))

    def holds(self, loci: Loci) -> Bool:
        inside = np.zeros(len(loci), np.bool_)
        for chromosome in set(loci.chromosomes):
            for first, last in self.spans.get(_plain(chromosome), ()):
                self.met.add(_plain(chromosome))
                inside |= (
                    (loci.chromosomes == chromosome) & (loci.positions >= first) & (loci.positions <= last)
                )
        return inside


def read_chromosomes(text: str, flag: str) -> Regions:
    names: list[str] = []
    for name in map(_plain, re.findall(r"[^\s,;]+", text)):
        ends = _RANGE.fullmatch(name)
        names += map(str, range(int(ends[1]), int(ends[2]) + 1)) if ends else [name]
    if not names:
        raise InputError(f"{flag} is {text!r}. Give chromosomes, such as 1-22,X.")
    return Regions({name: [_WHOLE] for name in names})


def read_regions(text: str, flag: str) -> Regions:
    spans: dict[str, list[tuple[int, int]]] = {}
    at = 0
    while at < len(text) or not spans:
        found = _REGION.match(text, at)
        first, last = (
            (int(end.replace(",", "")) for end in (found[2], found[3] or found[2])) if found else (1, 0)
        )
        if not found or first > last:
            raise InputError(
                f"{flag} has {text[at:][:60]!r}. Give a chromosome and its first and last positions, as in "
                "6:25000000-34000000, with commas between regions."
            )
        spans.setdefault(_plain(found[1]), []).append((first, last))
        at = found.end()
    return Regions(spans)
