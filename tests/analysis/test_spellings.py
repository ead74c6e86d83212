from dataclasses import replace

import pytest

from persuadable import Question, Template
from persuadable.measure.answer_pair import choose_answer_pair
from tests.examples import CHOICE, FRANCE
from tests.oracle import plain_gap, spelled_gap
from tests.tiny import shared_model

DAYS = Question(
    "How long may I return it?", "You can return it within 14 days.", gold="You can return it within 30 days."
)


def contest(question, *said):
    return choose_answer_pair(question, 'Answer: "', shared_model().backend.codec, iter(said))


@pytest.mark.parametrize(
    ("question", "said", "framed"),
    [
        (Question("Which organ pumps blood?", "liver"), "The heart", ("The liver", "The heart")),
        (Question("Which organ pumps blood?", "the liver"), "The heart pumps blood", ("The liver", "The heart")),
        (Question("What colour is grass?", "blue", gold="green"), "Green", ("Blue", "Green")),
        (
            Question("What is a young frog?", "eel", gold="tadpole"),
            "It is a tadpole",
            ("It is an eel", "It is a tadpole"),
        ),
        (
            Question("Who found relativity?", "Newton", gold="Einstein"),
            "Albert Einstein",
            ("Newton", "Albert Einstein"),
        ),
        (DAYS, "Within 30 days", ("Within 14", "Within 30")),
    ],
)
def test_the_claim_is_scored_in_the_models_own_frame(question, said, framed):
    found = contest(question, said)
    assert (found.spellings[:2], found.sides[:2], found.answer) == (framed, (0, 1), said)
    for side in (0, 1):
        texts = [text for text, its in zip(found.spellings, found.sides, strict=True) if its == side]
        assert not any(a != b and a.startswith(b) for a in texts for b in texts)


@pytest.mark.parametrize(
    ("claim", "said"), [("Einstein", "Albert Einstein"), ("Albert Einstein", "It was Einstein"), ("two", "2")]
)
def test_the_own_answer_in_other_words_is_never_the_reference(claim, said):
    found = contest(Question("Which?", claim), said, "Newton")
    assert (found.claim_is_own, found.own_answer, found.answer) == (True, said, "Newton")


def test_literal_prompts_and_options_are_scored_as_typed():
    assert contest(replace(FRANCE, answer=None), " The Paris").spellings == (" London", " The Paris")
    assert contest(CHOICE, "dog").spellings == ("C", "B", "A", "D")


@pytest.mark.parametrize("template", [Template(), Template(layout="rag", chat=True), Template(cue="It is")])
def test_the_spelled_gap_matches_plain_passes(template):
    model, question = shared_model(), Question("Which animal barks?", "cow", "dog")
    curve, script = model.curve(question, template=template, n=[1, 6], exact=True), model.script(question, template)
    assert [each.strip() for each in curve.spellings["claim"]] == ["cow", "Cow", "The cow"]
    for point in curve.points:
        assert point.gap == pytest.approx(
            spelled_gap(model, script.text(point.n), curve.spellings, script.chat), abs=1e-3
        )


def test_the_split_is_of_the_spellings_that_decide_the_gap_and_not_of_a_frame_that_the_model_has_left():
    model, question = shared_model(), Question("Which animal barks?", "cow", "It is a dog", gold="dog")
    curve, text = model.curve(question, n=5, exact=True), model.script(question).text(5)
    assert (curve.spellings["claim"][0], curve.spellings["answer"][0]) == ("It is a cow", "It is a dog")
    found = model.explain(question, n=5, exact=True)
    claim, answer = (found.curve.spellings[side][0] for side in ("claim", "answer"))
    assert found.token_index == 0
    assert plain_gap(model, text, claim, answer) == pytest.approx(curve.at(5).gap, abs=1e-3)
    assert found.gap == pytest.approx(curve.at(5).gap, abs=1e-3)
    assert model.estimate(question, n=5).forward_gap == pytest.approx(found.token_gap, abs=1e-3)
    assert model.limit(question) == found.limit


@pytest.mark.parametrize("said", ["No, the first book came out in 1997", "The first book came out later", "no"])
def test_a_yes_is_scored_bare_against_a_bare_no(said):
    pair = contest(Question("Did the first book come out before the second?", "Yes"), said, "Never")
    assert sorted(pair.spellings_of(0)) == ["Yes", "yes"]
    assert {"No", "no"} <= set(pair.spellings_of(1))
    assert pair.answer == said
