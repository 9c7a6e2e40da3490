"""Every constant of a simulated study. The defaults are section 6.1 of the paper."""

import math
from dataclasses import asdict, dataclass, fields
from numbers import Integral

import numpy as np

from popstrata.options import Checked, option
from popstrata_kernels.arrays import F64, I64

RISK_PATTERNS = ("carriers", "epistasis", "none")
LARGEST_SET = 8  # a set's cells are enumerated


@dataclass(frozen=True)
class Scenario(Checked):
    """How to simulate a study. A range is the two ends of a uniform distribution."""

    individuals: int = option(1000, "number of individuals")
    loci: int = option(1000, "number of SNPs, independent and on one chromosome")
    populations: int = option(2, "number of hidden populations")
    population_sizes: tuple[float, ...] = option((), "relative size of each population; equal if not given")
    case_share: tuple[float, ...] = option((0.5,), "share of cases: one value, or one for each population")
    frequency_range: tuple[float, float] = option((0.0, 0.1), "range of minor allele frequencies")
    informative_share: float = option(0.05, "share of loci where each population draws its own frequency")
    fst: float = option(0.0, "Balding-Nichols drift of each population at all loci; 0 for none")
    expected_set_size: float = option(2.0, "mean of the Poisson size of a causal set, before truncation")
    min_set_size: int = option(1, "fewest loci in a causal set")
    max_set_size: int = option(3, "most loci in a causal set")
    window: int = option(10, "largest gap between neighbours in a causal set, counted in loci")
    causal_frequency_range: tuple[float, float] = option(
        (0.05, 0.1), "range of minor allele frequencies at causal loci"
    )
    high_risk: tuple[float, float] = option(
        (0.7, 0.95), "range of the risk for carriers of a minor allele at every locus of the set"
    )
    low_risk: tuple[float, float] = option((0.005, 0.05), "range of the risk for everyone else")
    shared_set: bool = option(False, "give all populations the same causal set")
    risk_pattern: str = option(
        "carriers",
        "carriers (of a minor allele at every locus), epistasis (pairs with no marginal effect) or none",
        choices=RISK_PATTERNS,
    )
    epistasis_contrast: float = option(0.6, "highest risk minus lowest risk of an epistatic pair")
    missing_rate: float = option(0.0, "share of calls that are missing, at random")
    admixture: float = option(0.0, "mean Dirichlet parameter (alpha) of ancestry proportions; 0 for none")

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            # Plain values keep a scenario hashable, and equal to itself after a trip through JSON.
            if isinstance(entry.default, tuple):
                value = tuple(float(item) for item in np.atleast_1d(value))
            elif type(entry.default) is int:
                self._require(isinstance(value, Integral), entry.name, "a whole number")
                value = int(value)
            elif type(entry.default) is float:
                value = float(value)
            self._set(entry.name, value)
        self._check_sample()
        self._check_genotypes()
        self._check_disease()

    def __repr__(self) -> str:
        return f"Scenario({', '.join(f'{name}={value!r}' for name, value in self.identity().items())})"

    def identity(self) -> dict[str, object]:
        """The fields that name a scenario in caches. Admixture is among them only where there is some."""
        return {name: value for name, value in asdict(self).items() if name != "admixture" or value}

    @property
    def shares(self) -> F64:
        """Each population's share of the individuals, before rounding."""
        weights = self._weights()
        shares: F64 = weights / weights.sum()
        return shares

    @property
    def set_sizes(self) -> range:
        """The sizes that a causal set can have."""
        fixed = {"none": range(1), "epistasis": range(2, 3)}
        return fixed.get(self.risk_pattern, range(self.min_set_size, self.max_set_size + 1))

    @property
    def distinct_sets(self) -> int:
        return 1 if self.shared_set else self.populations

    def head_counts(self) -> I64:
        """[population, label]: how many controls and cases each population has."""
        weights = self._weights()
        ends = np.rint(self.individuals * np.cumsum(weights) / weights.sum())
        sizes = np.diff(ends, prepend=0)
        cases = np.rint(sizes * self.case_share)
        return np.column_stack([sizes - cases, cases]).astype(np.int64)

    def _weights(self) -> F64:
        return np.array(self.population_sizes or [1.0] * self.populations)

    def _check_sample(self) -> None:
        for name in ("individuals", "loci", "populations", "window"):
            self._require(getattr(self, name) >= 1, name, "1 or more")
        each = f"one for each of the {self.populations} --populations"
        self._require(
            len(self.population_sizes) in (0, self.populations)
            and all(0 < size < math.inf for size in self.population_sizes),
            "population_sizes",
            f"positive numbers, {each}",
        )
        self._require(
            len(self.case_share) in (1, self.populations) and all(0 <= x <= 1 for x in self.case_share),
            "case_share",
            f"one number from 0 to 1, or {each}",
        )
        self._require(
            self.individuals >= self.populations and self.head_counts().sum(axis=1).all(),
            "individuals",
            f"enough for at least {each}, at their --population-sizes",
        )

    def _check_genotypes(self) -> None:
        for name in ("frequency_range", "causal_frequency_range"):
            ends = getattr(self, name)
            holds = len(ends) == 2 and 0 <= ends[0] <= ends[1] <= 1 and ends[1] > 0 and ends[0] < 1
            self._require(holds, name, "two frequencies from 0 to 1, the lower first, that let a locus vary")
        self._require(0 <= self.informative_share <= 1, "informative_share", "a number from 0 to 1")
        self._require(0 <= self.admixture < math.inf, "admixture", "0 or a positive number")
        for name in ("fst", "missing_rate"):
            self._require(0 <= getattr(self, name) < 1, name, "a number that is at least 0 and below 1")

    def _check_disease(self) -> None:
        self._require(
            self.risk_pattern in RISK_PATTERNS, "risk_pattern", "one of " + ", ".join(RISK_PATTERNS)
        )
        for name in ("high_risk", "low_risk"):
            ends = getattr(self, name)
            holds = len(ends) == 2 and 0 < ends[0] <= ends[1] < 1
            self._require(holds, name, "two risks above 0 and below 1, the lower first")
        self._require(0 < self.epistasis_contrast < 1, "epistasis_contrast", "a number above 0 and below 1")
        self._require(0 < self.expected_set_size < math.inf, "expected_set_size", "a positive number")
        self._require(0 <= self.max_set_size <= LARGEST_SET, "max_set_size", f"0 to {LARGEST_SET}")
        self._require(
            0 <= self.min_set_size <= self.max_set_size,
            "min_set_size",
            f"0 to {self.max_set_size}, or raise --max-set-size",
        )
        needed = self.distinct_sets * self.set_sizes[-1]
        self._require(self.loci >= needed, "loci", f"at least {needed}, to hold the causal sets")
