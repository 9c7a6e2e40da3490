"""Settles K, the model of ancestry and its prior before sampling, and keeps the evidence in the manifest."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from popstrata import choice
from popstrata.candidates import AUTO
from popstrata.choice import Chooser, KChoice, sufficiency
from popstrata.choice.sufficiency import Sufficiency
from popstrata.driver.budget import lists_copies
from popstrata.driver.manifest import Manifest
from popstrata.driver.streams import Streams
from popstrata.formats.result_tables import Columns
from popstrata.survey import Survey
from popstrata_kernels.arrays import I64

log = logging.getLogger("popstrata")

_WORTH_NAMING = 0.05


def _most(manifest: Manifest) -> int:
    """The largest K to weigh, or 0 if K is settled."""
    candidates, settings = manifest.candidates, manifest.settings
    settled = "K" in manifest.choice or len(candidates.values) == 1 or len(settings.expected_set_size) > 1
    if settled or (candidates.K == AUTO and settings.numbered_by_groups):
        return 0
    return min(max(candidates.values or [candidates.max_K]), len(manifest.labels))


def _largest(manifest: Manifest) -> int:
    return max([manifest.settings.K, *manifest.candidates.values])


def _prior_is_open(manifest: Manifest) -> bool:
    settings = manifest.settings
    left_to_us = settings.frequencies == AUTO and settings.lambda_ is None and settings.method != "point"
    return left_to_us and settings.ancestry == "admixed" and _largest(manifest) > 1


def is_open(manifest: Manifest) -> bool:
    return bool(_most(manifest)) or manifest.settings.ancestry == AUTO or _prior_is_open(manifest)


def working_bytes(manifest: Manifest, n_loci: int) -> int:
    settings, count = manifest.settings, len(manifest.labels)
    if is_open(manifest):
        return choice.working_bytes(count, n_loci, _most(manifest) or settings.K)
    return sufficiency.working_bytes(count, n_loci, settings.K) * (settings.ancestry_loci == "enough")


def decide(streams: Callable[[int], Streams], survey: Survey, manifest: Manifest) -> Survey:
    """Make the open choices. The survey comes back with the ancestry loci that they call for.

    `streams` leaves so many bytes to work in.
    """
    # The fits of a grid can be compared only on the same loci. What is enough for frequencies that everyone
    # informs is not enough for those of a few reference individuals.
    cuts = manifest.settings.ancestry_loci == "enough" and not (
        manifest.candidates.is_grid or manifest.in_grid or manifest.settings.frequencies_from == "reference"
    )

    @cache
    def for_k(K: int) -> Sufficiency:
        opened = streams(sufficiency.working_bytes(len(manifest.labels), len(survey.unlinked), K)).opened
        return Sufficiency(opened, survey.unlinked, K, 1 - survey.missing)

    if is_open(manifest):
        fewer = cuts and not _most(manifest)
        loci = for_k(manifest.settings.K).enough(sufficiency.TO_CHOOSE) if fewer else survey.unlinked
        _choose(streams(working_bytes(manifest, len(loci))), survey, loci, manifest)
    if not cuts:
        return survey
    ratio = sufficiency.ADMIXED if lists_copies(manifest.settings) else sufficiency.DISCRETE
    return survey.with_panel(for_k(manifest.settings.K).enough(ratio))


def _choose(streams: Streams, survey: Survey, loci: I64, manifest: Manifest) -> None:
    most = _most(manifest)
    with streams.opened(loci) as data:
        chooser = Chooser(
            data,
            np.array(manifest.labels, np.int8),
            survey.pairs.astype(np.int64),
            most or manifest.settings.K,
        )
        if most:
            _decide_k(chooser.k(), manifest)
        if manifest.settings.ancestry == AUTO:
            found = chooser.ancestry(manifest.settings.K)
            manifest.choice["ancestry"] = {name: _plain(value) for name, value in found._asdict().items()}
            manifest.settings = replace(
                manifest.settings, ancestry="admixed" if found.admixed else "discrete"
            )
        if _prior_is_open(manifest):
            drift = chooser.drift(_largest(manifest))
            manifest.choice["frequencies"] = {name: _plain(value) for name, value in drift._asdict().items()}
            manifest.settings = replace(
                manifest.settings, frequencies="covarying" if drift.everywhere else "drifted"
            )
        if (most or _largest(manifest) > 1) and chooser.regional:
            manifest.choice["regional_axis"] = True


def _plain(value: Any) -> Any:
    """JSON has no NaN, and more digits would only show the processor."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list):
        return list(map(_plain, value))
    return (float(f"{value:.6g}") if math.isfinite(value) else None) if isinstance(value, float) else value


def _decide_k(found: KChoice, manifest: Manifest) -> None:
    columns = {"probability": found.probabilities, **found.evidence}
    manifest.choice |= {
        "K": {name: _plain(values) for name, values in columns.items()},
        "more": bool(found.wants_more),
    }
    K = min(
        manifest.candidates.values or [found.K], key=lambda K: (abs(K - found.K), -found.probabilities[K - 1])
    )
    manifest.settings = replace(manifest.settings, K=K)


def evidence_columns(evidence: dict[str, Any], values: list[int]) -> Columns:
    """For these values of K."""
    return {
        name: np.array(column, float)[np.array(values) - 1] for name, column in evidence.get("K", {}).items()
    }


def describe(manifest: Manifest) -> None:
    evidence, settings = manifest.choice, manifest.settings
    if "K" in evidence:
        chances = dict(enumerate(evidence["K"]["probability"], start=1))
        others = [
            f"{K} has {chance:.2f}"
            for K, chance in chances.items()
            if K != settings.K and chance >= _WORTH_NAMING
        ]
        log.info(
            f"Chose K = {settings.K}, with probability {chances[settings.K]:.2f}"
            + "".join(f"; {text}" for text in others)
        )
        if evidence["more"]:
            remedy = "a wider -K" if manifest.candidates.is_grid else "a larger --max-K"
            log.warning(
                f"The genotypes show more structure than {len(chances)} populations hold. Try {remedy}."
            )
    if "regional_axis" in evidence and ("K" in evidence or ("ancestry" in evidence and settings.K > 1)):
        remedy = "-K and --ancestry" if "K" in evidence else "--ancestry"
        log.info(
            "One stretch of loci divides the individuals as an inversion would, and was not counted. "
            f"If those loci are ancestry markers, give {remedy}."
        )
    if "ancestry" in evidence and settings.K > 1:
        why = (
            "individuals lie between the populations"
            if settings.ancestry == "admixed"
            else "no admixture shows"
        )
        log.info(f"Chose {settings.ancestry} ancestry: {why}")
    if "frequencies" in evidence and settings.frequencies == "drifted":
        shown = evidence["frequencies"]["drifted_share"] is not None
        why = "few loci carry the ancestry" if shown else "no drift across the genome shows"
        log.info(f"Chose the drifted prior of frequencies: {why}")
