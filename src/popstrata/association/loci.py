"""Tests every locus, under the null model that suits its place in the genome."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from popstrata.association.cohort import Cohort, scopes_of
from popstrata.association.doses import batches, doses_of
from popstrata.association.leads import next_terms
from popstrata.association.null import RELATIVES, Fitted
from popstrata.association.scores import LocusTester, Tests, calibration
from popstrata.chunks import Genotypes
from popstrata_kernels.arrays import F32, F64, I64

_LEAST_ODDS, _MOST_LEADS, _WORTH_A_MODEL = 0.1, 12, 0.85
_OWN_BASE_PAIRS = 5_000_000
_BATCHES_A_THREAD = 8


class Region(NamedTuple):
    start: int
    stop: int
    spreads: F64


class Background(NamedTuple):
    fitted: Fitted
    regions: list[Region]  # that have variances of their own


class Alleles(NamedTuple):
    """Results for the rows that doses.py gives each locus."""

    row_start: I64
    tests: Tests
    frequencies: F32  # [row, 1 + population]
    sizes: F32  # [row]


def fit_background(data: Genotypes, cohort: Cohort, weights: F64) -> Background:
    """Among relatives, a strong locus passes for resemblance and so weakens its own test.

    Around such a locus the variances are therefore estimated with it in the model, as in a Wald test.
    """
    marginal, regions = cohort.null(weights), list[Region]()
    if marginal.has_relatives:
        scopes = scopes_of(weights)
        for term in next_terms(data, cohort, weights, marginal.model, [], _LEAST_ODDS, _MOST_LEADS)[0]:
            if not any(region.start <= term.loci[0] < region.stop for region in regions):
                spreads = cohort.null(weights, [term], marginal).spreads
                overlap = scopes @ scopes[term.scope]
                if spreads[RELATIVES] @ overlap < _WORTH_A_MODEL * marginal.spreads[RELATIVES] @ overlap:
                    regions.append(Region(*cohort.genome.around(term.loci, _OWN_BASE_PAIRS), spreads))
    return Background(marginal, regions)


def _stretches(cohort: Cohort, regions: list[Region]) -> dict[tuple[bool, int], list[tuple[int, int]]]:
    """Ranges of loci, by whether they need sex and by their region, or -1."""
    needs_sex = cohort.genome.sex_linked & bool(len(cohort.sex))
    cuts = {0, len(needs_sex), *(np.flatnonzero(np.diff(needs_sex)) + 1).tolist()}
    stretches: dict[tuple[bool, int], list[tuple[int, int]]] = {}
    for start, stop in pairwise(sorted(cuts.union(*(region[:2] for region in regions)))):
        own = next((i for i, region in enumerate(regions) if region.start <= start < region.stop), -1)
        stretches.setdefault((bool(needs_sex[start]), own), []).extend(
            batches(start, stop, len(cohort.individuals))
        )
    return stretches


def scan_loci(
    data: Genotypes,
    cohort: Cohort,
    weights: F64,
    background: Background,
    row_start: I64,
    progress: Callable[[int], None],
) -> Alleles:
    """`progress` hears how many loci are done."""
    shape = (int(row_start[-1]), 1 + len(weights))
    tests = Tests(*np.empty((3, *shape), np.float32), *np.empty((2, shape[0]), np.float32))
    result = Alleles(row_start, tests, np.empty(shape, np.float32), np.empty(shape[0], np.float32))
    calibrate, done = calibration(weights, cohort.cases), 0

    def test(tester: LocusTester, ranges: list[tuple[int, int]], first: int, last: int) -> None:
        for start, stop in ranges[first:last]:
            doses = doses_of(data.planes(start, stop), cohort.individuals, weights)
            rows = slice(row_start[start], row_start[stop])
            for column, values in zip(tests, tester.test(doses.values, doses.called), strict=True):
                column[rows] = values
            sizes = result.sizes[rows] = doses.sizes.sum(axis=1)
            with np.errstate(invalid="ignore"):
                result.frequencies[rows, 0] = np.sum(doses.frequencies * doses.sizes, axis=1) / sizes
            result.frequencies[rows, 1:] = np.where(doses.sizes > 0, doses.frequencies, np.nan)

    for (sex, region), ranges in _stretches(cohort, background.regions).items():
        fitted = background.fitted
        if region >= 0:
            fitted = fitted._replace(spreads=background.regions[region].spreads)
        if sex or region >= 0:
            fitted = cohort.null(weights, (), fitted, sex=sex, estimate=False)
        tester, step = LocusTester(fitted.model, weights, calibrate), _BATCHES_A_THREAD * data.n_threads
        for some in (ranges[i : i + step] for i in range(0, len(ranges), step)):
            data.split(len(some), partial(test, tester, some), seconds_each=2e-3)
            done += sum(stop - start for start, stop in some)
            progress(done)
    return result
