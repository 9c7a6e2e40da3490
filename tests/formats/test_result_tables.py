import csv
import io

import numpy as np
import pytest

from popstrata.formats.result_tables import parse_table, write_table


def test_the_bytes_are_those_of_a_plain_writer(tmp_path):
    rng, n = np.random.default_rng(1), 5000
    p = 10 ** -rng.uniform(0, 320, n)
    p[:6] = np.nan, -np.nan, np.inf, -0.0, 1e6, 0.9999995
    names = [f"nan{i}%s" for i in range(n)]
    names[-4:] = 'a"b', "a\tb", "a\nb", "-9"
    block = {"p": p, "locus": names, "n": np.arange(n) * 10**7, "a": -p, "b": rng.random(n, np.float32)}
    write_table(tmp_path / "t.tsv", [{name: column[:0] for name, column in block.items()}, block])
    cells = [
        ["NA" if x != x else f"{x:.6g}" for x in column.tolist()] if name in "pab" else column
        for name, column in block.items()
    ]
    expected = io.StringIO()
    csv.writer(expected, delimiter="\t", lineterminator="\n").writerows([block, *zip(*cells, strict=True)])
    assert (tmp_path / "t.tsv").read_bytes() == expected.getvalue().encode()


@pytest.mark.parametrize("text", ["006", "NA", "=1+1", "'=a", "'a", "-a", "@a", "\ta", "a\rb", ""])
def test_text_comes_back(tmp_path, text):
    write_table(tmp_path / "t.tsv", [{"lead": [text], "sample2": np.array([text], object)}])
    content = (tmp_path / "t.tsv").read_bytes()
    assert parse_table(content).to_numpy().tolist() == [[text or "NA"] * 2]
    assert b"\n=" not in content
