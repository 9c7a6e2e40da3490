"""`popstrata structure`: STRUCTURE's parameter files and flags in, and its result files out."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from popstrata.api import PathLike
from popstrata.compatibility.estimates import estimates_of
from popstrata.compatibility.keys import Keys
from popstrata.compatibility.model import run_options
from popstrata.compatibility.unfinished import run_or_resume, unfinished
from popstrata.driver.progress import reporting
from popstrata.errors import InputError
from popstrata.files import file_digest, remove_partials
from popstrata.formats.structure.data_file import DataFile
from popstrata.formats.structure.results import Estimates, ResultWriter
from popstrata.settings import Resources


@dataclass(frozen=True)
class Written:
    """The result files, and the numbers in them before rounding."""

    files: list[Path]
    estimates: Estimates
    seed: int

    def __str__(self) -> str:
        return (
            f"Estimated Ln Prob of Data = {self.estimates.log_evidence:.1f} (seed {self.seed})\n"
            f"Wrote {' and '.join(map(str, self.files))}"
        )


def structure(
    mainparams: PathLike = "mainparams",
    extraparams: PathLike = "extraparams",
    *,
    K: int | None = None,
    loci: int | None = None,
    individuals: int | None = None,
    genotypes: PathLike | None = None,
    out: PathLike | None = None,
    seed: int | None = None,
    stratparams: PathLike | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    checkpoint_every: float | None = None,
    quiet: bool = False,
) -> Written:
    """Run the model that STRUCTURE's parameter files name, and write OUTFILE_f and, if asked, OUTFILE_q.

    K, loci, individuals, genotypes, out and seed are its flags -K, -L, -N, -i, -o and -D. As in STRUCTURE,
    stratparams is not read, and earlier result files are replaced. The same call continues a stopped run.
    """
    machine = asdict(Resources(threads, memory, checkpoint_every, no_report=True, quiet=quiet))
    flags = {"MAXPOPS": K, "NUMLOCI": loci, "NUMINDS": individuals}
    flags_by_key = {**flags, "INFILE": genotypes, "OUTFILE": out, "SEED": seed}
    with reporting(quiet):
        keys = Keys(Path(mainparams), Path(extraparams), flags_by_key)
        if not Path(keys["INFILE"]).is_file():
            raise keys.refused("INFILE", f"there is no such file from {Path.cwd()}. Correct it, or give -i.")
        report, membership = (Path(keys["OUTFILE"] + ending) for ending in ("_f", "_q"))
        files = [report, membership] if keys["PRINTQHAT"] else [report]
        _check_free(files, [Path(path) for path in (keys["INFILE"], mainparams, extraparams)])
        data = DataFile(Path(keys["INFILE"]), keys.layout)
        options = run_options(keys, data) | {"seed": None if keys["RANDOMIZE"] else keys["SEED"] % 2**32}
        request = json.dumps([file_digest(data.path), keys.layout.values, options]).encode()
        folder = Path(f"{keys['OUTFILE']}.{hashlib.sha256(request).hexdigest()[:8]}.unfinished")
        with unfinished(folder):
            for path in (*files, alleles := folder / "alleles.npy"):
                remove_partials(path)
            tallies = data.copy_alleles(alleles)
            result = run_or_resume(folder, alleles, options, machine)
            used = keys.in_use() | {"SEED": result.summary["seed"]}
            writer = ResultWriter(data, tallies, estimates_of(result, keys, options), used)
            # The report is last, because wrappers take it as the sign of a finished run.
            if keys["PRINTQHAT"]:
                writer.write_membership(membership)
            writer.write_report(report)
    return Written(files, writer.estimates, used["SEED"])


def _check_free(files: list[Path], inputs: list[Path]) -> None:
    for path in files:
        if path.is_dir() or (path.exists() and any(map(path.samefile, inputs))):
            raise InputError(f"{path} is a folder or one of the inputs. Give another OUTFILE or -o.")
