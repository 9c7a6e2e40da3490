"""A report as its reader sees it."""

from html.parser import HTMLParser


class Page(HTMLParser):
    """`text` has each section's words by its ID, and `tags` every element with its attributes."""

    def __init__(self, folder):
        super().__init__()
        self.text, self.tags, self._section = {}, [], "top"
        self.feed((folder / "report.html").read_text("utf-8"))
        assert not any("The report lacks" in words for words in self.text.values())

    def handle_starttag(self, name, attributes):
        self.tags.append((name, dict(attributes)))
        if name == "section":
            self._section = dict(attributes)["id"]
        self.handle_data(" " * (name in ("td", "th")))

    def handle_data(self, words):
        self.text[self._section] = self.text.get(self._section, "") + words.replace("\xa0", " ")


def report_bytes(folder):
    files = [folder / "report.html", *sorted(folder.glob("figures/*"))]
    return {path.name: path.read_bytes() for path in files}
