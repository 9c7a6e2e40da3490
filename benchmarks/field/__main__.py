"""Times popstrata beside its peers, and writes the tables of docs/speed.md: python -m benchmarks.field FOLDER

Each section is saved as it ends, so the command continues where it was stopped. Run nothing else meanwhile.
"""

import argparse
import importlib
import json
import os
import platform
import re
import sys
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numba
import psutil
from llvmlite import binding
from threadpoolctl import threadpool_limits

import popstrata
from benchmarks import field
from benchmarks.field.measuring import Bench, Row
from benchmarks.markdown import markdown_table
from benchmarks.peers import WORK, PeerError
from popstrata.files import written_whole

DOCS = Path(__file__).resolve().parents[2] / "docs"


def sections() -> list[str]:
    """They are not imported, so that one needs none of the others' libraries."""
    paths = sorted(Path(__file__).parent.glob("*.py"))
    return [path.stem for path in paths if "\ndef rows(" in path.read_text(encoding="utf-8")]


def hardware() -> str:
    vectors = "with" if binding.get_host_cpu_features().get("avx512f") else "without"
    return (
        f"{os.cpu_count()} cores ({binding.get_host_cpu_name()}, {vectors} AVX-512) and "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, under {platform.system()}, with Python "
        f"{platform.python_version()}, Numba {numba.__version__} and popstrata {popstrata.__version__}."
    )


def _figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def table_of(rows: list[Row]) -> str:
    """Columns that no row uses are left out."""
    cells = [["Job", "popstrata", "Peer", "Its cost", "Ratio", "Notes"]]
    for row in rows:
        theirs = (
            [f"{_figure(row.theirs)} {row.unit}", _figure(row.theirs / row.ours)] if row.theirs else ["", ""]
        )
        cells.append([row.job, f"{_figure(row.ours)} {row.unit}", row.peer, *theirs, row.note])
    header, *body = zip(*(column for column in zip(*cells, strict=True) if any(column[1:])), strict=True)
    return markdown_table(list(header), list(map(list, body)))


def measure(module: Any, bench: Bench, path: Path) -> None:
    began, rows = time.perf_counter(), []
    with tempfile.TemporaryDirectory(dir=bench.inputs) as scratch, threadpool_limits(1):
        bench = replace(bench, scratch=Path(scratch))
        for row in module.rows(bench):
            print(row, file=sys.stderr, flush=True)
            rows.append(asdict(row))
        table = module.table(bench) if hasattr(module, "table") else ""
    record = {"rows": rows, "table": table, "hardware": hardware(), "seconds": time.perf_counter() - began}
    with written_whole(path) as partial:
        partial.write_text(json.dumps(record))


def text_of(record: dict[str, Any]) -> str:
    rows = [Row(**row) for row in record["rows"]]
    return "\n\n".join(filter(None, [rows and table_of(rows), record["table"]]))


def write_docs(texts: dict[str, str]) -> None:
    """A page takes a section between the lines <!-- NAME --> and <!-- end -->."""

    def filled(found: re.Match[str]) -> str:
        return f"<!-- {found[1]} -->\n{texts[found[1]]}\n<!-- end -->" if found[1] in texts else found[0]

    for page in DOCS.glob("*.md"):
        before = page.read_text(encoding="utf-8")
        if (after := re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", filled, before, flags=re.DOTALL)) != before:
            page.write_text(after, encoding="utf-8")


def main() -> int:
    known = sections()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field", description=__doc__)
    add = parser.add_argument
    add("public", type=Path, metavar="FOLDER", help="holds hapmap3 and microbov")
    add(
        "--sections",
        nargs="+",
        choices=known,
        default=known,
        metavar="NAME",
        help=", ".join(known),
    )
    add("--threads", type=int, default=2, help="for the jobs that are not timed on one")
    add("--quick", action="store_true", help="small inputs, to check that it works; the docs are left alone")
    add("--prepare", action="store_true", help="only make the inputs, which needs no quiet machine")
    add("--again", action="store_true", help="forget what these sections measured")
    add("--work", type=Path, default=WORK / "field", metavar="DIR", help="holds the inputs and the results")
    given = parser.parse_args()
    work, texts, failed = given.work.absolute() / ("quick" if given.quick else "full"), {}, False
    (work / "inputs").mkdir(parents=True, exist_ok=True)
    bench = Bench(given.public.absolute(), work / "inputs", work / "inputs", given.threads, given.quick)
    for name in given.sections:
        path = work / f"{name}.json"
        try:
            if given.prepare or given.again or not path.exists():
                module = importlib.import_module(f"{field.__name__}.{name}")
                getattr(module, "prepare", id)(bench)
                if given.prepare:
                    continue
                measure(module, bench, path)
        except PeerError as error:
            print(f"Skipping {name}. {error}", file=sys.stderr)
            failed = True
            continue
        record = json.loads(path.read_text())
        texts |= {name: text_of(record), "hardware": record["hardware"]}
        print(f"{name}, in {record['seconds']:.0f} s\n{texts[name]}\n", flush=True)
    if not given.quick:
        write_docs(texts)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
