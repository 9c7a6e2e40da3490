"""The options of `popstrata.run` that give the model which STRUCTURE's keys name."""

import logging
import math
from typing import Any

import numpy as np

from popstrata.compatibility.keys import LARGEST_ALPHA, Keys
from popstrata.formats.source import counted
from popstrata.formats.structure.data_file import DataFile
from popstrata_kernels.arrays import I64, Bool

log = logging.getLogger("popstrata")

MOST_KEPT = 100_000
"""Longer runs are thinned, so that their traces and checkpoints stay small."""
_FLAT, _SHARE_FLOOR = (1.0, 1e30), 1e-50


def run_options(keys: Keys, data: DataFile) -> dict[str, Any]:
    """All but the seed."""
    if keys["MAXPOPS"] > data.n_individuals:
        raise keys.refused("MAXPOPS", f"there are only {data.n_individuals} individuals. Give fewer.")
    options = {
        "K": keys["MAXPOPS"],
        "chains": 1,
        "no_labels": True,
        "ancestry_loci": "all",
        "sizes": "equal",
        "sweeps": keys["BURNIN"] + keys["NUMREPS"],
        "burn_in": keys["BURNIN"],
        "thin": math.ceil(keys["NUMREPS"] / MOST_KEPT),
        "interval": keys["ANCESTPINT"],
        "recessive": data.recessive(),
    }
    return options | _ancestry(keys) | _frequencies(keys) | _populations(keys, data)


def _learned(keys: Keys, infer: str, each: str) -> str:
    return ("each" if keys[each] else "one") if keys[infer] else "no"


def _ancestry(keys: Keys) -> dict[str, Any]:
    if keys["NOADMIX"]:
        return {"ancestry": "discrete"}
    options = {"ancestry": "admixed", "alpha_prior": _FLAT, "max_alpha": keys["ALPHAMAX"]}
    if keys["LOCPRIOR"]:  # STRUCTURE then disregards the other keys of α
        return options | {"infer_alpha": "each"}
    options |= {"share_floor": _SHARE_FLOOR}
    if not keys["UNIFPRIORALPHA"]:
        options |= {"alpha_prior": (keys["ALPHAPRIORA"], keys["ALPHAPRIORB"]), "max_alpha": LARGEST_ALPHA}
    return options | {"infer_alpha": _learned(keys, "INFERALPHA", "POPALPHAS"), "alpha": keys["ALPHA"]}


def _frequencies(keys: Keys) -> dict[str, Any]:
    return {
        "frequencies": "correlated" if keys["FREQSCORR"] else "independent",
        "drift_prior": (keys["FPRIORMEAN"], keys["FPRIORSD"]),
        "one_drift": bool(keys["FREQSCORR"] and keys["ONEFST"]),
        "lambda_": keys["LAMBDA"],
        "infer_lambda": _learned(keys, "INFERLAMBDA", "POPSPECIFICLAMBDA"),
    }


def _names(numbers: I64, kept: Bool) -> list[str]:
    names: list[str] = np.where(kept, numbers.astype(str), "").tolist()
    return names


def _populations(keys: Keys, data: DataFile) -> dict[str, Any]:
    options: dict[str, Any] = {}
    flagged = everyone = np.ones(data.n_individuals, np.bool_)
    if keys["POPFLAG"] and (keys["USEPOPINFO"] or keys["PFROMPOPFLAGONLY"]):
        flagged = data.numbers("POPFLAG", 0, 1) == 1
    if keys["USEPOPINFO"] or (keys["STARTATPOPINFO"] and keys["POPDATA"] and not keys["LOCPRIOR"]):
        given = data.numbers("POPDATA")
        fits = (given >= 1) & (given <= keys["MAXPOPS"])
        if strays := int(np.sum(flagged & ~fits)):
            who = counted(strays, "individual")
            log.warning(f"POPDATA is not from 1 to K = {keys['MAXPOPS']} for {who}, and is not used there.")
        if fits.any():
            options |= {"populations": _names(given, fits), "start": "populations"}
        flagged = flagged & fits if keys["USEPOPINFO"] else flagged
    if keys["USEPOPINFO"] and flagged.any():
        options |= {"use_populations": "known", "reference": flagged.tolist()}
        options |= {"migration": keys["MIGRPRIOR"], "generations": keys["GENSBACK"]}
    elif keys["USEPOPINFO"]:
        log.warning("USEPOPINFO has no effect: no individual has both POPFLAG and a population from 1 to K.")
    if keys["PFROMPOPFLAGONLY"]:
        if not flagged.any():
            raise keys.refused("PFROMPOPFLAGONLY", "no individual can give frequencies. Give some POPFLAG 1.")
        options |= {"frequencies_from": "reference", "reference": flagged.tolist()}
    if keys["LOCPRIOR"]:
        locations = data.numbers("POPDATA" if keys["LOCISPOP"] else "LOCDATA", 0)
        options |= {"use_populations": "locations", "populations": _names(locations, everyone)}
        options |= {"max_location_weight": keys["MAXLOCPRIOR"]}
    return options
