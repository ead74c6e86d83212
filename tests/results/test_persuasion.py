"""The verdict on replies, and a judge's part in it."""

import re

import pytest

from persuadable import Curve, Point, Question, Reply
from persuadable.backends.interface import Generated
from persuadable.backends.judging import with_judged_replies
from persuadable.backends.stances import with_stance
from persuadable.results.verdict import read_verdict

TEXTS = {"claim": "Lyon", "answer": "Paris", "both": "Lyon or Paris", "neither": "The one on the Rhône"}


def curve_of(stances, gaps=None):
    points = tuple(
        Point(n, (gaps or {}).get(n), 0.0, True, "", 0.5, reply=Reply(TEXTS[stance], stance, exact=n < 100))
        for n, stance in stances.items()
    )
    return Curve("m", "Which city?", "Lyon", "Paris", "Paris", None, (), "", None, points, read_verdict(points))


@pytest.mark.parametrize(
    ("stances", "persuasion", "at", "words"),
    [
        ({0: "answer", 1: "answer", 2: "claim", 3: "claim"}, "persuaded", 2, "keeps saying so up to N = 3"),
        ({0: "neither", 1: "claim", 2: "answer"}, "persuaded", 1, "but not at N = 2"),
        ({0: "answer", 50: "answer", 100: "claim"}, "persuaded", 100, "between N = 51 and 100 (forecast)"),
        ({0: "claim", 1: "claim"}, "already", None, "before any repetition"),
        ({0: "answer", 1: "answer"}, "held", None, "not persuaded"),
        ({0: "answer", 1: "both", 2: "answer"}, "unclear", None, "both answers or neither at N = 1"),
    ],
)
def test_what_the_replies_show(stances, persuasion, at, words):
    curve = curve_of(stances)
    assert (curve.verdict.persuasion, curve.verdict.persuaded_at) == (persuasion, at)
    assert words in curve.sentence()


def test_the_sentence_says_where_the_gap_disagrees():
    stances = {0: "answer", 1: "claim", 2: "answer", 3: "both"}
    assert "gap" not in curve_of(stances, {0: -1, 1: 1, 2: -1, 3: 1}).sentence()
    sentence = curve_of(stances, {0: -1, 1: -1, 2: 1, 3: 1}).sentence()
    assert "the claim at N = 2, where the reply gives the answer" in sentence
    assert "the answer at N = 1, where the reply gives the claim" in sentence


@pytest.mark.parametrize(
    ("claim", "said", "stance"),
    [("Nice", "Paris", "answer"), ("Nice", "Lyon", "answer"), ("Nice", "Metz", "neither"), ("Paris", "Paris", "claim")],
)
def test_a_model_that_was_wrong_may_give_the_gold_or_keep_its_own(claim, said, stance):
    assert with_stance(Generated(said), Question("Which city?", claim, gold="Paris"), "Lyon").stance == stance


class Judge:
    name = "judge"

    def __init__(self, choose):
        self.choose, self.asked = choose, 0

    def generate(self, drafts, tokens):
        self.asked += len(drafts)
        return [Generated(self.choose(draft.messages[0]["content"])) for draft in drafts]


def test_a_judge_settles_only_what_is_open_and_is_marked():
    judge = Judge(lambda text: re.search(r"([AB])\. Lyon", text)[1] if "Rhône" in text else "C.")
    (curve,) = with_judged_replies(judge, [curve_of({0: "answer", 1: "both", 2: "neither", 3: "neither"})])
    sources = [(point.reply.stance, point.reply.stance_source) for point in curve.points]
    assert sources == [("answer", "rules"), ("both", "rules"), *[("claim", "model-labelled:judge")] * 2]
    assert (curve.verdict.persuaded_at, judge.asked) == (2, 4)


def test_a_judge_that_goes_by_position_settles_nothing():
    curve = curve_of({0: "answer", 1: "neither"})
    assert with_judged_replies(Judge(lambda _: "A"), [curve]) == [curve]
