"""Kills runs at random moments, resumes them with other threads and memory, and compares the bytes.

python -m benchmarks.kills [--kills 30]
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import popstrata

RUNS = ["-K 2 --sweeps 700", "-K 2 --sweeps 500 --method paper --chains 2"]


def tables(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in [*folder.glob("*.tsv"), folder / "traces.nc"]}


def command(words: str, timeout: float | None = None) -> bool:
    """Whether it finished. At the timeout it gets SIGKILL."""
    try:
        subprocess.run(
            [sys.executable, "-m", "popstrata", *words.split(), "--no-report"],
            check=True,
            capture_output=True,
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        return False
    return True


def main(kills: int, scratch: Path) -> None:
    popstrata.simulate(out=scratch, seed=6000, individuals=600, loci=3000, missing_rate=0.01)
    rng = random.Random(0)
    for number, options in enumerate(RUNS):
        start = f"run {scratch}/study.bed --seed 1 {options} --out"
        command(f"{start} {scratch}/warm-up{number}")
        began = time.perf_counter()
        command(f"{start} {scratch}/whole{number} --threads 1")
        length, expected = time.perf_counter() - began, tables(scratch / f"whole{number}")
        killed = finished = same = 0
        while killed < kills:
            out = scratch / f"run{number}-{finished}"
            while True:
                words = f"resume {out}" if (out / "run.json").exists() else f"{start} {out}"
                machine = f"--threads {rng.randint(1, 4)} --memory {rng.choice(['500M', '4G'])}"
                if command(f"{words} {machine} --checkpoint-every 0.02", rng.uniform(0.1, 1) * length):
                    break
                killed += 1
            finished, same = finished + 1, same + (tables(out) == expected)
        print(f"{options}: {killed} kills, and {same} of {finished} runs ended with the same bytes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30, help="for each method")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args().kills, Path(folder))
