"""The loop over sweeps, with its convergence checks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from popstrata.driver.outcome import Outcome
from popstrata.driver.pacing import Pacer
from popstrata.sampler.chains import Chains
from popstrata.sampler.draws import Draws
from popstrata.summary.findings import Findings
from popstrata.summary.replicates import log_evidence
from popstrata_kernels.arrays import I64


def sample(chains: Chains, freedom: I64, summarise: Callable[[Draws], Findings], pacer: Pacer) -> Outcome:
    """Sweep until the schedule is finished. `freedom` has each ancestry locus's alleles, less one."""
    schedule, prior, findings = chains.schedule, chains.frequencies, None
    while not schedule.finished:
        chains.advance()
        findings = summarise(chains.draws()) if schedule.checks else None
        if findings and findings.settled and not (findings.laggards and schedule.doubts_lesser_modes):
            schedule.stopped = True
        elif findings and schedule.try_again():
            chains.start_over(findings.laggards)
        pacer.after(schedule.sweep, schedule.limit, schedule.finished)
    pacer.report(schedule.sweep)
    draws, kept = chains.draws(), schedule.kept
    ancestral, informative = (
        getattr(prior, name, None) for name in ("ancestral_means", "informative_shares")
    )
    return Outcome(
        draws,
        findings or summarise(draws),
        chains.ancestry.keys,
        schedule.sweep,
        schedule.burn_in,
        schedule.burn_in + schedule.thin * np.arange(1, kept + 1),
        log_evidence(draws.traces["log_likelihood"], prior.undrawn(freedom, kept)),
        partial(prior.means, kept=kept),
        ancestral and partial(ancestral, kept=kept),
        informative and partial(informative, kept=kept),
    )
