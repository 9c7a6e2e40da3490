"""The whole page. It has no script, and its policy forbids the browser to fetch anything."""

import base64
import logging
from collections.abc import Callable, Iterable
from importlib.resources import files

from matplotlib.figure import Figure

from popstrata.reports import FIGURES, MARK
from popstrata.reports.facts import Facts
from popstrata.reports.figures.canvas import WIDTH
from popstrata.reports.figures.plots import Plots
from popstrata.reports.page import loci, opening, populations, soundness
from popstrata.reports.page.markup import Html, code, joined, paragraph, tag
from popstrata.result import Result

log = logging.getLogger("popstrata")

_PAGE_REMS = 58  # as in the style sheet
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_HEAD = f"""<meta charset="utf-8">
<meta name="generator" content="{MARK}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,">
"""
_SECTIONS: dict[str, tuple[str, Callable[[Page], Iterable[Html]]]] = {
    "findings": ("Findings", lambda page: [opening.findings(page.facts)]),
    "trust": ("Can they be trusted?", lambda page: [opening.trust(page.facts)]),
    "populations": ("Populations", populations.ancestry),
    "choice": ("The choice of K", populations.choice),
    "tests": ("Tests of each locus", loci.tests),
    "signals": ("Signals", loci.signals),
    "pairs": ("Pairs of loci", loci.pairs),
    "convergence": ("Convergence", soundness.convergence),
    "quality": ("Data quality", soundness.quality),
    "methods": ("Methods", soundness.methods),
}


class Page:
    """`save` stores a figure under a name, and returns the PNG for the page."""

    def __init__(self, result: Result, save: Callable[[str, Figure], bytes]) -> None:
        self.plot, self._save, self._figures = Plots(result), save, 0
        self.facts: Facts = self.plot.facts

    def _guarded(self, what: str, make: Callable[[], Html]) -> Html:
        """One part that fails leaves the others standing, and says so in its place."""
        try:
            return make()
        except OSError:
            raise
        except Exception as error:
            log.warning(f"The report lacks {what}: {error!r}. The tables are not affected.")
            log.debug("It failed here", exc_info=True)
            return tag("p", f"The report lacks {what}, which could not be made.", class_="verdict problem")

    def figure(self, name: str, draw: Callable[[], Figure], caption: str) -> Html:
        def make() -> Html:
            figure = draw()
            source = Html("data:image/png;base64," + base64.b64encode(self._save(name, figure)).decode())
            self._figures += 1
            size = f"width:{_PAGE_REMS * figure.get_figwidth() / WIDTH:.0f}rem"
            image = tag(
                "img", src=source, alt=f"Figure {self._figures}: {name.replace('_', ' ')}", style=size
            )
            words = tag("b", f"Figure {self._figures}. "), caption, " ", code(f"{FIGURES}/{name}.pdf")
            return tag("figure", image, tag("figcaption", words))

        return self._guarded(f"the figure {name}", make)

    def _section(self, name: str) -> Html:
        title, parts = _SECTIONS[name]
        body = self._guarded(f"the section “{title}”", lambda: joined(parts(self)))
        return tag("section", tag("h2", title), body, id=name) if body else body

    def html(self) -> str:
        sections = {name: body for name in _SECTIONS if (body := self._section(name))}
        title = "".join(["popstrata report", *(f": {name}" for name in soundness.file_names(self.facts)[:1])])
        style = Html(files(__package__).joinpath("style.css").read_text("utf-8"))
        links = (tag("a", _SECTIONS[name][0], href=f"#{name}") for name in list(sections)[2:])
        top = tag(
            "header", tag("h1", title), paragraph(opening.what_was_analysed(self.facts)), tag("nav", links)
        )
        head = tag("head", Html(_HEAD), tag("title", title), tag("style", style))
        body = tag("body", top, tag("main", sections.values()))
        return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"
