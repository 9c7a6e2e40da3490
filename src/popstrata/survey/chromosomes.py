"""Tells autosomes from other chromosomes by their names."""

import logging
import re
from enum import IntEnum

import numpy as np

from popstrata_kernels.arrays import I8, I64

log = logging.getLogger("popstrata")

_HUMAN_AUTOSOMES = 22


class Kind(IntEnum):
    """In PLINK's order. Z counts as X, W as Y, and a plastid as a mitochondrion."""

    AUTOSOME = 0
    X = 1
    Y = 2
    PSEUDOAUTOSOMAL = 3
    MITOCHONDRIAL = 4


_NAMES = {
    Kind.X: "X Z",
    Kind.Y: "Y W",
    Kind.PSEUDOAUTOSOMAL: "XY PAR PAR1 PAR2",
    Kind.MITOCHONDRIAL: "M MT MTDNA MITO MITOCHONDRION MITOCHONDRIA PT PLTD CHLOROPLAST",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
# The second part drops the ends of names such as chrY_KI270740v1_random.
_DECORATION = re.compile(r"^CHR(?:OM(?:OSOME)?)?[_-]?|_\w+_(?:RANDOM|ALT|FIX)$")


def numbered_as_human(sizes: dict[int, int]) -> bool:
    """Numbers end by 26, and 24 to 26 have few loci, as Y, XY and MT do."""
    usual = sizes.get(23) or np.median([size for number, size in sizes.items() if number < 23] or [0])
    return max(sizes) <= 26 and all(2 * sizes.get(number, 0) < usual for number in (24, 25, 26))


def chromosome_kinds(names: list[str], sizes: I64, autosomes: int | None) -> I8:
    """A Kind for each chromosome. The four numbers after `autosomes` are read as in PLINK."""
    plain = [_DECORATION.sub("", name.upper()) for name in names]
    roman = "IX" in plain or "XI" in plain
    kinds = [Kind.AUTOSOME if roman and name == "X" else _KINDS.get(name, Kind.AUTOSOME) for name in plain]
    numbers = {place: int(name) for place, name in enumerate(plain) if name.isdecimal()}
    if autosomes is None and Kind.X not in kinds and max(numbers.values(), default=0) > _HUMAN_AUTOSOMES:
        if numbered_as_human({number: int(sizes[place]) for place, number in numbers.items()}):
            autosomes = _HUMAN_AUTOSOMES
            decision = "Chromosomes from 23 on are read as human X, Y, XY and MT"
        else:
            decision = "All numbered chromosomes are read as autosomes"
        log.info(f"{decision}. If that is wrong, give the number of autosomes with --autosomes.")
    for place, number in numbers.items():
        if autosomes is not None and 0 < number - autosomes <= Kind.MITOCHONDRIAL:
            kinds[place] = Kind(number - autosomes)
    return np.array(kinds, np.int8)
