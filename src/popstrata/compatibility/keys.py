"""The value of each of STRUCTURE's keys in a run: from a flag, a parameter file, or its default."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from popstrata.errors import InputError
from popstrata.formats.structure.mainparams import LAYOUT_DEFAULTS, Defined, read_defined, stated_layout
from popstrata.settings import MOST_POPULATIONS

log = logging.getLogger("popstrata")

LARGEST_ALPHA = 1e6
_OFF = (
    *("NOADMIX", "LINKAGE", "USEPOPINFO", "PFROMPOPFLAGONLY", "LOCPRIOR", "LOCISPOP", "STARTATPOPINFO"),
    *("ONEFST", "POPALPHAS", "INFERLAMBDA", "POPSPECIFICLAMBDA", "ANCESTDIST", "PRINTQHAT", "INTERMEDSAVE"),
)
_ON = ("FREQSCORR", "INFERALPHA", "UNIFPRIORALPHA", "UPDATELOCPRIOR", "RANDOMIZE")
# The default, the least, the most, and a switch without which the value is not used. The defaults are those
# in STRUCTURE's program, which are not all those in the parameter files that come with it.
_NUMBERS: dict[str, tuple[float, float, float, str]] = {
    **dict.fromkeys(_OFF, (0, 0, math.inf, "")),
    **dict.fromkeys(_ON, (1, 0, math.inf, "")),
    "MAXPOPS": (0, 1, MOST_POPULATIONS, ""),
    "BURNIN": (10_000, 0, math.inf, ""),
    "NUMREPS": (20_000, 2, math.inf, ""),
    "SEED": (-1, -math.inf, math.inf, "fixed seed"),
    "LAMBDA": (1.0, 1e-3, 1e6, ""),
    "FPRIORMEAN": (0.1, 1e-6, 0.999, "FREQSCORR"),
    "FPRIORSD": (0.1, 1e-6, 1e6, "FREQSCORR"),
    "ALPHA": (1.0, 1e-6, LARGEST_ALPHA, "admixture"),
    "ALPHAMAX": (10.0, 1e-6, LARGEST_ALPHA, "admixture"),
    "ALPHAPRIORA": (1.0, 1e-6, 1e6, "gamma prior"),
    "ALPHAPRIORB": (2.0, 1e-6, 1e6, "gamma prior"),
    "GENSBACK": (2, 0, 20, "USEPOPINFO"),
    "MIGRPRIOR": (0.05, 0, 1, "USEPOPINFO"),
    "MAXLOCPRIOR": (20.0, 1e-6, 1e6, "LOCPRIOR"),
    "ANCESTPINT": (0.9, 0.01, 0.999, "ANCESTDIST"),
}
_OPPOSITES = {"NOADMIX": "admixture", "UNIFPRIORALPHA": "gamma prior", "RANDOMIZE": "fixed seed"}
IGNORED = frozenset(
    [
        *("ADMBURNIN", "ALPHAPROPSD", "METROFREQ", "LOCPRIORINIT", "LOCPRIORSTEP", "NUMBOXES", "COMPUTEPROB"),
        *("UPDATEFREQ", "ECHODATA", "REPORTHITRATE", "PRINTLIKES", "PRINTKLD", "PRINTNET", "PRINTLAMBDA"),
        *("PRINTQSUM", "PHASED", "MARKOVPHASE", "SITEBYSITE", "LOG10RMIN", "LOG10RMAX", "LOG10RSTART"),
        *("LOG10RPROPSD", "INDIVIDUALR", "NOQS", "POSTERIOR", "PICTUREFILE", "NUMSIMSTATS", "EMERROR"),
        *("POOLFREQ", "LOCUSXONLY", "PHENOTYPECOL", "MISSINGPHENO"),
    ]
)
"""These tune STRUCTURE's sampler or its screen, or belong to the linkage model or to STRAT."""
_FLAGS = {"MAXPOPS": "K", "NUMLOCI": "L", "NUMINDS": "N", "INFILE": "i", "OUTFILE": "o", "SEED": "D"}


class Keys:
    def __init__(self, mainparams: Path, extraparams: Path, flags: Mapping[str, object]) -> None:
        """`flags` holds values by key, and None where there is no flag."""
        defined = read_defined(mainparams, extraparams)
        stated_keys = defined.keys() & LAYOUT_DEFAULTS.keys()
        for key, value in flags.items():
            if value is not None:
                defined[key] = Defined(key, str(value), f"-{_FLAGS[key]}")
            elif key in defined:
                defined[key] = defined[key]._replace(other_remedy=f" Or give -{_FLAGS[key]}.")
        if flags["SEED"] is not None:
            defined["RANDOMIZE"] = Defined("RANDOMIZE", "0", "-D")
        self._defined = defined
        self.layout = stated_layout(mainparams, defined if stated_keys else {})
        self.values: dict[str, Any] = {
            "INFILE": self._path("INFILE"),
            "OUTFILE": self._path("OUTFILE") or "output",
        }
        self.values |= self.layout.values
        used = {""}
        for key, (default, least, most, switch) in _NUMBERS.items():
            self.values[key] = default
            if key in defined and switch in used:
                read = defined[key].whole if isinstance(default, int) else defined[key].number
                self.values[key] = read(least, most)
            used.add(key if self.values[key] else _OPPOSITES.get(key, ""))
        self._unused = {key for key, (*_, switch) in _NUMBERS.items() if switch not in used}
        for key in ("INFILE", "NUMINDS", "NUMLOCI", "MAXPOPS"):
            if not self.values[key]:
                raise InputError(f"{key} is not set. Define it in {mainparams}, or give -{_FLAGS[key]}.")
        self._check_supported()
        for key in defined:
            if key not in self.values and key not in IGNORED:
                log.warning("%s: STRUCTURE has no key %s, so it is ignored.", defined[key].place, key)

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def in_use(self) -> dict[str, Any]:
        return {key: value for key, value in self.values.items() if key not in self._unused}

    def _path(self, key: str) -> str:
        return self._defined[key].text.strip('"') if key in self._defined else ""

    def refused(self, key: str, reason: str) -> InputError:
        """For a key that is defined."""
        found = self._defined[key]
        return InputError(f"{found.place}: {key} is {self[key]}, but {reason}")

    def _check_supported(self) -> None:
        on = {key for key, value in self.values.items() if value}
        has_locations = "POPDATA" in on if "LOCISPOP" in on else "LOCDATA" in on
        if "LINKAGE" in on:
            raise self.refused(
                "LINKAGE", "popstrata has no linkage model. Set it to 0 for the admixture model."
            )
        if "LOCPRIOR" in on and "UPDATELOCPRIOR" not in on:
            raise self.refused("UPDATELOCPRIOR", "popstrata cannot hold r still. Set it to 1.")
        if {"INFERLAMBDA", "POPSPECIFICLAMBDA", "FREQSCORR"} <= on:
            raise self.refused(
                "POPSPECIFICLAMBDA", "correlated frequencies have one λ. Set it or FREQSCORR to 0."
            )
        if {"LOCPRIOR", "USEPOPINFO"} <= on:
            raise self.refused("LOCPRIOR", "so is USEPOPINFO, which is another model. Set one of them to 0.")
        if "USEPOPINFO" in on and self["PLOIDY"] > 2:
            raise self.refused(
                "USEPOPINFO", "migrants are modelled only for a PLOIDY of 1 or 2. Set it to 0."
            )
        if "LOCPRIOR" in on and not has_locations:
            remedy = "Set LOCISPOP and POPDATA to 1, or LOCISPOP to 0 and LOCDATA to 1."
            raise self.refused("LOCPRIOR", f"there are no locations. {remedy}")
        for key, column in (("USEPOPINFO", "POPDATA"), ("PFROMPOPFLAGONLY", "POPFLAG")):
            if key in on and column not in on:
                raise self.refused(key, f"{column} is 0. Add that column to the data, or set {key} to 0.")
        if "INTERMEDSAVE" in on:
            log.warning("INTERMEDSAVE is ignored. If this run is stopped, the same command continues it.")
