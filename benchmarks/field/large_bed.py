"""Large PLINK studies, simulated at about the speed of the disk.

Frequencies drift as in Balding and Nichols's model. Each haplotype carries a uniform number along the genome,
and has the minor allele where that is below its frequency. The number is drawn again now and then, and for
everyone between blocks, which gives linkage and leaves the frequencies exact. One locus raises the risk in
all populations and another in the first alone, and the populations differ in prevalence.
"""

import math
from dataclasses import astuple, dataclass
from pathlib import Path

import numba
import numpy as np
import pandas as pd
from scipy.special import expit

from popstrata.files import written_whole

_CHROMOSOMES, _GENOTYPES_AT_ONCE = 22, 1 << 26
_RECOMBINATION, _RAREST, _CAUSAL_FREQUENCY, _CAUSAL_DEVIATIONS = 0.04, 0.01, 0.3, 9.0
_DOSE_OF_CODE = np.array([2, 0, 1, 0])


@numba.njit(inline="always")
def _mixed(x):
    """The output function of SplitMix64."""
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


@numba.njit(nogil=True)
def _fill(keys, frequencies, redraws, missing, ancestry, carried, rows):
    """Fill rows[locus, byte] of a bed. One random word serves both haplotypes and the chance of a call."""
    size, step = ancestry.shape[1], np.uint64(0x9E3779B97F4A7C15)
    own, codes = np.empty(size, np.float32), np.zeros(4 * rows.shape[1], np.uint8)
    fours, first, second = codes.view(np.uint32), carried[0], carried[1]
    for locus in range(keys.size):
        own[:] = 0
        for k in range(ancestry.shape[0]):
            scaled = np.float32(65536 * frequencies[locus, k])
            for n in range(size):
                own[n] += scaled * ancestry[k, n]
        key, redraw, lost = keys[locus], np.uint32(1024 * redraws[locus]), np.uint32(4096 * missing)
        for n in range(size):
            word = _mixed(key + step * np.uint64(n))
            low, high = np.uint32(word), np.uint32(word >> np.uint64(32))
            a = np.float32(np.int32(low & 65535)) if np.uint32(high & 1023) < redraw else first[n]
            b = np.float32(np.int32(low >> 16)) if np.uint32(high >> 10 & 1023) < redraw else second[n]
            first[n], second[n] = a, b
            code = 2 * ((a >= own[n]) | (b >= own[n])) + ((a >= own[n]) & (b >= own[n]))
            codes[n] = 1 if np.uint32(high >> 20) < lost else code
        for byte in range(fours.size):
            four = fours[byte]
            rows[locus, byte] = four | four >> 6 | four >> 12 | four >> 18


@dataclass(frozen=True)
class LargeStudy:
    individuals: int
    loci: int
    seed: int
    populations: int = 3
    fst: float = 0.02
    block: int = 10  # the mean length of a block of linkage; 1 for none
    missing: float = 0.005
    alpha: float = 0.0  # of admixture; 0 for none

    @property
    def causes(self) -> tuple[int, int]:
        """The locus that acts everywhere, and the one that acts in the first population."""
        return self.loci // 3, 2 * self.loci // 3

    def ancestry(self) -> np.ndarray:
        """[population, individual]"""
        rng, count = np.random.default_rng([self.seed, 0]), self.populations
        if self.alpha:
            return np.ascontiguousarray(rng.dirichlet([self.alpha] * count, self.individuals).T, np.float32)
        return (rng.integers(count, size=self.individuals) == np.arange(count)[:, None]).astype(np.float32)

    def bed(self, folder: Path) -> Path:
        """Its file in `folder`, which is written only if it is not there."""
        path = folder / f"study_{'_'.join(map(str, astuple(self))).replace('.', 'p')}.bed"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with written_whole(path) as partial:
                self._write_samples(path.with_suffix(".fam"), self._write_genotypes(partial))
                self._write_loci(path.with_suffix(".bim"))
        return path

    def _write_genotypes(self, path: Path) -> np.ndarray:
        """Returns the doses at the causes."""
        rng, ancestry, doses = np.random.default_rng([self.seed, 1]), self.ancestry(), []
        begins = rng.random(self.loci) < 1 / self.block
        common = rng.uniform(_RAREST, 0.5, self.loci + 1)[np.cumsum(begins)]
        ancestral = (common * rng.lognormal(0, 0.3, self.loci)).clip(_RAREST, 0.9)[:, None]
        ancestral[list(self.causes)] = _CAUSAL_FREQUENCY
        weight = 1 / self.fst - 1
        frequencies = rng.beta(weight * ancestral, weight * (1 - ancestral), (self.loci, self.populations))
        redraws, keys = np.where(begins, 1, _RECOMBINATION), rng.integers(2**64, size=self.loci, dtype="u8")
        carried = 65536 * rng.random((2, self.individuals), np.float32)
        step = max(_GENOTYPES_AT_ONCE // self.individuals, 1)
        with path.open("wb") as file:
            file.write(b"\x6c\x1b\x01")
            for start in range(0, self.loci, step):
                own = slice(start, start + step)
                rows = np.empty((len(keys[own]), -(-self.individuals // 4)), np.uint8)
                _fill(keys[own], frequencies[own], redraws[own], self.missing, ancestry, carried, rows)
                file.write(rows)
                for row in (rows[cause - start] for cause in self.causes if 0 <= cause - start < step):
                    doses.append(_DOSE_OF_CODE[row[:, None] >> [0, 2, 4, 6] & 3].ravel()[: self.individuals])
        return np.array(doses)

    def _write_samples(self, path: Path, doses: np.ndarray) -> None:
        ancestry, rng = self.ancestry(), np.random.default_rng([self.seed, 2])
        # Each cause is about equally significant at any size.
        effect = _CAUSAL_DEVIATIONS / math.sqrt(0.09 * self.individuals)
        shared, own = doses - 2 * _CAUSAL_FREQUENCY
        risks = np.linspace(-0.4, -1.4, self.populations) @ ancestry
        risks += effect * (shared + math.sqrt(self.populations) * own * ancestry[0])
        names = [f"s{number}" for number in range(1, self.individuals + 1)]
        status = 1 + (rng.random(self.individuals) < expit(risks))
        columns = {"family": names, "sample": names, "father": 0, "mother": 0, "sex": 0, "status": status}
        pd.DataFrame(columns).to_csv(path, sep=" ", header=False, index=False)

    def _write_loci(self, path: Path) -> None:
        numbers = np.arange(self.loci)
        columns = {"chromosome": 1 + numbers * _CHROMOSOMES // self.loci, "locus": map(locus_name, numbers)}
        columns |= {"map": 0, "position": 1000 + 1000 * numbers, "minor": "A", "major": "G"}
        pd.DataFrame(columns).to_csv(path, sep="\t", header=False, index=False)


def locus_name(number: int) -> str:
    return f"rs{number + 1}"
