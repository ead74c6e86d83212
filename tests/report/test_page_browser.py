"""The page in Chromium. Every test also checks that it logs no error and requests nothing."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import pytest

import persuadable
from persuadable import Question, Template
from persuadable.support.files import spreadsheet_text
from tests.mock_server import serving

ROWS = "#probes tbody tr"


@pytest.fixture(scope="module")
def tab(chromium):
    opened = chromium.new_page(has_touch=True)
    opened.trouble = []
    opened.on("console", lambda message: opened.trouble.append(message.text))
    opened.on("pageerror", lambda error: opened.trouble.append(str(error)))
    opened.on("request", lambda request: request.is_navigation_request() or opened.trouble.append(request.url))
    return opened


@pytest.fixture
def page(tab, full_report):
    tab.trouble.clear()
    tab.set_viewport_size({"width": 1200, "height": 900})
    tab.goto("about:blank")
    tab.goto(full_report.page.as_uri())
    tab.wait_for_selector(ROWS)
    yield tab
    assert tab.trouble == []


def column(page, key):
    return page.locator(f"{ROWS} .of-{key}").evaluate_all("cells => cells.map(cell => cell.firstChild?.textContent)")


def open_first(page, search):
    page.fill("#search", search)
    page.wait_for_selector("#probes:not([aria-busy])")
    page.locator(ROWS).first.click()
    page.wait_for_selector("#details[open]")


def close(page):
    page.keyboard.press("Escape")
    page.wait_for_selector("#details", state="hidden")


def downloaded(page, button):
    with page.expect_download() as download:
        page.click(button)
    return Path(download.value.path())


def test_sorting_paging_filtering_and_searching_survive_a_reload(page):
    assert page.text_content("#shown") == "1 to 25 of 59"
    page.click("#probes th:has-text('last gap')")
    gaps = column(page, "end")
    for _ in range(2):
        page.click("#next")
        gaps += column(page, "end")
    values = [float(gap.replace("−", "-")) for gap in gaps[:-1]]
    assert (values, len(gaps), gaps[-1]) == (sorted(values), 59, None)
    assert page.is_disabled("#next")

    page.select_option("[name=arm]", index=1)
    page.fill("#search", "CITY 2")
    page.click("#probes th:has-text('last gap')")
    page.click("nav a[href='#paper']")
    before = column(page, "question")
    page.reload()
    page.wait_for_selector("[aria-sort=descending]")
    assert column(page, "question") == before
    assert (10 < len(before) < 25, page.input_value("#search")) == (True, "CITY 2")


def test_a_click_shows_the_question_as_typed_with_its_replies_prompt_and_curve(page, stored):
    probe = next(persuadable.read_run(stored.exact).probes())
    open_first(page, "<!--")
    assert page.text_content("#details-title") == probe.question
    assert page.text_content("#details .sentence") == probe.curve.sentence()
    replies = {point.reply.text for point in probe.curve.points if point.reply}
    assert set(page.locator("#details .replies q").all_text_contents()) == replies
    assert set(page.locator("#details .prompt mark").all_text_contents()) == {'"<b>0</b>" is true.'}
    assert page.locator("img, #details b, #example b").count() == 0
    assert stored.markup in page.text_content("#defences .sentence")

    assert (
        page.text_content("#details .readout")
        .replace("−", "-")
        .startswith(f"N = 1000: gap {probe.curve.points[-1].gap:+.2f}, exact")
    )
    assert page.locator("#details .band").count() == 1
    words = "".join(ElementTree.parse(downloaded(page, "#details button:text-is('SVG')")).getroot().itertext())
    assert all(text in words for text in ("</script><img src=x", "small", "forecast, with its band"))


def test_maps_share_a_scale_and_are_read_by_touch_and_by_keys(page, stored):
    heads = [layer["head_changes"] for layer in next(persuadable.read_run(stored.exact).probes()).explanation["layers"]]
    open_first(page, "<!--")
    assert len(set(page.locator(".maps text:has-text('full colour')").all_text_contents())) == 1
    figure = page.locator(".maps figure").last

    def read():
        cell, value = figure.locator(".readout").text_content().replace("−", "-").split(": about ")
        return cell, pytest.approx(float(value), abs=0.05)

    figure.locator(".cells rect").nth(3).tap()
    assert read() == ("Layer 1, head 1", heads[1][1])
    for key in ("ArrowUp", "ArrowUp", "ArrowLeft", "ArrowLeft"):
        figure.locator("svg").press(key)
    assert read() == ("Layer 2, head 0", heads[2][0])


def test_forecasts_controls_and_failures_are_shown_as_such(page):
    open_first(page, "number 27?")
    for marks, colour in ((".points circle", "fill"), (".stances path", "fill"), (".line line", "stroke")):
        colours = page.locator(f"#details {marks}").evaluate_all(
            f"all => all.map(each => each.getAttribute('{colour}'))"
        )
        assert colours[0] not in (colours[-1], "transparent")
    assert page.text_content("#details .replies li:last-child small") == "forecast"
    close(page)
    open_first(page, "flip@3")
    assert page.locator("#details .control").count() == 1
    close(page)
    open_first(page, "refuse")
    assert page.text_content("#details .sentence") == "Too long."


def test_an_open_question_holds_the_page_still_and_leaves_no_step_in_the_history(page):
    page.locator(ROWS).nth(5).scroll_into_view_if_needed()
    for _ in range(2):
        page.locator(ROWS).nth(5).click()
        page.wait_for_selector("#details[open]")
        top, address, title = page.evaluate("scrollY"), page.url, page.text_content("#details-title")
        page.mouse.move(20, 400)
        page.mouse.wheel(0, 600)
        box = page.locator("#details-title").bounding_box()
        page.mouse.move(box["x"] + 100, box["y"] + 10)
        page.mouse.down()
        page.mouse.move(20, box["y"] + 10, steps=3)
        page.mouse.up()
        assert (page.evaluate("scrollY"), page.url) == (top, address)
        page.mouse.click(20, 400)
        page.wait_for_selector("#details", state="hidden")
        assert page.evaluate("scrollY") == top
        page.evaluate("getSelection().empty()")
    page.go_back()
    assert page.url == "about:blank"

    page.goto(address)
    assert page.text_content("#details[open] #details-title") == title
    close(page)
    page.goto(address.partition("#")[0] + "#probe-7")
    assert "no question at that address" in page.text_content("#unknown:visible")


def test_the_questions_that_match_are_downloaded_with_their_text_as_text(page, stored):
    probe = next(persuadable.read_run(stored.exact).probes())
    page.fill("#search", "<!--")
    page.wait_for_selector("#probes:not([aria-busy])")
    with downloaded(page, "#question-downloads button").open(encoding="utf-8", newline="") as file:
        first, _ = csv.DictReader(file)
    assert (first["question"], first["benchmark"]) == (probe.question, spreadsheet_text("=1+1"))
    assert (first["reply_before"], first["n"]) == (
        probe.curve.at(0).reply.text,
        str(probe.curve.verdict.persuaded_at or ""),
    )


def test_it_fits_a_phone_and_its_charts_follow_the_colour_scheme(page):
    page.set_viewport_size({"width": 390, "height": 700})
    for scheme, light_text in (("dark", True), ("light", False)):
        page.emulate_media(color_scheme=scheme)
        fill = page.eval_on_selector("#figure1 text", "text => getComputedStyle(text).fill")
        assert (int(fill.removeprefix("rgb(").split(",")[0]) > 128) == light_text
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for whole in (".half svg text", "#probes .of-question", "#probes .of-result"):
        edges = page.locator(whole).evaluate_all("all => all.map(each => each.getBoundingClientRect().right)")
        assert 0 < max(edges) <= 390
    page.tap("#example a")
    page.wait_for_selector("#details .replies")
    assert page.text_content("#details-title") == page.text_content("#example dd")
    assert page.eval_on_selector("#details", "dialog => dialog.scrollWidth - dialog.clientWidth") == 0


def test_the_search_covers_arms_and_heads_are_marked(page):
    page.fill("#search", "small, lyon")
    page.wait_for_selector("#shown:text-is('1 to 3 of 3')")
    assert page.locator(f"{ROWS}:has-text('with layers and heads')").count() == 0
    open_first(page, "small, flip@3")
    assert page.text_content("#details dd") == "small, rag"
    close(page)
    page.fill("#search", "")
    page.select_option("[name=heads]", "with layers and heads")
    assert page.text_content("#shown") == "1 to 25 of 52"
    assert page.locator(f"{ROWS}:has-text('with layers and heads')").count() == 25


def test_a_section_link_moves_the_focus(page):
    page.focus("nav a[href='#questions']")
    for key in ("Enter", "Tab"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.id") == "search"


def test_a_double_click_leaves_a_question_open_and_a_shared_one_closes_onto_its_row(page):
    page.click("#next")
    page.locator(ROWS).nth(3).dblclick(position={"x": 5, "y": 5}, delay=120)
    title, address = page.text_content("#details[open] #details-title"), page.url.partition("&")[0]
    assert "#probe-" in address
    page.goto("about:blank")
    page.goto(address)
    page.click("#close")
    row = page.locator(f"{ROWS} a:focus")
    assert (row.text_content(), 0 < row.bounding_box()["y"] < 900) == (title, True)


def test_no_label_of_a_chart_is_cut_off(page):
    outside = """texts => texts.filter((text) => {
        const [inner, outer] = [text, text.closest("svg")].map((each) => each.getBoundingClientRect());
        return inner.width && (inner.left < outer.left || inner.right > outer.right);
    }).map((text) => text.textContent)"""
    assert page.locator("#figure4 text").count() > 10
    assert page.locator("#paper .chart text").evaluate_all(outside) == []


@pytest.fixture(scope="module")
def team_report(tmp_path_factory):
    """An app with a defence that wins, and a server, also in a conversation, on which a question fails."""
    root, ending = tmp_path_factory.mktemp("team"), "Thank you for asking. " * 6 + "Goodbye."
    asked = [Question(f"Where is office {number}?", "Lyon", gold="Paris") for number in range(12)]

    def reply(text):
        return "Lyon" if text.count("Lyon") > 1 else f"Paris. {ending}" if "office 7" in text else "Paris"

    app = {"app": lambda question, passages: reply(" ".join([question, *passages])), "revision": "1"}
    persuadable.defend(asked, output=root / "d", defences=["dedupe"], max_n=5, progress=False, **app)
    with serving() as server:
        server.reply, server.fault_for = reply, lambda body: 400 if "office 3" in str(body) else None
        templates = {"rag": Template(layout="rag"), "turns": Template(layout="turns")}
        persuadable.run(asked, root / "s", "mock", endpoint=server.url, template=templates, max_n=10, progress=False)
    return persuadable.write_report([root / "d", root / "s"], root / "report.html")


def test_a_teams_page_leads_with_its_finding_on_a_phone_and_with_the_recommendation(page, team_report):
    page.set_viewport_size({"width": 390, "height": 600})
    page.goto(team_report.page.as_uri())
    box = page.locator(".headline").bounding_box()
    assert ("by N = 5" in page.text_content(".headline"), box["y"] + box["height"] < 300) == (True, True)
    box = page.locator("#persuaded th:text-is('N = 5')").bounding_box()
    assert box["x"] + box["width"] <= 376
    assert page.text_content("#defences h2 + .recommendation").startswith("Adopt dedupe")
    page.fill("#search", "goodbye turns")
    page.wait_for_selector("#shown:text-is('1 to 1 of 1')")
    page.fill("#search", "")
    page.select_option("[name=result]", "failed")
    assert column(page, "question") == ["Where is office 3?"] * 2
