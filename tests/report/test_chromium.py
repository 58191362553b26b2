"""The pages in a browser."""

import re

import pytest

from gatelearn.report.html.accuracy import search_html
from gatelearn.report.html.pages import page_for
from tests.report import cases
from tests.report.browser import chromium, needs_chromium

pytestmark = needs_chromium

REPORTS = {
    "awkward": cases.awkward_report,
    "wide": cases.wide_report,
    "number": lambda: cases.report_of(*cases.regressor(), confusion=cases.confusion(range(12))),
    "signal": cases.signal_report,
    "soft sensor": lambda: cases.signal_report(numbers=True),
    "study": lambda: cases.sizing().record | {"files": {}, "notes": cases.AWKWARD},
    "reproduction": cases.reproduction,
    "chip": lambda: cases.CHIP,
}
SCROLLING = """[document.documentElement, ...document.querySelectorAll('.wide, pre')]
    .filter(each => each.scrollWidth > each.clientWidth).map(each => each.outerHTML.slice(0, 80))"""
ACTIVE = "[window.ran ?? 0, document.querySelectorAll('script, img, [onerror], [src], a').length]"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


def assert_inert(tab, path):
    assert tab.evaluate(ACTIVE) == [0, 0]
    asked = [each["request"]["url"] for each in tab.seen("Network.requestWillBeSent")]
    assert asked == [path.as_uri()]
    assert tab.seen("Log.entryAdded") == []  # a blocked request, or bad SVG


@pytest.mark.parametrize("kind", REPORTS)
def test_a_page_fits_a_phone_and_asks_for_nothing(tab, kind, tmp_path):
    (path := tmp_path / "report.html").write_bytes(page_for(REPORTS[kind]()))
    tab.open(path, width=375)
    assert tab.evaluate(SCROLLING) == []
    assert_inert(tab, path)
    if kind == "awkward":
        text = tab.evaluate("document.body.innerText")
        assert cases.SCRIPT in text and cases.IMAGE in text and "\u202e" not in text


def test_dark_follows_the_system_but_not_on_paper(tab, tmp_path):
    (path := tmp_path / "report.html").write_bytes(page_for(cases.CHIP))

    def is_dark(**emulated):
        tab.open(path, **emulated)
        colours = tab.evaluate(
            "(s => [s.backgroundColor, s.color])(getComputedStyle(document.documentElement))"
        )
        paper, ink = (sum(map(int, re.findall(r"\d+", colour))) for colour in colours)
        assert abs(paper - ink) > 500
        return paper < ink

    assert is_dark(scheme="dark") and not is_dark() and not is_dark(scheme="dark", media="print")


def test_notebook_displays_are_inert_and_keep_their_styles_in(tab, tmp_path):
    """A fragment has no security policy to fall back on."""
    fragments = cases.awkward()[0]._repr_html_(), cases.sizing()._repr_html_()
    fragments += (search_html(cases.search(cases.AWKWARD), cases.SCORES),)
    host = '<!DOCTYPE html><meta charset="utf-8"><link rel="icon" href="data:,">'
    (path := tmp_path / "notebook.html").write_text(host + "".join(fragments), encoding="utf-8")
    tab.open(path, width=900)
    assert_inert(tab, path)
    assert tab.evaluate("[...document.body.children].map(each => each.className)") == ["gatelearn"] * 3
    selectors = tab.evaluate(
        """[...document.styleSheets].flatMap(sheet => [...sheet.cssRules])
        .flatMap(rule => rule.selectorText ?? [...rule.cssRules].map(inner => inner.selectorText))"""
    )
    parts = [part for each in selectors for part in re.sub(r":is\(.*\)", "", each).split(", ")]
    assert parts and all(part.startswith(".gatelearn") for part in parts)
