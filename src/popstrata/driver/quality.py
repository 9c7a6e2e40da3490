"""The summary of data quality: what was left out and why, and who is related."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from popstrata.formats.result_tables import Columns
from popstrata.genotypes import Samples
from popstrata.survey import Reason, Survey
from popstrata.survey.relatives import DEGREES
from popstrata_kernels.arrays import I64, Array

log = logging.getLogger("popstrata")

MUCH_MISSING = 0.1
_PAIRS_AT_ONCE = 16_384


def _degrees(survey: Survey) -> I64:
    """Each pair's place in DEGREES."""
    return np.digitize(survey.kinship, list(DEGREES.values())[:-1])


def _relatives(survey: Survey, samples: Samples) -> Iterator[Columns]:
    names = {"sample": samples.ids} | samples.family_column
    texts = {name: np.array(values, object) for name, values in names.items()}
    relations = np.array(list(DEGREES), object)[_degrees(survey)]
    for start in range(0, max(len(relations), 1), _PAIRS_AT_ONCE):
        run = slice(start, start + _PAIRS_AT_ONCE)
        who = {f"{name}{side + 1}": texts[name][survey.pairs[run, side]] for name in texts for side in (0, 1)}
        yield who | {"kinship": survey.kinship[run], "relation": relations[run], "ibs0": survey.ibs0[run]}


def tables(survey: Survey, samples: Samples, left_out: Sequence[str]) -> dict[str, Iterator[Columns]]:
    """`left_out` gives a reason for each individual, or "". Families are named where IDs repeat."""
    individuals: Columns = {
        "sample": samples.ids,
        "missing": survey.missing,
        "heterozygosity": survey.heterozygosity,
        "x_copies": np.where(survey.x_copies, survey.x_copies, np.nan),
        "left_out": left_out,
        **samples.family_column,
    }
    return {"sample_quality": iter([individuals]), "relatives": _relatives(survey, samples)}


def reason_names(survey: Survey) -> Array:
    """[locus] why it is not an ancestry locus, or "" if it is one."""
    names: Array = np.array([reason.text for reason in Reason], object)[survey.reasons]
    return names


def summary(survey: Survey) -> dict[str, Any]:
    reasons = np.bincount(survey.reasons, minlength=len(Reason)).tolist()
    pairs = np.bincount(_degrees(survey), minlength=len(DEGREES)).tolist()
    assessed = not np.isnan(survey.kinship_threshold)
    return {
        "loci": len(survey.reasons),
        "ancestry_loci": len(survey.panel),
        "left_out_of_ancestry": {reason.text: reasons[reason] for reason in Reason if reason},
        "monomorphic_loci": int(survey.monomorphic.sum()),
        "loci_with_much_missing": int(np.sum(survey.call_rate < np.float32(1 - MUCH_MISSING))),
        "individuals_with_much_missing": int(np.sum(survey.missing > np.float32(MUCH_MISSING))),
        "individuals_with_one_x": int(survey.one_x.sum()),
        "kinship_assessed": ("duplicates" if survey.duplicates_only else "relatives") if assessed else "none",
        "kinship_loci": survey.kinship_loci,
        "kinship_threshold": round(survey.kinship_threshold, 4) if assessed else None,
        "related_pairs": dict(zip(DEGREES, pairs, strict=True)),
        "related_individuals": len(np.unique(survey.pairs)),
    }


def describe(survey: Survey) -> None:
    found = summary(survey)
    reasons = ", ".join(f"{count:,} {text}" for text, count in found["left_out_of_ancestry"].items() if count)
    kinship = {
        "relatives": f"Pairs with a kinship of {survey.kinship_threshold:.3f} or more: {len(survey.pairs):,}",
        "duplicates": "These loci can show duplicates, but not relatives",
        "none": "These loci are too few to show duplicates or relatives",
    }[found["kinship_assessed"]]
    left_out = f" (left out: {reasons})" if reasons else ""
    log.info(f"Ancestry from {len(survey.panel):,} of {found['loci']:,} loci{left_out}. {kinship}.")
    if duplicates := found["related_pairs"]["duplicate"]:
        log.warning(
            f"Pairs of samples that are duplicates, twins or clones: {duplicates:,}. See relatives.tsv."
        )
