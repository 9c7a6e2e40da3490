"""From saved outcomes to estimates: calibration, agreement and credible sets."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.stats import chi2, norm

from benchmarks.association.methods import Outcome
from benchmarks.paper.scores import Estimate
from popstrata_kernels.arrays import F64, I64

COMMON = 0.05  # minor allele frequency
SIGNIFICANT = 5e-6
FAMILY_LEVEL = 0.05
RESAMPLES = 200


def p_values(table: pd.DataFrame, statistic: str) -> pd.DataFrame:
    """The column `p`, `p_any` or `p_het`, or for `p_pop` one column a population."""
    return table.filter(regex=rf"^{statistic}\d*$")


def common(outcome: Outcome) -> pd.DataFrame:
    return outcome["association"].query(f"frequency >= {COMMON}")


def bootstrap(measure: Callable[[I64], pd.Series], strata: Sequence[object]) -> dict[object, Estimate]:
    """`measure` takes indices of data sets, which are resampled within their strata."""
    rng, groups = np.random.default_rng(0), pd.Series(strata).groupby(list(strata)).indices.values()
    values = measure(np.arange(len(strata)))
    draws = [np.concatenate([rng.choice(group, len(group)) for group in groups]) for _ in range(RESAMPLES)]
    errors = pd.DataFrame(map(measure, draws)).std() if len(strata) > len(groups) else values * np.nan
    return {name: Estimate(value, errors[name]) for name, value in values.items()}


def _tested(table: pd.DataFrame, statistic: str) -> F64:
    p = p_values(table, statistic).to_numpy()
    return p[~np.isnan(p)]


def _inflation(p: F64) -> float:
    return chi2.isf(np.median(p), 1) / chi2.median(1) if len(p) else np.nan


def inflation(outcome: Outcome, statistic: str = "p") -> float:
    """Genomic inflation of common loci."""
    return _inflation(_tested(common(outcome), statistic))


def pooled_inflation(outcomes: list[Outcome], statistic: str) -> Estimate:
    p = [_tested(common(outcome), statistic) for outcome in outcomes]

    def measure(chosen: I64) -> pd.Series:
        return pd.Series([_inflation(np.concatenate([p[n] for n in chosen]))])

    return bootstrap(measure, [0] * len(p))[0]


def family_error(outcome: Outcome, statistic: str) -> bool:
    """Whether any locus, common or rare, passes Bonferroni's bound for the tests that were made."""
    p = _tested(outcome["association"], statistic)
    return bool((p * len(p) < FAMILY_LEVEL).any())


def significant_chromosomes(outcome: Outcome, statistic: str) -> list[str]:
    table = outcome["association"]
    return list(table.chromosome[p_values(table, statistic).min(axis=1) < SIGNIFICANT].unique())


def agreement(ours: Outcome, theirs: Outcome) -> dict[str, float]:
    """Correlations over the common loci that both test, and the slope of our effects on theirs."""

    def statistics(table: pd.DataFrame) -> pd.DataFrame:
        from_p = np.sign(table.beta) * norm.isf(table.p.clip(1e-300) / 2)
        return pd.DataFrame({"beta / se": table.beta / table.se, "z from p": from_p, "Effect": table.beta})

    both = pd.concat(
        [statistics(common(outcome)) for outcome in (ours, theirs)], axis=1, keys=[0, 1]
    ).dropna()
    slope = np.polyfit(both[1, "Effect"], both[0, "Effect"], 1)[0]
    return {**both[0].corrwith(both[1]), "Slope of effects": slope}


def signals(outcome: Outcome, probability: float) -> pd.DataFrame:
    """Indexed by the numbers that credible sets refer to."""
    sets = outcome["sets"].rename(lambda row: row + 1)
    return sets[sets.probability.astype(float) >= probability].astype({"chromosome": str})


def credible_sets(outcome: Outcome, probability: float) -> pd.DataFrame:
    """One row for each member of each signal, with the causal loci that its credible set holds."""
    chosen, causal = signals(outcome, probability), set(outcome["causal"].locus)
    rows = [
        (chosen.chromosome[signal], len(loci), loci.purity.iloc[0], causal.intersection(loci.locus))
        for (signal, _), loci in outcome["credible_sets"].groupby(["signal", "member"])
        if signal in chosen.index
    ]
    return pd.DataFrame(rows, columns=["chromosome", "loci", "purity", "held"])
