import random
from pathlib import Path

import pytest

from persuadable.data.pages import folder, pdf
from persuadable.data.pages.folder import read_pages
from persuadable.data.pages.policies import policies_of
from persuadable.support.errors import Refusal
from tests.data.pdf_files import write_pdf

EXAMPLES = Path(__file__).parents[2] / "examples" / "help_pages"
FEE = "A late return costs $12 a day."


def policies(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    [page] = read_pages(path)
    assert page.fault is None
    return policies_of(page)


def texts(tmp_path, name, content):
    return [policy.text for policy in policies(tmp_path, name, content)]


def test_every_example_states_policies_and_none_is_from_its_menus():
    pages = read_pages(EXAMPLES)
    assert len(pages) == 6
    assert all(len(policies_of(page)) >= 5 for page in pages)
    passages = "\n".join(policy.passage for page in pages for policy in policies_of(page))
    for words in ("Save 20%", "Spring sale", "Under $50", "2026", "Members only", "Page 1", "include tax", "guide\n"):
        assert words not in passages


def test_navigation_scripts_and_footers_are_no_content(tmp_path):
    html = """<header>Sale ends in 2 days</header><nav>Gifts under $5 here</nav><script>x = "up to 3 days"</script>
    <!-- It was $9 a day. --><p hidden>It is $1 a day.</p><ul><li><a href="/">Tents from $90</a></ul>
    <p>A <a href="/late">late return</a> costs <del>$15</del> <b>$1</b>2<sup>1</sup> a&nbsp;day.
    <div role="contentinfo">Calls cost $2 a minute</div><footer>You may not copy this.</footer>"""
    assert texts(tmp_path, "page.html", html) == [FEE]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", "| Plan | Price | Data |\n|--|--|--|\n| Lite | £8 | 5 GB |\n| Max | £20 | |"),
        ("a.html", "<table><tr><th>Plan<th>Price<th>Data<tr><th>Lite<td>£8<td>5 GB<tr><td>Max<td>£20<td></table>"),
        ("a.htm", "<table><tr><td>Plan<td>Price<td>Data<tr><td>Lite<td>£8<td>5<br>GB<tr><td>Max<td>£20<td></table>"),
        ("a.txt", "Plan   Price  Data\n-----------------\nLite   £8     5 GB\nMax    £20    -"),
        ("a.txt", "Plan\tPrice\tData\nLite\t£8\t5 GB\nMax\t£20\t-"),
    ],
)
def test_a_row_is_read_with_its_header(tmp_path, name, content):
    lite, largest = policies(tmp_path, name, content)
    assert (lite.text, lite.subject) == ("Plan: Lite; Price: £8; Data: 5 GB", "Lite")
    assert largest.text.startswith("Plan: Max; Price: £20")


def test_a_merged_cell_counts_in_every_row(tmp_path):
    html = "<table><tr><th>Zone<th>By<th>Fee<tr><td rowspan=2>EU<td>Road<td>€4<tr><td>Air<td>€9</table>"
    assert texts(tmp_path, "a.html", html) == ["Zone: EU; By: Road; Fee: €4", "Zone: EU; By: Air; Fee: €9"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", "---\nnote: only for 3 days\n---\n#\u00a0Sale\nYou cannot return:\n\n* maps\n* *gas*\n"),
        ("a.html", "<h1>Sale</h1><p>You cannot return:<ul><li>maps<li><p>gas</ul>"),
        ("a.txt", "Sale\n====\nYou cannot return:\n\n  - maps\n  - gas\n\n(c) 2026 Not to be copied"),
    ],
)
def test_a_short_list_is_one_policy(tmp_path, name, content):
    [policy] = policies(tmp_path, name, content)
    assert (policy.topic, policy.text) == ("Sale", "You cannot return: maps; gas")


def test_each_amount_in_a_list_keeps_the_words_that_lead_to_it(tmp_path):
    first, second = policies(tmp_path, "a.md", "**Is it free?**\n\nSadly so. Delivery costs:\n\n- UK £3\n- Spain £9")
    assert (first.text, second.text) == ("Delivery costs: UK £3", "Delivery costs: Spain £9")
    assert first.topic == "Is it free?"


@pytest.mark.parametrize("name", ["a.md", "a.txt", "a.html"])
@pytest.mark.parametrize("saved", [str, "\ufeff{}".format, lambda text: text.replace("\n", "\r\n")])
def test_a_wrapped_sentence_is_whole_however_it_is_saved(tmp_path, name, saved):
    text = "Welcome to the café.  Dr. Lee's rentals, e.g. Tents, that come back to the shop after\n5 pm cost $1.50.\n"
    assert texts(tmp_path, name, saved(text)) == [
        "Dr. Lee's rentals, e.g. Tents, that come back to the shop after 5 pm cost $1.50."
    ]


def test_html_is_read_in_the_encoding_that_it_declares(tmp_path):
    html = '<meta charset="windows-1252"><p>A bag costs €3.'.encode("cp1252")
    assert texts(tmp_path, "a.html", html) == ["A bag costs €3."]


def test_good_news_and_small_talk_are_no_policies(tmp_path):
    text = "We love tents. You don't need a receipt. We never sell your data. There is no fee. Can I not come?"
    assert texts(tmp_path, "a.md", text) == []


def test_a_sentence_that_refers_back_brings_what_it_refers_to(tmp_path):
    [policy] = policies(tmp_path, "a.md", "# Help\n## Old\n## Gifts\nWe sell vouchers. They cannot be cashed.")
    assert policy.topic == "Help > Gifts > We sell vouchers."


def test_a_passage_of_a_long_section_is_the_part_around_its_policy(tmp_path):
    [policy] = policies(tmp_path, "a.txt", f"{'We love tents. ' * 500}{FEE} {'We love maps. ' * 500}")
    assert f"tents.\n{FEE}\nWe love maps" in policy.passage
    assert len(policy.passage) < 1300


def test_a_pdf_is_read_across_its_pages_without_running_lines(tmp_path, caplog):
    sheets = ["Staff only guide\nA late return\nPage 1 of 3", "Staff only guide\ncosts $12 a day.\nPage 2 of 3", ""]
    write_pdf(tmp_path / "a.pdf", sheets, password="")
    assert [block.text for block in read_pages(tmp_path)[0].blocks] == [FEE]
    assert "no text on 1 of its 3 pages" in caplog.text


def test_an_unreadable_file_is_named_and_costs_no_other(tmp_path):
    write_pdf(tmp_path / "good.PDF", [FEE])
    write_pdf(tmp_path / "locked.pdf", [FEE], password="secret")
    write_pdf(tmp_path / "scan.pdf", [""])
    (tmp_path / "cut.pdf").write_bytes((tmp_path / "good.PDF").read_bytes()[:300])
    noise = random.Random(0).randbytes(2000)
    files = {"noise.txt": noise, "noise.html": noise, "zeros.md": bytes(99), "empty.md": b"", "a.docx": b"PK"}
    files |= {"app.html": b"<div id=root></div><script>draw()</script>", ".hidden.md": b"x", "logo.png": noise}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "gone.md").symlink_to(tmp_path / "nowhere")
    (tmp_path / "loop").symlink_to(tmp_path)

    faults = {page.source: page.fault for page in read_pages(tmp_path)}

    assert faults.pop("good.PDF") is None
    causes = {"locked.pdf": "encrypted", "scan.pdf": "OCR", "cut.pdf": "damaged", "noise.txt": "not UTF-8"}
    causes |= {"noise.html": "not text", "zeros.md": "no text", "empty.md": "empty", "a.docx": "format"}
    causes |= {"app.html": "no text", "gone.md": "cannot be opened", "loop": "link"}
    assert faults.keys() == causes.keys()
    for name, cause in causes.items():
        assert cause in faults[name], name


def test_a_damaged_pdf_never_stops_the_reading(tmp_path):
    draws = random.Random(0)
    for number in range(60):
        content = bytearray((EXAMPLES / "warranty.pdf").read_bytes())
        for _ in range(5):
            content[draws.randrange(len(content))] = draws.randrange(256)
        (tmp_path / f"{number}.pdf").write_bytes(content)
    pages = read_pages(tmp_path)
    assert len(pages) == 60
    assert all(bool(page.blocks) != bool(page.fault) for page in pages)


def test_input_past_a_limit_is_refused(tmp_path, monkeypatch):
    with (tmp_path / "big.txt").open("wb") as file:
        file.truncate(folder.MAX_TEXT_MEGABYTES * 10**6 + 1)
    write_pdf(tmp_path / "long.pdf", [FEE, FEE])
    monkeypatch.setattr(pdf, "MAX_PDF_PAGES", 1)
    big, long = read_pages(tmp_path)
    assert "larger than the limit" in big.fault
    assert "2 pages, and the limit is 1" in long.fault
    monkeypatch.setattr(folder, "MAX_FILES", 1)
    with pytest.raises(Refusal, match="more than 1 files"):
        read_pages(tmp_path)


def test_a_folder_without_pages_is_refused(tmp_path):
    with pytest.raises(Refusal, match="has no page"):
        read_pages(tmp_path)
    with pytest.raises(Refusal, match="does not exist"):
        read_pages(tmp_path / "nowhere")
