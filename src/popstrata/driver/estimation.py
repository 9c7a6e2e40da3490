"""Maximum-likelihood ancestry, with its replicates taking the place of chains."""

import numpy as np

from popstrata.chunks import Genotypes
from popstrata.driver.outcome import Outcome
from popstrata.driver.pacing import Pacer
from popstrata.point import PointFit, first_guesses
from popstrata.sampler.draws import Draws
from popstrata.sampler.parts import chain_keys
from popstrata.settings import Settings
from popstrata.summary.findings import Findings, ModeFindings
from popstrata.summary.modes import align
from popstrata_kernels.arrays import F64, Array


class Estimates:
    def __init__(self, data: Genotypes, settings: Settings) -> None:
        self._data, self._settings = data, settings
        even = np.full((settings.K, data.n_individuals), 1 / settings.K)
        self._guesses = [even] * settings.chains
        self.fits: list[PointFit] = []

    def start(self) -> None:
        settings = self._settings
        guesses = first_guesses(
            self._data, settings.chains, settings.K, np.random.default_rng([settings.seed, 1])
        )
        self.fits = [PointFit(self._data, guess) for guess in guesses]

    @property
    def steps(self) -> int:
        return max((fit.steps for fit in self.fits), default=0)

    @property
    def finished(self) -> bool:
        return all(fit.finished for fit in self.fits)

    def step(self) -> None:
        for fit in self.fits:
            if not fit.finished:
                fit.step()

    def live_arrays(self) -> dict[str, Array]:
        self.fits = self.fits or [PointFit(self._data, guess) for guess in self._guesses]
        return {
            f"fit{i}/{name}": array
            for i, fit in enumerate(self.fits)
            for name, array in fit.live_arrays().items()
        }


def estimate(estimates: Estimates, settings: Settings, numbered_as: F64 | None, pacer: Pacer) -> Outcome:
    while not estimates.finished:
        estimates.step()
        pacer.after(estimates.steps, None, estimates.finished)
    pacer.report(estimates.steps)
    fits = estimates.fits
    memberships = np.array([fit.proportions for fit in fits], np.float64)
    traces = {
        "log_likelihood": np.array([[fit.log_likelihood for fit in fits]]),
        "share": memberships.mean(axis=2)[None],
    }
    draws = Draws(memberships, traces)
    alignment = align(draws, settings, numbered_as)
    rising = ["the likelihood was still rising at the last step"]
    modes = [
        ModeFindings(mode, None, [], {}, rising * (not fits[mode.chains[0]].converged))
        for mode in alignment.modes
    ]
    return Outcome(
        draws,
        Findings(alignment, modes),
        chain_keys(settings),
        estimates.steps,
        0,
        np.array([estimates.steps]),
        traces["log_likelihood"][0],
        lambda alleles: np.array([fit.frequencies[:, alleles] for fit in fits]),
    )
