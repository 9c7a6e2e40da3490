"""Checks that the programs which read STRUCTURE's and ADMIXTURE's results read ours, and read them right.

python -m benchmarks.readers DATA THREADER PYTHON

DATA holds microbov, THREADER is the unpacked source of structure-threader, which bundles Structure Harvester,
and PYTHON is an interpreter that has Clumppling.
"""

import contextlib
import importlib
import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

import popstrata
from benchmarks.agreement_cases import CASES
from benchmarks.peers import call
from popstrata.compatibility import Written
from popstrata_kernels.arrays import F64

KS, SEEDS, SWEEPS = range(1, 5), range(1000, 1003), 500


def harvester(threader: Path, results: Path, runs: dict[tuple[int, int], Written]) -> str:
    sys.path.insert(0, str(threader))
    program = importlib.import_module("structure_threader.evanno.structureHarvester")
    data = program.hc.Data()
    program.harvestFiles(data, str(results))
    read = {(K, int(run.runNumber)): run for K, own in data.records.items() for run in own}
    assert read.keys() == runs.keys()
    for key, run in read.items():
        ours = runs[key].estimates
        assert (run.indivs, run.burnin + run.reps) == (len(ours.membership), SWEEPS)
        expected = ours.log_evidence, ours.log_likelihood, ours.log_likelihood_variance
        np.testing.assert_allclose([run.estLnProb, run.meanLlh, run.varLlh], expected, atol=0.0501)
    program.hc.calculateMeansAndSds(data)
    program.evannoMethod(data, str(results.parent))
    best = max(data.deltaK, key=data.deltaK.get)
    return f"Structure Harvester read {len(read)} _f files with the right values. Its ΔK peaks at {best}."


def clumppling(python: Path, results: Path, kind: str, ending: str, memberships: dict[str, F64]) -> str:
    """It copies each matrix that it has read, under the file's name, and leaves out those with K = 1."""
    out = results.with_name(f"{kind}_aligned")
    options = "-f", kind, "--extension", ending, "--vis", "False", "--random_seed", 1
    call(python, "-m", "clumppling", "-i", results, "-o", out, *options)
    listed = [line.split(",") for line in (out / "input/input_meta.txt").read_text().splitlines()]
    read = {Path(source).name: np.loadtxt(out / "input" / Path(copy).name) for source, copy, _ in listed}
    assert read.keys() == {name for name, own in memberships.items() if own.shape[1] > 1}
    error = max(np.abs(matrix - memberships[name]).max() for name, matrix in read.items())
    assert error < 0.002
    modes = len(list((out / "modes_aligned").glob("*.Q")))
    return f"Clumppling read {len(read)} {ending} files to within {error:.0e}, and aligned {modes} modes."


def main(data: Path, threader: Path, python: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        results = Path(scratch, "results")
        CASES["one-fst"].write(data, Path())
        with Path("extraparams").open("a") as file:
            file.write(f"#define BURNIN {SWEEPS // 2}\n#define NUMREPS {SWEEPS // 2}\n")
        runs = {
            (K, seed): popstrata.structure(K=K, seed=seed, out=results / f"K{K}_{seed}", quiet=True)
            for K, seed in product(KS, SEEDS)
        }
        print(harvester(threader, results, runs))
        memberships = {run.files[0].name: run.estimates.membership for run in runs.values()}
        print(clumppling(python, results, "structure", "_f", memberships))
        memberships = {}
        for K, seed in product(KS[1:], SEEDS):
            options = {"mainparams": "mainparams", "method": "point", "overwrite": True, "quiet": True}
            result = popstrata.run("input", K=K, seed=seed, out="run", no_report=True, **options)
            shutil.copy(next(Path("run").glob("*.Q")), results / f"K{K}_{seed}.Q")
            memberships[f"K{K}_{seed}.Q"] = result.membership.filter(regex=r"^pop\d").to_numpy()
        print(clumppling(python, results, "admixture", ".Q", memberships))


if __name__ == "__main__":
    main(*(Path(word).absolute() for word in sys.argv[1:]))
