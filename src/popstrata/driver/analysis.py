"""What follows the sampling of a labelled run: credible sets, and the tests of every locus."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from popstrata.association.cohort import Cohort
from popstrata.association.doses import row_starts
from popstrata.association.loci import Alleles, scan_loci
from popstrata.association.null import Fitted
from popstrata.driver.progress import Progress
from popstrata.driver.study import Study
from popstrata.sampler import label_free
from popstrata.sampler.bayes_disease import BayesDisease
from popstrata.sampler.chains import Chains
from popstrata.sampler.disease_prior import uncertainty
from popstrata.summary.findings import Findings
from popstrata.summary.fine_mapping import BELIEVED, FineMapper
from popstrata_kernels.arrays import F64


@dataclass(frozen=True)
class Analysis:
    """Of the best mode."""

    cohort: Cohort
    memberships: F64  # [population, individual] without the labels
    uncertainty: float  # of those
    marginal: Fitted
    alleles: Alleles


def believed_loci(findings: Findings) -> list[int]:
    likely = [
        signal for found in findings.modes for signal in found.signals if signal.probability >= BELIEVED
    ]
    return sorted({locus for signal in likely for locus in signal.loci})


def analyse(
    study: Study,
    chains: Chains | None,
    findings: Findings,
    admixed: bool,
    run_on: Callable[[Chains, list[int]], F64] = label_free.run_on,
    scan: Callable[..., Alleles] = scan_loci,
) -> tuple[Findings, Analysis | None]:
    """The findings come back with their signals refined. The two long steps may be done in other ways."""
    data, cohort, modes = study.data, study.cohort, list(findings.modes)
    memberships = [found.mode.membership for found in modes]
    disease = chains.disease if chains else None  # running on without labels drops it
    if cohort and chains:
        by_chain = run_on(chains, believed_loci(findings))
        memberships = [
            label_free.pooled(by_chain[found.mode.chains], found.mode.membership) for found in modes
        ]
    study.release()
    if cohort is None:
        return findings, None
    if isinstance(disease, BayesDisease) and disease.prior is not None:
        for rank, (found, own) in enumerate(zip(findings.modes, memberships, strict=True)):
            assert found.records
            mapper = FineMapper(
                data, cohort, cohort.weights(own), found.records, disease.prior, disease.n_slots
            )
            modes[rank] = replace(found, signals=mapper.refine(found.signals))
    weights, progress = cohort.weights(memberships[0]), Progress("loci tested")
    marginal, row_start = cohort.null(weights), row_starts(study.store.allele_start)
    alleles = scan(
        data, cohort, weights, marginal, row_start, admixed, lambda done: progress.show(done, data.n_loci)
    )
    doubt = (
        chains.model.uncertainty() if chains and admixed else uncertainty(memberships[0][None]) * bool(chains)
    )
    return replace(findings, modes=modes), Analysis(cohort, memberships[0], doubt, marginal, alleles)
