"""A large study on SLURM's nodes, through Dask: a run or a grid of K, and then, if asked for, all pairs.

pip install 'popstrata[dask]' dask-jobqueue cryptography
python scripts/dask_run.py cohort.bed runs/cohort -K 2-8 --pheno traits.csv --workers 14 --pairs

Start it on a node that the workers can reach, with this script and the folder on a file system that they
share. Start it again with the same arguments and it carries on. dask-jobqueue reads what is particular to a
site, such as the queue, the account and the network interface, from ~/.config/dask/jobqueue.yaml.
"""

import argparse
import contextlib
import shlex
import ssl
import sys
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Client

import popstrata


def dask_setup(_: object = None) -> None:
    """Keeps one broken TLS connection from breaking others. Dask calls this in each worker too.

    Python leaves the error in OpenSSL's queue, where the next connection takes it for its own (CPython issue
    148594). A list of ciphers that is refused empties the queue.
    """

    def clearing(method):
        def call(*arguments, **options):
            try:
                return method(*arguments, **options)
            except OSError as error:
                if not isinstance(error, ssl.SSLError):
                    with contextlib.suppress(ssl.SSLError):
                        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none such")
                raise

        return call

    for name in ("read", "send", "do_handshake"):
        setattr(ssl.SSLSocket, name, clearing(getattr(ssl.SSLSocket, name)))


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("genotypes")
    parser.add_argument("out", type=Path)
    parser.add_argument("-K", default="auto")
    parser.add_argument("--pheno")
    parser.add_argument("--pheno-name")
    parser.add_argument("--sweeps", type=int)
    parser.add_argument("--pairs", action="store_true", help="then test all pairs of loci")
    parser.add_argument("--workers", type=int, default=4, help="each is a job")
    parser.add_argument("--cores", type=int, default=16, help="of each worker")
    parser.add_argument("--memory", default="64GiB", help="of each worker")
    parser.add_argument("--hours", type=int, default=4, help="of each worker's job")
    return parser.parse_args()


def slurm_cluster(given: argparse.Namespace) -> SLURMCluster:
    shared = given.out.absolute().with_name(f"{given.out.name}.workers")
    shared.mkdir(parents=True, exist_ok=True)
    # Workers leave before their time is up, and not all at once.
    lifetime = [f"--lifetime={60 * given.hours - 10}m", "--lifetime-stagger=5m"]
    preload = ["--preload", shlex.quote(str(Path(__file__).absolute()))]
    cluster = SLURMCluster(
        cores=given.cores,
        memory=given.memory,
        processes=1,  # so that all of a job's threads share one copy of the genotypes
        nanny=False,
        walltime=f"{given.hours}:00:00",
        worker_extra_args=[*lifetime, *preload, "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
        log_directory=str(shared),
        # Without certificates, anyone who can reach the scheduler could run code as you.
        security=True,
        shared_temp_directory=str(shared),
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    cluster.adapt(minimum_jobs=given.workers, maximum_jobs=given.workers)  # replaces those that have left
    return cluster


def is_finished(given: argparse.Namespace) -> bool:
    written = (given.out / "summary.json").exists()
    return written and given.sweeps in (None, popstrata.load(given.out).summary["sweeps"])


def analyse(given: argparse.Namespace, client: Client) -> popstrata.Result:
    if not (given.out / "run.json").exists():
        options = {name: vars(given)[name] for name in ("K", "out", "pheno", "pheno_name", "sweeps")}
        popstrata.run(given.genotypes, client=client, **options)
    elif not is_finished(given):
        popstrata.resume(given.out, sweeps=given.sweeps, client=client)
    if given.pairs and not (given.out / "pairs.json").exists():
        popstrata.pairs(given.out, client=client)
    return popstrata.load(given.out)


def main() -> int:
    given = arguments()
    dask_setup()
    with slurm_cluster(given) as cluster, Client(cluster) as client:
        try:
            print(analyse(given, client))
        except popstrata.Interrupted as stop:
            print(stop, file=sys.stderr)
            return 128 + stop.signal_number
        except (popstrata.InputError, OSError) as error:
            print(error, file=sys.stderr)
            return 1 if isinstance(error, OSError) else 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
