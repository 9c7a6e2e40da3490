"""How many threads and how much memory a run may use."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from popstrata.association.doses import working_bytes
from popstrata.driver.stream import Layout
from popstrata.errors import InputError
from popstrata.point import bytes_needed
from popstrata.sampler.code_pool import pool_rows
from popstrata.sampler.draws import Thinned
from popstrata.sampler.schedule import Schedule
from popstrata.settings import Resources, Settings
from popstrata.store import Store
from popstrata_kernels.arrays import I64

_MEGABYTE = 2**20
# What the libraries and kernels take once loaded, and room for writing the results.
_LOADED_BYTES, _LATER_BYTES = 200 * _MEGABYTE, 50 * _MEGABYTE
_SHARE_OF_FREE = 0.8
_SURVEY_BYTES = 100  # for each locus and individual
_CHUNKS_A_THREAD = 5  # one that is read ahead, and the forms in which the present one is scanned
_IMPORT_BYTES = (4 * _MEGABYTE, 64 * _MEGABYTE)


def thread_count(resources: Resources) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return resources.threads or allowed or 1


def _used() -> int:
    return int(psutil.Process().memory_info().rss)


def _overhead() -> int:
    return max(_used(), _LOADED_BYTES) + _LATER_BYTES


def _group_limits() -> list[int]:
    """The limits that a container or a cluster's scheduler has set, in either version of Linux's cgroups."""
    limits, files = [], {"": "memory.max", "memory": "memory.limit_in_bytes"}
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            own = Path(group.lstrip("/"))
            for level in (own, *own.parents) if controller in files else ():
                with contextlib.suppress(OSError, ValueError):
                    limits.append(
                        int(Path("/sys/fs/cgroup", controller, level, files[controller]).read_text())
                    )
    return limits


def _cap(resources: Resources) -> int:
    return resources.memory_bytes or int(
        _SHARE_OF_FREE * min([psutil.virtual_memory().available + _used(), *_group_limits()])
    )


def spare_bytes(resources: Resources) -> int:
    return _cap(resources) - _overhead()


def import_bytes(resources: Resources) -> int:
    return int(np.clip(spare_bytes(resources) // 4, *_IMPORT_BYTES))


@dataclass(frozen=True)
class Budget:
    threads: int
    spare_bytes: int  # for keeping chunks in memory


def divide(resources: Resources, shared: int, each_thread: int, work: str, other_remedy: str) -> Budget:
    """Give up threads until these bytes fit, and refuse if one thread's do not."""
    needed, cap = _overhead() + shared, _cap(resources)
    if needed + each_thread > cap:
        least = -(-(needed + each_thread) // (50 * _MEGABYTE)) * 50
        raise InputError(
            f"This {work} needs about {least}M of memory, and may use "
            f"{cap / _MEGABYTE:.0f}M. Give --memory {least}M or more{other_remedy}."
        )
    threads = min(thread_count(resources), (cap - needed) // each_thread)
    return Budget(threads, cap - needed - threads * each_thread)


def plan_preparing(store: Store, layout: Layout, resources: Resources, step_bytes: int) -> Budget:
    """For a step before sampling, whose memory is free again by the time that there are chains."""
    shared = step_bytes + _SURVEY_BYTES * (store.n_loci + layout.n_individuals)
    each_thread = _CHUNKS_A_THREAD * layout.sizes.max() + 1024 * layout.n_individuals
    each_thread += 1500 * min(store.n_loci, 2**14)  # loci that are being thinned
    return divide(resources, shared, int(each_thread), f"run ({store.description})", "")


def lists_copies(settings: Settings) -> bool:
    return settings.K > 1 and (settings.ancestry == "admixed" or settings.use_populations == "known")


def plan(
    store: Store,
    layout: Layout,
    settings: Settings,
    resources: Resources,
    labelled: bool,
    model_bytes: int = 0,
    panel: I64 | None = None,
) -> Budget:
    """Give up threads if need be. The mixed model and the ancestry loci count once they are known."""
    n_individuals, n_loci, n_alleles = layout.n_individuals, store.n_loci, int(store.allele_start[-1])
    groups, schedule = settings.chains * settings.K, Schedule(settings)
    swept = 0 if panel is None else int(np.diff(store.allele_start)[panel].sum())
    modelled = n_alleles if settings.ancestry_loci == "all" else swept
    state = (8 * groups + 12 * settings.chains) * modelled + _SURVEY_BYTES * n_loci
    state += n_individuals * (64 * groups + 400 * (settings.K + 8))
    draws = settings.chains * (schedule.limit - schedule.burn_in) // settings.thin
    traces = draws * (100 + 40 * settings.K + 500 * labelled) * (settings.method != "point")
    if labelled and settings.method == "paper":
        state += 8 * groups * n_loci
    elif labelled:
        state += (
            2
            * n_individuals
            * pool_rows(
                n_individuals, n_loci, 2 * settings.chains * settings.max_signals * settings.max_set_size
            )
        )
    chunk_alleles = max(
        store.allele_start[stop] - store.allele_start[start] for start, stop, _ in layout.spans
    )
    each_thread = int(
        _CHUNKS_A_THREAD * layout.sizes.max()
        + 48 * groups * chunk_alleles
        + 8 * n_individuals * (groups + settings.K + 16)
    )

    if settings.ancestry == "admixed":
        fits = settings.chains if settings.method == "point" else 1
        alone, with_a_thread = (
            bytes_needed(n_individuals, swept, settings.K, n, int(chunk_alleles)) for n in (0, 1)
        )
        state, each_thread = (
            state + fits * alone,
            each_thread + with_a_thread - alone + int(2 * layout.sizes.max()),
        )
    if lists_copies(settings) and settings.method != "point":
        slots = Thinned.slots((settings.chains, settings.K, n_individuals))
        state += groups * (4 * swept + n_individuals * (2 * slots + 12 * settings.K + 64))
        each_thread += groups * n_individuals * (8 * settings.K + 20)
    if labelled:
        state += model_bytes + (40 + 16 * settings.K) * (n_alleles - n_loci)
        each_thread = max(each_thread, working_bytes(n_individuals, n_loci))

    remedy = ", or keep fewer sweeps with --thin" if traces > state else ", or use fewer --chains"
    return divide(resources, state + traces, each_thread, f"run ({store.description})", remedy)
