"""Which format a path holds, and what to do about those that are not read."""

from pathlib import Path

from popstrata.errors import InputError
from popstrata.formats import plink
from popstrata.formats.text import first_bytes

FORMATS = ("bed", "ped", "vcf", "structure", "npy")
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"

_TO_BED = "Convert it with: {} --make-bed --out NEW"
_NOT_READ = {
    (".tped", ".tfam"): ("PLINK's tped format", _TO_BED.format("plink --tfile {prefix}")),
    (".pgen", ".pvar", ".psam"): ("PLINK 2's pgen format", _TO_BED.format("plink2 --pfile {prefix}")),
    (".bgen",): ("BGEN", _TO_BED.format("plink2 --bgen {path} ref-first --sample {prefix}.sample")),
    (".gen", ".genepop"): ("GENEPOP", "Convert it to STRUCTURE format, for example with PGDSpider."),
    (".xlsx", ".xls", ".ods"): ("a workbook", "Export the genotypes as text in STRUCTURE format."),
    (".npz",): ("an archive of arrays", "Write the genotypes alone with numpy.save."),
    (".tbi", ".csi"): ("an index", "Give only the VCF or BCF files."),
}
_VCF_ENDINGS = (".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")


def detect_format(path: Path, chosen: str | None = None) -> str:
    """One of FORMATS, from the option, the name or the first bytes. Other text is taken for STRUCTURE."""
    if chosen is not None and chosen.lower() not in FORMATS:
        raise InputError(f"--format is {chosen!r}. Choose one of {', '.join(FORMATS)}.")
    if "://" in str(path) or path.parts[:1] in (("http:",), ("https:",), ("ftp:",), ("s3:",), ("gs:",)):
        raise InputError(f"{path} is an address, and only local files are read. Download it first.")
    if chosen is not None:
        return chosen.lower()
    if kind := plink.set_kind(path):
        return kind
    for suffixes, (name, remedy) in _NOT_READ.items():
        if path.suffix.lower() in suffixes:
            prefix = path.with_suffix("")
        elif not path.exists() and Path(f"{path}{suffixes[0]}").is_file():
            prefix = path
        else:
            continue
        raise InputError(
            f"{path} is {name}, which popstrata does not read. {remedy.format(path=path, prefix=prefix)}"
        )
    start = first_bytes(path, 16)
    if not start:
        raise InputError(f"{path} is empty. Copy or export it again.")
    if path.name.lower().endswith(_VCF_ENDINGS) or start.startswith((b"##fileformat=VCF", b"BCF\x02")):
        return "vcf"
    if start.startswith(HDF5_SIGNATURE):
        raise InputError(
            f"{path} is an HDF5 file, which cannot be imported. "
            "Give a store to `run` on its own, or give the VCF or PLINK files that it was made from."
        )
    return "npy" if start.startswith(b"\x93NUMPY") or path.suffix.lower() == ".npy" else "structure"
