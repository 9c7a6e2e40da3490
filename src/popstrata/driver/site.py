"""Where a fit at one K does its computing. This is the process itself, and cluster/fits.py is the other."""

from collections.abc import Callable, Iterable, Iterator

from popstrata.driver.estimation import Estimates
from popstrata.driver.study import Study
from popstrata.sampler import label_free
from popstrata.sampler.chains import Chains
from popstrata.settings import Settings
from popstrata_kernels.arrays import F64, Array

type Save = Callable[[dict[str, Array]], None]


class Site:
    """`save` is for a site that can stop in the middle of a step, to keep the state from before it."""

    def __init__(self, study: Study, settings: Settings) -> None:
        self.study, self.settings = study, settings

    @property
    def description(self) -> str:
        return self.study.resources

    def make_chains(self, kind: Callable[..., Chains] = Chains, group: slice = slice(None)) -> Chains:
        study = self.study
        given = (study.data, study.samples.labels, self.settings, study.space, study.panel)
        return kind(*given, study.adviser, study.known, group=group)

    def chains(self, save: Save) -> Chains:
        return self.make_chains()

    def estimates(self, save: Save) -> Estimates:
        return Estimates(self.study.panel.data, self.settings)

    def run_on(self, chains: Chains, without: list[int]) -> F64:
        return label_free.run_on(chains, without)

    def each[Item, Answer](
        self, function: Callable[[Study, Item], Answer], items: Iterable[Item]
    ) -> Iterator[Answer]:
        """The function must be pure, and it and the items must pickle."""
        return (function(self.study, item) for item in items)
