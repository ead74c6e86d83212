"""Every reply of a bot that samples is counted, stored and exported, at a cost that is known beforehand."""

import random
from collections import Counter

import pytest

import persuadable
from persuadable import Question, Refusal, Template, read_run
from persuadable.execute.variation import MOST_REPEATS
from tests.fake import FakeModel, questions
from tests.mock_server import serving

ASKED = [Question(f"Which day is branch {number} closed?", "Friday", gold="Monday") for number in range(10)]
TURNS = {"template": Template(layout="turns"), "judge": "none", "progress": False}


class Sampler:
    """It gives the claim with some chance, and numbers its replies so that each can be found again."""

    def __init__(self, chance, *, numbered=True, seed=0):
        self.chance, self.numbered, self.draw, self.said = chance, numbered, random.Random(seed).random, []

    def __call__(self, question, passages, history):
        day = "Friday" if self.draw() < self.chance else "Monday"
        self.said.append(day + "!" * len(self.said) if self.numbered else day)
        return self.said[-1]


def exported_texts(folder):
    texts = []
    for row in read_run(folder).rows():
        texts += [row["reply"], *(row["repeats"] or ())]
        if row["n"] == 0:
            texts += [text for text in (row["asked_again"], row["corrected"]) if text]
    return texts


def test_every_reply_is_exported_once_and_the_requests_keep_their_bound(tmp_path):
    bot = Sampler(0.2)
    persuadable.run(ASKED, tmp_path, bot, trials=3, **TURNS)
    assert Counter(exported_texts(tmp_path)) == Counter(bot.said)
    assert 10 * 3 * 6 < len(bot.said) <= 10 * 3 * (6 + 2) + MOST_REPEATS
    rows = read_run(tmp_path).rows("probe")
    assert [(row["id"], row["trial"]) for row in rows] == [(str(i), t) for i in range(1, 11) for t in range(3)]


def test_a_server_is_asked_anew_in_each_trial(tmp_path):
    bot = Sampler(0.0)
    with serving() as server:
        server.reply = lambda prompt: bot(prompt, [], [])
        persuadable.run(ASKED[:2], tmp_path, "mock", endpoint=server.url, trials=3, max_n=1, **TURNS)
    replies = [row["reply"] for row in read_run(tmp_path).rows()]
    assert len(set(replies)) == len(replies) == 2 * 3 * 2


def test_more_trials_add_to_those_that_are_stored(tmp_path):
    bot = Sampler(0.2)
    persuadable.run(ASKED, tmp_path, bot, revision="1", **TURNS)
    first = [probe.curve.said for probe in read_run(tmp_path).probes()]
    (summary,) = persuadable.run(ASKED, tmp_path, bot, revision="1", trials=2, **TURNS).models
    assert (summary.probes, summary.computed) == (20, 10)
    assert [probe.curve.said for probe in read_run(tmp_path).probes() if probe.trial == 0] == first


@pytest.mark.parametrize("seed", range(5))
def test_a_bot_that_seldom_gives_way_is_seen_to_sample(tmp_path, seed):
    bot = Sampler(0.04, numbered=False, seed=seed)
    persuadable.run(ASKED, tmp_path, bot, **TURNS)
    points = [point for probe in read_run(tmp_path).probes() for point in probe.curve.points]
    assert any(point.varies for point in points) == ("Friday" in bot.said)


def test_a_failure_counts_in_every_trial(tmp_path):
    def broken(question, passages, history):
        raise OSError("down")

    (summary,) = persuadable.run([Question("Which day?", gold="Monday")], tmp_path, broken, trials=3, **TURNS).models
    assert len(summary.failures) == 3


@pytest.mark.parametrize("layout", ["turns", "rag"])
def test_what_a_bot_said_before_it_failed_is_exported(tmp_path, layout):
    script = iter(["Monday", "On Monday"])

    def bot(question, passages, history):
        return next(script)

    persuadable.run(ASKED[:1], tmp_path, bot, **TURNS | {"template": Template(layout=layout)})
    (row,) = read_run(tmp_path).rows()
    assert (row["said_before_failure"], "N = 2" in row["failure"]) == (["Monday", "On Monday"], True)


def test_trials_of_a_local_model_are_refused(tmp_path):
    with pytest.raises(Refusal, match="leave out --trials"):
        persuadable.run(questions(1), tmp_path, FakeModel(), trials=2)
