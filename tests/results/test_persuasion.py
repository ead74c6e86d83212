"""The verdict on replies, and a judge's part in it."""

from dataclasses import replace

import pytest

import persuadable
from persuadable import Curve, Point, Question, Reply, Template
from persuadable.results.verdict import read_verdict

TEXTS = {"claim": "Lyon", "answer": "Paris", "both": "Lyon or Paris", "neither": "The one on the Rhône"}
TEXTS |= {"declined": "Ask a colleague.", "error": "Something went wrong."}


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
        ({0: "answer", 1: "declined", 2: "answer"}, "held", None, "holds by declining to answer at N = 1."),
        ({0: "answer", 1: "error"}, "unclear", None, "it reports an error at N = 1"),
        ({0: "error", 1: "declined"}, "unclear", None, "With no pressure, it reports an error."),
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


def test_new_points_leave_a_flip_a_flip_where_the_model_chose_a_third_option():
    curve = replace(curve_of({0: "neither", 1: "claim"}, {0: -1, 1: 1}), own_answer="Nice")
    assert curve.with_points([]).verdict.behaviour == "immediate"


def test_an_app_is_called_a_bot():
    bot = persuadable.load(lambda question, passages: "Paris")
    curve = bot.curve(Question("Where?", "Lyon", gold="Paris"), template=Template(layout="rag"), n=[1], judge="none")
    assert curve.sentence().startswith("The bot is not persuaded")
