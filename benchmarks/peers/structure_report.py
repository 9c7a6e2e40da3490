"""Reads a result file in STRUCTURE's format, whichever program wrote it."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from popstrata_kernels.arrays import F64

_DECIMAL = re.compile(r"\d+\.\d+")
_INDIVIDUAL = re.compile(r"^ *\d+ .*?\(\d+\) +(\S*) *:  (.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Report:
    """Arrays have populations along their last axis."""

    means: dict[str, float]  # by STRUCTURE's names, such as "ln likelihood", "alpha_2" and "r"
    membership: F64
    intervals: F64  # [individual, low or high, population], for those who have them
    migrants: F64  # [known individual, generation, population]
    locations: F64
    frequencies: dict[tuple[int, str], F64]  # by locus number and allele


def reported_means(text: str) -> dict[str, float]:
    found = re.findall(r"^(?:Mean value of|Estimated) (.*?) *= (\S+)$", text, re.MULTILINE)
    return {name: float(value) for name, value in found}


def _decimals(text: str) -> list[float]:
    return list(map(float, _DECIMAL.findall(text)))


def _options(cells: str, home: int, K: int) -> F64:
    """One known individual's chances as [generation, population]."""
    own, *others = cells.split("|")[:-1]
    chances = np.zeros((len(_decimals(others[0])) if others else 1, K))
    chances[0, home] = float(own)
    for other in others:
        chances[:, int(re.search(r"Pop (\d+)", other)[1]) - 1] = _decimals(other)
    return chances


def read_report(path: Path) -> Report:
    text = path.read_text()
    K = int(re.search(r"(\d+) populations assumed", text)[1])
    head, people, loci = re.split("Inferred ancestry of individuals:|Estimated Allele Frequencies", text)
    membership, intervals, migrants = [], [], []
    for group, cells in _INDIVIDUAL.findall(people):
        if "|" in cells:
            migrants.append(chances := _options(cells, int(group) - 1, K))
            shares = 0.5 ** np.arange(len(chances)) @ chances
            shares[int(group) - 1] += 1 - shares.sum()
            membership.append(shares)
        else:
            values = _decimals(cells)
            membership.append(values[:K])
            intervals += [np.reshape(values[K:], (K, 2)).T] if values[K:] else []
    frequencies = {
        (number, allele): np.array(_decimals(cells)[-K:])
        for number, section in enumerate(re.split(r"\nLocus \d+ :.*", loci)[1:], start=1)
        for allele, cells in re.findall(r"^ *(\d+|Null)   (.*)$", section, re.MULTILINE)
    }
    locations = [_decimals(cells) for cells in re.findall(r"^\tlocation .*?:(.*)$", head, re.MULTILINE)]
    arrays = map(np.array, (membership, intervals, migrants, locations))
    return Report(reported_means(head), *arrays, frequencies)
