"""What a survey finds."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from popstrata_kernels.arrays import F32, I8, I32, I64, Bool


class Reason(IntEnum):
    """Why a locus is not in the panel."""

    KEPT = 0
    NOT_AUTOSOMAL = 1
    LINKED = 2
    NO_CALLS = 3
    MOSTLY_MISSING = 4
    NOT_NEEDED = 5

    @property
    def text(self) -> str:
        return ("", "not autosomal", "linked to a kept locus", "no calls", "mostly missing", "not needed")[
            self
        ]


@dataclass(frozen=True, eq=False)
class Survey:
    """Loci are in the store's order. An individual's figures are of the autosomes, if there are any."""

    panel: I64  # the ancestry loci, rising
    reasons: I8  # [locus] a Reason
    call_rate: F32  # [locus]
    monomorphic: Bool  # [locus]
    chromosome_kinds: I8  # [chromosome] a Kind
    missing: F32  # [individual] the share of loci with no call
    heterozygosity: F32  # [individual] the share of calls, or NaN if there are none
    x_copies: I8  # [individual] 1 or 2, or 0 where the genotypes do not tell
    pairs: I32  # [pair, 2] the earlier individual first, and the closest pair first
    kinship: F32  # [pair]
    ibs0: F32  # [pair] the share of loci with no allele in common
    kinship_threshold: float  # NaN if the loci are too few even to tell duplicates
    kinship_loci: int
    duplicates_only: bool

    @property
    def unlinked(self) -> I64:
        """The loci that could be in the panel."""
        return np.flatnonzero(np.isin(self.reasons, (Reason.KEPT, Reason.NOT_NEEDED)))

    def with_panel(self, panel: I64) -> Survey:
        """For some of those."""
        reasons = self.reasons.copy()
        reasons[self.unlinked], reasons[panel] = Reason.NOT_NEEDED, Reason.KEPT
        return replace(self, panel=panel, reasons=reasons)

    @property
    def one_x(self) -> Bool:
        single: Bool = self.x_copies == 1
        return single
