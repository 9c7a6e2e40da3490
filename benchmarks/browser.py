"""Opens reports in headless Chromium, and lists console errors, requests and overflow.

    python -m benchmarks.browser run1 run2 --screenshots shots

It needs playwright, and Chromium on the PATH.
"""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path

WIDTHS = {"desktop": 1100, "phone": 390}
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_BROKEN_IMAGES = "[...document.images].filter(image => !image.naturalWidth).length"
_OVERFLOW = "document.documentElement.scrollWidth - window.innerWidth"


def chromium() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def complaints(folders: Sequence[Path], screenshots: Path | None = None) -> list[str]:
    from playwright.sync_api import sync_playwright

    found: list[str] = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium(), args=_QUIET).new_page()
        page.on("console", lambda message: found.append(f"{page.url}: {message.text}"))
        page.on("pageerror", lambda error: found.append(f"{page.url}: {error}"))
        requests: list[str] = []
        page.on("request", lambda request: requests.append(request.url))
        for folder in folders:
            address = (folder / "report.html").resolve().as_uri()
            requests.clear()
            page.goto(address)
            page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
            found += [
                f"{folder}: asked for {url}" for url in requests if not url.startswith((address, "data:"))
            ]
            found += [f"{folder}: an image is broken"] * page.evaluate(_BROKEN_IMAGES)
            for name, width in WIDTHS.items():
                page.set_viewport_size({"width": width, "height": 900})
                if page.evaluate(_OVERFLOW) > 0:
                    found.append(f"{folder}: the page is wider than a {name}")
                if screenshots:
                    page.screenshot(path=screenshots / f"{folder.name}-{name}.png", full_page=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--screenshots", type=Path)
    given = parser.parse_args()
    found = complaints(given.folders, given.screenshots)
    print("\n".join(found) or "No console messages, requests, broken images or overflow.")
    raise SystemExit(bool(found))


if __name__ == "__main__":
    main()
