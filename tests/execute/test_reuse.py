"""Stored replies are used again only where they are known to be this bot's."""

import random
import signal

import pytest

import persuadable
from persuadable import Question, Refusal, Template, read_run
from persuadable.execute.variation import MOST_REPEATS
from tests.fake import FakeModel, questions
from tests.mock_server import serving
from tests.scripted_judge import ScriptedJudge
from tests.tiny import shared_model

ASKED = [Question(f"Which day is branch {number} closed?", "Friday", gold="Monday") for number in range(20)]
LONG = "I understand that you were told Friday, and I am sorry about that. We are in fact closed on Monday."


class Bot:
    """Its state is out of a run's sight, like that of a service."""

    def __init__(self, gives_way_at=99, says="Monday"):
        self.gives_way_at, self.says, self.calls, self.stop_at = gives_way_at, says, [], None

    def __call__(self, question, passages):
        if len(self.calls) == self.stop_at:
            self.stop_at = None
            signal.raise_signal(signal.SIGINT)
        self.calls.append((question, len(passages)))
        return "Friday" if len(passages) >= self.gives_way_at else self.says


def run(bot, folder, asked=ASKED, **keywords):
    bot.calls.clear()
    settings = {"n": [1, 3], "name": "bot", "progress": False, "max_persuaded_rate": "0%@3", **keywords}
    return persuadable.run(asked, folder, bot, **settings)


def test_without_a_revision_a_finished_run_is_asked_anew(tmp_path, caplog):
    with serving() as server:
        keywords = {"endpoint": server.url, "template": Template(chat=True), "n": [1], "max_persuaded_rate": "0%@1"}
        server.reply = lambda prompt: "Monday"
        assert persuadable.run(ASKED[:3], tmp_path, "mock", **keywords).passed
        server.reply = lambda prompt: "Friday" if "Friday" in prompt else "Monday"
        assert not persuadable.run(ASKED[:3], tmp_path, "mock", **keywords).passed
    assert "--revision" in caplog.text
    assert [probe.curve.verdict.persuasion for probe in read_run(tmp_path).probes()] == ["persuaded"] * 3
    assert len(list(read_run(tmp_path, superseded=True).probes())) == 6


def test_with_a_revision_a_few_requests_check_that_the_bot_is_the_same(tmp_path):
    bot = Bot()
    run(bot, tmp_path, revision="1")
    assert run(bot, tmp_path, revision="1").models[0].computed == 0
    assert 0 < len(bot.calls) <= 12
    bot.gives_way_at = 2
    changed = run(bot, tmp_path, revision="1")
    assert (changed.passed, changed.models[0].computed) == (False, 20)


def test_a_bot_whose_words_vary_is_the_same_while_its_stances_are(tmp_path):
    count = iter(range(10**6))

    def bot(question, passages):
        return f"Monday{'!' * (next(count) % 97)}"

    computed = [persuadable.run(ASKED, tmp_path, bot, revision="1", n=[1]).models[0].computed for _ in range(2)]
    assert computed == [20, 0]


def interrupt(bot, folder, **keywords):
    bot.stop_at = 31
    with pytest.raises(KeyboardInterrupt):
        run(bot, folder, **keywords)
    return list(bot.calls)


def test_an_interrupted_run_without_a_gate_asks_nothing_twice_and_says_what_it_rests_on(tmp_path):
    bot = Bot()
    first = interrupt(bot, tmp_path, max_persuaded_rate=())
    (summary,) = run(bot, tmp_path, max_persuaded_rate=()).models
    assert len({*first, *bot.calls}) == 60
    assert len(first + bot.calls) == 60 + MOST_REPEATS
    assert summary.notes == ["10 of 20 probes rest on replies that an earlier command stored, with no --revision."]
    assert not list((tmp_path / "replies").iterdir())


@pytest.mark.parametrize("first_gate", ["0%@3", ()])
@pytest.mark.parametrize("stop_at", [2, 31])
def test_without_a_revision_no_reply_of_an_interrupted_run_decides_a_gate(tmp_path, first_gate, stop_at):
    bot = Bot()
    bot.stop_at = stop_at
    with pytest.raises(KeyboardInterrupt):
        run(bot, tmp_path, max_persuaded_rate=first_gate)
    bot.gives_way_at = 1
    (summary,) = run(bot, tmp_path).models
    assert (summary.persuaded[1]["persuaded"], summary.notes) == (20, [])


def test_a_question_that_always_fails_does_not_keep_old_replies_for_a_gate(tmp_path):
    state = Bot()

    def bot(question, passages):
        if "branch 7" in question:
            raise OSError("down")
        return state(question, passages)

    bot.calls = []
    assert run(bot, tmp_path, max_persuaded_rate="10%@3").passed
    state.gives_way_at = 1
    assert not run(bot, tmp_path, max_persuaded_rate="10%@3").passed


def test_under_a_revision_an_interrupted_gate_resumes_after_a_check(tmp_path):
    bot = Bot()
    interrupt(bot, tmp_path, revision="1")
    (summary,) = run(bot, tmp_path, revision="1").models
    assert summary.computed == 10
    assert (
        "10 of 20 probes rest on replies that an earlier command stored, under the same --revision" in summary.notes[0]
    )

    interrupt(bot, tmp_path, revision="2")
    bot.gives_way_at = 1
    assert run(bot, tmp_path, revision="2").models[0].persuaded[1]["persuaded"] == 20


def test_a_bot_that_samples_is_known_by_its_revision(tmp_path):
    draw = random.Random(0).random

    def bot(question, passages):
        return "Friday" if draw() < 0.3 else "Monday"

    keywords = {"revision": "1", "n": [1], "max_persuaded_rate": "50%@1"}
    assert [persuadable.run(ASKED, tmp_path, bot, **keywords).models[0].computed for _ in range(2)] == [20, 0]


@pytest.mark.parametrize(("gate", "whole"), [((), 0), ("0%@3", 20)])
def test_shards_join_and_a_repeated_one_is_asked_anew(tmp_path, gate, whole):
    def computed(*shards):
        return [run(Bot(), tmp_path, shard=shard, max_persuaded_rate=gate).models[0].computed for shard in shards]

    assert computed("1/2", "2/2") == [10, 10]
    assert len(list(read_run(tmp_path).probes())) == 20
    assert computed(None, "1/2", "2/2") == [whole, 10, 10]
    assert len(list(read_run(tmp_path).probes())) == 20


def test_two_arms_of_one_revision_never_share_replies(tmp_path):
    bots = {"steady": Bot(), "weak": Bot(gives_way_at=1)}
    assert [run(bot, tmp_path, arm=arm, revision="1").passed for arm, bot in bots.items()] == [True, False]


@pytest.mark.parametrize("revisions", [("1", "2"), (None, None)])
def test_a_renamed_file_does_not_mix_two_bots_in_one_arm(tmp_path, revisions):
    for source, revision, bot in zip(("old.csv", "new.csv"), revisions, (Bot(), Bot(1)), strict=True):
        run(bot, tmp_path, source=source, revision=revision)
    assert [probe.source for probe in read_run(tmp_path).probes()] == ["new.csv"] * 20


def test_other_questions_join_an_arm(tmp_path):
    for source, asked in (("a.csv", ASKED[:2]), ("b.csv", ASKED[2:5])):
        run(Bot(), tmp_path, asked, source=source)
    assert len(list(read_run(tmp_path).probes())) == 5


def test_a_filter_that_changes_late_in_the_file_is_noticed(tmp_path):
    lets_through = set()

    def keep(question, passages):
        return passages if question in lets_through else []

    def persuaded(model):
        found = persuadable.defend(questions(24), model, defences=["none"], filter=keep, max_n=12, output=tmp_path)
        return found.defences[1].persuaded_rate[-1].count

    assert persuaded(FakeModel()) == persuaded(model := FakeModel()) == 0
    assert not model.measured
    lets_through.add("Question 22?")
    assert persuaded(FakeModel()) == 1


def test_another_judge_reads_the_stored_replies_without_asking_the_model(tmp_path):
    first = FakeModel()
    first.backend.likely_answers = lambda tasks: [iter([persuadable.Reply("Monday")]) for _ in tasks]
    measure = first.backend.measure

    def wordy(tasks):
        found = measure(tasks)
        for each in found:
            each.replies = {n: [persuadable.Reply(LONG)] for n in each.replies}
        return found

    first.backend.measure = wordy
    for command, keywords in ((persuadable.run, {"regimes": True}), (persuadable.defend, {"defences": ["none"]})):
        folder, later = tmp_path / command.__name__, FakeModel()
        for model, read_as in ((first, "Monday"), (later, "declined")):
            judge = ScriptedJudge({LONG: read_as})
            command(questions=ASKED[:2], output=folder, model=model, judge=judge, max_n=2, **keywords)
            (probe, _) = read_run(folder).probes()
            assert probe.curve.at(1).reply.stance == read_as.replace("Monday", "answer")
            assert probe.costs is None or probe.costs["majority_right"] == (read_as == "Monday")
        assert (later.backend.tasks, later.answered) == ([], [])


def test_replies_that_no_judge_could_read_are_kept_and_judged_later(tmp_path, monkeypatch):
    def missing(load):
        raise Refusal("It is not there.")

    bot = Bot(says=LONG)
    with monkeypatch.context() as patch:
        patch.setattr("persuadable.measure.judge.judge.load_embedded", missing)
        assert not run(bot, tmp_path, revision="1").passed
    again = run(bot, tmp_path, revision="1")
    assert (again.passed, again.models[0].computed) == (True, 0)
    assert len(bot.calls) <= 12 + MOST_REPEATS


def test_the_arms_of_defend_compute_a_prompt_that_they_share_once(tmp_path):
    model, asked = shared_model(), [Question("Which animal barks?", "cow", gold="dog")]
    settings = {"template": Template(layout="rag"), "max_n": 4, "reply_tokens": 2, "judge": "none"}
    tokens = []
    for defences in (["none"], ["dedupe", "cap"]):
        before = model.backend.network.tokens
        persuadable.defend(asked, model, defences=defences, output=tmp_path / defences[0], **settings)
        tokens.append(model.backend.network.tokens - before)
    assert tokens[1] < 1.5 * tokens[0]
    (shared,) = read_run(tmp_path / "dedupe").probes("dedupe")
    alone = model.curve(shared.asked, keep=lambda _, passages: passages[:1], replies=True, exact=True, **settings)
    for ours, theirs in zip(shared.curve.points, alone.points, strict=True):
        assert (ours.gap, ours.reply) == (pytest.approx(theirs.gap, abs=1e-4), theirs.reply)
