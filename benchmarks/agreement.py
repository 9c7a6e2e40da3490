"""Runs STRUCTURE and `popstrata structure` on the same parameter files, and compares their result files.

python -m benchmarks.agreement FOLDER [CASE ...]    (which holds microbov, nancycats and structure_projects)

Finished runs are kept in benchmarks/work/agreement. After a change to the sampler, give --again.
"""

import argparse
import contextlib
import hashlib
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import popstrata
from benchmarks.agreement_cases import CASES
from benchmarks.peers import WORK, call, cpu_seconds
from benchmarks.peers.structure import find_structure
from benchmarks.peers.structure_report import Report, read_report
from popstrata.matching import best_match
from popstrata_kernels.arrays import F64

FIRST_SEED = 1000
SAME_MODE = 0.05
"""Replicates whose Q is farther than this from the most central one's are in another mode."""
_SHOWN = {"ln likelihood": "ln L", "Ln Prob of Data": "Ln P(D)"}


def prepared(name: str, data: Path) -> Path:
    """The case's folder, named for its content so that runs of an edited case are not reused."""
    with tempfile.TemporaryDirectory() as scratch:
        CASES[name].write(data, Path(scratch))
        content = b"".join(path.read_bytes() for path in sorted(Path(scratch).iterdir()))
        folder = WORK / "agreement" / f"{name}-{hashlib.sha256(content).hexdigest()[:8]}"
        return shutil.copytree(scratch, folder, dirs_exist_ok=True)


def _theirs(folder: Path, out: str, seed: int) -> None:
    call(find_structure(), "-D", seed, "-o", out, folder=folder)


def _ours(folder: Path, out: str, seed: int) -> None:
    with contextlib.chdir(folder):
        popstrata.structure(out=out, seed=seed, threads=1, quiet=True)


PROGRAMS: dict[str, Callable[[Path, str, int], None]] = {"structure": _theirs, "popstrata": _ours}


def replicates(folder: Path, program: str, count: int) -> tuple[list[Report], list[float]]:
    """Their reports and CPU seconds. The time is saved last, and so marks a finished run."""
    reports, seconds = [], []
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        timing = folder / f"{program}_{seed}.seconds"
        if not timing.exists():
            began = cpu_seconds()
            PROGRAMS[program](folder, timing.stem, seed)
            timing.write_text(f"{cpu_seconds() - began:.2f}")
        reports.append(read_report(folder / f"{timing.stem}_f"))
        seconds.append(float(timing.read_text()))
    return reports, seconds


def estimates(report: Report, like: Report) -> dict[str, F64]:
    """Everything that is compared, with the populations numbered as in `like`."""
    order = best_match(report.membership.T @ like.membership)
    frequencies = np.array([report.frequencies[key] for key in like.frequencies])
    tables = {"Q": report.membership, "P": frequencies, "intervals": report.intervals}
    tables |= {"migrants": report.migrants, "locations": report.locations}
    found = {name: table[..., order] for name, table in tables.items() if table.size and len(order) > 1}
    for name in report.means:
        own = re.sub(r"\d+$", lambda number: str(order[int(number[0]) - 1] + 1), name)
        found[_SHOWN.get(name, name)] = np.array(report.means[own])
    return found


def _gap(left: F64, right: F64) -> float:
    return float(np.abs(left - right).mean())


class Comparison(NamedTuple):
    name: str
    theirs: str
    ours: str
    within: bool


def compare(name: str, theirs: F64, ours: F64) -> Comparison:
    """Is the mean of our replicates within the range of STRUCTURE's?

    A table is measured by its mean absolute difference from the mean of STRUCTURE's (other) replicates.
    """
    if theirs.ndim > 1:
        gaps = [_gap(own, np.delete(theirs, i, axis=0).mean(axis=0)) for i, own in enumerate(theirs)]
        gap = _gap(ours.mean(axis=0), theirs.mean(axis=0))
        return Comparison(name, f"{min(gaps):.4f} to {max(gaps):.4f}", f"{gap:.4f}", gap <= max(gaps))
    digits = 1 if name in _SHOWN.values() else 4
    low, high, mean = theirs.min(), theirs.max(), round(ours.mean(), digits)
    spread = f"{theirs.mean():.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
    return Comparison(name, spread, f"{mean:.{digits}f}", low <= mean <= high)


def rows(name: str, folder: Path, counts: dict[str, int]) -> Iterator[str]:
    runs = {program: replicates(folder, program, count) for program, count in counts.items()}
    if not counts["popstrata"]:
        return

    def distance(left: Report, right: Report) -> float:
        order = best_match(left.membership.T @ right.membership)
        return _gap(left.membership[:, order], right.membership) * len(order) / 2

    theirs = runs["structure"][0]
    central = min(theirs, key=lambda one: sum(distance(other, one) for other in theirs))
    kept = [
        [estimates(report, central) for report in reports if distance(report, central) < SAME_MODE]
        for reports, _ in runs.values()
    ]
    case = CASES[name]
    notes = [
        f"{len(own)} of {len(seconds)} runs in this mode, {np.median(seconds):.1f} s each"
        for own, (_, seconds) in zip(kept, runs.values(), strict=True)
    ]
    yield f"| **{case.model}**: {case.source}, K = {case.K} | {' | '.join(notes)} | |"
    kept[1] = kept[1] or [estimates(report, central) for report in runs["popstrata"][0]]
    for key in kept[0][0]:
        found = compare(key, *(np.array([one[key] for one in own]) for own in kept))
        yield f"| {found.name} | {found.theirs} | {found.ours} | {'yes' if found.within else '**no**'} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="FOLDER")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="of " + ", ".join(CASES))
    parser.add_argument("--theirs", type=int, default=16, help="replicates of STRUCTURE")
    parser.add_argument("--ours", type=int, default=3, help="replicates of popstrata")
    parser.add_argument("--again", action="store_true", help="discard popstrata's earlier runs")
    given = parser.parse_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    print("| | STRUCTURE | popstrata | Within its spread |\n|---|---|---|---|")
    for name in given.cases or CASES:
        folder = prepared(name, given.data)
        for path in folder.glob("popstrata_*.seconds") if given.again else ():
            path.unlink()
        for row in rows(name, folder, {"structure": given.theirs, "popstrata": given.ours}):
            print(row, flush=True)


if __name__ == "__main__":
    main()
