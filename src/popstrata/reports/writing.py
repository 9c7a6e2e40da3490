"""Writes the page and its figures. The files hold no date, so the same results give the same bytes."""

import io
import logging
from collections.abc import Callable
from pathlib import Path

from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image, PngImagePlugin

from popstrata.files import remove_partials, written_whole
from popstrata.reports import FIGURES, MARK, PAGE, is_drawn, report_files
from popstrata.reports.page.document import Page
from popstrata.result import Result

log = logging.getLogger("popstrata")

_DOTS_IN_PDF = 300  # for clouds of points, which alone are not vectors


def _png(image: Image.Image, level: int) -> bytes:
    file, text = io.BytesIO(), PngImagePlugin.PngInfo()
    text.add_text("Software", MARK)
    image.save(file, "png", pnginfo=text, compress_level=level, dpi=image.info.get("dpi"))
    return file.getvalue()


def _pixels(figure: Figure) -> Image.Image:
    for text in figure.findobj(Text):
        text.set_usetex(False)  # whatever the user's matplotlibrc says, a run must not need LaTeX
    content, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    image = Image.frombytes("RGB", size, content, "raw", "RGBX")
    image.info["dpi"] = figure.dpi, figure.dpi
    return image


def _with_palette(image: Image.Image) -> Image.Image:
    """A third of the size. The paper's colour is averaged with its neighbours, so it is set back to white."""
    small = image.quantize(method=Image.Quantize.FASTOCTREE)
    colours, paper = small.getpalette() or [], 3 * small.crop((0, 0, 1, 1)).tobytes()[0]
    colours[paper : paper + 3] = 255, 255, 255
    small.putpalette(colours)
    return small


def _pdf(figure: Figure) -> bytes:
    """Unlike `savefig`, the canvas draws once and takes no notice of the user's settings for saving."""
    file = io.BytesIO()
    figure.set_dpi(_DOTS_IN_PDF)
    # Clouds drawn one after another share a canvas. Panel by panel, each would keep a page of pixels.
    for cloud in [line for ax in figure.axes for line in ax.lines if line.get_rasterized()]:
        cloud.remove()
        figure.add_artist(cloud).set_zorder(-1)
    # Journals refuse Type 3 fonts, and only this setting asks for TrueType. It is put back at once.
    with rc_context({"pdf.fonttype": 42}):
        FigureCanvasPdf(figure).print_pdf(file, metadata={"Creator": MARK, "CreationDate": None})  # type: ignore[no-untyped-call]
    return file.getvalue()


class _Writer:
    def __init__(self, folder: Path) -> None:
        self._folder, self.written = folder, set[Path]()

    def write(self, path: Path, content: Callable[[], bytes]) -> None:
        if path.exists() and not is_drawn(path):
            log.warning(
                f"{path} is not popstrata's, so it was kept. Move it aside, and run `popstrata report`."
            )
            return
        path.parent.mkdir(exist_ok=True)
        remove_partials(path)
        with written_whole(path) as partial:
            partial.write_bytes(content())
        self.written.add(path)

    def figure(self, name: str, figure: Figure) -> bytes:
        """Save it, and return the page's copy."""
        image = _pixels(figure)
        self.write(self._folder / FIGURES / f"{name}.png", lambda: _png(image, 3))
        self.write(self._folder / FIGURES / f"{name}.pdf", lambda: _pdf(figure))
        return _png(_with_palette(image), 6)


def write_report(folder: Path) -> None:
    writer = _Writer(folder)
    page = Page(Result(folder), writer.figure).html()
    writer.write(folder / PAGE, page.encode)
    for path in set(report_files(folder)) - writer.written:
        path.unlink()
