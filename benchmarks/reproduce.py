"""Reproduce the paper's Figures 2, 3 and 4 and Table 1: python -m benchmarks.reproduce

Each outcome is saved as it comes, so the command continues where it was stopped.
"""

import argparse
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.paper import figures, scores, tables
from benchmarks.paper.experiments import plan
from benchmarks.paper.jobs import Job, describe
from benchmarks.paper.methods import METHODS
from benchmarks.peers import WORK, PeerError
from popstrata.files import written_whole


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reproduce", description=__doc__)
    for option, names in {"--experiments": list(plan()), "--methods": list(METHODS)}.items():
        text = f"run only these, of: {', '.join(names)}"
        parser.add_argument(option, nargs="+", choices=names, default=names, metavar="NAME", help=text)
    parser.add_argument("--causal-data-sets", type=int, default=50, metavar="N", help="for each K of Table 1")
    parser.add_argument("--redo", action="store_true", help="first forget the chosen runs' saved outcomes")
    parser.add_argument("--only-report", action="store_true", help="run nothing; report what is saved")
    parser.add_argument("--no-report", action="store_true", help="skip the tables and figures")
    parser.add_argument(
        "--work", type=Path, default=WORK / "paper", metavar="DIR", help="outcomes and tables"
    )
    docs = Path(__file__).resolve().parents[1] / "docs"
    parser.add_argument(
        "--figures", type=Path, default=docs / "figures", metavar="DIR", help="where figures go"
    )
    return parser.parse_args(arguments)


def run_missing(jobs: list[Job], folder: Path) -> set[str]:
    """Run the jobs that have no outcome yet. Return the methods given up because a program failed."""
    failed: set[str] = set()
    for number, job in enumerate(jobs, 1):
        if job.method in failed or job.path(folder).exists():
            continue
        try:
            record = job.run(folder)
        except PeerError as error:
            failed.add(job.method)
            print(f"Skipping {job.method}. {error}", file=sys.stderr)
        else:
            what = f"{job.method}, {describe(job.scenario)}, seed {job.seed}"
            print(f"{number}/{len(jobs)} {what}: {record['cpu_seconds']:.1f} s", file=sys.stderr)
    return failed


def write_report(experiments: dict[str, list[Job]], work: Path, figure_folder: Path) -> None:
    records = {name: scores.load(jobs, work) for name, jobs in experiments.items()}
    text = tables.report(records)
    print(text)
    work.mkdir(parents=True, exist_ok=True)
    with written_whole(work / "results.md") as partial:
        partial.write_text(text, encoding="utf-8")
    figures.draw(records["clustering"], figure_folder)


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    experiments = plan(options.causal_data_sets)
    failed = set()
    if not options.only_report:
        jobs = [
            job for name in options.experiments for job in experiments[name] if job.method in options.methods
        ]
        if options.redo:
            for job in jobs:
                job.path(options.work).unlink(missing_ok=True)
        with threadpool_limits(1):
            failed = run_missing(jobs, options.work)
    if not options.no_report:
        write_report(experiments, options.work, options.figures)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
