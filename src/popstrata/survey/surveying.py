"""Runs the survey's steps in turn."""

import numpy as np

from popstrata.chunks import Genotypes
from popstrata.survey.chromosomes import Kind, chromosome_kinds
from popstrata.survey.record import Reason, Survey
from popstrata.survey.relatives import find_relatives
from popstrata.survey.tallies import LocusCounts, x_copies
from popstrata.survey.thinning import linked
from popstrata_kernels.arrays import I8, I32, Bool


def _reasons(called: I32, eligible: Bool) -> I8:
    """At least one locus is kept."""
    if not called.any():
        return np.zeros(len(called), np.int8)
    # Against the usual locus, so that data in which most calls are missing keep their loci.
    sparse = 2 * called < np.median(called[eligible & (called > 0)])
    reasons = [Reason.NOT_AUTOSOMAL, Reason.NO_CALLS, Reason.MOSTLY_MISSING]
    return np.select([~eligible, called == 0, sparse], reasons).astype(np.int8)


def survey(
    data: Genotypes, chromosome_names: list[str], *, thin: bool = True, autosomes: int | None = None
) -> Survey:
    """Without `thin` the panel is every locus, and all else is the same."""
    sizes = np.diff(data.chromosome_start)
    kinds = chromosome_kinds(chromosome_names, sizes, autosomes)
    eligible, on_x = np.repeat(kinds == Kind.AUTOSOME, sizes), np.repeat(kinds == Kind.X, sizes)
    counts = LocusCounts(data.n_loci)
    autosomal, x, rest = (
        counts.tally(data, np.flatnonzero(part)) for part in (eligible, on_x, ~(eligible | on_x))
    )
    called, heterozygous = autosomal.called, autosomal.heterozygous
    if not called.any():
        eligible[:] = True
        called, heterozygous = x.called + rest.called, x.heterozygous + rest.heterozygous

    reasons = _reasons(counts.called, eligible)
    variable = np.flatnonzero((reasons == Reason.KEPT) & ~counts.monomorphic)
    reasons[variable[linked(data, counts, variable)]] = Reason.LINKED
    relatives = find_relatives(data, counts, np.flatnonzero(reasons == Reason.KEPT))
    if not thin:
        reasons[:] = Reason.KEPT
    return Survey(
        panel=np.flatnonzero(reasons == Reason.KEPT),
        reasons=reasons,
        call_rate=(counts.called / data.n_individuals).astype(np.float32),
        monomorphic=counts.monomorphic,
        chromosome_kinds=kinds,
        missing=(1 - called / eligible.sum()).astype(np.float32),
        heterozygosity=(heterozygous / np.where(called, called, np.nan)).astype(np.float32),
        x_copies=x_copies(x, autosomal),
        **relatives._asdict(),
    )
