"""Running the product as a user does, and comparing what it wrote."""

import json
import subprocess
import sys
import time

import numpy as np

from popstrata.simulation import Scenario, simulate_study

COMMAND = [sys.executable, "-m", "popstrata"]


def clear_study(seed=0, **changes):
    """Small, with populations and sets that are easy to find."""
    scenario = {
        "individuals": 300,
        "loci": 200,
        "fst": 0.15,
        "frequency_range": (0.1, 0.5),
        "causal_frequency_range": (0.1, 0.2),
        "max_set_size": 1,
    }
    return simulate_study(Scenario(**scenario | changes), seed)


def tables(folder):
    files = [*folder.rglob("*.tsv"), *folder.rglob("*.[PQ]"), folder / "traces.nc"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def results(folder):
    """The tables, and the summaries but for where they were resumed."""
    summaries = {
        str(path.relative_to(folder)): json.loads(path.read_bytes()) | {"resumed_at": None}
        for name in ("summary.json", "pairs.json")
        for path in folder.rglob(name)
    }
    return tables(folder) | summaries


def memberships(result):
    return np.asarray(result.membership.filter(regex=r"^pop\d"))


def launch(*words):
    words += ("--no-report",) * (words[0] in ("run", "resume", "pairs"))
    return subprocess.Popen(
        [*COMMAND, *map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)
