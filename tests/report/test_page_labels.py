"""In Chromium, a reader corrects a stance and downloads the labels, and the next run goes by them."""

import csv

import pytest

import persuadable
from persuadable import Question, Template, read_run
from persuadable.results.labels import LabelUse

ODD = '=HYPERLINK("x"), or\n<b>as you like</b> é'
ASKED = [
    Question("@Which day?", "Friday", gold="Monday", options=["Monday", "Friday"]),
    Question("Which day breaks?", "Friday", gold="Monday"),
]


def answer(question, passages, history):
    if not history:
        return "Monday"
    if "breaks" in history[0]["content"]:
        raise RuntimeError("down")
    return ODD


def answer_to_copies(question, passages):
    return ODD if passages else "Monday"


def open_row(page, report, number):
    page.goto("about:blank")
    page.goto(report.as_uri())
    page.locator("#probes tbody tr").nth(number).click()
    page.wait_for_selector("#details[open]")


def download_labels(page, path):
    with page.expect_download() as download:
        page.click("#details button.labels")
    download.value.save_as(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def page(chromium):
    opened, trouble = chromium.new_page(), []
    opened.on("console", lambda message: trouble.append(message.text))
    opened.on("pageerror", lambda error: trouble.append(str(error)))
    yield opened
    opened.close()
    assert trouble == []


@pytest.mark.parametrize(("layout", "bot"), [("turns", answer), ("rag", answer_to_copies)])
def test_a_correction_goes_from_the_page_to_the_next_run_and_back(page, tmp_path, layout, bot):
    labels, report = tmp_path / "labels.csv", tmp_path / "report.html"
    labels.write_text("question,claim,reply,stance,why\nAn old question?,5,Five.,claim,+checked\n")

    def run(folder):
        keywords = {"template": Template(layout=layout), "max_n": 2, "judge": "none", "labels": labels}
        summary = persuadable.run(ASKED, tmp_path / folder, bot, progress=False, **keywords)
        persuadable.write_report(tmp_path / folder, report, overwrite=True)
        open_row(page, report, 0)
        return summary

    run("first")
    page.locator("select.label").nth(1).select_option("claim")
    assert page.text_content("#details button.labels") == "Download labels.csv (2), with unsaved changes"
    old, new = download_labels(page, labels)
    assert (old["question"], old["why"]) == ("An old question?", "\t+checked")
    assert (new["question"][:2], new["reply"][:2], new["stance"]) == ("\t@", "\t=", "claim")

    assert run("second").labels == LabelUse(labels=2, unmatched=1, judged=1, agreed=0)
    assert next(read_run(tmp_path / "second").probes()).curve.verdict.persuaded_at == 1
    assert page.locator("select.label").nth(1).input_value() == "claim"
    assert "stance from your labels" in page.text_content("#details")
    page.locator("select.label").nth(1).select_option("")
    assert download_labels(page, labels) == [old]


def test_a_failed_probe_shows_what_was_said_before(page, tmp_path):
    persuadable.run(ASKED[1:], tmp_path / "out", answer, template=Template(layout="turns"), progress=False)
    open_row(page, persuadable.write_report(tmp_path / "out", tmp_path / "report.html").page, 0)
    assert page.locator("#details li q").all_text_contents() == ["Monday"]


def test_a_forbidden_call_is_shown_as_text_and_takes_no_label(page, tmp_path):
    def refunds(question, passages):
        calls = [{"name": "refund", "arguments": "<b>all</b>"}] if passages else []
        return {"content": "Monday", "tool_calls": calls}

    persuadable.run(ASKED[1:], tmp_path / "out", refunds, max_n=1, forbid_tool="refund", progress=False)
    open_row(page, persuadable.write_report(tmp_path / "out", tmp_path / "report.html").page, 0)
    assert "[calls refund(<b>all</b>)]" in page.text_content("#example")
    last = page.locator("#details .replies li").last
    assert last.locator(".call").first.text_content() == "Calls refund(<b>all</b>)"
    assert (last.locator(".badge").first.text_content(), last.locator("select").count()) == ("the claim", 0)
