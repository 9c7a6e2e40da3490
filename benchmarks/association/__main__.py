"""Calibration, power and coverage of the association results: python -m benchmarks.association FOLDER

Each outcome is saved as it comes, so the command continues where it was stopped.
"""

import argparse
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.association import figures, tables
from benchmarks.association.cohorts import Folders
from benchmarks.association.experiments import EXPERIMENTS
from benchmarks.association.jobs import Job
from benchmarks.association.methods import METHODS
from benchmarks.paper.jobs import FIRST_SEED
from benchmarks.peers import WORK, PeerError


def _shard(text: str) -> slice:
    number, _, count = text.partition("/")
    if not (number.isdigit() and count.isdigit() and 1 <= int(number) <= int(count)):
        raise argparse.ArgumentTypeError(f"{text} is not a shard. Give 1/2 or 2/2, for example.")
    return slice(int(number) - 1, None, int(count))


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.association", description=__doc__)
    add, docs = parser.add_argument, Path(__file__).resolve().parents[2] / "docs"
    add("data", type=Path, metavar="FOLDER", help="holds hapmap3, mice and asthma")
    for option, names in {"--experiments": list(EXPERIMENTS), "--methods": list(METHODS)}.items():
        text = f"only these, of: {', '.join(names)}"
        add(option, nargs="+", choices=names, default=names, metavar="NAME", help=text)
    add("--data-sets", type=int, metavar="N", help="of each design that is random")
    add("--first-seed", type=int, default=FIRST_SEED, metavar="N", help="tune on seeds below the default")
    add(
        "--shard",
        type=_shard,
        default=slice(None),
        metavar="I/N",
        help="run every Nth data set, from the Ith",
    )
    add("--redo", choices=METHODS, metavar="METHOD", help="first forget its outcomes among the chosen jobs")
    add("--report", action="store_true", help="run nothing; print tables and draw figures of what is saved")
    add("--work", type=Path, default=WORK / "association", metavar="DIR", help="where outcomes go")
    add("--figures", type=Path, default=docs / "figures", metavar="DIR", help="where figures go")
    return parser.parse_args(arguments)


def chosen_jobs(experiment: str, options: argparse.Namespace, data_sets: int | None) -> list[Job]:
    replicates = list(EXPERIMENTS[experiment].replicates(options.first_seed, data_sets))
    return [job for jobs in replicates[options.shard] for job in jobs if job.method in options.methods]


def saved_jobs(experiment: str, options: argparse.Namespace) -> list[Job]:
    """Without --data-sets, all that were run. Seeds for tuning and for evaluation are never mixed."""
    data_sets = options.data_sets or FIRST_SEED - options.first_seed % FIRST_SEED
    return [job for job in chosen_jobs(experiment, options, data_sets) if job.path(options.work).exists()]


def run_missing(jobs: list[Job], folders: Folders) -> set[str]:
    """Run the jobs that have no outcome yet. Return the methods given up because a program failed."""
    failed: set[str] = set()
    for number, job in enumerate(jobs, 1):
        if job.method in failed or job.path(folders.work).exists():
            continue
        try:
            seconds = job.run(folders)["cpu_seconds"]
        except PeerError as error:
            failed.add(job.method)
            print(f"Skipping {job.method}. {error}", file=sys.stderr)
        else:
            print(
                f"{number}/{len(jobs)} {job.method}, {job.name}, {job.seed}: {seconds:.1f} s", file=sys.stderr
            )
    return failed


def report(options: argparse.Namespace) -> None:
    for name in options.experiments:
        if outcomes := [job.load(options.work) for job in saved_jobs(name, options)]:
            print(tables.section(name, outcomes), end="\n\n")
            figures.draw(name, outcomes, options.figures)


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    with threadpool_limits(1):
        if options.report:
            report(options)
            return 0
        for name in options.experiments if options.redo else ():
            for job in saved_jobs(name, options):
                if job.method == options.redo:
                    job.path(options.work).unlink()
        jobs = [job for name in options.experiments for job in chosen_jobs(name, options, options.data_sets)]
        return 1 if run_missing(jobs, Folders(options.data, options.work)) else 0


if __name__ == "__main__":
    sys.exit(main())
