"""The family-wise error of the scan of pairs on noise labels, given the true populations.

python -m benchmarks.pair_errors --replicates 400
"""

import argparse
import math

import numpy as np

from popstrata.association.pair_scan import PairScan, Strata
from popstrata.genotypes import CallBlock, Loci, pack
from popstrata.simulation import Scenario, simulate_study
from popstrata_kernels.planes import MISSING, Planes

LEVEL = 0.05
COMMON = {"frequency_range": (0.05, 0.5)}
SCENARIOS = {
    "common alleles": {**COMMON, "populations": 1},
    "the paper's rare alleles, K = 2": {},
    "1 case to 20 controls": {**COMMON, "populations": 1, "case_share": (1 / 21,)},
    "10% and 50% cases, Fst 0.1, 2% missing": {
        **COMMON,
        "case_share": (0.1, 0.5),
        "fst": 0.1,
        "missing_rate": 0.02,
    },
    "300 individuals, K = 3": {**COMMON, "populations": 3, "individuals": 300, "fst": 0.05},
}


def planes_of(doses: np.ndarray) -> Planes:
    """From doses[locus, individual]."""
    calls = np.where(doses[:, None] < 0, MISSING, doses[:, None] > np.arange(2)[:, None]).astype(np.int8)
    text, alleles = np.full(len(doses), "", object), np.array(["A", "B"] * len(doses), object)
    loci = Loci(text, text, np.zeros(len(doses), np.int64), alleles, 2 * np.arange(len(doses) + 1))
    return pack(CallBlock(loci, calls))[1]


def finds_anything(scenario: Scenario, seed: int) -> bool:
    study = simulate_study(scenario, seed)
    doses, strata = study.genotypes.T, Strata(study.labels, study.populations)
    max_p = LEVEL / (math.comb(len(doses), 2) * strata.n_tests)
    scan = PairScan(lambda start, stop: planes_of(doses[start:stop]), len(doses), strata, max_p, 1)
    return any(scan.scan(tile).found for tile in range(scan.n_tiles))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--loci", type=int, default=500)
    options = parser.parse_args()
    for name, changes in SCENARIOS.items():
        scenario = Scenario(**{"loci": options.loci, "risk_pattern": "none"} | changes)
        errors = sum(finds_anything(scenario, seed) for seed in range(options.replicates))
        print(f"{name}: {errors} of {options.replicates} ({errors / options.replicates:.1%})", flush=True)


if __name__ == "__main__":
    main()
