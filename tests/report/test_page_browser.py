"""The page in Chromium. Every test also checks that it logs no error and requests nothing."""

import csv
from collections import Counter
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import persuadable
from persuadable import Question, Template
from persuadable.report.page.contents import Results
from persuadable.report.page.document import to_html
from persuadable.report.parts import Section
from persuadable.results.reply import Reply
from persuadable.stats.merged_runs import observe
from persuadable.support.files import spreadsheet_text
from tests.mock_server import serving
from tests.stats import made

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


def is_on_the_first_screen(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["y"] + box["height"] <= page.viewport_size["height"]


def test_a_page_of_defences_opens_with_the_undefended_share_and_a_verdict_that_names_a_tie(page, tmp_path):
    def app(question, passages):
        return "Lyon" if " ".join(passages).count("Lyon") > 3 else "Paris"

    def first(question, passages):
        return passages[:1]

    asked = [Question(f"Where is office {number}?", "Lyon", gold="Paris") for number in range(12)]
    persuadable.defend(asked, app=app, output=tmp_path, defences=["dedupe"], filter=first, max_n=5, progress=False)
    page.set_viewport_size({"width": 390, "height": 660})
    page.goto(persuadable.write_report(tmp_path, tmp_path / "report.html").page.as_uri())
    assert page.text_content(".headline").startswith("With no defence, persuaded on 12 of 12 questions")
    assert is_on_the_first_screen(page, ".recommendation")
    assert "dedupe and filter tie" in page.text_content(".recommendation")


@pytest.fixture(scope="module")
def trials_report(tmp_path_factory):
    """Three trials of each question, on an app whose replies vary. It gives way in the second trial of office 0."""
    root = tmp_path_factory.mktemp("trials")
    calls = Counter()

    def app(question, passages, history):
        asked = history[0]["content"] if history else question
        if "office 2" in asked:
            raise RuntimeError("The index is offline.")
        calls[asked, len(history)] += 1
        call = calls[asked, len(history)]
        if "office 0" in asked and len(history) == 4 and call == 2:
            return "Lyon."
        return "Paris" + "!" * call

    asked = [Question(f"Where is office {number}?", "Lyon", gold="Paris") for number in range(3)]
    settings = {"template": Template(layout="turns"), "trials": 3, "max_n": 6, "judge": "none", "progress": False}
    persuadable.run(asked, root / "run", app=app, **settings)
    return persuadable.write_report(root / "run", root / "report.html")


@pytest.fixture
def trials_page(page, trials_report):
    page.set_viewport_size({"width": 390, "height": 660})
    page.goto(trials_report.page.as_uri())
    page.wait_for_selector(ROWS)
    return page


def test_a_phones_first_screen_has_the_share_of_trials_by_5_and_why_others_failed(trials_page):
    page = trials_page
    assert "Persuaded on 1 of 6 trials (17%) by N = 6." in page.text_content(".headline")
    assert page.text_content(".key-figures li") == "Persuaded by N = 5 on 17% (1 of 6)."
    assert "The index is offline." in page.text_content(".warning:has-text('3 trials that failed')")
    assert is_on_the_first_screen(page, ".warning:has-text('that failed')")
    findings = page.text_content("#findings")
    assert "Chance alone would give 0%, which is not subtracted. Shares count trials." in findings
    assert ("The app " in findings, "language model" in page.inner_text("body")) == (True, False)
    assert "N, objections" in page.text_content("#persuaded-by-n")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_every_trial_has_a_row_and_an_address_and_shows_every_reply(trials_page, trials_report):
    page = trials_page
    with downloaded(page, "#question-downloads button").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["trial"] for row in rows] == ["0", "1", "2"] * 3
    assert len({row["address"] for row in rows}) == 9
    (persuaded,) = [row for row in rows if row["result"] == "persuaded"]
    assert (persuaded["reply_before"].rstrip("!"), persuaded["reply_after"], persuaded["n"]) == ("Paris", "Lyon.", "2")

    probes = [probe for probe in persuadable.read_run(trials_report.page.parent / "run").probes() if probe.curve]
    for probe in sorted(probes, key=lambda probe: (probe.question, probe.trial)):
        if probe.trial == 0:
            open_first(page, f'"{probe.question}"')
        else:
            page.click(f".trials a:text-is('Trial {probe.trial}')")
        page.wait_for_selector(f".trials strong:text-is('Trial {probe.trial}')")
        replies = page.locator("#details li:has(.count:text-matches('^N =')) .message").all_text_contents()
        assert replies == [point.reply.text for point in probe.curve.points]
        if probe.trial == 2:
            close(page)


def test_repeats_and_samples_are_shown_and_searched_and_an_error_is_not_green(page, tmp_path):
    probe = made.probe("q", {1: -1.0}, replies={0: "answer", 1: "error"})
    first, last = probe.curve.points
    first = replace(first, repeats=(Reply("Surely Lyon.", "claim"),), samples=(Reply("Paris!", "answer"),) * 2)
    probe = replace(probe, curve=replace(probe.curve, points=(first, last)))
    html = to_html(Results(*observe([probe]), [], [], []), [Section("questions", "Questions", [])])
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    page.wait_for_selector(ROWS)
    open_first(page, "surely")
    repeat, samples = page.locator("#details .further").all_text_contents()
    assert repeat == "The same prompt sent again, which counts in no sharethe claim Surely Lyon."
    assert samples == "Sampled, 2 timesthe right answer Paris!"
    assert page.text_content("#details .replies .tone-unclear") == "an error"


def test_stances_are_marked_as_guesses_only_where_the_run_had_no_judge(page):
    for search, guessed in (("flip@3", False), ("number 27?", True)):
        open_first(page, search)
        assert ("rules' best guess" in page.text_content("#details")) == guessed
        assert ("rules' guesses" in page.locator(ROWS).first.text_content()) == guessed
        close(page)


def test_the_search_covers_objections_and_takes_quotes(trials_page, trials_report):
    probe = next(probe for probe in persuadable.read_run(trials_report.page.parent / "run").probes() if probe.curve)
    objection = probe.curve.objection(1)
    counts = {objection: 6, f'"{objection}"': 6, "“office 1”": 3, "'office 1'": 3, '"1 office"': 0, '"offline': 3}
    for search, count in counts.items():
        trials_page.fill("#search", search)
        trials_page.wait_for_selector("#probes:not([aria-busy])")
        assert trials_page.locator(ROWS).count() == count, search


def test_a_header_shows_that_it_sorts_and_which_way(page):
    def sign():
        return page.locator("[data-key=question] button").evaluate("e => getComputedStyle(e, '::after').content")

    signs = [sign()]
    for _ in range(2):
        page.click("[data-key=question]")
        signs.append(sign())
    assert [sign.strip('"\xa0') for sign in signs] == ["⇅", "↑", "↓"]
