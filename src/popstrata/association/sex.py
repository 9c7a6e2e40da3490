"""Sex as a covariate. Without it, a trait of one sex shows at every locus of X."""

import numpy as np
from scipy.special import expit

from popstrata.association.doses import doses_of
from popstrata.chunks import Genotypes
from popstrata_kernels.arrays import F64, I8, I64

_MOST_LOCI, _ERROR_RATE, _LEAST_SPREAD = 200, 0.01, 0.05


def single_x_chances(data: Genotypes, x_loci: I64, x_copies: I8, individuals: I64) -> F64:
    """[row, individual]: one row if the chance of having one X varies, or else none.

    Where the survey could not tell, that chance is all that the X genotypes have to say about sex.
    """
    copies = x_copies[individuals]
    log_odds, everyone = np.zeros(len(individuals)), np.ones((1, len(individuals)))
    for locus in x_loci[:: 1 + len(x_loci) // _MOST_LOCI].tolist() if not copies.all() else ():
        planes = data.planes(locus, locus + 1)
        doses = doses_of(planes, individuals, everyone)
        shares = doses.values / planes.ploidy[0] + doses.frequencies
        # A homozygote is 1 / frequency times as likely with one X, and a heterozygote is an error.
        likelihoods = np.where(
            shares > 0.5, 1 / doses.frequencies.clip(1e-3), 1 / (1 - doses.frequencies).clip(1e-3)
        )
        likelihoods[np.abs(shares - 0.5) < 0.3] = _ERROR_RATE
        log_odds += doses.called[-1] * np.log(likelihoods[-1])
    chances = np.where(copies, copies == 1, expit(log_odds))
    return chances[None][: int(chances.std() > _LEAST_SPREAD)]
