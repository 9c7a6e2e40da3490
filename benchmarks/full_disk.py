"""Fills the disk in the midst of each file that each kind of run writes, makes room, and compares the bytes.

python -m benchmarks.full_disk [--disk FOLDER]

FOLDER is on a small file system that may be filled, such as a tmpfs of 32 MB. Without it, a limit on the size
of files stands in. Each stop must have exit status 1 and one line of message. The report comes after the
results are complete, so a failure there must be one warning. One figure of each format is tried.
"""

import argparse
import errno
import os
import re
import resource
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.kills import RUNS, fork, next_command, prepare, results, warm_reference

_MOST_BYTES_TO_FILL = 2**28
_TEMPORARY = re.compile(r"\.+(.+?)(\.new\.partial)?\.[0-9a-f]{8}\.partial")
_FIGURE = re.compile(r".+(?=\.(png|pdf)$)")


def _fill_at_a_new_name(sizes: dict[str, int], failed: Path, filler: Path | None) -> None:
    """In a child: leave room for only half of the first file whose name has not yet failed."""
    seen, note = set(failed.read_text().split()), os.open(failed, os.O_WRONLY | os.O_APPEND)
    waiting = [True]

    def hear(event: str, arguments: Any) -> None:
        match = event == "open" and waiting and _TEMPORARY.fullmatch(Path(str(arguments[0])).name)
        if match and (name := _FIGURE.sub("figure", match[1])) not in seen:
            waiting.clear()
            os.write(note, f"{name}\n".encode())
            room = sizes.get(match[1], 0) // 2
            if filler:
                filler.write_bytes(bytes(max(shutil.disk_usage(filler.parent).free - room, 0)))
            else:  # the messages go to a file too
                resource.setrlimit(resource.RLIMIT_FSIZE, (max(room, 512),) * 2)

    sys.addaudithook(hear)


def check(kind: str, bed: Path, scratch: Path, disk: Path | None) -> bool:
    expected, out = warm_reference(kind, bed, scratch / kind), (disk or scratch) / f"{kind}-full"
    sizes = {path.name: path.stat().st_size for path in (scratch / kind).rglob("*")}
    log, failed, filler = scratch / "log", scratch / "failed", disk and disk / "filler"
    failed.write_text("")
    stops, warnings, finished = 0, 0, False
    reason = os.strerror(errno.ENOSPC if disk else errno.EFBIG)
    while not finished:
        words = [*next_command(kind, bed, out), "--checkpoint-every", "0.02"]
        pid = fork(words, log, partial(_fill_at_a_new_name, sizes, failed, filler))
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if filler:
            filler.unlink(missing_ok=True)
        said = log.read_text().splitlines()
        lines = [line for line in said if not line.startswith("Warning: ")]
        warned = sum("have no report" in line and reason in line for line in said)
        stops, warnings = stops + bool(status), warnings + warned
        finished = not (status or warned) and (kind != "pairs" or words[0] == "pairs")
        # Every file that was refused must have been heard of.
        clear = not status or (status == len(lines) == 1 and reason in lines[0])
        if not clear or stops + warnings != len(failed.read_text().split()):
            print(f"{kind}, at {failed.read_text().split()[-1]}: {status}", *said, sep="\n")
            return False
    same = results(out) == expected
    shutil.rmtree(out)
    print(f"| {kind} | {stops} | {warnings} | {'yes' if same else 'NO'} |", flush=True)
    return same


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--disk", type=Path)
    given = parser.parse_args().disk
    if given and shutil.disk_usage(given).total > _MOST_BYTES_TO_FILL:
        parser.error(f"{given} is on a file system of over 256 MB, which others may need. It is not filled.")
    with tempfile.TemporaryDirectory() as folder:
        study = prepare(Path(folder))
        print("| Run | Stops with status 1 | Reports with a warning | Same bytes |\n|---|---|---|---|")
        verdicts = [check(kind, study, Path(folder), given) for kind in RUNS]
    sys.exit(not all(verdicts))
