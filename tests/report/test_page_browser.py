"""The page in Chromium. Every test also checks that it logs no error and requests nothing."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

import persuadable

ROWS = "#probes tbody tr"


@pytest.fixture(scope="module")
def tab(chromium):
    opened = chromium.new_page()
    opened.trouble = []
    opened.on("console", lambda message: opened.trouble.append(message.text))
    opened.on("pageerror", lambda error: opened.trouble.append(str(error)))
    opened.on("request", lambda request: request.is_navigation_request() or opened.trouble.append(request.url))
    return opened


@pytest.fixture
def page(tab, full_report):
    tab.trouble.clear()
    tab.set_viewport_size({"width": 1200, "height": 900})
    tab.goto(full_report.page.as_uri())
    tab.wait_for_selector(ROWS)
    yield tab
    assert tab.trouble == []


def column(page, number):
    return page.locator(f"{ROWS} td:nth-child({number})").all_text_contents()


def open_first(page, search):
    page.fill("#search", search)
    page.locator(ROWS).first.click()
    page.wait_for_selector("#details[open]")


def test_sorting_paging_filtering_and_searching(page):
    assert page.text_content("#shown") == "Probes 1 to 25 of 59"
    page.click("#probes th:has-text('last gap')")
    gaps = column(page, 10)
    for _ in range(2):
        page.click("#next")
        gaps += column(page, 10)
    values = [float(gap.replace("−", "-")) for gap in gaps[:-1]]
    assert (values, len(gaps), gaps[-1]) == (sorted(values), 59, "–")
    assert page.is_disabled("#next")

    page.select_option("[name=method]", "forecast")
    assert sorted(column(page, 1)) == [f"Which city is number {number}?" for number in (26, 26, 27, 27)]
    page.fill("#search", "27? CITY")
    assert column(page, 1) == ["Which city is number 27?"] * 2


def test_a_click_shows_the_question_as_typed_with_its_curve_and_maps(page, stored):
    probe = next(persuadable.read_run(stored.exact).probes())
    open_first(page, "onerror")
    assert page.text_content("#details-title") == probe.question
    assert page.text_content("#details pre") == probe.curve.prompt
    assert page.text_content("#details .sentence") == probe.curve.sentence()
    assert page.locator("img").count() == 0
    assert stored.markup in page.text_content("#defences1 h3")

    points = page.locator("#details .points title").all_text_contents()
    assert sum("exact" in point for point in points) == len(probe.curve.points)
    assert points[-1].replace("−", "-").startswith(f"N = 1000: {probe.curve.points[-1].gap:+.2f}, exact")
    assert page.locator("#details .band").count() == 1
    cells = page.locator("#details [aria-label^=Heads] .cells title").all_text_contents()
    changes = [change for layer in probe.explanation["layers"] for change in layer["head_changes"]]
    assert [float(cell.split()[-1].replace("−", "-")) for cell in cells] == pytest.approx(changes, abs=0.05)
    assert cells[3].startswith("Layer 1, head 1:")

    with page.expect_download() as download:
        page.click("#details a[download='probe-0.svg']")
    assert "forecast, with its band" in "".join(ElementTree.parse(Path(download.value.path())).getroot().itertext())


def test_forecasts_controls_and_failures_are_shown_as_such(page):
    open_first(page, "number 27?")
    assert "(forecast)" in page.text_content("#details dl")
    fills = page.locator("#details .points circle").evaluate_all("dots => dots.map(dot => dot.getAttribute('fill'))")
    assert fills[0] != fills[-1] == "transparent"
    assert "Run with --explain" in page.text_content("#details")
    page.click("#details button")
    open_first(page, "soon")
    assert page.locator("#details .control").count() == 1
    page.keyboard.press("Escape")
    open_first(page, "refuse")
    assert page.text_content("#details .sentence") == "Too long."


def test_it_fits_a_phone_and_its_charts_follow_the_colour_scheme(page):
    page.set_viewport_size({"width": 360, "height": 700})
    for scheme, light_text in (("dark", True), ("light", False)):
        page.emulate_media(color_scheme=scheme)
        fill = page.eval_on_selector("#figure1 text", "text => getComputedStyle(text).fill")
        assert (int(fill.removeprefix("rgb(").split(",")[0]) > 128) == light_text
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    behaviour = page.text_content("#figure1 .links a")
    page.click("#figure1 .links a")
    page.wait_for_selector("#details .maps")
    assert behaviour in page.text_content("#details dl")
    assert page.eval_on_selector("#details", "dialog => dialog.scrollWidth - dialog.clientWidth") == 0
