"""What is known about the individuals and loci beforehand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from popstrata.settings import Settings
from popstrata_kernels.arrays import I16, I64, Bool


@dataclass(frozen=True)
class Known:
    groups: Sequence[str]  # "" for none
    reference: Bool  # whose group is their population
    hidden: I16 | None = None  # [ancestry locus] see Recessives

    @classmethod
    def of(cls, groups: Sequence[str], reference: Sequence[int] = (), hidden: I16 | None = None) -> Known:
        """Unless the reference is listed, it is everyone who has a group."""
        return cls(groups, np.array(reference if len(reference) else list(map(bool, groups)), bool), hidden)

    def _homes(self, settings: Settings) -> list[str]:
        everyone = settings.use_populations != "known"
        return [name * bool(own or everyone) for name, own in zip(self.groups, self.reference, strict=True)]

    def count(self, settings: Settings) -> int:
        """How many groups stand for populations."""
        return len(set(self._homes(settings)) - {""})

    def homes(self, settings: Settings) -> I64:
        """Each individual's population, or -1. Groups are numbered as they appear, unless named 1 to K."""
        groups = self._homes(settings)
        names, numbers = list(dict.fromkeys(filter(None, groups))), [str(k + 1) for k in range(settings.K)]
        number = {name: k for k, name in enumerate(numbers if set(names) <= set(numbers) else names)}
        return np.array([number.get(name, -1) for name in groups], np.int64)

    def locations(self) -> tuple[list[str], I64]:
        """Their names, and each individual's. Those with no group share one."""
        number = {name: i for i, name in enumerate(dict.fromkeys(self.groups))}
        return list(number), np.array([number[name] for name in self.groups], np.int64)
