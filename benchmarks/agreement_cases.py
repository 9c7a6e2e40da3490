"""The data and parameters on which `popstrata structure` is compared with STRUCTURE.

Each is small, with a K at which STRUCTURE's replicates find one mode, and weak enough that priors matter.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers.structure import LAYOUT, MISSING, NO_ADMIXTURE, write_parameters
from popstrata.formats.structure.mainparams import read_defined
from popstrata_kernels.arrays import I64, Array

NOT_AMBIGUOUS = -999
_FRENCH = "Aubrac Bazadais MaineAnjou"
Keys = dict[str, object]
Data = Callable[[Path], tuple[str, Keys]]
"""From the folder of public data to a data file's text and its parameters."""


def _text(alleles: I64, groups: Array, flags: Array | None, recessive: Array | None) -> tuple[str, Keys]:
    """From alleles[individual, copy, locus]."""
    rows = [] if recessive is None else [recessive]
    for n, copies in enumerate(alleles):
        rows += [[f"ind{n + 1}", groups[n], *([] if flags is None else [flags[n]]), *row] for row in copies]
    keys = dict(zip(("NUMINDS", "PLOIDY", "NUMLOCI"), alleles.shape, strict=True))
    keys |= {"POPDATA": 1, "POPFLAG": int(flags is not None), "RECESSIVEALLELES": int(recessive is not None)}
    return "".join(" ".join(map(str, row)) + "\n" for row in rows), LAYOUT | keys


def _diploids(path: Path, header_rows: int, leading: int) -> tuple[I64, Array]:
    table = pd.read_csv(path, sep="\t", header=None, skiprows=header_rows).iloc[:, 1:].to_numpy(np.int64)
    return table[:, leading - 1 :].reshape(len(table) // 2, 2, -1), table[::2, 0]


def _subset(alleles: I64, groups: Array, kept: list, flagged: bool, null: bool = False) -> tuple[str, Keys]:
    """These groups, numbered from 1. If flagged, all but every fourth individual have POPFLAG."""
    numbers = pd.Index(kept).get_indexer(groups) + 1
    alleles, numbers = alleles[numbers > 0], numbers[numbers > 0]
    flags = (np.arange(len(numbers)) % 4 > 0).astype(int) if flagged else None
    return _text(alleles, numbers, flags, np.zeros(alleles.shape[2], int) if null else None)


def cattle(data: Path, breeds: str = "", loci: int = 30, flagged: bool = False, null: bool = False):
    breed = pd.read_csv(data / "microbov/breeds.csv").breed
    alleles = _diploids(data / "microbov/microbov.str", 1, 2)[0][..., :loci]
    return _subset(alleles, breed.to_numpy(), breeds.split() or list(breed.unique()), flagged, null)


def herds(data: Path):
    """Three breeds, put into 10 simulated herds that each favour some of them."""
    breed = pd.Index(_FRENCH.split()).get_indexer(pd.read_csv(data / "microbov/breeds.csv").breed)
    random = np.random.default_rng(1000)
    shares = random.dirichlet([1.5] * 3, 10).T
    herd = random.multinomial(1, (shares / shares.sum(axis=1, keepdims=True))[breed[breed >= 0]]).argmax(
        axis=1
    )
    return _text(_diploids(data / "microbov/microbov.str", 1, 2)[0][breed >= 0, :, :10], herd + 1, None, None)


def cats(data: Path, colonies: int, flagged: bool = False):
    """The largest colonies."""
    alleles, colony = _diploids(data / "nancycats/nancycats.str", 0, 3)
    return _subset(alleles, colony, sorted(np.argsort(-np.bincount(colony), stable=True)[:colonies]), flagged)


def project(data: Path, name: str):
    folder = data / "structure_projects" / name
    keys = {key: value.text for key, value in read_defined(*folder.glob("*params")).items()}
    return next(folder.glob("*.str*")).read_text(), keys


def dominant(_: Path, ploidy: int, loci: int, n_alleles: int):
    """Two populations that mix, scored by which alleles are seen. Allele 0 is recessive.

    Of a polyploid's loci, a third have no recessive allele, and a third have known dosages too.
    """
    random, n = np.random.default_rng(1000), 80
    frequencies = random.dirichlet(np.full(n_alleles, 1.5), (2, loci))
    ancestry = random.dirichlet([0.4, 0.4], n)
    alleles = random.multinomial(1, np.einsum("nk,kla->nla", ancestry, frequencies), (ploidy, n, loci))
    alleles = alleles.argmax(axis=-1).transpose(1, 0, 2)
    recessive = np.resize([0] if ploidy == 2 else [0, MISSING, NOT_AMBIGUOUS], loci)
    for calls in alleles:
        for locus in np.flatnonzero(recessive != NOT_AMBIGUOUS):
            calls[:, locus] = np.resize(sorted(set(calls[:, locus]) - {recessive[locus]}) or [0], ploidy)
    text, keys = _text(alleles, ancestry.argmax(axis=1) + 1, None, recessive)
    return text, keys | {"NOTAMBIGUOUS": NOT_AMBIGUOUS}


@dataclass(frozen=True)
class Case:
    model: str
    source: str
    data: Data
    K: int
    sweeps: int  # a fifth are burn-in
    keys: str  # those that differ from admixture with one alpha and independent frequencies

    def write(self, data: Path, folder: Path) -> None:
        text, keys = self.data(data)
        (folder / "input").write_text(text)
        length = {"BURNIN": self.sweeps // 5, "NUMREPS": self.sweeps - self.sweeps // 5, "ADMBURNIN": 100}
        write_parameters(folder / "mainparams", keys | length | {"INFILE": "input", "MAXPOPS": self.K})
        own = {key: value or 1 for key, _, value in (word.partition("=") for word in self.keys.split())}
        write_parameters(folder / "extraparams", NO_ADMIXTURE | {"NOADMIX": 0, "UPDATEFREQ": 10**9} | own)


FRENCH = "microbov, 3 French breeds, 10 loci", partial(cattle, breeds=_FRENCH, loci=10)
FLAGGED = FRENCH[0], partial(FRENCH[1], flagged=True)
HERDS = f"{FRENCH[0]}, simulated herds", herds
AFRICAN = "microbov, 3 African breeds, 10 loci", partial(cattle, breeds="Borgou Somba Zebu", loci=10)
CATS = "nancycats, 4 colonies", partial(cats, colonies=4)
KNOWN_CATS = CATS[0], partial(CATS[1], flagged=True)
LOCATED = "the locprior project", partial(project, name="locprior")
HUMANS = "the 1000g project", partial(project, name="1000g")
DOMINANT = "simulated dominant markers", partial(dominant, ploidy=2, loci=60, n_alleles=2)
NULL = FRENCH[0], partial(FRENCH[1], null=True)
TETRAPLOID = "simulated tetraploids", partial(dominant, ploidy=4, loci=12, n_alleles=4)

# Under the usual prior of F, with a mean of 0.01, these data have a second mode in which one F is 0.
_CORRELATED = "FREQSCORR FPRIORMEAN=0.1 FPRIORSD=0.1 "
_LARGER_ALPHA = "UNIFPRIORALPHA=0 ALPHAPRIORA=10 ALPHAPRIORB=0.05 "
_LOCATIONS = "LOCPRIOR LOCISPOP "
SAME_POSTERIOR = {
    "discrete": Case("No admixture", *FRENCH, 3, 6000, "NOADMIX"),
    "discrete-correlated": Case("No admixture, correlated", *FRENCH, 3, 8000, _CORRELATED + "NOADMIX"),
    "admixed": Case("Admixture", *AFRICAN, 2, 15000, "ANCESTDIST"),
    "correlated": Case("Admixture, correlated", *AFRICAN, 2, 10000, _CORRELATED),
    "one-fst": Case("Admixture, ONEFST", *AFRICAN, 2, 10000, "FREQSCORR ONEFST"),
    "fixed-alpha": Case("Admixture, α held", *CATS, 2, 10000, _CORRELATED + "INFERALPHA=0 ALPHA=0.2"),
    "alphas": Case("POPALPHAS", *AFRICAN, 2, 15000, "POPALPHAS"),
    "alphas-gamma": Case("POPALPHAS, gamma prior", *AFRICAN, 2, 15000, "POPALPHAS UNIFPRIORALPHA=0"),
    "lambda": Case("INFERLAMBDA", *HUMANS, 1, 3000, "INFERLAMBDA"),
    "lambdas": Case("POPSPECIFICLAMBDA", *FRENCH, 3, 10000, "INFERLAMBDA POPSPECIFICLAMBDA"),
    "migrants": Case("USEPOPINFO", *KNOWN_CATS, 4, 8000, "USEPOPINFO MIGRPRIOR=0.05 NOADMIX"),
    "migrants-admixed": Case("USEPOPINFO, admixture", *FLAGGED, 3, 8000, _LARGER_ALPHA + "USEPOPINFO"),
    "reference": Case("PFROMPOPFLAGONLY", *FLAGGED, 3, 6000, "USEPOPINFO PFROMPOPFLAGONLY NOADMIX"),
    "locations": Case("LOCPRIOR, no admixture", *HERDS, 3, 15000, _LOCATIONS + "NOADMIX ALPHAPROPSD=0.2"),
    "locations-admixed": Case(
        "LOCPRIOR, admixture", *AFRICAN, 2, 15000, _LOCATIONS + "POPALPHAS ALPHAPROPSD=0.7"
    ),
    "dominant": Case("Recessive alleles", *DOMINANT, 2, 6000, "METROFREQ=0"),
    "null": Case("Null alleles, no admixture", *NULL, 3, 5000, "NOADMIX"),
    "tetraploid": Case("Recessive alleles, tetraploid", *TETRAPLOID, 2, 5000, "METROFREQ=0"),
    "small-alpha": Case("Small α", "microbov", cattle, 2, 3000, "FREQSCORR"),
    "small-alpha-one-fst": Case("Small α, ONEFST", *FRENCH, 3, 10000, "FREQSCORR ONEFST"),
    "small-alpha-migrants": Case("Small α, USEPOPINFO", *FLAGGED, 3, 8000, _CORRELATED + "USEPOPINFO"),
    "small-alpha-reference": Case(
        "Small α, PFROMPOPFLAGONLY", *FLAGGED, 3, 8000, "USEPOPINFO PFROMPOPFLAGONLY"
    ),
    "reference-admixed": Case(
        "PFROMPOPFLAGONLY, admixture", *FLAGGED, 3, 8000, _LARGER_ALPHA + "USEPOPINFO PFROMPOPFLAGONLY"
    ),
}
# docs/structure.md gives the cause of each.
KNOWN_TO_DIFFER = {
    "small-r": Case("LOCPRIOR, small r", *LOCATED, 4, 15000, _LOCATIONS + "NOADMIX"),
    "short-steps": Case("LOCPRIOR, ALPHAPROPSD 0.025", *AFRICAN, 2, 15000, _LOCATIONS + "POPALPHAS"),
    "dominant-metropolis": Case("Recessive alleles, METROFREQ 10", *DOMINANT, 2, 6000, ""),
}
CASES = SAME_POSTERIOR | KNOWN_TO_DIFFER
