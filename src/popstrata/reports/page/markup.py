"""HTML from text, and numbers in words. Every string is escaped unless these functions made it."""

import html
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from popstrata.reports.colours import colour_of
from popstrata.reports.facts import UNNAMED

# Controls, halves of characters, and the marks that would reverse the text after them.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
ABSENT = "–"


class Html(str):
    """Markup, which is not escaped again."""


def joined(*parts: Any) -> Html:
    """Parts are text, markup, or iterables of these."""
    return Html(
        "".join(
            part
            if isinstance(part, Html)
            else html.escape(_UNSAFE.sub("\ufffd", part))
            if isinstance(part, str)
            else joined(*part)
            for part in parts
        )
    )


def tag(name: str, /, *parts: Any, **attributes: str) -> Html:
    given = "".join(f' {key.rstrip("_")}="{joined(value)}"' for key, value in attributes.items() if value)
    end = "\n" * (name in ("p", "li", "tr", "div", "section", "figure"))
    return Html(f"<{name}{given}>" + ("" if name == "img" else f"{joined(*parts)}</{name}>{end}"))


def paragraph(*parts: Any) -> Html:
    return tag("p", *parts)


def code(text: str) -> Html:
    return tag("code", text)


def prose(text: str) -> Html:
    """Our own sentences, with code between backticks."""
    return joined(code(part) if i % 2 else part for i, part in enumerate(text.split("`")))


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]], words: int = 1, caption: str = "") -> Html:
    """The first `words` columns are text, and the others are numbers."""

    def line(kind: str, cells: Sequence[Any]) -> Html:
        return tag("tr", (tag(kind, cell, class_="t" * (i < words)) for i, cell in enumerate(cells)))

    body = tag("table", tag("thead", line("th", header)), tag("tbody", (line("td", row) for row in rows)))
    below = tag("p", prose(caption), class_="caption") if caption else ""
    return joined(tag("div", body, class_="scroll"), below)


def swatch(population: int | str) -> Html:
    """A population's number beside its colour."""
    square = (
        f"display:inline-block;width:.75em;height:.75em;margin-right:.35em;background:{colour_of(population)}"
    )
    return tag("span", tag("span", style=square), str(population), style="white-space:nowrap")


def decimal(value: float | None, places: int = 2) -> str:
    if value is None or not math.isfinite(value):
        return ABSENT
    return f"{round(value, places) + 0:,.{places}f}".replace("-", "−")


def significant(value: float) -> str:
    """Two digits of a positive number."""
    value = float(f"{value:.2g}")
    return decimal(value, max(0, 1 - math.floor(math.log10(value))) if 0 < value < math.inf else 0)


def percent(share: float) -> str:
    if not math.isfinite(share):
        return ABSENT
    return f"{share:.1%}" if 0.0005 <= min(share, 1 - share) < 0.01 else f"{share:.0%}"


def p_value(p: float) -> str:
    if not p < 1e-3:
        return significant(p)
    digits, power = f"{max(p, 1e-300):.1e}".split("e")
    ten = "10" + str(int(power)).translate(_SUPERSCRIPTS)
    return f"≤\xa0{ten}" if p <= 1e-300 else f"{digits}\xa0×\xa0{ten}"


def chance(probability: float) -> str:
    """A share of draws is never quite a certainty."""
    return (
        ">\xa00.99" if probability > 0.995 else "<\xa00.01" if probability < 0.005 else f"{probability:.2f}"
    )


def place(chromosome: str, position: int) -> str:
    parts = [chromosome] * (chromosome not in (*UNNAMED, "0")) + [f"{position:,}"] * (position > 0)
    return ":".join(parts) or ABSENT


def place_in_words(chromosome: str, position: int) -> list[str]:
    named = [f"chromosome {chromosome.removeprefix('chr')}"] * (chromosome not in (*UNNAMED, "0"))
    return named + [f"position {position:,}"] * (position > 0)


def listing(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
