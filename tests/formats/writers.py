"""One data set in each format, written in slow and obvious ways. Alleles are 1 to 4, and -9 is missing."""

import gzip

import numpy as np

N, L = 21, 30
IDS = [f"ind{i}" for i in range(N)]
GROUPS = [["north", "south", "isle"][i // 7] for i in range(N)]
NAMES = [f"rs{3 * j + 1}" for j in range(L)]
CHROMOSOMES, POSITIONS = [str(1 + j // 10) for j in range(L)], [100 * (1 + j % 10) for j in range(L)]
LABELS = [i % 2 for i in range(N)]

_rng = np.random.default_rng(5)
ALLELES = np.array([_rng.permutation(4)[:2] + 1 for _ in range(L)])
DOSAGES = np.where(_rng.random((N, L)) < 0.1, -9, _rng.binomial(2, _rng.uniform(0.1, 0.9, L), (N, L)))
CODES = np.where(
    DOSAGES[..., None] < 0, -9, ALLELES[np.arange(L)[:, None], (DOSAGES[..., None] > [0, 1]) * 1]
)
ZEROED = CODES.clip(0)


def table(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def workbook(path, **worksheets):
    import openpyxl

    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in worksheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if cell == "" else np.asarray(cell).item() for cell in row])
    book.save(path)
    return path


def saved(folder, files):
    """Write each file, compressed if its name says so. Returns the first."""
    for name, content in files.items():
        raw = content.encode() if isinstance(content, str) else content
        (folder / name).write_bytes(gzip.compress(raw) if name.endswith(".gz") else raw)
    return folder / next(iter(files))


PEDIGREE = [[GROUPS[i], IDS[i], 0, 0, i % 3, 1 + LABELS[i]] for i in range(N)]
MAP = [[CHROMOSOMES[j], NAMES[j], 0, POSITIONS[j]] for j in range(L)]
_codes = np.pad(np.select([DOSAGES == 1, DOSAGES == 2, DOSAGES < 0], [2, 3, 1]).T, ((0, 0), (0, -N % 4)))
BED = {
    "x.bed": b"\x6c\x1b\x01" + (_codes.reshape(L, -1, 4) @ [1, 4, 16, 64]).astype(np.uint8).tobytes(),
    "x.bim": table([*MAP[j], *ALLELES[j]] for j in range(L)),
    "x.fam": table(PEDIGREE, " "),
}
PED = {"x.ped": table(([*PEDIGREE[i], *ZEROED[i].ravel()] for i in range(N)), " "), "x.map": table(MAP)}
SITES = [[CHROMOSOMES[j], POSITIONS[j], NAMES[j], *ALLELES[j]] for j in range(L)]
PVAR = "##source=x\n" + table(
    [["#CHROM", "POS", "ID", "REF", "ALT", "INFO"], *([*s, "A=1,2"] for s in SITES)]
)
PSAM = table([["#FID", "IID", "PAT", "MAT", "SEX", "PHENO1"], *PEDIGREE])


def vcf(key="GT", cells=("0/0", "0|1", "1/1", "./.")):
    kind = "String" if key == "GT" else "Float"
    return f'##fileformat=VCFv4.2\n##FORMAT=<ID={key},Number=1,Type={kind},Description="">\n' + table(
        [
            ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *IDS],
            *([*SITES[j], ".", ".", ".", key, *(cells[max(d, -1)] for d in DOSAGES[:, j])] for j in range(L)),
        ]
    )


def genepop(digits=2, between_names="\n", pop="Pop", per_line=L):
    lines = ["Three sites", between_names.join(NAMES)]
    for i in range(N):
        calls = [f"{a:0{digits}}{b:0{digits}}" for a, b in ZEROED[i]]
        wrapped = "\n".join(" ".join(calls[j : j + per_line]) for j in range(0, L, per_line))
        lines += [pop] * (i % 7 == 0) + [f"{IDS[i]} , {wrapped}"]
    return "\n".join(lines) + "\n"


GENALEX = [
    [L, N, 3, 7, 7, 7],
    ["Three sites", "", "", *GROUPS[::7]],
    ["Sample", "Pop", *(cell for name in NAMES for cell in (name, ""))],
    *([IDS[i], GROUPS[i], *ZEROED[i].ravel()] for i in range(N)),
]


def two_rows(leading, codes=CODES):
    return [[*leading(i), *codes[i, :, copy]] for i in range(N) for copy in range(2)]


def pgen(folder, pvar=PVAR, psam=PSAM, dosages=None):
    import pgenlib

    with pgenlib.PgenWriter(bytes(folder / "x.pgen"), N, L, dosage_present=dosages is not None) as writer:
        if dosages is None:
            writer.append_biallelic_batch(np.ascontiguousarray(DOSAGES.T, np.int8))
        else:
            writer.append_dosages_batch(np.ascontiguousarray(dosages.T))
    saved(folder, {"x.pvar": pvar, "x.psam": psam})
    return folder / "x.pgen"


def allel_file(folder, **options):
    import allel

    allel.vcf_to_hdf5(str(saved(folder, {"a.vcf": vcf()})), str(folder / "x.h5"), **options)
    return folder / "x.h5"


def npy(folder, order):
    np.save(folder / "x.npy", np.asarray(CODES, order=order))
    return folder / "x.npy"


TEXTS = {
    "bed": BED,
    "ped": PED,
    "VCF": {"x.vcf": vcf()},
    "VCF of dosages": {"x.vcf": vcf("DS", ("0.04", "0.9", "2", "0.5"))},
    "GENEPOP": {"x.gen": genepop()},
    "GENEPOP in 3 digits, wrapped": {"x.txt": genepop(3, ", ", "POP", 8)},
    "GenAlEx": {"x.csv": table(GENALEX, ",")},
    "GenAlEx with semicolons": {
        "x.csv": table((row + [""] * (2 * L + 5 - len(row)) for row in GENALEX), ";")
    },
    "GenAlEx with notes": {"x.csv": table([["Cats"], *GENALEX[:2], ["Scored in May"], *GENALEX[2:]], ",")},
    "STRUCTURE from Stacks": {
        "x.tsv": "# Stacks v2\n" + table([["", "", *NAMES], *two_rows(lambda i: [IDS[i], GROUPS[i]], ZEROED)])
    },
    "STRUCTURE from ipyrad": {"x.str": table(two_rows(lambda i: [IDS[i], "", "", "", ""]))},
    "STRUCTURE from dartR": {"x.str": table([NAMES, *two_rows(lambda i: [IDS[i]])])},
    "STRUCTURE from PGDSpider": {
        "x.txt": table([["", "", *NAMES], ["", "", *[-1] * L], *two_rows(lambda i: [IDS[i], 1 + i // 7])])
    },
    "STRUCTURE for fastStructure": {"x.str": table(two_rows(lambda i: [IDS[i], 1 + i // 7, 1, 0, 0, 0]))},
    "STRUCTURE in one row": {
        "x.str": table(([IDS[i], 1 + i // 7, *CODES[i].ravel()] for i in range(N)), " ")
    },
}
# Each has the library that it needs, and its writer.
BINARIES = {
    "pgen": ("pgenlib", pgen),
    "scikit-allel": ("allel", allel_file),
    "scikit-allel in small chunks": (
        "allel",
        lambda folder: allel_file(folder, chunk_length=8, chunk_width=4),
    ),
    "scikit-allel in a group": ("allel", lambda folder: allel_file(folder, group="1")),
    "GenAlEx workbook": (
        "openpyxl",
        lambda f: workbook(f / "x.xlsx", Notes=[["Scored in May"]], Data=GENALEX),
    ),
    "STRUCTURE workbook": ("openpyxl", lambda f: workbook(f / "x.xlsx", Data=two_rows(lambda i: [IDS[i]]))),
    "npy": ("numpy", lambda folder: npy(folder, "C")),
    "npy by columns": ("numpy", lambda folder: npy(folder, "F")),
}
