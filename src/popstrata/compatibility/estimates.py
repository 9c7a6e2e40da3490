"""What STRUCTURE reports, from the result of a run on numbered individuals and loci."""

from typing import TYPE_CHECKING, Any

import numpy as np

from popstrata.compatibility.keys import Keys
from popstrata.formats.structure.results import Estimates
from popstrata.genotypes import offsets
from popstrata.result import Result
from popstrata_kernels.arrays import F64, I64

if TYPE_CHECKING:
    import pandas as pd


def _columns(table: pd.DataFrame, pattern: str = r"pop\d+") -> F64:
    return table.filter(regex=f"^{pattern}$").to_numpy(np.float64)


def _places(names: pd.Series[str], word: str) -> I64:
    return names.str.removeprefix(word).to_numpy().astype(np.int64) - 1


def estimates_of(result: Result, keys: Keys, options: dict[str, Any]) -> Estimates:
    membership, frequencies, traces = _columns(result.membership), result.frequencies, result.traces
    locations = {}
    if keys["LOCPRIOR"]:
        locations = dict(zip(map(int, result.locations.location), _columns(result.locations), strict=True))
    return Estimates(
        membership=membership,
        intervals=_intervals(result, membership, keys) if keys["ANCESTDIST"] else None,
        migrants=_migrants(result, options) if options.get("use_populations") == "known" else {},
        alleles=frequencies.allele.tolist(),
        allele_start=offsets(np.bincount(_places(frequencies.locus, "locus"), minlength=keys["NUMLOCI"])),
        frequencies=_columns(frequencies),
        ancestral_frequencies=result.ancestral_frequencies.frequency.to_numpy()
        if keys["FREQSCORR"]
        else None,
        log_likelihood=traces.log_likelihood.mean(),
        log_likelihood_variance=float(np.var(traces.log_likelihood, ddof=1)),
        log_evidence=result.summary["log_evidence"],
        parameters=_parameters(traces, keys, options),
        locations=dict(sorted(locations.items())),
    )


def _parameters(traces: pd.DataFrame, keys: Keys, options: dict[str, Any]) -> dict[str, F64]:
    all_known = keys["USEPOPINFO"] and all(options.get("reference", [False]))
    has_alpha = not keys["NOADMIX"] and keys["MAXPOPS"] > 1 and not all_known
    traced = {
        "alpha": (has_alpha, r"alpha_pop\d+"),
        "lambda": (keys["INFERLAMBDA"], r"lambda_pop\d+"),
        "Fst": (keys["FREQSCORR"], r"population_drift_pop\d+"),
        "r": (keys["LOCPRIOR"], "location_weight"),
        "nu": (keys["LOCPRIOR"] and keys["NOADMIX"], r"location_mean_pop\d+"),
    }
    return {name: _columns(traces, pattern).mean(axis=0) for name, (has, pattern) in traced.items() if has}


def _intervals(result: Result, membership: F64, keys: Keys) -> F64:
    if not keys["NOADMIX"] and keys["MAXPOPS"] > 1:
        table = result.membership_intervals
        return np.stack([_columns(table, rf"pop\d+_{end}") for end in ("low", "high")], axis=-1)
    # Every draw is 0 or 1, and so are their quantiles.
    tail = (1 - keys["ANCESTPINT"]) / 2
    return np.stack([membership > 1 - tail, membership > tail], axis=-1).astype(np.float64)


def _migrants(result: Result, options: dict[str, Any]) -> dict[int, tuple[int, F64]]:
    known = np.flatnonzero(options["reference"])
    chances = np.zeros((len(known), options["K"], options["generations"] + 1))
    if options["K"] == 1:
        chances[..., 0] = 1
    else:
        table = result.migrants
        who = np.searchsorted(known, _places(table["sample"], "sample"))
        chances[who, table.population.astype(int) - 1, table.generation] = table.probability
    return {
        n: (int(options["populations"][n]) - 1, own) for n, own in zip(known.tolist(), chances, strict=True)
    }
