"""Which methods run on which data sets."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.association.designs import Asthma, BlackCoat, Cages, Design, Planted, Polygenic, Simulated
from benchmarks.association.jobs import Job
from benchmarks.association.methods import OURS
from popstrata.simulation import Scenario

POOLED_RIVALS = "gemma", "plink"
WITHIN_RIVALS = "plink-within", "plink-within-components"


class Experiment(NamedTuple):
    designs: dict[str, Design]
    K: tuple[int, ...]
    rivals: tuple[str, ...] = ()
    data_sets: int | None = None  # of each design; None where there is only one

    def replicates(self, first_seed: int, data_sets: int | None) -> Iterator[list[Job]]:
        """The jobs of each data set. Seeds come outermost, so that an unfinished run is balanced."""
        count = (data_sets or self.data_sets) if self.data_sets else 1
        for seed in range(first_seed, first_seed + count):
            for name, design in self.designs.items():
                ours = [Job(name, design, seed, OURS, K) for K in self.K]
                yield ours + [Job(name, design, seed, rival) for rival in self.rivals]


def _noise(individuals: int, loci: int, **changes: object) -> Scenario:
    return Scenario(individuals, loci, risk_pattern="none", **changes)


_UNRELATED = {"populations": 1, "frequency_range": (0.01, 0.5)}
EXPERIMENTS = {
    "coat": Experiment({"Black coat": BlackCoat()}, (1, 3), POOLED_RIVALS),
    "asthma": Experiment({"None": Asthma(), "Country": Asthma(("country",))}, (1, 2)),
    "cages": Experiment(
        {"One label a cage": Cages(1.0), "60% of liability": Cages(0.6), "30% of liability": Cages(0.3)},
        (3,),
        POOLED_RIVALS,
        data_sets=2,
    ),
    "agreement": Experiment(
        {
            "Polygenic": Polygenic(_noise(1000, 2000, **_UNRELATED)),
            "Polygenic, covariates, 5% missing": Polygenic(
                _noise(1000, 2000, missing_rate=0.05, **_UNRELATED), covariates=True
            ),
            "Polygenic, msprime": Polygenic(),
            "Paper scenario": Simulated(Scenario(populations=1)),
        },
        (1,),
        ("plink-plain",),
        data_sets=2,
    ),
    "manhattan": Experiment({"Paper scenario": Simulated(Scenario())}, (2,)),
    "power": Experiment(
        {source: Planted(source) for source in ("hapmap3", "mice", "msprime")},
        (3,),
        POOLED_RIVALS + WITHIN_RIVALS,
        data_sets=20,
    ),
    "calibration": Experiment(
        {
            "Paper scenario, 600 × 100": Simulated(_noise(600, 100)),
            "Prevalence 10% and 50%, Fst 0.02, 1,000 × 2,000": Simulated(
                _noise(1000, 2000, case_share=(0.1, 0.5), fst=0.02)
            ),
            "1 case to 20 controls, Fst 0.02, 1,050 × 1,000": Simulated(
                _noise(1050, 1000, case_share=(1 / 21,), fst=0.02)
            ),
        },
        (2,),
        data_sets=200,
    ),
    "admixed": Experiment(
        {
            "Admixed, α 0.3, prevalence 10% and 50%, Fst 0.05, 600 × 1,000": Simulated(
                _noise(600, 1000, case_share=(0.1, 0.5), fst=0.05, admixture=0.3, frequency_range=(0.02, 0.5))
            )
        },
        (2,),
        data_sets=100,
    ),
}
