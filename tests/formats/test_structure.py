import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popstrata.errors import InputError
from tests.formats.helpers import DATA, Imported, named, needs_data

N, L = 30, 24
IDS = [f"ind{i}" for i in range(N)]
NAMES = [f"rs{7 * j}" for j in range(L)]
GROUPS = [str(1 + i // 5) for i in range(N)]


def simulated(alleles, seed=1, ploidy=2, missing=0.05):
    rng = np.random.default_rng(seed)
    codes = np.stack([rng.choice(rng.permutation(alleles)[:6], (N, ploidy)) for _ in range(L)], axis=1)
    codes[rng.random((N, L)) < missing] = -9
    return codes


def text(codes, leading, header="", one_row=False, missing=-9, separator="\t"):
    lines = []
    for i, calls in enumerate(np.where(codes < 0, missing, codes)):
        for row in [calls.ravel()] if one_row else calls.T:
            start = leading.format(
                id=IDS[i], group=GROUPS[i], number=i + 1, label=i % 2, half=1 + (i > 7), third=1 + i % 3
            )
            lines.append(start + separator.join(map(str, row)) + "\n")
    return header + "".join(lines)


def imported(folder, content, **options):
    (folder / "x.str").write_text(content)
    return Imported([folder / "x.str"], folder, 30_000, **options)


TABBED, SPACED = "\t".join(NAMES) + "\n", " ".join(NAMES) + "\n"
SNP, BASES, LENGTHS = [1, 2], [1, 2, 3, 4], range(100, 200, 2)
ONE_ROW = {"one_row": True, "separator": " "}
# Each has its alleles, its leading columns and its other arguments to `text`.
DIALECTS = {
    "PLINK": (SNP, "{id} {group} ", {"header": SPACED + "-1 50 " * 12 + "\n", "missing": 0, **ONE_ROW}),
    "PLINK unnamed": (
        SNP,
        "{id} {group} ",
        {"header": ". " * L + "\n" + "-1 5 " * 12 + "\n", "missing": 0, **ONE_ROW},
    ),
    "Stacks": (BASES, "{id}\tsite {group}\t", {"header": "# Stacks v2.6\n\t\t" + TABBED, "missing": 0}),
    "ipyrad": ([0, 1, 2, 3], "{id}   \t\t\t\t\t", {}),
    "dartR": (SNP, "{id}\t", {"header": TABBED}),
    "fastStructure": (SNP, "{id}\t{group}\t1\t0\t0\t0\t", {}),
    "fastStructure with ones": (SNP, "{id}\t1\t1\t1\t1\t1\t", {}),
    "PGDSpider": (LENGTHS, "{id}\t{group}\t", {"header": "\t\t" + TABBED + "\t\t" + "-1\t" * L + "\n"}),
    "PGDSpider without populations": (LENGTHS, "{id}\t\t", {"header": "\t\t" + TABBED}),
    "numbered individuals": (LENGTHS, "{number}\t{group}\t1\t", {"missing": 0}),
    "one population": (SNP, "{id}\t1\t", {}),
    "two populations and a flag": (SNP, "{id}\t{half}\t1\t", {}),
    "populations in no order": (BASES, "{id}\t{third}\t", {}),
    "one row with constant columns": (SNP, "{id} 1 1 ", ONE_ROW),
    "one row": (BASES, "{id} {group} ", ONE_ROW),
    "one row with a flag": (LENGTHS, "{id} {group} 1 ", ONE_ROW),
    "one row with names twice": (
        SNP,
        "{id} ",
        {"header": " ".join(f"{n}.1 {n}.2" for n in NAMES) + "\n", **ONE_ROW},
    ),
    "spreadsheet": (
        BASES,
        "{id};{group};",
        {"header": "My cats;;\nID;Pop;" + ";".join(NAMES) + "\n;;\n", "separator": ";"},
    ),
}


@pytest.mark.parametrize(
    "dialect", ["ipyrad", "fastStructure", "numbered individuals", "one row", "one row with a flag"]
)
def test_long_rows(tmp_path, dialect):
    alleles, leading, arguments = DIALECTS[dialect]
    codes = np.tile(simulated(alleles), (1, 25, 1))
    lines = text(codes, leading, **arguments).splitlines()
    assert imported(tmp_path, "\n".join(lines)).genotypes == named(codes)
    *before, last = lines[20].rsplit(None, 1)
    lines[20] = f"{before[0]} {last}.0"
    assert imported(tmp_path, "\n".join(lines)).genotypes == named(codes)
    for slip in ("-70", "1x"):
        lines[20] = f"{before[0]} {slip}"
        with pytest.raises(InputError, match=f"line 21, column {len(lines[20].split())}: '{slip}' is not"):
            imported(tmp_path, "\n".join(lines), missing_code=arguments.get("missing", -9))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_dialects_need_no_option(tmp_path, dialect, seed):
    alleles, leading, arguments = DIALECTS[dialect]
    codes = simulated(alleles, seed, missing=0.05 * (seed > 1))
    result = imported(tmp_path, text(codes, leading, **arguments))
    assert result.genotypes == named(codes)
    assert result.loci.names[1] == ("rs7" if "rs7" in arguments.get("header", "") else "locus2")
    assert result.samples.ids == (IDS if "{id}" in leading else [str(i + 1) for i in range(N)])
    if "{group}" in leading:
        assert [group[-1] for group in result.samples.groups] == GROUPS


@pytest.mark.parametrize("ploidy", [1, 3, 4])
def test_other_ploidies(tmp_path, ploidy):
    codes = simulated(BASES, ploidy=ploidy)
    assert imported(tmp_path, text(codes, "{id}\t", TABBED)).genotypes == named(codes)


def test_some_populations_may_be_empty(tmp_path):
    content = text(simulated(LENGTHS), "{id}\t{group}\t", TABBED).replace("ind0\t1", "ind0\t")
    assert imported(tmp_path, content).samples.groups == ["", *GROUPS[1:]]


def test_a_title_needs_no_names_below_it(tmp_path):
    assert imported(tmp_path, text(simulated(LENGTHS), "{id}\t", "My cats\n\n")).shape == (N, L)


@pytest.mark.parametrize("arguments", [{"separator": " "}, ONE_ROW])
def test_a_first_locus_with_one_allele_is_no_flag(tmp_path, arguments):
    codes = np.where(np.arange(L)[:, None] % 3 == 0, 3, simulated(BASES))
    assert imported(tmp_path, text(codes, "{id} {group} ", **arguments)).genotypes == named(codes)


@pytest.mark.parametrize("arguments", [{"separator": " "}, ONE_ROW])
@pytest.mark.parametrize("footer", ["Total {sums}", "mean {sums}\nScored by the lab in May", "TOTAL 30"])
def test_totals_and_notes_are_not_individuals(tmp_path, caplog, arguments, footer):
    codes = simulated(SNP)
    content = text(codes, "{id} ", SPACED, **arguments)
    sums = " ".join(["45"] * (len(content.splitlines()[-1].split()) - 1))
    assert imported(tmp_path, content + footer.format(sums=sums)).genotypes == named(codes)
    assert "a total or a note" in caplog.text
    assert imported(tmp_path, content.replace("ind29", "Sum")).samples.ids[-1] == "Sum"


def test_a_slip_in_one_row_does_not_make_the_populations_a_locus(tmp_path):
    content = text(simulated(LENGTHS), "{id}\t{group}\t").replace("ind0\t1", "ind0\t2", 1)
    with pytest.raises(InputError, match="--leading-columns"):
        imported(tmp_path, content)


def test_distances_of_minus_one_part_chromosomes(tmp_path):
    header = SPACED + ("-1 " + "0.5 " * 11) * 2 + "\n"
    result = imported(tmp_path, text(simulated(SNP), "{id}\t", header))
    assert result.loci.chromosomes.tolist() == ["group1"] * 12 + ["group2"] * 12


SOME_FIXED = np.where(np.arange(L)[:, None] % 3 == 1, 1, simulated(SNP))
HALF_MISSING = np.where(np.random.default_rng(1).random((N, L, 2)) < 0.03, -9, simulated(BASES, missing=0))


@pytest.mark.parametrize(
    ("codes", "leading", "arguments", "options"),
    [
        (SOME_FIXED, "{id}\t1\t", {}, {"leading_columns": 2}),
        (SOME_FIXED, "{id} 1 1 ", ONE_ROW, {"leading_columns": 3}),
        (HALF_MISSING, "{id}\t", {"missing": 0}, {"missing_code": 0}),
        (simulated(LENGTHS, ploidy=1), "{id}\t{group}\t", {}, {"ploidy": 1}),
        (simulated(SNP), "", {}, {"id_column": 0, "rows_per_individual": 2}),
        (simulated([0, 1, 2], ploidy=1), "{id}\t", {"header": TABBED}, {"missing_code": -9}),
    ],
)
def test_doubt_names_the_option_that_ends_it(tmp_path, codes, leading, arguments, options):
    content = text(codes, leading, **arguments)
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        imported(tmp_path, content)
    assert imported(tmp_path, content, **options).genotypes == named(codes)


def mainparams(folder, **values):
    values = {"NUMINDS": N, "NUMLOCI": L, "LABEL": 1, "POPDATA": 1, "MAXPOPS": "KKK"} | values
    (folder / "mainparams").write_text("".join(f"#define {k} {v} // (int)\n" for k, v in values.items()))
    return str(folder / "mainparams")


def test_mainparams_decides_even_across_line_ends(tmp_path):
    codes = simulated(SNP)
    rows = text(codes, "{id} {group} 1 {label} 9 ", **ONE_ROW).splitlines()
    content = "".join(f"{row[:20]}{row[20:].replace(' ', chr(10), 1)}\n{'0.5 ' * L}\n" for row in rows)
    path = mainparams(tmp_path, POPFLAG=1, PHENOTYPE=1, EXTRACOLS=1, ONEROWPERIND=1, PHASEINFO=1)
    result = imported(tmp_path, content, mainparams=path)
    assert result.genotypes == named(codes)
    assert (result.samples.groups, result.samples.labels.tolist()) == (GROUPS, [0, 1] * (N // 2))


def test_mainparams_beside_the_file_counts_only_if_it_fits(tmp_path):
    content = text(SOME_FIXED, "{id}\t1\t")
    mainparams(tmp_path)
    assert "as mainparams says" in imported(tmp_path, content).description
    path = mainparams(tmp_path, NUMINDS=N + 1)
    with pytest.raises(InputError, match="--leading-columns"):
        imported(tmp_path, content)
    with pytest.raises(InputError, match="NUMINDS 31"):
        imported(tmp_path, content, mainparams=path)


@pytest.mark.parametrize(
    ("line", "change", "message"),
    [
        (2, lambda row: row[:-1], "line 2: 25 columns where most rows have 26"),
        (9, lambda row: [*row, "1"], "line 9: 27 columns"),
        (9, lambda row: [], "line 8: ind3 does not have 2 rows"),
        (9, lambda row: [*row[:5], "1o2", *row[6:]], "line 9, column 6: '1o2'"),
        (2, lambda row: [*row[:-1], "x"], "line 2, column 26: 'x'"),
        (1, lambda row: row[1:], "23 locus names"),
        (1, lambda row: [*row, "x"], "25 locus names"),
    ],
)
def test_damage_is_placed(tmp_path, line, change, message):
    lines = text(simulated(LENGTHS), "{id}\t{group}\t", TABBED).splitlines()
    lines[line - 1] = "\t".join(change(lines[line - 1].split()))
    with pytest.raises(InputError, match=message):
        imported(tmp_path, "\n".join(lines))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from(list(DIALECTS)), st.data())
def test_a_damaged_file_gives_a_result_or_a_message(tmp_path_factory, dialect, data):
    alleles, leading, arguments = DIALECTS[dialect]
    content = text(simulated(alleles)[: data.draw(st.sampled_from([1, 2, N]))], leading, **arguments)
    start = data.draw(st.integers(0, len(content)))
    stop = start + data.draw(st.sampled_from([0, 1, 20, 10**6]))
    content = content[:start] + data.draw(st.text('\t\n #,-09x."', max_size=3)) + content[stop:]
    try:
        imported(tmp_path_factory.getbasetemp(), content)
    except InputError as error:
        assert "x.str" in str(error)  # noqa: PT017


@needs_data
@pytest.mark.parametrize(
    ("name", "shape", "groups"),
    [
        ("microbov/microbov.str", (704, 30), 15),
        ("nancycats/nancycats.str", (237, 9), 17),
        ("radseq/test.nopops.2row.100sites.str", (117, 100), 0),
        ("radseq/test.pops.1row.10sites.str", (117, 10), 9),
        ("radseq/test.pops.2row.allsites.str", (117, 2024), 9),
        ("structure_projects/1000g/SmallTestData.structure", (100, 80), 1),
        ("structure_projects/locprior/locprior.str", (100, 10), 25),
    ],
)
def test_public_files(tmp_path, name, shape, groups):
    result = Imported([DATA / name], tmp_path)
    assert (result.shape, len(set(result.samples.groups) - {""})) == (shape, groups)
    parameters = (DATA / name).with_name("mainparams")
    if parameters.exists():
        assert Imported([DATA / name], tmp_path, mainparams=str(parameters)).digests == result.digests
