"""The loop over sweeps, with its convergence checks, checkpoints and progress."""

import logging
import time
from collections.abc import Callable

from popstrata.chunks import Genotypes
from popstrata.driver.interrupts import Interrupts
from popstrata.driver.manifest import Manifest
from popstrata.driver.progress import Progress, duration
from popstrata.sampler.chains import Chains
from popstrata.summary.findings import Findings, summarise

log = logging.getLogger("popstrata")


def advance(
    chains: Chains,
    data: Genotypes,
    manifest: Manifest,
    save: Callable[[], None],
    save_every: float,
    interrupts: Interrupts,
) -> Findings:
    """Sweep until the schedule is finished, and say what the chains found."""
    settings, schedule, progress = manifest.settings, chains.schedule, Progress("sweeps")
    began = saved_at = time.monotonic()
    findings = None
    while not schedule.finished:
        chains.sweep()
        findings = summarise(data, chains.draws(), settings) if schedule.checks else None
        # Chains in a lesser mode get one more start before they are believed.
        if findings and findings.settled and not (findings.laggards and schedule.has_another_try):
            schedule.stopped = True
        elif findings and schedule.try_again():
            chains.start_over(findings.laggards)
        stop = interrupts.received
        if stop or schedule.finished or time.monotonic() - saved_at >= save_every:
            save()
            saved_at = time.monotonic()
        if stop:
            interrupts.check(f"after sweep {schedule.sweep:,}")
        progress.show(schedule.sweep, schedule.limit, at_most=settings.sweeps is None)
    log.info(f"Reached sweep {schedule.sweep:,} in {duration(time.monotonic() - began)}")
    return findings or summarise(data, chains.draws(), settings)
