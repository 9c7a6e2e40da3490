"""Gathers what a run's tests and signals are adjusted for."""

import logging

import numpy as np

from popstrata.association import structure
from popstrata.association.cohort import Cohort, Genome
from popstrata.association.null import Block
from popstrata.association.sex import single_x_chances
from popstrata.driver.streams import Streams
from popstrata.formats.source import counted
from popstrata.genotypes import CASE, UNLABELLED
from popstrata.settings import Settings
from popstrata.store import Store
from popstrata.survey import Kind, Survey, families
from popstrata_kernels.arrays import F64, I8, I64

log = logging.getLogger("popstrata")


def find_groups(streams: Streams, survey: Survey, labels: I8, settings: Settings) -> tuple[F64, list[I64]]:
    """The real components, and the groups whose relationships are needed, over the labelled individuals."""
    labelled = labels != UNLABELLED
    count, place = int(labelled.sum()), np.cumsum(labelled) - 1
    if settings.correction == "none" or not count:
        return np.zeros((0, count)), []
    components = structure.real_components(streams.opened, survey.unlinked, len(labels))
    family_of = -np.arange(1, len(labels) + 1)
    related = [
        family[labelled[family]] for family in families(survey, len(labels), structure.largest_block(count))
    ]
    related = [family for family in related if len(family) > 1]
    # K clusters account for K - 1 components. Where it is affordable, everything else goes into one block.
    if count <= structure.LARGEST_BLOCK and (related or len(components) >= settings.K):
        groups = [np.arange(count)]
    else:
        groups = structure.gather_families([place[family] for family in related])
        for number, family in enumerate(related):
            family_of[family] = number
        inside = np.equal(*family_of[survey.pairs.T])
        components = structure.beyond_families(components, survey.pairs[inside], survey.kinship[inside])
    # Together they have a variance of 1.
    return components[:, labelled] * np.sqrt(len(labels) / max(np.sum(components**2), 1e-9)), groups


def make_cohort(
    store: Store,
    streams: Streams,
    survey: Survey,
    labels: I8,
    covariates: F64,
    settings: Settings,
    components: F64,
    groups: list[I64],
) -> Cohort:
    individuals, corrects = np.flatnonzero(labels != UNLABELLED), settings.correction != "none"
    kinds = np.repeat(survey.chromosome_kinds, np.diff(store.chromosome_start))
    x_loci = np.flatnonzero(kinds == Kind.X)

    def relationships(loci: I64) -> list[Block]:
        count = min(len(loci), structure.MOST_RELATIONSHIP_LOCI)
        if not groups or not count:
            return []
        with streams.opened(loci[np.arange(count) * len(loci) // count], keep=False) as data:
            whole = len(groups[0]) == len(individuals)
            return structure.relationship_blocks(
                data, individuals, groups, components[: 0 if whole else None]
            )

    # Thinned loci alone would leave the others less well corrected.
    blocks, x_blocks = relationships(np.arange(store.n_loci)), relationships(x_loci)
    structure.temper(x_blocks, blocks, len(x_loci))
    with streams.opened(keep=False) as data:
        sex = single_x_chances(data, x_loci, survey.x_copies, individuals)[: int(corrects)]
    centred = covariates[individuals] - covariates[individuals].mean(axis=0)
    cohort = Cohort(
        individuals,
        (labels[individuals] == CASE).astype(np.float64),
        (centred / centred.std(axis=0)).T,
        sex,
        components,
        blocks,
        x_blocks,
        corrects and bool(survey.call_rate.min() < 1),
        Genome(store.chromosome_start, store.positions(), np.isin(kinds, (Kind.X, Kind.Y))),
    )
    parts = {
        counted(len(cohort.covariates), "covariate column"): len(cohort.covariates),
        counted(len(components), "principal component"): len(components),
        f"relationships among {sum(map(len, groups)):,} individuals": len(groups),
        "sex, as the X genotypes show it": len(sex),
    }
    if cohort.adjusts:
        log.info(
            f"Adjusting for the populations and for {'; '.join(text for text, used in parts.items() if used)}"
        )
    return cohort
