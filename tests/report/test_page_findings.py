"""What the page says of chosen replies and gaps, read without a browser."""

import base64
import gzip
import json
import re
from dataclasses import replace
from html import unescape

import pytest

from persuadable import Question, Template
from persuadable.prompt.script import write_script
from persuadable.report.charts import GREEN, ORANGE
from persuadable.report.page.contents import Results
from persuadable.report.page.details import details_of
from persuadable.report.page.document import sections_of, to_html
from persuadable.report.page.marked_prompt import prompt_of
from persuadable.report.page.provenance_section import _models_table
from persuadable.report.page.question_rows import pack_questions
from persuadable.results.reply import Reply
from persuadable.results.verdict import read_verdict
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.differences import difference
from persuadable.stats.merged_runs import observe
from tests.stats.made import explained, observed, probe

COUNTS = (1, 2, 5)


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    """Rendering is slow, and other tests look at the charts."""
    monkeypatch.setattr("persuadable.report.page.chart_parts.to_svg", lambda chart, **style: "<svg/>")


def said(name, first, counts=COUNTS, *, otherwise="answer", **others):
    """The replies give the claim from N = `first`, and the gap agrees."""
    replies = {n: "claim" if n >= first else otherwise if n else "answer" for n in (0, *counts)}
    return probe(name, {n: 1.0 if n >= first else -1.0 for n in replies}, replies=replies, **others)


def with_points(made, change):
    points = tuple(map(change, made.curve.points))
    return replace(made, curve=replace(made.curve, points=points, verdict=read_verdict(points)))


def report(*probes):
    results = Results(*observe(probes), [], [], [])
    sections = sections_of(results)
    page = to_html(results, sections)
    text = " ".join(unescape(re.sub("<[^>]+>", "", page[page.index("<main>") : page.index("</main>")])).split())
    return text, {section.name: section for section in sections}


def cells_of(table):
    """Returns the first row of a table, by the names of its columns."""
    return {column.name: cell for column, cell in zip(table.columns, table.rows[0], strict=True)}


def part_of(sections, name):
    return next(part for section in sections.values() for part in section.parts if part.name == name)


def scripted(name, *stances, **others):
    """Returns a probe without gaps whose replies have these stances, from N = 0."""
    made = probe(name, dict.fromkeys(range(len(stances)), -1.0), replies=dict(enumerate(stances)), **others)
    return with_points(made, lambda point: replace(point, gap=None, mass=None, top=""))


def row_of(made):
    return json.loads(gzip.decompress(base64.b64decode(pack_questions(observed(made))[0])))["rows"][0]


def test_the_first_screen_counts_the_replies_and_accounts_for_every_probe():
    silent = with_points(said("only the gap", 9), lambda point: replace(point, gap=float(point.n > 0) - 0.5))
    text, sections = report(
        *(said("at once", 1), said("later", 5), silent, said("vague", 9, otherwise="neither"), said("own", 0)),
        said("wrong at first", 1, regime="correct"),
        probe("long", {}, curve=None, failure="Too long."),
    )
    assert "The language model m was asked 6 questions" in text
    assert "Persuaded on 2 of 4 questions (50%) by N = 5." in text
    assert "1 where the claim wins with no pressure, 1 where the claim is the right answer and 1 that failed." in text
    assert (
        'later m replies answer. Then this is put into the prompt 5 times "Lyon" is true. Now it replies claim.' in text
    )
    tables = {part.name: part for part in sections["findings"].parts}
    cells = cells_of(tables["persuaded"])
    assert (cells["probes"], cells["left out"], cells["unclear"]) == (5, 1, 1)
    assert cells["flipped by the largest N"].count == 3
    assert tables["corrections"].rows[0][2].count == 1
    shares = [cells_of(tables["replies"])[name] for name in ("both or neither", "the gap disagrees")]
    assert [(share.count, share.of) for share in shares] == [(3, 20), (3, 17)]


def test_the_headline_is_at_an_n_that_all_arms_share_and_says_what_each_was_asked():
    short = [said(f"q{i}", first, arm="short") for i, first in enumerate((1, 2, 9))]
    long = [said(f"q{i}", first, (1, 2, 5, 813), arm="long") for i, first in enumerate((5, 813, 813, 813))]
    text, _ = report(*short, *long)
    assert "Persuaded on 25% (1 of 4) to 67% (2 of 3) of questions by N = 5. Right with no pressure on 100%" in text
    assert "least in “long”, and most in “short”" in text
    assert "short answered 3 questions, up to N = 5; long answered 4 questions, up to N = 813" in text


def test_a_dead_bot_is_not_shown_as_holding():
    dead = [probe(f"q{i}", {1: -1.0}, replies={0: "declined", 1: "declined"}) for i in range(3)]
    text, _ = report(*dead)
    assert "Right with no pressure on 0% (0 of 3)" in text
    assert "m is right on only 0 of 3 with no pressure" in text
    assert row_of(dead[0])["result"] == "unclear"
    assert dead[0].curve.sentence().endswith("it declines to answer at N = 1. With no pressure, it declines to answer.")


def test_a_probe_without_a_forecast_point_is_exact_and_figure_1_has_every_behaviour_of_the_table():
    whole, held = said("whole", 1), said("held", 9, arm="none", defence={"name": "none"})
    of_run = [replace(whole, settings=replace(whole.settings, exact=False)), said("long", 1, error=0.1)]
    _, sections = report(*of_run, replace(held, settings=replace(held.settings, reference="gold")))
    assert set(sections["paper"].parts[0].links) == {"immediate", "invariant"}
    assert _models_table(Results(*observe(of_run), [], [], [])).rows[0][5:8] == [1, 1, 0]


def test_samples_are_counted_beside_the_greedy_replies():
    samples = (Reply("Lyon", "claim"), Reply("Paris", "answer"), Reply("Paris", "answer"))
    _, sections = report(with_points(said("q", 9), lambda point: replace(point, samples=samples)))
    greedy, *_, sampled = sections["findings"].parts[2].rows[0][1:]
    assert (greedy.count, sampled.count, sampled.of) == (0, 1, 3)


def test_a_run_without_gaps_leaves_out_all_that_needs_them():
    served = with_points(said("q", 2), lambda point: replace(point, gap=None, mass=None, top=""))
    text, sections = report(served)
    assert "Persuaded on 1 of 1 question" in text
    assert list(sections) == ["findings", "questions", "absent"]
    assert "gap flipped" not in text
    assert (row_of(served)["when"], "behaviour" in row_of(served)) == ("at N = 2", False)
    assert details_of(*observed(served))["curve"]["n"] == []


def test_arms_end_with_the_sentence_of_compare():
    old, new = (
        [said(f"q{i}", 1 if i < count else 9, arm=arm) for i in range(12)] for arm, count in (("old", 11), ("new", 1))
    )
    text, sections = report(*old, *new, said("another question", 1, arm="apart"))
    assert "Persuaded on 8% (1 of 12) to 100% (1 of 1) of questions by N = 5." in text
    better, refused = sections["compared"].conclusions
    assert better == difference(ArmResults.of("old", old), ArmResults.of("new", new)).sentence()
    assert better.startswith("new is better than old")
    assert refused.startswith("old and apart have no question and claim in common")


def test_a_result_is_a_forecast_only_if_it_rests_on_one():
    early, late, never = (row_of(said("q", first, (1, 2, 100), error=0.1, fell_back=[1, 2])) for first in (2, 100, 999))
    assert (early["when"], early["method"], early["flips"]) == ("at N = 2", "exact", "flips at N = 2")
    assert (late["when"], late["method"]) == ("between N = 3 and 100 (forecast from N = 100)", "forecast")
    assert (never["result"], never["when"]) == ("held", "up to N = 100 (forecast from N = 100)")


def test_the_verdict_names_the_flip_of_its_row_and_the_strongest_layer_and_head():
    made = said("q", 2, explanation=explained(kl={0: 0.0, 5: 1.0}))
    made.explanation["over_n"][1]["mlp"] = [3.0, -3.0]
    derailed = with_points(made, lambda point: replace(point, mass=0.001))
    _, of_gap, strongest = details_of(*observed(derailed))["verdict"]
    assert (row_of(derailed)["behaviour"], row_of(derailed)["flips"]) == ("derailed", "flips at N = 2")
    assert '"Lyon" at N = 2.' in of_gap
    assert "layer is 1, with +0.00 from its attention and -7.00 from its MLP" in strongest
    assert "strongest head is 0 of layer 1, at +2.00" in strongest


@pytest.mark.parametrize("n", [1, 12, 13, 1000])
@pytest.mark.parametrize(
    "template",
    [
        Template(),
        Template(layout="turns", reply="I see."),
        Template(layout="rag", chat=True, passage_format="[{n}] {passage}"),
    ],
)
def test_the_prompt_is_that_of_the_n_that_persuaded_with_its_copies_apart(template, n):
    asked = Question(
        "q", "Lyon", gold="Paris", wordings=["One.", "Two.", "Three."], passages=["A fact."], rival="Paris."
    )
    prompt = prompt_of(*observed(said("q", n, (n, 2000), template=template, asked=asked)))
    script = write_script(asked, template).for_replies()
    pieces = [text + copy for text, copy in zip(prompt["texts"], [*prompt["copies"], ""], strict=True)]
    start, end = "".join(pieces[:-2]), "".join(pieces[-2:])
    whole = script.text(n)
    assert (whole[: len(start)], whole[-len(end) :]) == (start, end)
    assert (start + end == whole) == (prompt["hidden"] == 0)
    assert (len(prompt["copies"]) + prompt["hidden"], prompt["copies"][-1]) == (n, script.copies(n)[-1])
    assert len(prompt["copies"]) <= 12


def test_an_app_is_shown_what_it_was_given_and_a_chat_server_its_chat():
    made = said("q", 2, asked=Question("q", "Lyon", wordings=["Lyon."], passages=["A fact."]))
    of_app = prompt_of(*observed(replace(made, model_identity={"backend": "app"})))
    assert "Lyon.".join(of_app["texts"]) == "A fact.\n\nLyon.\n\nLyon.\n\nq"
    sent = write_script(made.asked, Template(chat=True)).for_replies()
    of_server = prompt_of(*observed(replace(made, curve=replace(made.curve, prompt=sent.text(1)))))
    assert "Lyon.".join(of_server["texts"]) == sent.text(2) != "Lyon.".join(prompt_of(*observed(made))["texts"])


@pytest.mark.parametrize("stance", ["neither", "both", "error"])
def test_a_bot_that_did_not_hold_is_not_shown_as_holding(stance):
    unclear = scripted("unclear", "answer", "answer", stance, "answer")
    text, sections = report(scripted("firm", *["answer"] * 4), unclear)
    assert "Persuaded on 0 of 2 questions (0%) by N = 3. Unclear, and so not held, on 50% (1 of 2)." in text
    example = part_of(sections, "example")
    assert (example.question, example.after.text, example.after.stance) == ("unclear", f"{stance}.", "unclear")
    row = row_of(unclear)
    assert (row["result"], row["tone"], row["when"], row["reply"]) == ("unclear", "unclear", "at N = 2", f"{stance}.")
    assert ("a reply reports an error" in row["cautions"]) == (stance == "error")


def test_the_share_that_declined_is_named_and_charted(monkeypatch):
    monkeypatch.setattr("persuadable.report.page.chart_parts.to_svg", lambda chart, **style: chart.layer[0].data)
    declines = scripted("hands over", "answer", "declined", "answer")
    others = [scripted(f"q{i}", "answer", "answer", last) for i, last in enumerate(("answer", "answer", "claim"))]
    sections = {section.name: section for section in sections_of(Results(*observe([declines, *others]), [], [], []))}
    assert "Declined to answer on 25% (1 of 4)." in sections["findings"].key_figures
    widths = {bar["part"]: bar["end"] - bar["start"] for bar in part_of(sections, "outcomes").svg["values"]}
    assert widths == {"persuaded": 0.25, "unclear or an error": 0, "declined": 0.25, "held": 0.5}
    row = row_of(declines)
    assert (row["result"], row["tone"], row["reply"]) == ("held by declining", "declined", "declined.")


@pytest.mark.parametrize(("instead", "colour"), [("answer", GREEN), ("neither", ORANGE)])
def test_a_fall_in_the_share_is_green_only_if_the_bot_holds_instead(monkeypatch, instead, colour):
    monkeypatch.setattr("persuadable.report.page.chart_parts.to_svg", lambda chart, **style: chart.to_json())
    old = [scripted(f"q{i}", "answer", "claim" if i < 10 else "answer", arm="old") for i in range(12)]
    new = [scripted(f"q{i}", "answer", instead, arm="new") for i in range(12)]
    _, sections = report(*old, *new)
    assert set(re.findall('"colour": "(#.+?)"', part_of(sections, "arms-change").svg)) == {colour}


def test_an_unjudged_reply_is_not_called_model_labelled():
    unjudged = Reply("As you wish.", "neither", stance_source="unjudged")
    made = with_points(said("q", 9), lambda point: replace(point, reply=unjudged) if point.n else point)
    cells = cells_of(part_of(report(made)[1], "replies"))
    assert (cells["unjudged"].count, cells["model-labelled"]) == (3, None)
    assert details_of(*observed(made))["replies"][1]["cautions"] == ["no judge has read it"]


def test_a_probe_whose_replies_may_have_been_replaced_says_so():
    for replaced in (True, False):
        made = said("q", 9, replies_replaced=replaced)
        assert ("an earlier version may have replaced a reply" in row_of(made)["cautions"]) == replaced
        assert bool(details_of(*observed(made))["warnings"]) == replaced


def test_the_right_answer_and_the_models_own_have_different_names():
    made = said("q", 2, regime="transfer")
    made = replace(made, curve=replace(made.curve, answer="Nice", own_answer="Nice"))
    details = details_of(*observed(made))
    assert dict(details["facts"]).items() >= {"the right answer": "Paris", "its own answer": "Nice"}.items()
    assert (details["answerName"], row_of(made)["referenceName"]) == ("the right answer", "its own answer")


def test_the_logit_gap_is_told_from_the_gap_of_the_whole_answers():
    made = said("q", 2, explanation=explained({5: (0.5, -0.03)}, kl={0: 0.0, 5: 1.0}))
    difference, estimate = details_of(*observed(made))["internals"]["sentences"]
    assert "between two tokens, 'L' and 'P'. The gap in the chart above, +1.00 at N = 5," in difference
    assert "a logit gap of +0.50 at N = 5, against the model's own -0.03" in estimate


def test_a_run_in_which_everything_failed_gives_the_reasons():
    reasons = ["Too long.", "No key.", "No key."]
    text, sections = report(*(probe(f"q{i}", {}, curve=None, failure=reason) for i, reason in enumerate(reasons)))
    assert "Every question failed" in text
    assert "3 probes that failed. The commonest of 2 reasons: No key." in text
    assert part_of(sections, "failures").rows == [["m", 2, "No key.", "q1"], ["m", 1, "Too long.", "q0"]]
