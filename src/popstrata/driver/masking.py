"""Shows a store's loci with a tenth of the calls hidden, or with only those."""

import numpy as np

from popstrata.chunks import to_mask
from popstrata.driver.stream import PlaneSource
from popstrata.genotypes import offsets
from popstrata_kernels.arrays import U64
from popstrata_kernels.planes import MISSING, Planes

FOLDS = 10


class Masked:
    """A PlaneSource. The same calls are hidden whatever the seed and K."""

    def __init__(self, source: PlaneSource, n_individuals: int, *, only_hidden: bool = False) -> None:
        self._source, self.n_loci = source, source.n_loci
        self.allele_start, self.chromosome_start = source.allele_start, source.chromosome_start
        # Loci take turns through several divisions into folds, so no two people always go together.
        rng = np.random.default_rng(0)
        folds = rng.permuted(np.tile(np.arange(n_individuals) % FOLDS, (FOLDS, 1)), axis=1)
        hidden = (folds[:, None] == np.arange(FOLDS)[:, None]).reshape(-1, n_individuals)
        self._masks: U64 = to_mask(hidden != only_hidden)
        self.plane_start = source.plane_start + 2 * np.arange(self.n_loci + 1)
        """An estimate, which only sizes the chunks."""

    def read_planes(self, start: int, stop: int) -> Planes:
        planes = self._source.read_planes(start, stop)
        loci, masks = np.arange(stop - start), self._masks[np.arange(start, stop) % len(self._masks)]
        owner = np.repeat(loci, np.diff(planes.plane_start))
        # A hidden call is missing in all its copies, which takes a plane for each digit of the ploidy.
        gap_owner, digit = np.nonzero(planes.ploidy[:, None] >> np.arange(7) & 1)
        owners = np.concatenate([gap_owner, owner])
        order = np.argsort(owners, kind="stable")
        return planes._replace(
            bits=np.concatenate([masks[gap_owner], planes.bits & ~masks[owner]])[order],
            allele=np.concatenate([np.full(len(digit), MISSING), planes.allele]).astype(np.int16)[order],
            copies=np.concatenate([1 << digit, planes.copies]).astype(np.int16)[order],
            plane_start=offsets(np.bincount(owners, minlength=len(loci))),
        )
