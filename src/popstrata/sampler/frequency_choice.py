"""Which prior on allele frequencies the settings name."""

import numpy as np

from popstrata.chunks import Genotypes, Panel
from popstrata.sampler.covarying import CovaryingFrequencies
from popstrata.sampler.frequencies import (
    DriftedFrequencies,
    IndependentFrequencies,
    OnePopulation,
    spectrum_pseudocounts,
)
from popstrata.sampler.learned_frequencies import CorrelatedFrequencies, LearnedFrequencies
from popstrata.sampler.parts import Ancestry, FrequencyPrior
from popstrata.settings import Settings


def frequency_prior(
    settings: Settings, everything: Genotypes, panel: Panel, ancestry: Ancestry, ambiguous: bool = False
) -> FrequencyPrior:
    """STRUCTURE's priors are sampled even at K = 1, where the spread of ln L is needed to compare K.

    So is any prior if calls are `ambiguous`.
    """
    data, given = panel.data, settings.lambda_
    if settings.frequencies == "correlated":
        return CorrelatedFrequencies(data, ancestry, settings)
    if settings.infer_lambda != "no":
        return LearnedFrequencies(data, ancestry, settings)
    if (
        settings.K == 1
        and not ambiguous
        and (settings.frequencies != "independent" or settings.method == "paper")
    ):
        return OnePopulation(data, ancestry, given or 1.0)
    if settings.frequencies == "independent":
        return IndependentFrequencies(data, ancestry, given or 1.0)
    if settings.covaries:
        return CovaryingFrequencies(everything, panel, ancestry)
    pseudocounts = np.full(data.n_alleles, given, np.float32) if given else spectrum_pseudocounts(data)
    return DriftedFrequencies(everything, panel, ancestry, pseudocounts)
