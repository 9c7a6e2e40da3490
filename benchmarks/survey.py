"""CPU seconds of the survey and of PLINK 2's pruning, on one thread."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import popstrata
from benchmarks.peers import call
from popstrata.driver.stream import ChunkStream, Layout
from popstrata.store import Store
from popstrata.survey import survey
from popstrata.survey.tallies import LocusCounts
from popstrata.survey.thinning import linked


def cpu_seconds():
    """Finer than the clock ticks of os.times, which are as long as some of these jobs."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def least_seconds(job, repeats):
    times = []
    for _ in range(repeats):
        start, result = cpu_seconds(), job()
        times.append(cpu_seconds() - start)
    return min(times), result


def measure(bed, folder, repeats):
    with Store(popstrata.import_(bed, out=folder / "store.h5", overwrite=True, quiet=True)) as store:
        names = [store.read_loci(start, start + 1).chromosomes[0] for start in store.chromosome_start[:-1]]
        data = ChunkStream(store, Layout(store, len(store.samples), lambda stop: stop), 1, 0)
        counts, loci = LocusCounts(data.n_loci), np.arange(data.n_loci)
        counts.tally(data, loci)
        thinning, _ = least_seconds(lambda: linked(data, counts, loci), repeats)
        whole, found = least_seconds(lambda: survey(data, names), repeats)
    command = ["plink2", "--bfile", bed.with_suffix(""), "--threads", "1", "--out", folder / "plink"]
    command += ["--indep-pairwise", "200", "50", "0.2"]
    plink, _ = least_seconds(lambda: call(*command), repeats)
    kept = len((folder / "plink.prune.in").read_text().splitlines())
    print(
        f"{bed.stem}, {data.n_individuals:,} x {data.n_loci:,}: thinning {thinning:.3f} s, "
        f"all {whole:.3f} s, {len(found.panel):,} kept; PLINK 2 {plink:.3f} s, {kept:,} kept; "
        f"{len(found.pairs):,} pairs from kinship {found.kinship_threshold:.3f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("beds", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for path in arguments.beds:
            measure(path, Path(temporary), arguments.repeats)
