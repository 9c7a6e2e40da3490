"""Maximum-likelihood admixture proportions and allele frequencies."""

from popstrata.point.fit import PointFit, bytes_needed, rough_fit
from popstrata.point.guesses import first_guesses

__all__ = ["PointFit", "bytes_needed", "first_guesses", "rough_fit"]
