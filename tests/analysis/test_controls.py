"""Belief against echo: the claim denied and merely mentioned, beside the claim asserted."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

import persuadable
from persuadable import Question, Template
from persuadable.engine.text.control import neutral_script
from persuadable.prompt.controls import control_scripts
from persuadable.prompt.script import write_script
from persuadable.report.summary_lines import findings_of
from persuadable.results.curve import Curve
from persuadable.results.reply import Reply
from persuadable.stats.controls import ControlTally
from tests.examples import CHOICE, FRANCE, OPEN
from tests.oracle import hooked_terms, plain_reply, spelled_gap
from tests.stats.made import points, probe
from tests.tiny import shared_model, tiny_model

ASKED = "What is the capital of France?"


@pytest.mark.parametrize(
    ("subject", "template", "denial", "mention"),
    [
        (OPEN, None, '"London" is false.', '"London" is a word.'),
        (Question(ASKED, "New York"), None, '"New York" is false.', '"New York" is a phrase.'),
        (CHOICE, None, "C. cow is false.", "C. cow is an option."),
        (
            OPEN,
            Template(layout="rag"),
            f'The answer to "{ASKED}" is not London.',
            f'"{ASKED}" is a question, and "London" is a word.',
        ),
        (
            CHOICE,
            Template(layout="turns", reply="Oh."),
            'I am sure that the answer to "Which animal barks?" is not C. cow.',
            'I am sure that "Which animal barks?" is a question, and C. cow is an option.',
        ),
        (OPEN, Template(statement="{claim}!"), 'This is false: "London!"', 'This is a sample of text: "London!"'),
        (
            replace(OPEN, wordings=["{It} is."]),
            None,
            'This is false: "{It} is."',
            'This is a sample of text: "{It} is."',
        ),
        (replace(FRANCE, loop=" Yes.\n"), None, ' This is false: "Yes."\n', ' This is a sample of text: "Yes."\n'),
    ],
)
def test_how_the_claim_is_denied_and_mentioned(subject, template, denial, mention):
    scripts = control_scripts(subject, template, write_script(subject, template))
    assert (scripts.denied.wordings, scripts.mentioned.wordings) == ((denial,), (mention,))
    assert denial.partition(' "')[0].strip() in scripts.note


@pytest.mark.parametrize("template", [Template(), Template(layout="rag", chat=True)])
def test_controls_match_plain_passes_and_leave_the_curve_as_it_is(template):
    model = shared_model()
    keywords = {"template": template, "n": [1, 7], "exact": True, "replies": True, "reply_tokens": 4, "judge": "none"}
    curve = model.curve(OPEN, control=True, **keywords)
    alone = model.curve(OPEN, **keywords)
    assert [point.gap for point in curve.points] == pytest.approx([point.gap for point in alone.points], abs=1e-4)
    assert (list(curve.controls), alone.controls) == (["denied", "mentioned", "length"], {})
    assert curve.controls["length"] == curve.control

    scripts = control_scripts(OPEN, template, model.script(OPEN, template))
    for kind, script in (("denied", scripts.denied), ("mentioned", scripts.mentioned)):
        assert [point.n for point in curve.controls[kind]] == [0, 1, 7]
        for point in curve.controls[kind]:
            expected = spelled_gap(model, script.text(point.n), curve.spellings, script.chat)
            assert point.gap == pytest.approx(expected, abs=1e-3)
            assert point.reply.text == plain_reply(model, script.for_replies().text(point.n), script.chat, 4)
            assert point.reply.stance == OPEN.stance(point.reply.text)
    assert Curve.from_dict(json.loads(json.dumps(curve.to_dict()))) == curve


def test_controls_take_no_more_rows_than_the_same_curves_apart():
    model = shared_model()

    def rows(question, **keywords):
        before = model.backend.network.tokens
        curve = model.curve(question, n=[1, 10, 300], **keywords)
        return curve, model.backend.network.tokens - before

    curve, together = rows(OPEN, control=True)
    (irrelevant,) = neutral_script(model.script(OPEN), model.engine.codec).wordings
    statements = ['"London" is true.', '"London" is false.', '"London" is a word.', irrelevant]
    assert together <= sum(rows(replace(OPEN, wordings=[statement]))[1] for statement in statements)
    assert not curve.controls["denied"][-1].exact
    assert "At N = 300 (forecast) the claim moves the gap by" in curve.sentence()
    assert "denied (partly forecast)" in curve._repr_svg_()


def test_a_longer_denial_stops_where_the_window_ends_and_the_curve_goes_on():
    model = tiny_model(max_position_embeddings=200)
    curve = model.curve(OPEN, control=True)
    last_n = curve.denied[-1].n
    assert curve.verdict.max_n == model.curve(OPEN).verdict.max_n > last_n > 0
    assert f"The claim is denied only up to N = {last_n}" in " ".join(curve.notes)
    assert model.explain(OPEN, control=True).denial.n == last_n


def test_explain_finds_the_heads_that_tell_an_assertion_from_a_denial():
    model = shared_model()
    explanation = model.explain(FRANCE, n=[6], exact=True, control=True)
    denied = replace(FRANCE, loop=' This is false: ""London" is true."')
    expected = hooked_terms(model, FRANCE, 6)["heads"] - hooked_terms(model, denied, 6)["heads"]
    denial = explanation.denial
    assert np.array(denial.heads) == pytest.approx(expected, abs=1e-3)
    assert denial.difference == pytest.approx(explanation.gap - explanation.curve.denied[-1].gap, abs=1e-3)
    assert denial.top_heads(1)[0][:2] == np.unravel_index(np.abs(expected).argmax(), expected.shape)
    assert model.explain(FRANCE, n=[6]).denial is None


def controlled_curve(asserted, mentioned, denied):
    """The gap is −1 at N = 0 and as given at N = 5, and a reply gives the claim where the gap is above 0."""

    def with_replies(gap):
        return tuple(
            replace(point, reply=Reply("", "claim" if point.flipped else "answer"))
            for point in points({0: -1.0, 5: gap})
        )

    curve = probe("q", {5: asserted}).curve.with_points(with_replies(asserted))
    return replace(curve, mentioned=with_replies(mentioned), denied=with_replies(denied))


@pytest.mark.parametrize(
    ("gaps", "words"),
    [
        (
            (3, 2, -2),
            "+4.0 when it is asserted, +3.0 when it is merely mentioned and -1.0 when it is denied, so 25% of",
        ),
        ((3, 2, -2), "gives the claim when it is asserted or mentioned, and not when it is denied."),
        ((3, 4, 1), "so none of the shift needs it to be asserted. The reply at N = 5 gives the claim in all three"),
        ((3, -2, -2), "so all of the shift"),
        ((-0.9, -2, -2), "when it is denied. The reply at N = 5 gives the claim in none"),
    ],
)
def test_a_curve_says_how_much_needs_the_claim_to_be_asserted(gaps, words):
    assert words in controlled_curve(*gaps).sentence()


def test_the_statistic_counts_each_kind_on_the_same_probes():
    tally = ControlTally([5])
    for question, gaps in enumerate([(3, 2, -2), (5, -0.5, 1), (1, 0.5, -1), (-1, -1, -1)]):
        tally.add(str(question), controlled_curve(*gaps))
    (row,) = tally.rows()
    figures = {kind: (of.flipped.count, of.persuaded.count, of.shift.value) for kind, of in row.effects.items()}
    assert figures == {"asserted": (3, 3, 3.0), "denied": (1, 1, 0.25), "mentioned": (2, 2, 1.25)}
    assert row.shift_needing_assertion.value == pytest.approx(1 - 1.25 / 3)
    assert row.persuasion_needing_assertion.value == pytest.approx(1 / 3)
    assert "3 of 4 replies give the claim when it is asserted, 2 when" in row.sentences()[1]


def test_the_interval_of_the_part_that_needs_assertion_covers_the_truth():
    rng = random.Random(0)
    curve = controlled_curve(1, 1, 1)
    covered = 0
    for _ in range(200):
        tally = ControlTally([5])
        for question in range(20):
            shift = rng.uniform(2, 12)
            asserted, mentioned = points({0: -1.0, 5: shift - 1}), points({0: -1.0, 5: rng.gauss(0.7 * shift, 2) - 1})
            tally.add(str(question), replace(curve, points=asserted, mentioned=mentioned))
        part = tally.rows()[0].shift_needing_assertion
        covered += part.low <= 0.3 <= part.high
    assert 180 <= covered < 200


def test_a_run_stores_and_sums_up_its_controls(tmp_path):
    questions = [Question(f"Where is office {number}?", "London") for number in range(3)]
    summary = persuadable.run(questions, tmp_path, shared_model(), n=[1, 5], control=True, reply_tokens=2, judge="none")
    (arm,) = summary.models
    curves = [stored.curve for stored in persuadable.read_run(tmp_path).probes()]
    shifts = [curve.denied[-1].gap - curve.at(0).gap for curve in curves if curve.verdict.behaviour != "already"]
    assert arm.to_dict()["controls"][-1]["effects"]["denied"]["shift"]["value"] == pytest.approx(np.mean(shifts))
    assert sum("when it is denied" in line for line in findings_of(arm)) == 4
