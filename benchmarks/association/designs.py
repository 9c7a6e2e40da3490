"""Kinds of data set. A design's fields and a seed decide the data set, and name its outcomes."""

import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
from bed_reader import open_bed
from scipy.special import expit

from benchmarks.association import cohorts
from benchmarks.association.cohorts import Cohort, Folders
from benchmarks.association.planting import plant
from popstrata.simulation import Scenario, simulate_study, write_study
from popstrata_kernels.arrays import Array

GENOMES = 3  # of three populations; traits take them in turn
POLYGENIC_LOCI = 50


@dataclass(frozen=True, eq=False)
class DataSet:
    genotypes: Path
    labels: Array  # 1 for a case, in the genotypes' order
    cohort: Cohort | None = None  # the rivals need one
    causal: pd.DataFrame = field(default_factory=pd.DataFrame)  # has `row`, of the bim file, and `population`
    covariates: pd.DataFrame = field(default_factory=pd.DataFrame)  # indexed by sample, in the same order


class Design(Protocol):
    def draw(self, seed: int, folders: Folders, scratch: Path) -> DataSet:
        """Files of this data set alone go into `scratch`."""


def _stream(design: Design, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(repr(design).encode())])


def _mouse_traits(folders: Folders) -> tuple[Cohort, pd.DataFrame]:
    mice = cohorts.mice(folders)
    return mice, pd.read_csv(mice.bed.with_name("traits.csv"), index_col="id").loc[open_bed(mice.bed).iid]


@dataclass(frozen=True)
class Simulated:
    scenario: Scenario

    def draw(self, seed: int, folders: Folders, scratch: Path) -> DataSet:
        study = simulate_study(self.scenario, seed)
        cohort = Cohort(write_study(study, scratch), study.populations, scratch)
        causal = [{"row": row, "population": k} for k, rows in enumerate(study.sets) for row in rows]
        return DataSet(cohort.bed, study.labels, cohort, pd.DataFrame(causal))


@dataclass(frozen=True)
class Polygenic:
    """One population, in which many small effects add up to a variance of 1 in the log odds."""

    scenario: Scenario | None = None  # of the genotypes; without one they come from msprime
    covariates: bool = False

    def draw(self, seed: int, folders: Folders, scratch: Path) -> DataSet:
        rng = _stream(self, seed)
        if self.scenario:
            study = simulate_study(self.scenario, seed)
            cohort = Cohort(write_study(study, scratch), study.populations, scratch)
        else:
            cohort = cohorts.coalescent(folders, 1, 0)
        dosages = cohort.dosages(rng.choice(len(cohort.loci), POLYGENIC_LOCI, replace=False))
        liability = dosages @ rng.normal(size=POLYGENIC_LOCI)
        liability = liability / liability.std() - 0.5
        covariates = pd.DataFrame(index=open_bed(cohort.bed).iid)
        if self.covariates:
            age, site = rng.normal(50, 10, len(liability)), rng.integers(3, size=len(liability))
            liability += 0.07 * (age - 50) + 0.6 * (site - 1)
            covariates = covariates.assign(age=age.round(1), site=np.array(["north", "east", "west"])[site])
        labels = (rng.random(len(liability)) < expit(liability)).astype(np.int8)
        return DataSet(cohort.bed, labels, cohort, covariates=covariates)


@dataclass(frozen=True)
class Planted:
    source: str  # hapmap3, mice or msprime

    def draw(self, seed: int, folders: Folders, scratch: Path) -> DataSet:
        if simulated := self.source == "msprime":
            cohort = cohorts.coalescent(folders, 3, seed % GENOMES)
        else:
            cohort = {"hapmap3": cohorts.hapmap, "mice": cohorts.mice}[self.source](folders)
        labels, causal = plant(cohort, _stream(self, seed), second=simulated and seed % 2 == 1)
        return DataSet(cohort.bed, labels, cohort, causal)


@dataclass(frozen=True)
class BlackCoat:
    def draw(self, seed: int, folders: Folders, scratch: Path) -> DataSet:
        mice, traits = _mouse_traits(folders)
        return DataSet(mice.bed, traits.black.to_numpy(), mice)


@dataclass(frozen=True)
class Cages:
    """A trait of the mice that no locus affects. Cage mates are mostly siblings."""

    share: float  # of the liability's variance that is the cage's; at 1 a whole cage has one label
    prevalence: float = 0.3

    def draw(self, seed: int, folders: Folders, scratch: Path) -> DataSet:
        mice, traits = _mouse_traits(folders)
        rng, (cage, names) = _stream(self, seed), pd.factorize(traits.cage)
        liability = np.sqrt(self.share) * rng.normal(size=len(names))[cage]
        liability += np.sqrt(1 - self.share) * rng.normal(size=len(cage))
        labels = liability > np.quantile(liability, 1 - self.prevalence)
        return DataSet(mice.bed, labels.astype(np.int8), mice)


@dataclass(frozen=True)
class Asthma:
    covariates: tuple[str, ...] = ()

    def draw(self, seed: int, folders: Folders, scratch: Path) -> DataSet:
        ped = folders.data / "asthma/asthma.ped"
        samples = [line.split(maxsplit=2)[1] for line in ped.read_text().splitlines()]
        traits = pd.read_csv(ped.with_name("traits.csv"), index_col="id").loc[samples]
        return DataSet(ped, traits.casecontrol.to_numpy(), covariates=traits[list(self.covariates)])
