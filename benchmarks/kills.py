"""Kills runs at random moments, resumes them with other threads and memory, and compares the bytes.

python -m benchmarks.kills [--kills 200]

Each attempt is the command line in a fork of this process, which has loaded the kernels and has no threads.
An attempt is given a phase to die in, and gets SIGKILL after a random time in it. The phase that is counted
is the one that it was in when it died. After each kill, the last checkpoint that was finished must be there.
"""

import argparse
import importlib
import json
import mmap
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import popstrata
from popstrata import cli
from popstrata.driver import array_file, checkpoint
from popstrata.driver.manifest import NAME

RUNS = {
    "discrete": "-K 2 --ancestry discrete --sweeps 140 --chains 2",
    "paper": "-K 2 --method paper --sweeps 60 --no-report",
    "admixed": "-K 2 --ancestry admixed --sweeps 70 --chains 2 --no-report",
    "point": "-K 3 --method point --chains 2 --no-report",
    "grid": "-K 1-3 --ancestry discrete --sweeps 40 --chains 2 --no-report",
    "pairs": "-K 2 --ancestry discrete --sweeps 20 --chains 1 --no-report",
}
# In the order in which they first come, with the functions of the driver that are part of each.
PHASES = {
    "importing": ["inputs.import_to"],
    "preparing": [],
    "sampling": ["single.sample", "single.estimate", "pairs._advance"],
    "checkpointing": ["checkpoint.save", "pair_progress.SavedProgress.save", "last_steps.LastSteps.save"],
    "testing": ["single.analyse", "last_steps.LastSteps.held_out", "pairs.rescale"],
    "writing": ["single.write_results", "grid._gather", "pairs.write_pairs"],
    "reporting": ["report.draw_report"],
}
_NAMES, _POLL, _KILLS_A_RUN = list(PHASES), 0.001, 8
_COUNTERS = {"schedule", "fit0/steps", "counts"}  # of sweeps, steps and tiles, in what is saved


def prepare(scratch: Path) -> Path:
    scenario = {"individuals": 200, "loci": 1000, "fst": 0.05, "missing_rate": 0.01}
    popstrata.simulate(out=scratch, seed=6000, **scenario)
    return scratch / "study.bed"


def results(folder: Path) -> dict[str, object]:
    """Every file by name, and its content unless it is the run's own state or says when it was resumed."""
    found: dict[str, object] = {}
    for path in filter(Path.is_file, folder.rglob("*")):
        content: Any = b"" if path.suffix == ".h5" or path.name == NAME else path.read_bytes()
        if path.name == "summary.json":
            content = json.loads(content) | {"resumed_at": None}
        if path.name not in (checkpoint.PREVIOUS, ".popstrata.lock"):
            found[str(path.relative_to(folder))] = content
    return found


def next_command(kind: str, bed: Path, out: Path) -> list[str]:
    """What a user would type now."""
    options = RUNS[kind].split()
    if not (out / NAME).exists():
        return ["run", str(bed), "--out", str(out), "--seed", "1", *options]
    if kind == "pairs" and (out / "summary.json").exists():
        return ["pairs", str(out), "--no-report"]
    return ["resume", str(out), *["--no-report"] * ("--no-report" in options)]


def fork(words: list[str], log: Path, before: Callable[[], None]) -> int:
    """Start the command, with all that it prints going to `log`."""
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    status = 99
    try:
        for stream in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_TRUNC), stream)
        before()
        status = cli.main([*words, "--quiet"])
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def warm_reference(kind: str, bed: Path, out: Path) -> dict[str, object]:
    """A run in this process that nothing stops, and that saves only its last checkpoint."""
    with Path(os.devnull).open("w") as nothing:
        streams, sys.stdout, sys.stderr = (sys.stdout, sys.stderr), nothing, nothing
        statuses = [
            cli.main([*next_command(kind, bed, out), "--threads", "1"]) for _ in range(1 + (kind == "pairs"))
        ]
        sys.stdout, sys.stderr = streams
    assert not any(statuses), kind
    return results(out)


class Attempts:
    """A child says in shared memory which phase it is in, and in a file which checkpoints it has finished."""

    def __init__(self, kind: str, bed: Path, scratch: Path) -> None:
        self._kind, self._bed, self._phase = kind, bed, mmap.mmap(-1, 1)
        self._log, self._saved = scratch / "log", scratch / "saved"

    def _mark(self, function: Callable[..., Any], phase: int) -> Callable[..., Any]:
        def marked(*arguments: Any, **options: Any) -> Any:
            outer, self._phase[0] = self._phase[0], phase
            try:
                return function(*arguments, **options)
            finally:
                self._phase[0] = outer

        return marked

    def _watch(self) -> None:
        for phase, paths in enumerate(PHASES.values()):
            for module, *classes, name in (path.split(".") for path in paths):
                owner = importlib.import_module(f"popstrata.driver.{module}")
                owner = getattr(owner, classes[0]) if classes else owner
                setattr(owner, name, self._mark(getattr(owner, name), phase))
        save, saved = array_file.save, os.open(self._saved, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)

        def noted(path: Path, owner: str, version: int, arrays: Any, **options: Any) -> None:
            save(path, owner, version, arrays, **options)
            for name in _COUNTERS & arrays.keys():
                os.write(saved, f"{path}\t{owner}\t{name}\t{arrays[name][0]}\n".encode())

        array_file.save = noted

    def run(self, out: Path, machine: str, phase: str = "", after: float = 0) -> tuple[str, Counter[str]]:
        """The phase that it died in, if it did, and the seconds in each."""
        self._phase[0], seconds, last = _NAMES.index("preparing"), Counter[str](), time.perf_counter()
        self._saved.write_bytes(b"")
        words = [*next_command(self._kind, self._bed, out), *machine.split(), "--checkpoint-every", "0.01"]
        pid = fork(words, self._log, self._watch)
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            seconds[_NAMES[self._phase[0]]] -= last - (last := time.perf_counter())
            if seconds[phase] > after:
                os.kill(pid, signal.SIGKILL)
            time.sleep(_POLL)
        status = os.waitstatus_to_exitcode(ended[1])
        if status not in (0, -signal.SIGKILL) or "damaged" in self._log.read_text():
            raise RuntimeError(f"{' '.join(words)} ended with {status}:\n{self._log.read_text()}")
        return _NAMES[self._phase[0]] * bool(status), seconds

    def lost_work(self) -> bool:
        last = {Path(path): rest for path, *rest in (line.split("\t") for line in self._saved.open())}
        for path, (owner, name, steps) in last.items():
            if path.with_name("pairs.json").exists():
                continue
            found = checkpoint.find(path.parent, owner) if path.name == checkpoint.NEWEST else path
            if not (found and found.exists()) or checkpoint.read(found, name)[0] < int(steps):
                return True
        return False


def kill_runs(kind: str, kills: int, bed: Path, scratch: Path, rng: random.Random) -> Counter[str]:
    expected, attempts = warm_reference(kind, bed, scratch / kind), Attempts(kind, bed, scratch)
    counts, phases = Counter[str](), _NAMES

    def fresh(name: str) -> Path:
        if kind == "pairs":
            attempts.run(scratch / name, "--threads 1")
        return scratch / name

    seconds = attempts.run(fresh(f"{kind}-timed"), "--threads 1")[1]
    phases = [phase for phase in phases if seconds[phase]]
    weights = [3 if phase == "reporting" else 1 for phase in phases]  # only one kind of run has a report
    while counts["kills"] < kills:
        out = fresh(f"{kind}-{counts['runs']}")
        plan = rng.choices(phases, k=min(_KILLS_A_RUN, kills - counts["kills"]), weights=weights)
        for phase in [*sorted(plan, key=_NAMES.index), ""]:
            machine = f"--threads {rng.randint(1, 3)} --memory {rng.choice(['1G', '4G'])}"
            # Resumed attempts have less of these two phases left.
            longest = seconds[phase] / (3 if phase in ("sampling", "checkpointing") else 1)
            died_in, spent = attempts.run(out, machine, phase, rng.uniform(0, longest))
            if not died_in:
                seconds[phase] = spent[phase] if phase == "reporting" else seconds[phase]
                break
            counts.update({"kills": 1, died_in: 1, "lost": attempts.lost_work()})
        counts.update({"runs": 1, "same": (found := results(out)) == expected})
        for name in sorted(name for name in found | expected if found.get(name) != expected.get(name)):
            print(f"{out.name}: {name} differs", file=sys.stderr)
    return counts


def main(kills: int, seed: int, scratch: Path) -> bool:
    bed, rng, total = prepare(scratch), random.Random(seed), Counter[str]()
    print(f"| Run | Kills | {' | '.join(map(str.capitalize, PHASES))} | Checkpoints lost | Same bytes |")
    print("|---" * (len(PHASES) + 4) + "|")

    def show(name: str, counts: Counter[str]) -> None:
        cells = [name, *(counts[key] for key in ("kills", *PHASES, "lost"))]
        print(f"| {' | '.join(map(str, cells))} | {counts['same']} of {counts['runs']} runs |", flush=True)

    for done, kind in enumerate(RUNS):
        show(
            kind, counts := kill_runs(kind, (kills - total["kills"]) // (len(RUNS) - done), bed, scratch, rng)
        )
        total.update(counts)
    show("All", total)
    return total["same"] == total["runs"] and not total["lost"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200, help="in all")
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(**vars(parser.parse_args()), scratch=Path(folder)))
