"""Genotypes with known populations. None of them is defined with popstrata's help."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import msprime
import numpy as np
import pandas as pd
from bed_reader import open_bed, to_bed
from filelock import FileLock
from sklearn.cluster import KMeans

from benchmarks.peers import plink
from popstrata.files import written_whole
from popstrata_kernels.arrays import F64, I8, I64, Array

COMPONENTS = 10
# The mixed groups (ASW, MKK, GIH and MEX) go with the continent that gave most of their ancestry.
CONTINENTS = [("YRI", "LWK", "ASW", "MKK"), ("CEU", "TSI", "GIH", "MEX"), ("CHB", "CHD", "JPT")]

# Simulated genomes.
INDIVIDUALS, CHROMOSOMES, LOCI_EACH, BASES_EACH = 1500, 16, 625, 2_000_000
EFFECTIVE_SIZE, SPLIT_GENERATIONS = 10_000, 1000  # Fst is about 0.05
RATE = 1e-8  # of mutation and of recombination
RAREST = 0.02


@dataclass(frozen=True)
class Folders:
    data: Path  # the public data
    work: Path  # outcomes, and files that many jobs share


@dataclass(frozen=True, eq=False)
class Cohort:
    bed: Path
    populations: I64  # [individual], from 0
    cache: Path  # for what depends on the genotypes alone
    prune: bool = False  # in a short genome, unpruned components describe single blocks of linkage

    @cached_property
    def calls(self) -> I8:
        """[individual, locus]: copies of the bim file's first allele, negative where missing."""
        return open_bed(self.bed).read(dtype="int8", num_threads=1)

    @cached_property
    def loci(self) -> pd.DataFrame:
        """Indexed by name. The frequency is that of the minor allele."""
        bed = open_bed(self.bed)
        columns = {"chromosome": bed.chromosome, "position": bed.bp_position, "allele": bed.allele_1}
        return pd.DataFrame({**columns, "frequency": minor_frequencies(self.calls)}, index=bed.sid)

    @cached_property
    def frequencies(self) -> F64:
        """[population, locus], of each population's minor allele."""
        return np.array([minor_frequencies(self.calls[members]) for members in self.members()])

    def members(self) -> list[I64]:
        return [np.flatnonzero(self.populations == k) for k in np.unique(self.populations)]

    def dosages(self, loci: Array) -> F64:
        """[individual, locus], centred within each population, which puts a missing call at 0."""
        dosages = np.where(self.calls[:, loci] < 0, np.nan, self.calls[:, loci])
        for members in self.members():
            dosages[members] -= np.nanmean(dosages[members], axis=0)
        return np.nan_to_num(dosages)

    def components(self, population: int | None = None) -> pd.DataFrame:
        """PLINK's principal components of everyone or of one population, indexed by individual."""
        members = np.arange(len(self.populations)) if population is None else self.members()[population]
        path = self.cache / f"components-{'all' if population is None else population}.npy"
        if not path.exists():
            with written_whole(path) as partial, partial.open("wb") as file:
                np.save(file, plink.principal_components(self.bed, members, COMPONENTS, prune=self.prune))
        return pd.DataFrame(np.load(path), index=members).add_prefix("PC")


def minor_frequencies(calls: I8) -> F64:
    frequencies = np.maximum(calls, 0).sum(axis=0) / np.maximum(2 * (calls >= 0).sum(axis=0), 1)
    return np.minimum(frequencies, 1 - frequencies)


def _cache(folders: Folders, name: str) -> Path:
    folder = folders.work / "cohorts" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache
def hapmap(folders: Folders) -> Cohort:
    bed = folders.data / "hapmap3/hapmap3.bed"
    people = pd.read_csv(bed.with_name("relationships_w_pops_121708.txt"), sep="\t").set_index("IID")
    continent = {group: k for k, groups in enumerate(CONTINENTS) for group in groups}
    populations = people.population[open_bed(bed).iid].map(continent).to_numpy(int)
    return Cohort(bed, populations, _cache(folders, "hapmap3"))


@cache
def mice(folders: Folders) -> Cohort:
    """The mice are one outbred stock. Their populations are k-means clusters of two principal components."""
    bed, folder = folders.data / "mice/mice.bed", _cache(folders, "mice")
    components = Cohort(bed, np.zeros(open_bed(bed).iid_count, int), folder).components()
    return Cohort(bed, KMeans(3, n_init=10, random_state=0).fit_predict(components.iloc[:, :2]), folder)


@cache
def coalescent(folders: Folders, populations: int, genome: int) -> Cohort:
    """Populations of equal size that split at one time."""
    folder = _cache(folders, f"msprime-{populations}-{genome}")
    bed = folder / "genome.bed"
    with FileLock(folder / "lock"):
        if not bed.exists():
            with written_whole(bed) as partial:
                calls, properties = _simulate_genome(
                    populations, np.random.default_rng([populations, genome])
                )
                sheets = {f"{kind}_filepath": bed.with_suffix(f".{kind}") for kind in ("fam", "bim")}
                to_bed(partial, calls, properties, num_threads=1, **sheets)
    return Cohort(bed, np.repeat(np.arange(populations), INDIVIDUALS // populations), folder, prune=True)


def _simulate_genome(populations: int, rng: np.random.Generator) -> tuple[I8, dict[str, Array]]:
    demography = msprime.Demography.isolated_model([EFFECTIVE_SIZE] * populations)
    demography.add_population(name="root", initial_size=EFFECTIVE_SIZE)
    demography.add_population_split(SPLIT_GENERATIONS, derived=list(range(populations)), ancestral="root")
    calls, positions = [], []
    for seed in rng.integers(1, 2**31, CHROMOSOMES):
        trees = msprime.sim_ancestry(
            dict.fromkeys(range(populations), INDIVIDUALS // populations),
            demography=demography,
            sequence_length=BASES_EACH,
            recombination_rate=RATE,
            random_seed=seed,
        )
        trees = msprime.sim_mutations(trees, RATE, model="binary", random_seed=seed)
        copies = trees.genotype_matrix().astype(np.int8).T
        everywhere = copies[::2] + copies[1::2]
        common = np.flatnonzero(minor_frequencies(everywhere) >= RAREST)
        kept = np.sort(rng.choice(common, LOCI_EACH, replace=False))
        calls.append(everywhere[:, kept])
        positions.append(trees.sites_position[kept].astype(int) + 1)
    return np.hstack(calls), {
        "chromosome": np.repeat(np.arange(1, CHROMOSOMES + 1), LOCI_EACH).astype(str),
        "bp_position": np.concatenate(positions),
        "allele_1": np.full(CHROMOSOMES * LOCI_EACH, "A"),
        "allele_2": np.full(CHROMOSOMES * LOCI_EACH, "G"),
    }
