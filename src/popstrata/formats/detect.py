"""Which format a path holds, and what to do about those that are not read."""

from pathlib import Path

from popstrata.errors import InputError
from popstrata.formats import plink
from popstrata.formats.allel import holds_calls
from popstrata.formats.genalex import is_genalex
from popstrata.formats.genepop import is_genepop
from popstrata.formats.read_options import FORMATS
from popstrata.formats.text import first_bytes, plain_name, unpacked

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_NOT_READ = {
    (".tped", ".tfam"): (
        "PLINK's tped format",
        "Convert it with: plink --tfile {prefix} --make-bed --out NEW",
    ),
    (".bgen",): (
        "BGEN",
        "Convert it with: plink2 --bgen {prefix}.bgen ref-first --sample {prefix}.sample "
        "--make-pgen --out NEW",
    ),
    (".npz",): ("an archive of arrays", "Write the genotypes alone with numpy.save."),
    (".tbi", ".csi"): ("an index", "Give only the VCF or BCF files."),
}


def is_store(path: Path) -> bool:
    """Any HDF5 file but scikit-allel's. Opening it says what is wrong with a foreign or cut one."""
    return path.is_file() and first_bytes(path, 8) == _HDF5_SIGNATURE and not holds_calls(path)


def check_readable(path: Path) -> None:
    """Refuse an address, a format that is not read, or a name that is neither a file nor a prefix."""
    if "://" in str(path) or path.parts[:1] in (("http:",), ("https:",), ("ftp:",), ("s3:",), ("gs:",)):
        raise InputError(f"{path} is an address, and only local files are read. Download it first.")
    if not plink.set_kind(path) and not path.is_file():
        _refuse_by_name(path)
        first_bytes(path, 1)


def _refuse_by_name(path: Path) -> None:
    for suffixes, (name, remedy) in _NOT_READ.items():
        if plain_name(path).suffix.lower() in suffixes:
            prefix = plain_name(path).with_suffix("")
        elif not path.exists() and Path(f"{path}{suffixes[0]}").is_file():
            prefix = path
        else:
            continue
        raise InputError(f"{path} is {name}, which popstrata does not read. {remedy.format(prefix=prefix)}")


def detect_format(path: Path, chosen: str | None = None) -> str:
    """One of FORMATS or "store", from the option, the name or the content. Other text is STRUCTURE."""
    if chosen is not None and chosen.lower() not in FORMATS:
        raise InputError(f"--format is {chosen!r}. Choose one of {', '.join(FORMATS)}.")
    check_readable(path)
    if kind := chosen or plink.set_kind(path):
        return kind.lower()
    _refuse_by_name(path)
    with unpacked(path) as file:
        start, suffix = file.read(24), plain_name(path).suffix.lower()
    if not start:
        raise InputError(f"{path} is empty. Copy or export it again.")
    if suffix in (".vcf", ".bcf") or start.startswith(b"BCF\x02") or b"##fileformat=VCF" in start:
        return "vcf"
    if start.startswith(_HDF5_SIGNATURE):
        return "store" if is_store(path) else "allel"
    if start.startswith(b"\x93NUMPY") or suffix == ".npy":
        return "npy"
    if is_genalex(path):
        return "genalex"
    return "genepop" if suffix in (".gen", ".genepop") or is_genepop(path) else "structure"
