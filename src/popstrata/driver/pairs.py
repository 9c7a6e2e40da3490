"""The scan of all pairs of loci in a finished run: its checks, threads, progress and results."""

import contextlib
import logging
import math
import time
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from popstrata import __version__, result
from popstrata.association.pair_hits import Shortlist, default_max_p
from popstrata.association.pair_scan import PairScan, Strata
from popstrata.association.pair_variance import odds_of, rescale
from popstrata.driver import adjustment, inputs
from popstrata.driver.cluster import connected
from popstrata.driver.folder import PAIR_PROGRESS, STORE, locked
from popstrata.driver.interrupts import Interrupts
from popstrata.driver.manifest import NAME, Manifest
from popstrata.driver.pacing import Saver
from popstrata.driver.pair_output import write_pairs
from popstrata.driver.pair_progress import SavedProgress
from popstrata.driver.pair_tiles import Scanner, ScanPlan
from popstrata.driver.progress import Progress, duration
from popstrata.errors import InputError, Interrupted
from popstrata.formats.source import counted
from popstrata.genotypes import UNLABELLED
from popstrata.settings import PairOptions, Resources
from popstrata.store import Store

if TYPE_CHECKING:
    from popstrata.driver.cluster.connection import Cluster

_FEWEST_LISTED = 10

log = logging.getLogger("popstrata")


def scan_pairs(folder: Path, options: PairOptions, resources: Resources) -> None:
    if not (folder / NAME).is_file():
        raise InputError(f"{folder} holds no run: it has no {NAME}. Make one with `popstrata run`.")
    # One thread for BLAS, because its sums depend on how many it has.
    with (
        Interrupts() as interrupts,
        connected(resources, interrupts) as cluster,
        locked(folder),
        threadpool_limits(1, "blas"),
    ):
        interrupts.advice = " Give the same command again to continue."
        manifest, sweeps = Manifest.load(folder), result.Result(folder).summary["sweeps"]
        if all(label == UNLABELLED for label in manifest.labels):
            raise InputError(
                f"The run in {folder} has no labels, so there is no trait to test. Run it with --pheno."
            )
        path = Path(manifest.store or folder / STORE)
        inputs.check_store_unchanged(path, manifest)
        with Store(path) as store:
            _scan(
                folder,
                store,
                [manifest.run_id, manifest.digests, sweeps],
                options,
                resources,
                interrupts,
                cluster,
            )
        (folder / PAIR_PROGRESS).unlink(missing_ok=True)
        interrupts.advice = " The results are complete."
        interrupts.check("at the very end")


def _scan(
    folder: Path,
    store: Store,
    state: list[object],
    options: PairOptions,
    resources: Resources,
    interrupts: Interrupts,
    cluster: Cluster | None,
) -> None:
    model = adjustment.load(folder)
    strata = Strata(model.labels, model.weights.argmax(axis=0))
    test_names = _test_names(folder, strata, len(model.weights))
    n_pairs = math.comb(store.n_loci, 2)
    max_p = options.max_p or default_max_p(n_pairs * strata.n_tests)
    null = model.null() if model.adjusts else None
    odds = None if null is None else odds_of(null, strata.n_individuals)
    room = min(options.max_pairs, n_pairs * strata.n_tests)
    plan = ScanPlan(strata, max_p, room, odds)
    scan = plan.scan_of(store)

    deciding = [__version__, *state, max_p, room, scan.side]
    saved = SavedProgress(folder / PAIR_PROGRESS, deciding, [strata.masks] + ([] if odds is None else [odds]))
    shortlist = Shortlist(room)
    done = saved.restore(shortlist)
    if cluster:
        from popstrata.driver.cluster.pairs import scan_on

        where = counted(len(cluster.workers()), "Dask worker")
        found = scan_on(cluster, store, plan, range(done, scan.n_tiles))
    else:
        scanner = Scanner(store, plan, resources)
        found, where = scanner.each(range(done, scan.n_tiles)), f"threads {scanner.threads}"
    log.info(
        f"Testing {n_pairs:,} pairs of loci from tile {done:,} of {scan.n_tiles:,}: {where}, "
        f"listing p ≤ {max_p:g}" + ", adjusted for covariates and relatives" * (null is not None)
    )
    _advance(scan, done, shortlist, found, saved, resources.checkpoint_every, interrupts)
    hits = shortlist.best() if null is None else rescale(shortlist.best(), store.read_planes, strata, null)
    passing = int(np.sum(hits["log_p"] <= math.log(max_p)))
    capped = passing == room < shortlist.found
    if capped:
        log.warning(f"Only the best {room:,} pairs with p ≤ {max_p:g} are listed. --max-pairs lists more.")
    summary = {
        "pairs": n_pairs,
        "populations": test_names,
        "tests": n_pairs * strata.n_tests,
        "max_p": max_p,
        "capped": capped,
        "adjusted": null is not None,
    }
    # Adjustment may leave no pair under the default threshold, and the best are still worth seeing.
    write_pairs(
        folder, store, hits[: max(passing, 0 if options.max_p else _FEWEST_LISTED)], test_names, summary
    )


def _test_names(folder: Path, strata: Strata, n_populations: int) -> list[str]:
    if not strata.n_tests:
        raise InputError(
            f"No population of the run in {folder} has both cases and controls, so no pair can be tested "
            "within one. Run it with a smaller -K."
        )
    for population in np.setdiff1d(np.arange(n_populations), strata.populations):
        log.warning(f"Population {population + 1} lacks cases or controls, and is left out.")
    return [*(str(population + 1) for population in strata.populations), "all"][: strata.n_tests]


def _advance(
    scan: PairScan,
    done: int,
    shortlist: Shortlist,
    found: Generator[tuple[range, Shortlist]],
    saved: SavedProgress,
    save_every: float | None,
    interrupts: Interrupts,
) -> None:
    """Collect the tiles from `done` on. They come in order, so one number says which are done."""
    progress, saver = Progress("pairs"), Saver(lambda: saved.save(done, shortlist), save_every)
    total, tested = math.comb(scan.n_loci, 2), sum(map(scan.n_pairs, range(done)))
    began = time.monotonic()
    with contextlib.closing(found):
        while done < scan.n_tiles:
            try:
                tiles, hits = next(found)
            except Interrupted, ConnectionError, ChildProcessError:
                saver.save_if_due(anyway=True)
                raise
            shortlist.add(hits.best(), hits.found)
            done, tested, stop = tiles.stop, tested + sum(map(scan.n_pairs, tiles)), interrupts.received
            saver.save_if_due(anyway=bool(stop))
            if stop:
                interrupts.check(f"after {tested:,} of {total:,} pairs")
            progress.show(tested, total)
    log.info(f"Tested them in {duration(time.monotonic() - began)}")
