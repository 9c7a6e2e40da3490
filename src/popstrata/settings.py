"""The options of a run."""

import math
import re
import secrets
from dataclasses import dataclass, fields
from numbers import Real

from popstrata.errors import InputError
from popstrata.options import Checked, option

PAPER_SWEEPS = 20_000
MOST_POPULATIONS = 1000
MOST_CHAINS = 1000
LARGEST_SET = 64
STRUCTURE_MODELS = "STRUCTURE's models"


_DEFAULTS = {
    "chains": 4,
    "ancestry": "auto",
    "ancestry_loci": "enough",
    "frequencies": "auto",
    "sizes": "learned",
}
_OF_SAMPLING = ("sweeps", "burn_in", "thin", "lambda_", "start")
_DEFAULTS_OF: dict[str, dict[str, object]] = {
    "paper": {
        "chains": 1,
        "ancestry": "discrete",
        "ancestry_loci": "all",
        "frequencies": "independent",
        "sizes": "equal",
        "sweeps": PAPER_SWEEPS,
    },
    "point": {"chains": 1, "ancestry": "admixed", "ancestry_loci": "all"},
}


def draw_seed() -> int:
    return secrets.randbelow(2**31)


@dataclass(frozen=True)
class Settings(Checked):
    """Everything that decides a run's results, apart from its data."""

    K: int = option(None, "number of populations")
    method: str = option(
        "bayes",
        "bayes; the paper's algorithm, for reproduction; or maximum-likelihood ancestry, without sampling",
        choices=("bayes", "paper", "point"),
    )
    ancestry: str = option(
        None,
        "whether individuals have one population or mix several (default: auto; paper: discrete)",
        choices=("auto", "discrete", "admixed"),
    )
    max_set_size: int = option(3, "most loci in a causal set")
    window: int = option(10, "Δ: the largest gap between neighbours in a set, counted in loci")
    expected_set_size: tuple[float, ...] = option(
        (2.0,), "η: the Poisson mean of a set's size; one, or one a population"
    )
    max_signals: int = option(12, "most signals at one time, over all populations (bayes)")
    lambda_: float | None = option(
        None,
        "λ: the Dirichlet prior of allele frequencies (default: 1; bayes fits it to the SNPs)",
        flag="--lambda",
    )
    frequencies: str = option(
        None,
        "the prior of allele frequencies (default: auto, which is drifted or covarying; paper: independent)",
        choices=("auto", "drifted", "covarying", "correlated", "independent"),
        group=STRUCTURE_MODELS,
    )
    infer_lambda: str = option(
        "no",
        "learn one λ, or one for each population",
        choices=("no", "one", "each"),
        group=STRUCTURE_MODELS,
    )
    drift_prior: tuple[float, ...] = option(
        (0.01, 0.05), "correlated frequencies: the prior mean and deviation of F", group=STRUCTURE_MODELS
    )
    one_drift: bool = option(
        False, "correlated frequencies: one F for all populations", group=STRUCTURE_MODELS
    )
    infer_alpha: str = option(
        "each",
        "admixture: learn α for each population, or one for all, or hold it at --alpha",
        choices=("each", "one", "no"),
        group=STRUCTURE_MODELS,
    )
    alpha: float = option(1.0, "admixture: the value at which α is held", group=STRUCTURE_MODELS)
    alpha_prior: tuple[float, ...] = option(
        (1.0, 1.0), "admixture: the shape and scale of α's gamma prior", group=STRUCTURE_MODELS
    )
    max_alpha: float = option(10.0, "admixture: where that prior is cut off", group=STRUCTURE_MODELS)
    share_floor: float = option(
        0.0,
        "admixture: learn α as if no proportion were smaller; STRUCTURE's 1e-50 holds a small α up",
        group=STRUCTURE_MODELS,
    )
    sizes: str = option(
        None,
        "discrete ancestry: the prior of the populations' sizes (default: learned; paper: equal)",
        choices=("learned", "equal"),
        group=STRUCTURE_MODELS,
    )
    use_populations: str = option(
        "no",
        "take the known groups as populations, with a few migrants, or as locations that may say something",
        choices=("no", "known", "locations"),
        group=STRUCTURE_MODELS,
    )
    migration: float = option(
        0.01, "known populations: the prior chance of a migrant ancestor", group=STRUCTURE_MODELS
    )
    generations: int = option(
        2, "known populations: how far back that ancestor may be", group=STRUCTURE_MODELS
    )
    max_location_weight: float = option(
        20.0, "locations: the largest r, at which they say least", group=STRUCTURE_MODELS
    )
    frequencies_from: str = option(
        "all",
        "estimate frequencies from everyone, or from the reference individuals alone",
        choices=("all", "reference"),
        group=STRUCTURE_MODELS,
    )
    prevalence: float | None = option(None, "the trait's prevalence, to add penetrances to the risk tables")
    ancestry_loci: str = option(
        None,
        "infer ancestry from enough of the unlinked autosomal loci, from all those, or from every locus "
        "(default: enough, under bayes)",
        choices=("enough", "thinned", "all"),
    )
    autosomes: int | None = option(
        None,
        "how many numbered chromosomes are autosomes: 22 makes 23 the X (default: judged from the names)",
    )
    correction: str = option(
        "mixed", "correct for relatives, clines and sex with a mixed model, or not", choices=("mixed", "none")
    )
    sweeps: int | None = option(
        None, f"sweeps in all, burn-in included (default: until converged; paper: {PAPER_SWEEPS})"
    )
    burn_in: int | None = option(None, "sweeps to discard (default: half of --sweeps)")
    thin: int = option(1, "keep every this many sweeps after burn-in")
    interval: float = option(0.9, "admixture: the probability within each credible interval")
    chains: int = option(None, "number of chains (default: 4; paper and point: 1)")
    start: str = option(
        "pca",
        "start from principal components, at random as in the paper, or from the known populations",
        choices=("pca", "random", "populations"),
    )
    seed: int = option(None, "random seed (default: drawn, and recorded in summary.json)")

    def __post_init__(self) -> None:
        defaults = {"seed": draw_seed()} | _DEFAULTS | _DEFAULTS_OF.get(str(self.method), {})
        for name, default in defaults.items():
            if getattr(self, name) is None:
                self._set(name, default)
        for entry in fields(self):
            if choices := entry.metadata.get("choices"):
                self._require(
                    getattr(self, entry.name) in choices, entry.name, "one of " + ", ".join(choices)
                )
        if self.method == "paper":
            self._require(self.ancestry_loci == "all", "ancestry_loci", "all, or --method bayes")
        self._whole("K", 1, MOST_POPULATIONS)
        self._whole("autosomes", 1, optional=True)
        self._whole("chains", 1, MOST_CHAINS)
        self._whole("seed", 0)
        self._whole("max_set_size", 0, LARGEST_SET)
        self._whole("window", 1, 2**30)
        self._whole("max_signals", 1, 1000)
        self._real("lambda_", 1e-3, 1e6, optional=True)
        self._real("prevalence", 1e-9, 1 - 1e-6, optional=True)
        self._check_length()
        self._check_models()
        sizes = self.expected_set_size
        sizes = tuple(sizes) if hasattr(sizes, "__len__") else (sizes,)  # type: ignore[assignment]
        self._require(
            len(sizes) in (1, self.K)
            and all(isinstance(size, Real) and 0 < size < math.inf for size in sizes),
            "expected_set_size",
            f"one positive number, or one for each of the {self.K} populations",
        )
        self._set("expected_set_size", tuple(map(float, sizes)))

    def _check_models(self) -> None:
        for name in ("drift_prior", "alpha_prior"):
            pair = tuple(getattr(self, name)) if hasattr(getattr(self, name), "__len__") else ()
            holds = len(pair) == 2 and all(isinstance(x, Real) and 0 < float(x) < math.inf for x in pair)
            self._require(holds, name, "two positive numbers")
            self._set(name, tuple(map(float, pair)))
        self._require(self.drift_prior[0] < 1, "drift_prior", "a mean below 1")
        for name in ("alpha", "max_alpha", "max_location_weight"):
            self._real(name, 1e-6, 1e9)
        self._real("migration", 0, 1)
        self._real("share_floor", 0, 1e-12)
        self._real("interval", 0.01, 0.999)
        self._whole("generations", 0, 20)
        learns_from = {"no": self.frequencies, "each": "independent"}.get(self.infer_lambda, "correlated")
        if self.frequencies == "auto" and self.method != "point":
            self._set("frequencies", learns_from)
        self._require(
            self.frequencies in (learns_from, "independent"),
            "infer_lambda",
            f"--frequencies {' or '.join(dict.fromkeys(['independent', learns_from]))} with it",
        )
        if self.method == "point":
            self._require(self.ancestry != "discrete", "ancestry", "admixed, or --method bayes")
            self._set("ancestry", "admixed")
            unused = [entry for entry in fields(self) if entry.metadata.get("group") == STRUCTURE_MODELS]
            for entry in unused + [entry for entry in fields(self) if entry.name in _OF_SAMPLING]:
                holds = getattr(self, entry.name) == _DEFAULTS.get(entry.name, entry.default)
                self._require(
                    holds,
                    entry.name,
                    "it only with --method bayes: point has no priors or sweeps, and one start",
                )

    def _check_length(self) -> None:
        self._whole("sweeps", 1, optional=True)
        self._whole("burn_in", 0, optional=True)
        self._whole("thin", 1)
        if self.sweeps is not None:
            burn_in = self.sweeps // 2 if self.burn_in is None else self.burn_in
            self._set("burn_in", burn_in)
            enough = burn_in + self.thin
            remedy = f"at least {enough}, to keep a sweep with --burn-in {burn_in} and --thin {self.thin}"
            self._require(self.sweeps >= enough, "sweeps", remedy)

    @property
    def exchangeable(self) -> bool:
        """Whether the prior treats all populations alike, so that their numbers are arbitrary."""
        return len(set(self.expected_set_size)) == 1 and self.use_populations != "known"

    @property
    def covaries(self) -> bool:
        """Proportions of ancestry would bend to a prior of fixed shape."""
        if self.frequencies == "auto":
            return self.ancestry == "admixed" and self.lambda_ is None
        return self.frequencies == "covarying"

    @property
    def numbered_by_groups(self) -> bool:
        """Whether the known groups give the populations their numbers."""
        return self.start == "populations" or self.use_populations == "known"


@dataclass(frozen=True)
class Sheets:
    """Where labels, covariates and known groups come from."""

    pheno: str | None = option(None, "a sheet of case/control labels (default: those in the genotype file)")
    pheno_name: str | None = option(None, "the column of that sheet")
    no_labels: bool = option(False, "ignore all labels, and only cluster")
    covar: str | None = option(None, "a sheet of covariates, numeric or categorical")
    covar_name: str | None = option(None, "its columns, such as age,sex (default: all but IDs and labels)")
    covar_categorical: str | None = option(None, "those of them whose numbers are codes for categories")
    populations: str | None = option(
        None, "a sheet of known sampling groups, for summaries, --start and --use-populations"
    )
    populations_name: str | None = option(None, "the column of that sheet")
    recessive: str | None = option(None, "a sheet of loci, each with its recessive or null allele")

    def __post_init__(self) -> None:
        for sheet in ("pheno", "covar", "populations"):
            if not isinstance(getattr(self, sheet), str | None):
                raise InputError(f"{sheet}= takes the path of a sheet. Give labels in memory as labels=.")
            if getattr(self, f"{sheet}_name") and not getattr(self, sheet):
                raise InputError(f"--{sheet}-name names a column, but of no sheet. Give --{sheet} too.")
        for name in ("covar_name", "covar_categorical"):
            if isinstance(columns := getattr(self, name), list | tuple):
                object.__setattr__(self, name, ",".join(map(str, columns)))
        if self.no_labels and (sheet := "pheno" if self.pheno else "covar" if self.covar else ""):
            raise InputError(f"--{sheet} and --no-labels contradict each other. Give only one.")


@dataclass(frozen=True)
class PairOptions(Checked):
    """Which pairs of loci are listed. All are tested."""

    max_p: float | None = option(
        None, "list pairs up to this p (default: 1e-5; more in a small study, and less in a very large one)"
    )
    max_pairs: int = option(100_000, "list at most this many, the best first")

    def __post_init__(self) -> None:
        self._real("max_p", 1e-300, 1, optional=True)
        self._whole("max_pairs", 1)


@dataclass(frozen=True)
class AssignOptions(Checked):
    """How new individuals are assigned. The model is the run's."""

    min_loci: int | None = option(
        None, "refuse if fewer of the run's loci can be used (default: half of them, or 200 if that is less)"
    )
    draws: int = option(300, "admixture: sweeps to keep")
    interval: float = option(0.9, "admixture: the probability within each credible interval")

    def __post_init__(self) -> None:
        self._whole("min_loci", 1, optional=True)
        self._whole("draws", 1)
        self._real("interval", 0.01, 0.999)


@dataclass(frozen=True)
class Resources(Checked):
    """How a run uses the machine. None of this changes its results."""

    threads: int | None = option(None, "threads to use (default: the cores that this process may use)")
    memory: str | int | None = option(
        None, "a cap on the whole process, such as 4G (default: most of what is free)"
    )
    checkpoint_every: float | None = option(
        None, "seconds between checkpoints (default: 60, or more if they would take over 1% of the time)"
    )
    scheduler: str | None = option(None, "the address of a Dask scheduler, whose workers do the computing")
    client: object | None = option(None, "a Dask client, in its place", python_only=True)
    no_report: bool = option(False, "skip the figures and report.html")
    quiet: bool = option(False, "print no progress")

    def __post_init__(self) -> None:
        self._whole("threads", 1, 4096, optional=True)
        self._real("checkpoint_every", 0, math.inf, optional=True)
        if self.scheduler is not None:
            address = isinstance(self.scheduler, str) and self.scheduler.strip()
            self._require(address, "scheduler", "an address such as tcp://10.0.0.1:8786, or use client=")
            self._require(self.client is None, "scheduler", "either it or client=")
        self._require(
            self.memory is None or (self.memory_bytes or 0) >= 2**20,
            "memory",
            "a size with its unit, such as 800M or 4G",
        )

    @property
    def memory_bytes(self) -> int | None:
        match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([KMGT]?)(?:I?B)?\s*", str(self.memory).upper())
        return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else None
