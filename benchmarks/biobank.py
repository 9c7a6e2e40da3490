"""The mixed model on a large sample of siblings from two populations, with a trait that runs in families.

python -m benchmarks.biobank --individuals 100000 --memory 2G
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import popstrata
from benchmarks.field.large_runs import whole_run
from tests.support.cohorts import draw_labels, siblings

FAMILY, LOCI_AT_ONCE, CAUSAL, EFFECT = 4, 100, 50, 0.15


def make_store(store: Path, individuals: int, loci: int) -> None:
    rng, families = np.random.default_rng(7000), individuals // FAMILY // 2
    genotypes = np.empty((2, families * FAMILY, loci), np.int8)
    for start in range(0, loci, LOCI_AT_ONCE):
        shared = rng.uniform(0.15, 0.5, min(LOCI_AT_ONCE, loci - start))
        for own in genotypes:
            frequencies = (shared + rng.normal(0, 0.04, len(shared))).clip(0.01)
            own[:, start : start + len(shared)] = siblings(rng, families, FAMILY, frequencies)
    genotypes = genotypes.reshape(-1, loci)
    by_family = rng.normal(np.repeat([-2, -1], families), 2)
    labels = draw_labels(rng, np.repeat(by_family, FAMILY) + EFFECT * genotypes[:, CAUSAL])
    popstrata.import_(genotypes, labels=labels, out=store, quiet=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--individuals", type=int, default=100_000)
    parser.add_argument("--loci", type=int, default=4000)
    parser.add_argument("--memory", default="2G")
    parser.add_argument("--corrections", nargs="+", default=["mixed", "none"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "study.h5")
        make_store(store, given.individuals, given.loci)
        print(f"The causal locus is locus{CAUSAL + 1}.\n")
        print("| `--correction` | Seconds | Peak memory, MB | Sweeps | Inflation | Signals at 0.9 |")
        print("|---" * 6 + "|")
        for correction in given.corrections:
            cost = whole_run(
                store, Path(folder, "run"), 2, 2, "--correction", correction, "--memory", given.memory
            )
            seconds, peak = cost.seconds, cost.peak_bytes / 2**20
            summary = popstrata.load(Path(folder, "run")).summary
            signals = ", ".join(row["loci"] for row in summary["signals"] if row["probability"] >= 0.9)
            figures = round(seconds), round(peak), summary["sweeps"], summary["association"]["inflation"]
            print("|", " | ".join(map(str, (correction, *figures, signals))), "|", flush=True)


if __name__ == "__main__":
    main()
