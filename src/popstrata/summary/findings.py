"""Everything that the draws say so far, and whether it can be trusted."""

import math
from dataclasses import dataclass, replace

import numpy as np

from popstrata.chunks import Genotypes
from popstrata.sampler.draws import Draws
from popstrata.settings import Settings
from popstrata.summary import diagnostics
from popstrata.summary.modes import Alignment, Mode, align
from popstrata.summary.signals import LEAST_PROBABILITY, Records, Signal, find_signals, records_of
from popstrata_kernels.arrays import F64

MOST_R_HAT, LEAST_EFFECTIVE_SIZE, MOST_PROBABILITY_ERROR = 1.05, 100, 0.05
_INDIVIDUALS_WATCHED = 1000


@dataclass(frozen=True)
class Mixing:
    r_hat: float
    effective_size: float


@dataclass(frozen=True)
class ModeFindings:
    mode: Mode
    records: Records | None  # None without labels
    signals: list[Signal]
    mixing: dict[str, Mixing]
    problems: list[str]

    @property
    def listed(self) -> list[Signal]:
        """Without those that fine mapping has made improbable."""
        return [own for own in self.signals if own.probability >= LEAST_PROBABILITY or not own.credible_sets]


@dataclass(frozen=True)
class Findings:
    alignment: Alignment
    modes: list[ModeFindings]  # best first
    costly: bool = False  # whether sweeps take too long to be spent on the lesser modes

    @property
    def settled(self) -> bool:
        """Whether more sweeps would change little, even if the chains are in different modes."""
        return not any(mode.problems for mode in self.modes[: 1 if self.costly else None])

    @property
    def laggards(self) -> list[int]:
        return sorted(chain for found in self.modes[1:] for chain in found.mode.chains)

    @property
    def problems(self) -> list[str]:
        split = [f"the chains are in {len(self.modes)} different modes"] if len(self.modes) > 1 else []
        return split + self.modes[0].problems


def summarise(data: Genotypes, draws: Draws, settings: Settings, numbered_as: F64 | None = None) -> Findings:
    alignment = align(draws, settings, numbered_as)
    modes = [_summarise_mode(data, draws, settings, alignment, mode) for mode in alignment.modes]
    return Findings(alignment, modes, costly=settings.ancestry == "admixed")


def _summarise_mode(
    data: Genotypes, draws: Draws, settings: Settings, alignment: Alignment, mode: Mode
) -> ModeFindings:
    records = records_of(draws, alignment, mode) if "signals" in draws.traces else None
    signals = find_signals(data, records, settings.K, settings.method == "paper") if records else []
    traces = {"log_likelihood": draws.traces["log_likelihood"]}
    if records:
        traces["label_log_likelihood"] = draws.traces["label_log_likelihood"]
    if settings.K > 1 and "proportions" not in draws.details:
        shares = alignment.renumber("share", draws.traces["share"])
        traces |= {f"share_pop{k + 1}": shares[..., k] for k in range(settings.K)}
    if len(traces["log_likelihood"]) < diagnostics.FEWEST_DRAWS:
        return ModeFindings(mode, records, signals, {}, ["too few sweeps were kept to tell"])
    # Rounded, so that noise far below any meaning is not ranked.
    rounded = {name: np.round(trace[:, mode.chains], 3) for name, trace in traces.items()}
    mixing = {
        name: Mixing(diagnostics.r_hat(trace), diagnostics.effective_size(trace))
        for name, trace in rounded.items()
    }
    if "proportions" in draws.details:
        some = slice(None, None, -(-mode.membership.shape[1] // _INDIVIDUALS_WATCHED))
        for k in range(settings.K):
            own = [
                draws.details["proportions"][chain, alignment.orders[chain, k], :, some]
                for chain in mode.chains
            ]
            mixing[f"membership_pop{k + 1}"] = Mixing(*diagnostics.joint_mixing(np.stack(own, axis=1)))
    errors = [_probability_error(records, signal) for signal in signals if records]
    signals = [replace(signal, error=error) for signal, error in zip(signals, errors, strict=True)]
    return ModeFindings(
        mode, records, signals, mixing, _problems(mixing, errors, len(mode.chains) / settings.chains)
    )


def _probability_error(records: Records, signal: Signal) -> float:
    """The Monte Carlo standard error of a signal's probability."""
    present = np.zeros(records.shape)
    present.flat[records.draw[signal.members]] = 1
    return float(present.std() / math.sqrt(diagnostics.effective_size(present)))


def _problems(mixing: dict[str, Mixing], errors: list[float], share_of_chains: float) -> list[str]:
    problems = []
    name = max(mixing, key=lambda name: mixing[name].r_hat)
    if mixing[name].r_hat > MOST_R_HAT:
        problems.append(f"R-hat of {name} is {mixing[name].r_hat:.2f}, above {MOST_R_HAT}")
    name, least = (
        min(mixing, key=lambda name: mixing[name].effective_size),
        LEAST_EFFECTIVE_SIZE * share_of_chains,
    )
    if mixing[name].effective_size < least:
        problems.append(
            f"the effective sample size of {name} is {mixing[name].effective_size:.0f}, below {least:.0f}"
        )
    if max(errors, default=0) > MOST_PROBABILITY_ERROR:
        problems.append(
            f"a signal's probability has a Monte Carlo error of {max(errors):.2f}, "
            f"above {MOST_PROBABILITY_ERROR}"
        )
    return problems
