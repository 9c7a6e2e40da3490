"""Which methods run on which data sets, and for how long."""

from collections.abc import Iterable, Iterator
from typing import Any

from benchmarks.paper.jobs import Job
from popstrata.simulation import Scenario

# Individuals by loci.
POOLED_SIZES = [(600, 500), (1000, 1000), (600, 2000), (1000, 3000)]
CURVE_SIZES = [(600, 20), (600, 100), (1000, 20), (1000, 100), (1000, 500), (600, 5000)]
BORDER_SIZES = [(individuals, loci) for individuals in (300, 150) for loci in (100, 500, 2000, 5000)]

OURS = ["bayes", "paper"]
ALL_SAMPLE_MODES = ["structure", "structure-correlated"]
CLUSTERERS = ["oracle", *OURS, *ALL_SAMPLE_MODES, "structure-cases", "pca"]
RANKERS = ["plink-assoc", "plink-epistasis", "boost", "pca-corrected", "svm"]
NOT_RUN = {
    "IGA": "we have no implementation of it",
    "GBOOST": "it needs a GPU, so PLINK computes the same BOOST test in its place",
}
SLOW_PAIR_TEST_DATA_SETS = 30  # --epistasis costs ten times as much as the other rankers together


def _settings(method: str, scenario: Scenario) -> dict[str, Any]:
    # From 2,000 loci, independent frequencies drift into one cluster, so a longer run only scores worse.
    independent = {"sweeps": 400 if scenario.loci < 2000 else 100, "start": "random"}
    return {
        "paper": {"sweeps": 800, "start": "random"},
        "structure": independent,
        "structure-cases": independent,
        # From a random start this mode can stay at chance for longer than we can afford: see `settling`.
        "structure-correlated": {"sweeps": 500, "start": "pca"},
        "pca-corrected": {"components": 10},
        "svm": {"C": 0.0001},  # chosen on tuning seeds, from 0.0001 to 1
    }.get(method, {})


def _jobs(scenarios: list[Scenario], data_sets: int, methods: Iterable[str]) -> Iterator[Job]:
    """Replicates come outermost, so that an unfinished run is balanced."""
    for replicate in range(data_sets):
        for scenario in scenarios:
            yield from (Job(scenario, replicate, method, _settings(method, scenario)) for method in methods)


def clustering() -> Iterator[Job]:
    """Figures 2, 3 and 4. STRUCTURE takes nearly all the time, so the sizes that are pooled come first."""
    fast = ["oracle", *OURS, "pca"]
    pooled = [Scenario(*size) for size in POOLED_SIZES]
    yield from _jobs(pooled, 10, fast + ALL_SAMPLE_MODES)
    yield from _jobs(pooled, 10, ["structure-cases"])
    for size in CURVE_SIZES + BORDER_SIZES:
        scenario = Scenario(*size)
        if size in CURVE_SIZES:
            modes = [*ALL_SAMPLE_MODES, "structure-cases"]
        else:
            # Small samples need STRUCTURE only at its best, to show whether it reaches the border.
            modes = ["structure-correlated"] if scenario.loci == 5000 else []
        yield from _jobs(
            [scenario], 10 if scenario.individuals * scenario.loci < 200_000 else 5, fast + modes
        )


def settling() -> Iterator[Job]:
    """Whether STRUCTURE's short runs end where a long run, or one started at the truth, does."""
    for start, sweeps in [("pca", 500), ("truth", 500), ("random", 500), ("random", 3000)]:
        yield Job(Scenario(600, 2000), 0, "structure-correlated", {"sweeps": sweeps, "start": start})
    for sweeps in (100, 400):
        yield Job(Scenario(1000, 3000), 0, "structure", {"sweeps": sweeps, "start": "random"})


def causal(data_sets: int) -> Iterator[Job]:
    """Table 1."""
    for job in _jobs([Scenario(populations=1), Scenario()], data_sets, OURS + RANKERS):
        if job.method != "plink-epistasis" or job.replicate < SLOW_PAIR_TEST_DATA_SETS:
            yield job


def epistasis() -> Iterator[Job]:
    """Nothing like the paper scenario: drift, common alleles, unequal populations and no marginal effects."""
    scenarios = [
        Scenario(
            individuals=1500,
            loci=2000,
            populations=3,
            population_sizes=(5, 3, 2),
            frequency_range=(0.1, 0.5),
            causal_frequency_range=(0.2, 0.5),
            informative_share=0,
            fst=fst,
            risk_pattern="epistasis",
        )
        for fst in (0.01, 0.02)
    ]
    return _jobs(scenarios, 10, ["oracle", "bayes", "pca", "plink-assoc", "boost"])


def noise() -> Iterator[Job]:
    """Labels that depend on nothing."""
    scenarios = [Scenario(600, loci, risk_pattern="none") for loci in (100, 500)]
    return _jobs(scenarios, 40, ["oracle", *OURS])


def plan(causal_data_sets: int = 50) -> dict[str, list[Job]]:
    return {
        "clustering": list(clustering()),
        "settling": list(settling()),
        "causal": list(causal(causal_data_sets)),
        "epistasis": list(epistasis()),
        "noise": list(noise()),
    }
