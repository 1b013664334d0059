"""The pages in Chromium, at desktop and phone widths and printed to PDF."""

import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import sync_playwright
from stored import store
from support import make_photos

from shapebias.report.figures import charts
from shapebias.spec.registry.regimes import REGIMES

pytestmark = pytest.mark.browser
HOSTILE = "<script>"
# This script finds table cells that overflow, break a number across lines, or show no heading.
UNREADABLE_CELLS = """() => [...document.querySelectorAll('td')].filter(cell => {
  const box = cell.getBoundingClientRect(), head = cell.closest('table').tHead;
  const named = head.offsetHeight || getComputedStyle(cell, '::before').content.length > 2;
  const parts = [...cell.querySelectorAll('.value, .interval')];
  return cell.innerText.trim() && box.width && (box.right > innerWidth || box.left < 0
    || cell.scrollWidth > cell.clientWidth + 1 || parts.some(p => p.getClientRects().length > 1)
    || (cell.dataset.label && !named));
}).map(cell => cell.innerText)"""
# A figure is saved at 150 dpi. With 80 pixels to the inch, its 9 pt letters are 10 pixels high.
SMALL_FIGURES = """() => [...document.querySelectorAll('.plot img')].filter(image =>
  image.width < 80 * image.naturalWidth / 150 || image.width > innerWidth).map(i => i.alt)"""


@pytest.fixture
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def check(browser, path, tmp_path):
    """Assert that a page is self-contained, fits each width and keeps its numbers in print."""
    for width in (390, 720, 1280):
        page, events = browser.new_page(viewport={"width": width, "height": 800}), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened, events=events: events.append(happened))
        page.on("request", lambda request, events=events: events.append(request.url))
        page.goto(path.as_uri())
        page.pdf(
            path=tmp_path / "page.pdf", format="A4", margin=dict.fromkeys(("left", "right"), "1cm")
        )
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        assert events == [path.as_uri()]
        assert page.locator("script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(UNREADABLE_CELLS) == []
        assert page.evaluate(SMALL_FIGURES) == []
        assert page.evaluate("[...document.images].every(i => i.naturalWidth)")
    for link in map(urlsplit, page.evaluate("[...document.links].map(a => a.href)")):
        assert Path(unquote(link.path)).exists()
        assert not link.fragment or page.locator(f"[id={link.fragment}]").count() == 1
    printed = subprocess.check_output(["pdftotext", tmp_path / "page.pdf", "-"], text=True)
    cells = " ".join(page.locator("td.right").all_inner_texts())
    on_screen, on_paper = (Counter(re.findall(r"\d+(?:\.\d+)?", t)) for t in (cells, printed))
    assert on_screen
    assert not on_screen - on_paper
    return page


def test_pages_are_self_contained_and_escape_class_names(study, browser, tmp_path):
    photos = make_photos(
        tmp_path / "photos", [HOSTILE, "`a`", '"><img src=x onerror=alert(1)>', "猫"]
    )
    study.change(datasets={"pets": {"path": str(photos)}}, probes=["suppression"]).publish()
    for name in ("data/pets/datasheet.html", "report.html"):
        page = check(browser, study.folder / "results" / name, tmp_path)
        assert HOSTILE in page.inner_text("body")
        assert "`a`" in page.inner_text("body")
        assert page.locator("img").count() > 5
    assert '"class 4" is 猫' in page.inner_text("body")
    assert {"summary.tex", "accuracy.pdf", "datasheet.html"} <= {
        *page.locator("a").all_inner_texts()
    }


def test_the_first_screen_holds_five_rows_and_a_phone_starts_with_the_answer(
    study, browser, tmp_path, monkeypatch
):
    monkeypatch.setattr(charts, "save", lambda *_: [])
    sets = {name: str(make_photos(tmp_path / name, count=n)) for name, n in (("a", 2), ("b", 3))}
    regimes = ["base", "color_jitter", "shape", "randconv", "outline"]
    study.change(datasets={"pets": {"extra_tests": sets}}, grid={"regimes": regimes})
    rows = {n: {"base": 90, "stylized": 50, "a": 60 + len(n) * 2, "b": 85} for n in regimes}
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto((store(study, rows, ["cat"] * 200 + ["dog"] * 200) / "report.html").as_uri())
    box = page.locator(".answer").bounding_box()
    assert box["y"] + box["height"] <= 800
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator(".verdict").bounding_box()["y"] < 80


def test_a_wide_study_loses_no_number(study, browser, tmp_path, monkeypatch):
    monkeypatch.setattr(charts, "save", lambda *_: [])
    names = (f"a_long_name_of_a_test_set_{n}" for n in range(6))
    sets = {name: str(make_photos(tmp_path / name, count=n)) for n, name in enumerate(names, 2)}
    study.change(datasets={"pets": {"extra_tests": sets}})
    study.change(grid={"regimes": list(REGIMES)[:8], "seeds": [0, 1]})
    rows = {
        name: dict.fromkeys(("base", "stylized", *sets), 60 + 3.25 * n)
        for n, name in enumerate(REGIMES)
    }
    check(browser, store(study, rows) / "report.html", tmp_path)
