"""What is known about the individuals and loci beforehand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from popstrata_kernels.arrays import I16, I64, Bool


@dataclass(frozen=True)
class Known:
    groups: Sequence[str]  # "" for none
    reference: Bool  # whose group is their population
    hidden: I16 | None = None  # [ancestry locus] see Recessives

    @classmethod
    def of(cls, groups: Sequence[str], reference: Sequence[int] = (), hidden: I16 | None = None) -> "Known":
        """Unless the reference is listed, it is everyone who has a group."""
        return cls(groups, np.array(reference if len(reference) else list(map(bool, groups)), bool), hidden)

    def homes(self, n_populations: int, *, only_reference: bool = False) -> I64:
        """Each individual's population, or -1. Groups named 1 to K keep their numbers."""
        groups = [
            name * (not only_reference or bool(own))
            for name, own in zip(self.groups, self.reference, strict=True)
        ]
        names, numbers = list(dict.fromkeys(filter(None, groups))), [str(k + 1) for k in range(n_populations)]
        number = {name: k for k, name in enumerate(numbers if set(names) <= set(numbers) else names)}
        return np.array([number.get(name, -1) for name in groups], np.int64)

    def locations(self) -> tuple[list[str], I64]:
        """Their names, and each individual's. Those with no group share one."""
        number = {name: i for i, name in enumerate(dict.fromkeys(self.groups))}
        return list(number), np.array([number[name] for name in self.groups], np.int64)
