"""How well a model that is fitted without a tenth of the calls predicts them."""

import math
from dataclasses import replace

import numpy as np

from popstrata.chunks import Block, Genotypes, copies_of
from popstrata.driver.estimation import Estimates
from popstrata.genotypes import UNLABELLED
from popstrata.sampler.chains import Chains
from popstrata.sampler.known import Known
from popstrata.sampler.sets import SetSpace
from popstrata.settings import Settings
from popstrata_kernels.admixture import add_log_likelihoods
from popstrata_kernels.arrays import F64, Array
from popstrata_kernels.copies import by_tile

_CHAINS, _SWEEPS, _BURN_IN = 2, 140, 80
# Maximum likelihood gives an allele that it has not seen no chance at all.
_UNSEEN = 1e-4


def _fitted(shown: Genotypes, settings: Settings, known: Known) -> tuple[F64, Array]:
    """Memberships [population, individual] and frequencies [population, allele]."""
    if settings.method == "point":
        estimates = Estimates(shown, replace(settings, chains=1))
        estimates.start()
        while not estimates.finished:
            estimates.step()
        fit = estimates.fits[0]
        return fit.proportions, fit.frequencies.clip(_UNSEEN, 1 - _UNSEEN)
    brief = replace(settings, chains=_CHAINS, sweeps=_SWEEPS, burn_in=_BURN_IN, thin=1)
    labels = np.full(shown.n_individuals, UNLABELLED, np.int8)
    chains = Chains(
        shown, labels, brief, SetSpace(shown.chromosome_start, 1, 0), known=replace(known, hidden=None)
    )
    chains.start()
    while not chains.schedule.finished:
        chains.advance()
    draws = chains.draws()
    best = draws.traces["log_likelihood"].mean(axis=0).argmax()
    return draws.membership[best], chains.frequencies.means(np.arange(shown.n_alleles), chains.schedule.kept)[
        best
    ]


def held_out_fit(shown: Genotypes, hidden: Genotypes, settings: Settings, known: Known) -> dict[str, float]:
    """The mean log probability of a hidden allele copy, and its standard error over individuals."""
    membership, frequencies = _fitted(shown, settings, known)
    proportions, count = by_tile(membership[None].astype(np.float32)), hidden.n_individuals
    totals = np.zeros((hidden.n_threads, 2, 1, proportions.size // settings.K))

    def visit(block: Block, thread: int) -> None:
        own = frequencies[None, :, block.first_allele :][..., : block.chunk.locus.size].astype(
            np.float32, order="C"
        )
        # With every frequency a half, the log-likelihood counts the copies.
        for values, sums in zip((own, np.full_like(own, 0.5)), totals[thread], strict=True):
            add_log_likelihoods(copies_of(block, count), proportions, values, sums)

    hidden.each_chunk(visit, cost=20)
    logs, halves = totals.sum(axis=0)[:, 0, :count]
    copies = np.rint(halves / math.log(0.5))
    if not copies.any():
        return {"fit": math.nan, "error": math.nan}
    mean = logs.sum() / copies.sum()
    return {"fit": float(mean), "error": float(np.linalg.norm(logs - mean * copies) / copies.sum())}
