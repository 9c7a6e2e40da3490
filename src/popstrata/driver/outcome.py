"""What a fit leaves for the tables, whether it was sampled or maximised."""

from collections.abc import Callable
from dataclasses import dataclass

from popstrata.sampler.draws import Draws
from popstrata.summary.findings import Findings
from popstrata_kernels.arrays import F64, I64, U64, Array


@dataclass(frozen=True)
class Outcome:
    draws: Draws
    findings: Findings
    keys: U64  # [chain]
    sweeps: int
    burn_in: int
    kept: I64  # the sweeps that the traces are of
    log_evidence: F64  # [chain]
    frequencies: Callable[[I64], Array]
    """[chain, population, allele], for slots among the ancestry loci's alleles."""
    ancestral: Callable[[I64], Array] | None = None
    """[chain, allele]"""
    informative: Callable[[list[int]], F64] | None = None
    """Each locus's probability of differing between populations, in some chains."""
