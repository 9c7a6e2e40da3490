"""Allele frequencies that covary between populations.

A locus is a series of splits: its first allele against the others, its second against those after it, and so
on. A split has the slot of the first allele after it, so a SNP has one. The later alleles' share is
10 x³ - 15 x⁴ + 6 x⁵, and in x a beta distribution is nearly normal, as a gamma is in its cube root.
The differences between the populations' values have one covariance matrix, times the split's own variance.
Beyond 0 or 1 an allele is lost (Nicholson et al. 2002).

The populations' mean share is uniform whatever their differences. Otherwise the spectrum of the loci, which
no prior fits, would speak about the covariance.
"""

from typing import Any, NamedTuple

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I8, I32, I64, U32, U64, Bool
from popstrata_kernels.bits import index
from popstrata_kernels.counts import Chunk
from popstrata_kernels.frequencies import Visit, add_to_sums, genotype_log_likelihood
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine
from popstrata_kernels.random import open_stream, uniforms

LOST = 1e-7
"""The frequency of a lost allele."""
# Proposals are a little narrower than the target, since their tails are far heavier.
_NARROWING, _TO_THE_MEAN = 0.85, 0.25
_PRIOR_IF_UNSEEN, _PRIOR_IF_SEEN = 0.5, 0.03


class Covarying(NamedTuple):
    values: F32  # [chain, population, allele slot]
    variances: F32  # [allele slot]
    bands: I8  # [allele slot] splits of about one frequency, or -1 for a slot that is no split
    scales: F64  # [chain, band] of their variances
    precisions: F64  # [chain, population, population] whose rows sum to 0
    excluded: Bool  # [locus] left out of the model


class _Splits(NamedTuple):
    values: F64  # [population, split]
    later: F64  # [population, split] copies of the alleles after it
    earlier: F64  # [population, split] copies of the one before it
    variances: F64  # [split]


@inlined
def _share(value: Any) -> Any:
    inside = min(max(value, 0.0), 1.0)
    return min(max(inside * inside * inside * (10 + inside * (6 * inside - 15)), LOST), 1 - LOST)


@inlined
def _pace(value: Any) -> Any:
    """How fast a share grows with its value. Their sum is the factor that makes the mean share uniform."""
    return 30 * max(value * (1 - value), 0.0) ** 2


@inlined
def _value(share: Any) -> Any:
    """Nearly that of a share up to a half, by a series and one step of Newton's method."""
    root = np.float64(maths.exp(maths.log(np.float32(share / 10)) / np.float32(3)))
    guess = root * (1 + root * (0.5 + root * (0.55 + 5.3 * root * root)))
    return guess + (share - _share(guess)) / _pace(guess)


@inlined
def _log_likelihood_ratio(new: Any, old: Any, later: Any, earlier: Any) -> Any:
    new, old = _share(new), _share(old)
    return later * maths.log(new / old) + earlier * maths.log((1 - new) / (1 - old))


@inlined
def _heavy_draw(uniform: Any) -> Any:
    """Student's t with 2 degrees of freedom, which needs only a square root."""
    return (2.0 * uniform - 1) / np.sqrt(max(2.0 * uniform * (1.0 - uniform), 1e-12))


@inlined
def _heavy_density(value: Any, centre: Any, scale: Any) -> Any:
    base = 2 * scale * scale + (value - centre) * (value - centre)
    return scale * scale / (base * np.sqrt(base))


@subroutine
def _move_population(splits: _Splits, k: int, means: F64, paces: F64, precision: float, noise: F32) -> None:
    """An independent proposal, from a mixture of the prior given the others and a fit to the posterior."""
    values = splits.values[k]
    for i in range(values.size):
        # Seen from the end whose allele is the rarer.
        flip = splits.later[k, i] > splits.earlier[k, i]
        rare, common = (
            min(splits.later[k, i], splits.earlier[k, i]),
            max(splits.later[k, i], splits.earlier[k, i]),
        )
        old, mean = (1 - values[i], 1 - means[i]) if flip else (values[i], means[i])
        variance, copies = splits.variances[i] / precision, rare + common + 2 * _TO_THE_MEAN
        share = (rare + _TO_THE_MEAN) / copies
        peak = _value(share)
        # The likelihood is taken as a power of the value times a normal curve, with the same peak and width.
        information = copies * _pace(peak) ** 2 / (share * (1 - share))
        curvature, slope, seen = (
            1 / variance + information / 2,
            mean / variance,
            information * peak * peak / 2,
        )
        root = np.sqrt(slope * slope + 4 * curvature * seen)
        centre = (slope + root) / (2 * curvature) if slope > 0 else 2 * seen / (root - slope)
        scale, wide = (
            _NARROWING * centre / np.sqrt(curvature * centre * centre + seen),
            _NARROWING * np.sqrt(variance),
        )
        chance = _PRIOR_IF_SEEN if rare > 0 else _PRIOR_IF_UNSEEN
        step = _heavy_draw(noise[0, i])
        new = mean + wide * step if noise[1, i] < chance else centre + scale * step
        forth = chance * _heavy_density(new, mean, wide) + (1 - chance) * _heavy_density(new, centre, scale)
        back = chance * _heavy_density(old, mean, wide) + (1 - chance) * _heavy_density(old, centre, scale)
        gain = _log_likelihood_ratio(new, old, rare, common)
        gain -= (new - old) * (new + old - 2 * mean) / (2 * variance)
        before, after = paces[i] + _pace(old), paces[i] + _pace(new)
        taken = (after > 0) & (maths.log(noise[2, i] * (forth * before) / (back * after)) < gain)
        values[i] = (1 - new if flip else new) if taken else values[i]


@allocating
def _move_levels(splits: _Splits, noise: F32) -> None:
    """Shift all populations together, which leaves their differences alone."""
    n_populations, n_splits = splits.values.shape
    steps, gains, before, after = (
        np.ones(n_splits),
        np.zeros(n_splits),
        np.zeros(n_splits),
        np.zeros(n_splits),
    )
    for k in range(n_populations):
        for i in range(n_splits):
            steps[i] += splits.later[k, i] + splits.earlier[k, i]
    for i in range(n_splits):
        steps[i] = 0.45 * _heavy_draw(noise[0, i]) / np.sqrt(steps[i])
    for k in range(n_populations):
        for i in range(n_splits):
            old, new = splits.values[k, i], splits.values[k, i] + steps[i]
            gains[i] += _log_likelihood_ratio(new, old, splits.later[k, i], splits.earlier[k, i])
            before[i] += _pace(old)
            after[i] += _pace(new)
    for i in range(n_splits):
        steps[i] *= (after[i] > 0) & (maths.log(noise[1, i] * before[i] / after[i]) < gains[i])
    for k in range(n_populations):
        for i in range(n_splits):
            splits.values[k, i] += steps[i]


@allocating
def _update(stream: U64, splits: _Splits, precisions: F64) -> None:
    n_populations, n_splits = splits.values.shape
    # Rows that are unpacked from one array would be typed as strided, and no loop over them is vectorised.
    means, paces, own_paces = np.empty(n_splits), np.empty(n_splits), np.empty((n_populations, n_splits))
    for k in range(n_populations):
        for i in range(n_splits):
            own_paces[k, i] = _pace(splits.values[k, i])
    for k in range(n_populations):
        means[:], paces[:] = 0, 0
        for j in range(n_populations):
            pull = -precisions[k, j] / precisions[k, k]
            for i in range(n_splits * (j != k)):
                means[i] += pull * splits.values[j, i]
                paces[i] += own_paces[j, i]
        _move_population(
            splits, k, means, paces, precisions[k, k], uniforms(stream, 3 * n_splits).reshape(3, n_splits)
        )
        for i in range(n_splits):
            own_paces[k, i] = _pace(splits.values[k, i])
    _move_levels(splits, uniforms(stream, 2 * n_splits).reshape(2, n_splits))


@allocating
def _scatter(splits: _Splits, band_start: I64, scatter: F64) -> None:
    """Set scatter[band, population, population] to the products of differences from the first."""
    scaled = np.empty_like(splits.values)
    for k in range(scaled.shape[0]):
        for i in range(scaled.shape[1]):
            scaled[k, i] = (splits.values[k, i] - splits.values[0, i]) / np.sqrt(splits.variances[i])
        for band in range(scatter.shape[0]):
            own = slice(band_start[band], band_start[band + 1])
            for j in range(k + 1):
                scatter[band, j, k] = scatter[band, k, j] = maths.dot(scaled[j, own], scaled[k, own])


@subroutine
def _fill_frequencies(
    chunk: Chunk, values: F32, excluded: Bool, counts: I32, frequencies: F32, logs: F32
) -> None:
    starts = chunk.allele_start
    for locus in range(starts.size - 1):
        rest = 1.0
        for allele in range(starts[locus], starts[locus + 1]):
            later = rest * _share(values[index(allele + 1)]) if allele + 1 < starts[locus + 1] else 0.0
            frequencies[index(allele)], rest = max(rest - later, 1e-20), later
    for allele in range(frequencies.size):
        logs[allele] = maths.log(frequencies[allele])
    for locus in range(starts.size - 1):
        if excluded[locus]:
            total = counts[starts[locus] : starts[locus + 1]].sum() + (starts[locus + 1] - starts[locus]) / 2
            for allele in range(starts[locus], starts[locus + 1]):
                frequencies[allele] = (counts[allele] + 0.5) / total


@allocating
def _by_band(locus: I32, bands: I8, excluded: Bool, n_bands: int) -> tuple[U32, I64]:
    """The slots of the splits in the model, sorted by band, and where each band starts."""
    starts = np.zeros(n_bands + 2, np.int64)
    for allele in range(locus.size):
        if bands[allele] >= 0 and not excluded[index(locus[allele])]:
            starts[index(bands[allele] + 2)] += 1
    for band in range(n_bands + 1):
        starts[band + 1] += starts[band]
    slots = np.empty(starts[-1], np.uint32)
    for allele in range(locus.size):
        if bands[allele] >= 0 and not excluded[index(locus[allele])]:
            slots[index(starts[index(bands[allele] + 1)])] = allele
            starts[index(bands[allele] + 1)] += 1
    return slots, starts[:-1]


@kernel
def draw_covarying(
    chunk: Chunk,
    counts: I32,
    visit: Visit,
    model: Covarying,
    frequency_sums: F64,
    scatter: F64,
    log_likelihood: F64,
) -> F32:
    """Update a chunk's splits, and return log frequencies [chain, population, allele].

    An excluded locus keeps its values, which should be alike. Each population's own counts go into its sums.
    """
    n_chains, n_populations, _ = counts.shape
    excluded, bands = model.excluded[visit.first_locus :], model.bands[visit.first_allele :]
    slots, band_start = _by_band(chunk.locus, bands, excluded, model.scales.shape[1])
    n_alleles, n_splits = chunk.locus.size, slots.size
    work, from_here = np.empty((3, n_populations, n_splits)), np.empty(n_alleles, np.int64)
    splits = _Splits(work[0], work[1], work[2], np.empty(n_splits))
    result, own = (
        np.empty((n_chains, n_populations, n_alleles), np.float32),
        np.empty((n_populations, n_alleles), np.float32),
    )
    for chain in range(n_chains):
        for k in range(n_populations):
            values, later = model.values[chain, k, visit.first_allele :], 0
            for allele in range(n_alleles - 1, -1, -1):
                later += counts[chain, k, index(allele)]
                from_here[index(allele)] = later
                later = 0 if chunk.implied[index(allele)] else later
            for i in range(n_splits):
                splits.values[k, i], splits.later[k, i] = values[slots[i]], from_here[slots[i]]
                splits.earlier[k, i] = counts[chain, k, index(slots[i] - 1)]
        for i in range(n_splits):
            splits.variances[i] = (
                model.variances[visit.first_allele + slots[i]] * model.scales[chain, bands[slots[i]]]
            )
        stream = open_stream(visit.keys[chain], visit.sweep, visit.chunk)
        _update(stream, splits, model.precisions[chain])
        _scatter(splits, band_start, scatter[chain])
        for k in range(n_populations):
            values = model.values[chain, k, visit.first_allele :]
            for i in range(n_splits):
                values[slots[i]] = splits.values[k, i]
            _fill_frequencies(chunk, values, excluded, counts[chain, k], own[k], result[chain, k])
        log_likelihood[chain] = genotype_log_likelihood(result[chain], counts[chain])
        if visit.keep:
            add_to_sums(own, frequency_sums[chain], visit.first_allele)
    return result
