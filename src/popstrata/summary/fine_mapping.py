"""Credible sets, and each signal's evidence under the full mixed model.

A chain visits few of a signal's many proxies, and takes its offset as known. So each signal is weighed again
here, given the other signals: every locus in linkage with it is put in its place, in the patterns and
scopes that the chains used, with covariates and random effects fitted again each time.
"""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from popstrata.association.cohort import Cohort, Term, scopes_of
from popstrata.association.doses import batches, doses_of, rows_at_once
from popstrata.association.missingness import balance
from popstrata.association.null import FIXED_SD, NullModel
from popstrata.association.refit import refit
from popstrata.chunks import Genotypes
from popstrata.sampler.advice import as_term, pattern_columns
from popstrata.sampler.sets import codes_of
from popstrata.summary.signals import CredibleSet, Records, Signal, by_evidence
from popstrata_kernels.arrays import F64, I32, I64, Array
from popstrata_kernels.signals import KINDS, MAX_CELLS, SignalPrior, log_prior

COVERAGE = 0.95
BELIEVED, _SLACK = 0.5, 5.0
_BASE_PAIRS, _LEAST_CORRELATION, _MOST_PROXIES = 1_000_000, 0.3, 1000
_MOST_FORMS, _RAREST_FORM = 3, 0.05
_HOPELESS_NATS, _HOPELESS_SHARE = 7.0, 0.25
_MOST_OVERSTATED, _MOST_FOR_PURITY = 1.1, 100


class _Form(NamedTuple):
    """A way in which the chains held a signal."""

    scope: int
    kind: int
    records: I64


def _shape(records: Records, signal: Signal) -> tuple[list[int], list[_Form]]:
    """The loci to vary, and their commonest forms. A single locus can be rarer than a pair yet mean more."""
    loci, chosen = signal.loci, signal.exact
    single = signal.members[(records.loci[signal.members] >= 0).sum(axis=1) == 1]
    if len(loci) == 1 or 2 * len(single) > len(signal.members):
        loci, chosen = [int(np.bincount(records.loci[single, 0]).argmax())], single
    scopes, kinds = records.scope[chosen], records.kind[chosen]
    common = Counter(zip(scopes.tolist(), kinds.tolist(), strict=True)).most_common(_MOST_FORMS)
    return loci, [
        _Form(scope, kind, chosen[(scopes == scope) & (kinds == kind)])
        for (scope, kind), count in common
        if count >= _RAREST_FORM * common[0][1]
    ]


class FineMapper:
    def __init__(
        self,
        data: Genotypes,
        cohort: Cohort,
        weights: F64,
        records: Records,
        prior: SignalPrior,
        n_slots: int,
    ) -> None:
        self._data, self._cohort, self._weights, self._records = data, cohort, weights, records
        self._prior, self._n_slots, self._scopes = prior, n_slots, scopes_of(weights)
        self._balance = balance(cohort, weights, data.n_individuals) if cohort.incomplete else None

    def _row(self, loci: list[int], form: _Form) -> I32:
        return np.array([len(loci), form.scope, form.kind, *loci], np.int32)

    def _log_prior_odds(self, loci: list[int], form: _Form) -> float:
        return log_prior(self._prior, self._row(loci, form)) + math.log(self._n_slots)

    def _term(self, signal: Signal) -> Term:
        """With the mean effects of its commonest form."""
        records = self._records
        loci, (form, *_) = _shape(records, signal)
        exact = form.records[records.loci[form.records, 0] == loci[0]]
        places = records.first_effect[exact if exact.size else form.records, None] + np.arange(MAX_CELLS)
        effects = records.effects.take(places, mode="clip").mean(axis=0)
        return as_term(
            self._data,
            self._cohort,
            self._weights,
            self._balance,
            self._row(loci, form),
            effects,
            self._log_prior_odds(loci, form),
        )

    def refine(self, signals: list[Signal]) -> list[Signal]:
        """The same signals, by falling evidence. Some may now be too improbable to list."""
        terms, refined = [self._term(signal) for signal in signals], signals
        believed, fitted = [signal.probability >= BELIEVED for signal in signals], None
        # A signal that falls is no longer a condition for the others, so they are weighed once more.
        for _ in range(2 if signals else 0):
            given = [i for i, yes in enumerate(believed) if yes]
            fitted = self._cohort.null(
                self._weights, [terms[i] for i in given], fitted, sex=True, slack=_SLACK
            )
            refined = []
            for i, signal in enumerate(signals):
                others = [terms[j] for j in given if j != i]
                cohort, own = self._cohort, fitted
                if cohort.x_blocks and cohort.genome.sex_linked[signal.loci[0]]:
                    cohort = cohort.on_x()
                    own = cohort.null(self._weights, [terms[j] for j in given], own, sex=True, slack=_SLACK)
                if i in given:
                    own = cohort.null(self._weights, others, own, sex=True, estimate=False, slack=_SLACK)
                refined.append(self._weigh(signal, own.model, self._overstatement(own.model, terms[i])))
            believed = [signal.probability >= BELIEVED for signal in refined]
            if all(believed[i] for i in given):
                break
        return by_evidence(refined)

    def _overstatement(self, null: NullModel, term: Term) -> float:
        """How many times more information the chains had about an effect, by taking the offset as known."""
        if not self._cohort.adjusts:
            return 1.0
        plain = NullModel(
            null.individuals,
            null.cases,
            null.predictor,
            FIXED_SD * self._scopes,
            [],
        )
        known, estimated = (
            float(model.project(term.column[None])[0] @ term.column) for model in (plain, null)
        )
        return max((known + 1) / (estimated + 1), 1.0)

    def _units(self, start: int, stop: int, scope: int) -> tuple[Array, I64]:
        """Rows of doses whose products are correlations within populations, and each row's locus."""
        doses = doses_of(self._data.planes(start, stop), self._cohort.individuals, self._weights)
        values = doses.values * np.sqrt(self._scopes[scope], dtype=np.float32)
        values /= np.linalg.norm(values, axis=1, keepdims=True).clip(1e-3)
        return values, np.repeat(np.arange(start, stop), np.diff(doses.row_start))

    def _proxies(self, locus: int, scope: int) -> I64:
        """The locus itself, and then the others by falling correlation."""
        low, high = self._cohort.genome.around([locus], _BASE_PAIRS)
        own, closeness = self._units(locus, locus + 1, scope)[0], np.zeros(high - low)
        for start, stop in batches(low, high, len(self._cohort.individuals)):
            values, loci = self._units(start, stop, scope)
            np.maximum.at(closeness, loci - low, np.abs(values @ own.T).max(axis=1))
        closeness[locus - low] = 2
        order = np.argsort(-closeness, kind="stable")[:_MOST_PROXIES]
        result: I64 = low + order[closeness[order] >= _LEAST_CORRELATION]
        return result

    def _evidence(self, null: NullModel, others: list[int], proxies: I64, form: _Form) -> F64:
        """The log Bayes factor of the set with each proxy added. Only those that could matter are fitted."""
        kind, scope = KINDS[form.kind], self._scopes[form.scope]
        result, best_rough, step = np.full(len(proxies), -np.inf), 0.0, max(rows_at_once(len(scope)) // 16, 1)
        for start in range(0, len(proxies), step):
            some = proxies[start : start + step].tolist()
            codes, fixed = codes_of(self._data, others + some, self._balance), list(range(len(others)))
            each = [
                pattern_columns(codes, [*fixed, len(others) + i], form.kind, self._cohort, scope)
                for i in range(len(some))
            ]
            each = [own[own.any(axis=1)] for own in each]
            rough = np.array(
                [
                    np.sum((own @ null.residuals) ** 2 / (own**2 @ null.variances + kind.sd**-2)) / 2
                    for own in each
                ]
            )
            best_rough = max(best_rough, rough.max())
            hopeful = rough >= (1 - _HOPELESS_SHARE) * best_rough - _HOPELESS_NATS
            hopeful[0] |= not start
            for count in {len(own) for own in each} - {0}:
                if chosen := [i for i, own in enumerate(each) if hopeful[i] and len(own) == count]:
                    fits = refit(null, np.array([each[i] for i in chosen]), kind.mean, kind.sd)
                    result[start + np.array(chosen)] = fits.log_bayes_factor
        return result

    def _credible_set(self, proxies: I64, chances: F64, scope: int) -> CredibleSet:
        order = np.argsort(-chances, kind="stable")
        last = order[np.searchsorted(np.cumsum(chances[order])[:-1], COVERAGE)]
        # Loci that the data cannot tell apart are all in or all out.
        inside = order[chances[order] >= chances[last] * (1 - 1e-3)]
        sampled = proxies[inside[np.unique(np.linspace(0, len(inside) - 1, _MOST_FOR_PURITY).astype(int))]]
        units = [self._units(locus, locus + 1, scope)[0] for locus in sampled.tolist()]
        starts = np.cumsum([0, *map(len, units)])[:-1]
        closeness = np.abs(np.vstack(units) @ np.vstack(units).T)
        closeness = np.maximum.reduceat(np.maximum.reduceat(closeness, starts, axis=0), starts, axis=1)
        np.fill_diagonal(closeness, 1)
        return CredibleSet(proxies[inside], chances[inside], round(float(closeness.min()), 4))

    def _weigh(self, signal: Signal, null: NullModel, overstatement: float) -> Signal:
        loci, forms = _shape(self._records, signal)
        priors = np.array([[self._log_prior_odds(loci, form)] for form in forms])
        shares = np.array([[len(form.records) / len(signal.members)] for form in forms])
        corrected, credible, tables = overstatement > _MOST_OVERSTATED, [], []
        for locus in loci:
            others = [other for other in loci if other != locus]
            proxies = self._proxies(locus, forms[0].scope)
            proxies, log_odds = proxies[~np.isin(proxies, others)], priors
            if corrected or len(proxies) > 1:
                log_odds = (priors + [self._evidence(null, others, proxies, form) for form in forms]).clip(
                    -1e9
                )
            # The chains can judge between forms only where there is no proxy that they might have missed.
            chances = softmax(log_odds) if len(proxies) > 1 else shares / shares.sum()
            credible.append(self._credible_set(proxies, chances.sum(axis=0), forms[0].scope))
            tables.append((proxies, chances))

        probability = signal.probability
        if corrected:
            total = logsumexp(log_odds if len(loci) == 1 else log_odds[:, 0])
            probability = round(float(expit(total - math.log(shares.sum()))), 3)
        covered = probability * float(shares.sum())
        signal = replace(
            signal,
            probability=probability,
            set_probability=round(signal.set_probability * probability / signal.probability, 3),
            gain=signal.gain / overstatement,
            credible_sets=credible,
            overstatement=overstatement,
            weight=probability / signal.probability,
            replaced=np.concatenate([form.records for form in forms]),
            spread=[
                (form.scope, proxies, covered * own)
                for proxies, chances in tables
                for form, own in zip(forms, chances, strict=True)
            ],
        )
        return (
            self._led_by_best(signal, *tables[0], covered) if len(loci) == 1 and len(proxies) > 1 else signal
        )

    def _led_by_best(self, signal: Signal, proxies: I64, chances: F64, covered: float) -> Signal:
        """Name the most probable single locus, among those whose effects the chains have sampled."""
        rows = self._records.loci[signal.members]
        single = (rows >= 0).sum(axis=1) == 1
        probabilities = covered * chances.sum(axis=0) * np.isin(proxies, rows[single, 0])
        best = int(probabilities.round(6).argmax())
        if len(signal.loci) > 1 and signal.set_probability > probabilities[best]:
            return signal
        exact = signal.members[single & (rows[:, 0] == proxies[best])]
        uncounted = len(np.setdiff1d(exact, signal.replaced)) * signal.weight / self._records.n_draws
        probability = min(round(float(probabilities[best]) + uncounted, 3), signal.probability)
        return replace(signal, loci=[int(proxies[best])], exact=exact, set_probability=probability)
