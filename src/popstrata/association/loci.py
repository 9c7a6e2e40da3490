"""Tests every locus, under the null model that suits its place in the genome."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from popstrata.association.cohort import Cohort, scopes_of
from popstrata.association.doses import batches, doses_of
from popstrata.association.leads import next_terms
from popstrata.association.null import RELATIVES, Fitted, NullModel
from popstrata.association.scores import LocusTester, Tests, calibration
from popstrata.chunks import Genotypes
from popstrata_kernels.arrays import F32, F64, I64, Bool
from popstrata_kernels.planes import Planes

_LEAST_ODDS, _MOST_LEADS, _WORTH_A_MODEL = 0.1, 12, 0.85
OWN_BASE_PAIRS = 5_000_000


class Alleles(NamedTuple):
    """Results for the rows that doses.py gives each locus."""

    row_start: I64
    tests: Tests
    frequencies: F32  # [row, 1 + population]
    sizes: F32  # [row]


def _models(
    data: Genotypes, cohort: Cohort, weights: F64, marginal: Fitted, loci: Bool, sex: bool
) -> Iterator[tuple[NullModel, Bool]]:
    """Null models, each with those of the loci that it is for.

    Among relatives, a strong locus passes for resemblance and so weakens its own test. Around such a locus
    the variances are therefore estimated with it in the model, as in a Wald test.
    """
    left, scopes = loci.copy(), scopes_of(weights)
    leads = (
        next_terms(data, cohort, weights, marginal.model, [], _LEAST_ODDS, _MOST_LEADS)[0]
        if marginal.has_relatives
        else []
    )
    for term in (term for term in leads if left[term.loci[0]]):
        spreads, overlap = (
            cohort.null(weights, [term], marginal, sex=sex).spreads,
            scopes @ scopes[term.scope],
        )
        if spreads[RELATIVES] @ overlap < _WORTH_A_MODEL * marginal.spreads[RELATIVES] @ overlap:
            region, own = slice(*cohort.genome.around(term.loci, OWN_BASE_PAIRS)), np.zeros_like(left)
            own[region], left[region] = left[region], False
            yield (
                cohort.null(weights, (), marginal._replace(spreads=spreads), sex=sex, estimate=False).model,
                own,
            )
    yield marginal.model, left


def all_models(
    data: Genotypes, cohort: Cohort, weights: F64, marginal: Fitted
) -> Iterator[tuple[NullModel, Bool]]:
    apart = cohort.genome.sex_linked & bool(len(cohort.sex) or cohort.x_blocks)
    yield from _models(data, cohort, weights, marginal, ~apart, sex=False)
    if apart.any():
        on_x = cohort.on_x()
        yield from _models(data, on_x, weights, on_x.null(weights, (), marginal, sex=True), apart, sex=True)


def batches_of(loci: Bool, n_individuals: int) -> list[tuple[int, int]]:
    runs = np.flatnonzero(np.diff(loci, prepend=False, append=False)).reshape(-1, 2).tolist()
    return [batch for start, stop in runs for batch in batches(start, stop, n_individuals)]


def scan_loci(
    data: Genotypes,
    cohort: Cohort,
    weights: F64,
    marginal: Fitted,
    row_start: I64,
    admixed: bool,
    progress: Callable[[int], None],
    models: Iterable[tuple[NullModel, Bool]] | None = None,
) -> Alleles:
    """`marginal` is the cohort's fit with no term. `progress` hears how many loci are done.

    With `models`, which are those of all_models for some whole batches, other loci need have no rows.
    """
    shape = (int(row_start[-1]), 1 + len(weights))
    tests = Tests(*np.empty((3, *shape), np.float32), *np.empty((2, shape[0]), np.float32))
    result = Alleles(row_start, tests, np.empty(shape, np.float32), np.empty(shape[0], np.float32))
    # Under admixture, a mean that is weighted by one population's shares holds the others' alleles too.
    unmixing = np.linalg.pinv(weights @ weights.T) * weights.sum(axis=1) if admixed else np.eye(len(weights))
    calibrate, done, lock = calibration(weights, marginal.model), 0, threading.Lock()

    def test(tester: LocusTester, ranges: list[tuple[int, int]], number: int, planes: Planes) -> None:
        nonlocal done
        (start, stop), doses = ranges[number], doses_of(planes, cohort.individuals, weights)
        rows = slice(row_start[start], row_start[stop])
        for column, values in zip(tests, tester.test(doses.values, doses.called), strict=True):
            column[rows] = values
        sizes = result.sizes[rows] = doses.sizes.sum(axis=1)
        with np.errstate(invalid="ignore"):
            result.frequencies[rows, 0] = np.sum(doses.frequencies * doses.sizes, axis=1) / sizes
        own = np.where(doses.sizes > 0, doses.frequencies, result.frequencies[rows, :1]) @ unmixing.T
        result.frequencies[rows, 1:] = np.where(doses.sizes > 0, own.clip(0, 1), np.nan)
        with lock:
            done += stop - start
            progress(done)

    def read(ranges: list[tuple[int, int]], number: int) -> Planes:
        return data.planes(*ranges[number])

    for null, loci in models or all_models(data, cohort, weights, marginal):
        ranges, tester = batches_of(loci, len(cohort.individuals)), LocusTester(null, weights, calibrate)
        data.each_read(len(ranges), partial(read, ranges), partial(test, tester, ranges))
    return result
