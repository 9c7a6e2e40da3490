"""The command line: arguments, printing and exit codes."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import popstrata
from popstrata.cli.arguments import parse
from popstrata.errors import InputError, Interrupted
from popstrata.reports import PAGE, is_drawn

_MOST_SIGNALS_SHOWN = 10
_CRITERIA = {"log_evidence": "Ln P(D)", "delta_K": "ΔK", "held_out_fit": "held-out fit"}


def _where(population: str) -> str:
    return "all populations" if population == "all" else f"population {population}"


def _report_run(summary: dict[str, Any], folder: Path) -> str:
    shares = ", ".join(f"{share:.1%}" for share in summary["population_shares"])
    state = "Converged" if summary["converged"] else "Not converged"
    steps = "steps" if summary["settings"]["method"] == "point" else "sweeps"
    lines = [
        f"K = {summary['K']}, with {summary['ancestry']} ancestry.",
        f"{state} after {summary['sweeps']:,} {steps}. Population shares: {shares}",
    ]
    if best := {name: K for name, K in summary.get("best_K_by", {}).items() if K}:
        lines.append("The best K by " + "; by ".join(f"{_CRITERIA[name]}: {K}" for name, K in best.items()))
    for row in summary["signals"][:_MOST_SIGNALS_SHOWN]:
        where = _where(row["population"])
        lines.append(f"Signal in {where}: {row['loci']} (probability {row['probability']:.2f})")
    if summary["cases"] and not summary["signals"] and steps == "sweeps":
        lines.append("No signal was found.")
    if tests := summary["association"]:
        inflation = f" Genomic inflation: {tests['inflation']:.2f}" if tests["inflation"] else ""
        lines.append(
            f"Loci with p_any below {tests['threshold']:.2g}: "
            f"{tests['significant_loci']:,} of {tests['loci_tested']:,}.{inflation}"
        )
    return "\n".join([*lines, _where_to_look(folder)])


def _where_to_look(folder: Path | None) -> str:
    if folder is None:
        return "Add --out DIR to keep the results and see their report."
    return f"Results are in {folder}" + f"\nOpen {folder / PAGE}" * is_drawn(folder / PAGE)


def _report_pairs(summary: dict[str, Any], table: object) -> str:
    lines = [
        f"Made {summary['tests']:,} tests of {summary['pairs']:,} pairs. "
        f"Significant at 5% after Bonferroni's correction: {summary['significant']:,}"
        + " or more"
        * (summary["capped"] and summary["significant"] == summary["listed"])
    ]
    for row in summary["best"][: max(summary["significant"], 1)]:
        lines.append(
            f"{'Interaction' if summary['significant'] else 'Best pair'} in {_where(row['population'])}: "
            f"{row['locus1']} and {row['locus2']} (p = {row['p']:.2g}, corrected {row['p_bonferroni']:.2g})"
        )
    return "\n".join([*lines, f"The best {summary['listed']:,} are in {table}"])


def _report_assignment(summary: dict[str, Any], folder: object) -> str:
    shares = ", ".join(f"{share:.1%}" for share in summary["population_shares"])
    return (
        f"Individuals assigned: {summary['individuals']:,}. Loci used: {summary['match']['loci_used']:,}. "
        f"Population shares: {shares}\nFit none of the populations: {summary['outliers']:,}\n"
        f"Results are in {folder}"
    )


def _function_of(command: str) -> Any:
    """Loads the libraries. A program does that with the collector off, as they leave it nothing to find."""
    function = getattr(popstrata, "import_" if command == "import" else command)
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    return function


def _execute(command: str, options: dict[str, Any]) -> str:
    outcome = _function_of(command)(**options)
    if command in ("run", "resume"):
        return _report_run(outcome.summary, outcome.folder)
    if command == "pairs":
        return _report_pairs(outcome.pair_summary, outcome.folder / "pairs.tsv")
    if command == "assign":
        return _report_assignment(outcome.summary, outcome.folder)
    if command == "simulate":
        return f"Wrote study.bed, .bim and .fam and the truth to {options['out']} (seed {outcome.seed})"
    if command == "demo":
        return f"{outcome}\n{_where_to_look(outcome.result.folder)}"
    return f"Wrote {outcome}" if command in ("import", "report") else str(outcome)


def main(words: Sequence[str] | None = None) -> int:
    try:
        options = parse(list(sys.argv[1:] if words is None else words))
        report = _execute(options.pop("command"), options)
    except InputError as error:
        print(f"popstrata: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print(f"\n{stop}" if str(stop) else "\nInterrupted.", file=sys.stderr)
        return 128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)
    except OSError as error:
        print(
            f"popstrata: {error}. Put that right first. The last checkpoint, if any, is sound.",
            *getattr(error, "__notes__", ()),
            file=sys.stderr,
        )
        return (
            2
            if isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError | IsADirectoryError)
            else 1
        )
    print(report)
    return 0


def program(*first_words: str) -> int:
    """`main`, in a process that does nothing else, which can then start and end sooner."""
    # Each copy of OpenBLAS would start a spinning thread for each core, and runs use only one of them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        return main([*first_words, *sys.argv[1:]])
    finally:
        gc.freeze()  # or Python would take every library apart, object by object


def structure_main() -> int:
    """For wrappers that take the path of one program in STRUCTURE's place."""
    return program("structure")
