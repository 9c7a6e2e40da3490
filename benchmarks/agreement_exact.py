"""Where STRUCTURE and popstrata disagree on α or r, integrates for the answer without any sampler.

python -m benchmarks.agreement_exact FOLDER

Each integral is conditional on STRUCTURE's own estimates of the rest, so it cannot favour popstrata.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.special import betainc, gammaln, logsumexp, softmax

from benchmarks.agreement import prepared, replicates
from benchmarks.peers.structure import MISSING
from benchmarks.peers.structure_report import Report


def alpha_given_frequencies(data: Path, report: Report) -> float:
    """For K = 2, with each individual's share integrated over cells that are finest near 0 and 1."""
    rows = np.loadtxt(data, dtype=str, comments=None)[:, 2:]
    frequencies = [
        [report.frequencies[locus, allele] if allele != str(MISSING) else (1, 1) for locus, allele in row]
        for row in (enumerate(row, start=1) for row in rows)
    ]
    # A frequency that is printed as 0.000 is only known to be small.
    by_copy = np.reshape(frequencies, (len(report.membership), -1, 2)).clip(3e-4)
    edges = np.r_[0, np.logspace(-5, -2, 30), np.linspace(0.012, 0.5, 200)]
    shares = (edges[1:] + edges[:-1]) / 2
    logs = np.array([np.log(by_copy @ [q, 1 - q]).sum(axis=1) for q in np.r_[shares, 1 - shares]]).T
    alphas = np.linspace(2e-4, 0.1, 500)
    masses = np.tile(np.diff(betainc(alphas[:, None], alphas[:, None], edges)), 2)
    return softmax([logsumexp(logs, b=mass, axis=1).sum() for mass in masses]) @ alphas


def weight_given_populations(data: Path, report: Report) -> float:
    """Each location's counts are Dirichlet-multinomial. The integral over r and η is by plain Monte Carlo."""
    location = np.unique(np.loadtxt(data, skiprows=1, usecols=1)[::2], return_inverse=True)[1]
    counts = np.zeros((location.max() + 1, report.membership.shape[1]))
    np.add.at(counts, (location, report.membership.argmax(axis=1)), 1)
    random = np.random.default_rng(1000)
    weights = np.exp(random.uniform(np.log(0.005), np.log(20), (50_000, 1)))
    alphas = (weights * random.dirichlet(np.ones(counts.shape[1]), len(weights)))[:, None]
    logs = (gammaln(weights) - gammaln(weights + counts.sum(axis=1))).sum(axis=1)
    logs += (gammaln(alphas + counts) - gammaln(alphas)).sum(axis=(1, 2))
    return softmax(logs + np.log(weights[:, 0])) @ weights[:, 0]


if __name__ == "__main__":
    for case, name, integral in (
        ("small-alpha", "alpha", alpha_given_frequencies),
        ("small-r", "r", weight_given_populations),
    ):
        folder = prepared(case, Path(sys.argv[1]))
        theirs, ours = (replicates(folder, program, 1)[0][0] for program in ("structure", "popstrata"))
        print(
            f"{case}: {name} is {integral(folder / 'input', theirs):.4f} by integration, "
            f"{theirs.means[name]:.4f} by STRUCTURE and {ours.means[name]:.4f} by popstrata"
        )
