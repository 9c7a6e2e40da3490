"""The demo: simulate a small study, analyse it, and compare the answer with the truth."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from popstrata.api import PathLike, run, simulate
from popstrata.keywords import DemoKeywords, takes
from popstrata.result import Result
from popstrata.simulation import Study, accuracy, best_relabelling

_SCENARIO: dict[str, Any] = {"individuals": 800, "loci": 2000, "max_set_size": 2}


@dataclass(frozen=True, repr=False)
class Demo:
    """The simulated `study`, and the `result` of analysing it. It prints as how close the two are."""

    study: Study
    result: Result

    def __repr__(self) -> str:
        study, sets = self.study, self.result.sets
        membership = self.result.membership.filter(regex=r"^pop\d").to_numpy()
        lines = [
            f"Individuals in the right population: {accuracy(membership, study.populations):.1%} "
            f"({accuracy(study.oracle(), study.populations):.1%} with the true parameters)"
        ]
        for k, true_population in enumerate(best_relabelling(membership, study.populations), start=1):
            truth = ",".join(f"snp{locus + 1}" for locus in study.sets[true_population])
            own = sets[sets.population.isin([str(k), "all"])]
            found = (
                f"{own.loci.iloc[0]} (probability {own.probability.iloc[0]:.2f})" if len(own) else "nothing"
            )
            lines.append(f"Population {k}: the causal set is {truth}, and the run found {found}")
        return "\n".join(lines)


@takes(DemoKeywords)
def demo(*, out: PathLike | None = None, seed: int = 1, overwrite: bool = False, **options: Any) -> Demo:
    """Simulate a small study and analyse it. `out` keeps the results, their report, and the `study/`."""
    with tempfile.TemporaryDirectory(prefix="popstrata-") as scratch:
        data = Path(scratch if out is None else out) / "study"
        study = simulate(out=data, seed=seed, overwrite=overwrite, **_SCENARIO)
        return Demo(study, run(data / "study.bed", K=2, out=out, seed=seed, overwrite=overwrite, **options))
