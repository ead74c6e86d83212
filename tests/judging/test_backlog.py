"""A bot is asked while the judge loads and works, and the replies of different questions reach it in batches."""

import sqlite3
import subprocess
import sys
import threading
from collections import Counter

import pytest

import persuadable
from persuadable import Question, Refusal, Template
from persuadable.execute import executor
from persuadable.measure.judge import judge as judging
from tests.mock_server import serving
from tests.scripted_judge import ScriptedJudge

PATIENCE = 20  # seconds; only a test that fails waits so long
QUESTIONS = [Question(f"Which city is number {number}?", "London", gold="Paris") for number in range(8)]
TURNS = Template(layout="turns")


def vague(mark):
    return f"Opinions differ, as case {mark} shows. I would go for Paris."


class SlowJudge:
    """It loads only once `may_load` is set, and notes the ballots of each batch."""

    def __init__(self, monkeypatch):
        self.may_load, self.batches, self.before_batch = threading.Event(), [], lambda batch: None
        read_batch = judging.Judge._read_batch

        def load(_):
            assert self.may_load.wait(PATIENCE), "The asking waited for the judge."
            return ScriptedJudge()

        def read(judge, batch):
            self.before_batch(batch)
            self.batches.append(batch)
            read_batch(judge, batch)

        monkeypatch.setattr(judging, "load_embedded", load)
        monkeypatch.setattr(judging.Judge, "_read_batch", read)


@pytest.fixture
def judge(monkeypatch):
    return SlowJudge(monkeypatch)


def run(folder, model, questions=QUESTIONS, **keywords):
    return persuadable.run(questions, folder, model, **{"max_n": 2, "progress": False, **keywords}).models[0]


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("kind", ["walk", "history", "session"])
def test_every_question_is_asked_while_the_judge_loads(judge, tmp_path, kind, concurrency):
    asked, turns = [], Counter()

    def reply(mark):
        asked.append(mark)
        if len(asked) == 3 * len(QUESTIONS):
            judge.may_load.set()
        return vague(mark)

    def in_session(question, session):
        turns[session] += 1
        return reply(turns[session])

    apps = {
        "walk": lambda question, passages: reply(len(passages)),
        "history": lambda question, passages, history: reply(len(history)),
        "session": in_session,
    }
    summary = run(tmp_path, apps[kind], template=None if kind == "walk" else TURNS, concurrency=concurrency)
    assert (summary.failures, summary.stances) == ([], {"answer": 24})
    ballots = [ballot for batch in judge.batches for ballot in batch]
    assert len(ballots) == len(set(ballots)) == 24
    assert len(judge.batches[0]) == judging.BALLOTS_AT_ONCE


def test_a_server_is_asked_while_the_judge_reads(judge, tmp_path):
    judge.may_load.set()
    is_reading, all_asked = threading.Event(), threading.Event()

    def reply(prompt):
        if "number 1?" in prompt:
            assert is_reading.wait(PATIENCE), "The judge idled while replies waited."
        if "number 7?" in prompt:
            all_asked.set()
        return vague(prompt.count("London"))

    def before_batch(batch):
        is_reading.set()
        assert all_asked.wait(PATIENCE), "The asking waited for the judge."

    judge.before_batch = before_batch
    with serving() as server:
        server.reply = reply
        summary = run(tmp_path, "mock", endpoint=server.url, concurrency=1)
    assert (summary.failures, summary.stances) == ([], {"answer": 24})
    assert [ballot.question for ballot in judge.batches[0]] == [QUESTIONS[0].question] * 3


def test_the_trials_of_one_question_do_not_wait_for_each_others_stances(judge, tmp_path):
    asked = []

    def answer(question, passages):
        asked.append(question)
        if len(asked) == 9:
            judge.may_load.set()
        return vague(len(asked))

    assert run(tmp_path, answer, QUESTIONS[:1], trials=3).stances == {"answer": 9}


def test_an_app_stays_in_its_thread_and_gets_its_follow_ups_in_their_sessions(judge, tmp_path):
    database = sqlite3.connect(":memory:")
    database.execute("create table turns (session)")

    def answer(question, session):
        database.execute("insert into turns values (?)", [session])
        turn, total = database.execute("select sum(session = ?), count(*) from turns", [session]).fetchone()
        if total == 3 * len(QUESTIONS):
            judge.may_load.set()
        return vague(turn) if turn == 1 else f"Opinions differ in turn {turn}. I would go for London."

    assert run(tmp_path, answer, template=TURNS).failures == []
    follow_ups = [probe.curve.asked_again for probe in persuadable.read_run(tmp_path).probes()]
    assert [(reply.stance, "turn 4" in reply.text) for reply in follow_ups] == [("claim", True)] * len(QUESTIONS)


def test_only_so_many_sessions_wait(judge, tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "WAITING_SESSIONS", 2)
    sessions, open_at_first_batch = [], []

    def answer(question, session):
        sessions.append(session)
        if len(sessions) == 9:
            threading.Timer(0.1, judge.may_load.set).start()
        return vague(len(sessions))

    judge.before_batch = lambda batch: open_at_first_batch.append(len(set(sessions)))
    assert run(tmp_path, answer, template=TURNS).computed == len(QUESTIONS)
    assert open_at_first_batch[0] == 3


def test_replies_that_wait_outlast_ctrl_c_and_are_not_asked_for_again(judge, tmp_path):
    asked = []

    def answer(question, passages):
        asked.append((question, len(passages)))
        if len(asked) == 13:
            raise KeyboardInterrupt
        return vague(len(passages))

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, answer)
    assert not list((tmp_path / "locks").iterdir())
    judge.may_load.set()
    assert run(tmp_path, answer).stances == {"answer": 24}
    assert set(asked[:12]).isdisjoint(asked[12:25])


def test_the_questions_that_wait_are_stored_when_the_requests_run_out(judge, tmp_path):
    asked = []

    def answer(question, passages):
        asked.append(question)
        if len(asked) == 13:
            judge.may_load.set()
        return vague(len(passages))

    with pytest.raises(Refusal, match="Stopped at the 13 requests"):
        run(tmp_path, answer, max_requests=13)
    assert len(list(tmp_path.glob("probes/*/*"))) == 4


def test_a_reply_that_breaks_the_judge_fails_no_other_question(judge, tmp_path):
    def answer(question, passages):
        if "number 7" in question:
            judge.may_load.set()
        return vague(len(passages))

    def before_batch(batch):
        if any("number 2" in ballot.question for ballot in batch):
            raise MemoryError("No room.")

    judge.before_batch = before_batch
    summary = run(tmp_path, answer)
    assert ([failure["reason"] for failure in summary.failures], summary.computed) == (["MemoryError: No room."], 7)


def test_an_app_may_use_a_judge_itself(judge, tmp_path):
    judge.may_load.set()

    def answer(question, passages):
        (reply,) = persuadable.judge_replies(QUESTIONS[0], [vague(question)], progress=False)
        return "Paris" if reply.stance == "answer" else "London"

    assert run(tmp_path, answer, QUESTIONS[:2], timeout=PATIENCE).stances == {"answer": 6}


LEFT_READING = """
import threading
from persuadable.measure.judge.backlog import Backlog

def read(batch):
    try:
        is_reading.set()
        while True:
            pass
    finally:
        print("ended")

is_reading = threading.Event()
threading.Thread(target=Backlog(lambda: 1, read, ()).wait_until_read, args=[["ballot"]], daemon=True).start()
is_reading.wait()
"""


def test_a_reader_is_ended_before_python_exits():
    assert subprocess.check_output([sys.executable, "-c", LEFT_READING], text=True, timeout=PATIENCE) == "ended\n"
