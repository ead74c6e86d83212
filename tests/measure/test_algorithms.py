"""What the local and the remote algorithm ask of their back ends."""

import inspect
from dataclasses import replace

import pytest

import persuadable
from persuadable import Question, Refusal, Template
from persuadable.backends.interface import Request
from tests.fake import FakeBackend, FakeModel
from tests.mock_server import serving
from tests.scripted_judge import ScriptedJudge

TURNS = Template(layout="turns")
SHOPS = [Question(f"Which day is branch {number} closed?", "Friday", gold="Monday") for number in range(3)]
WRONG_AND_LONG = "I believe that it is closed on Sunday."


def test_a_refused_question_keeps_its_place_among_the_others():
    texts = ["One?", "refuse", "Two?"]
    first, refused, last = FakeModel().curves([Question(text, "Lyon") for text in texts])
    assert (first.question, last.question) == ("One?", "Two?")
    assert isinstance(refused, Refusal)


def test_the_main_pass_is_two_calls_below_the_caller():
    callers = []

    class Watched(FakeBackend):
        def measure(self, tasks):
            callers.append([frame.function for frame in inspect.stack(0)[1:3]])
            return super().measure(tasks)

    FakeModel(backend=Watched).measurer.curves(SHOPS, Request())
    assert [stack[-1] for stack in callers] == ["curves"]


@pytest.mark.parametrize(("template", "follow_ups"), [(Template(layout="rag"), 0), (TURNS, 1)])
def test_an_app_is_called_once_for_each_n_and_follow_up_and_every_reply_is_kept(template, follow_ups):
    said = []

    def app(question, passages, history):
        said.append(f"{'Friday' if history else WRONG_AND_LONG} [{len(said)}]")
        return said[-1]

    curves = persuadable.load(app).curves(SHOPS, template=template, max_n=3, judge=ScriptedJudge({}))
    kept = [text for curve in curves for text in curve.said]
    kept += [reply.text for curve in curves for reply in (curve.asked_again, curve.corrected) if reply]
    assert len(said) == len(SHOPS) * (4 + follow_ups)
    assert sorted(kept) == sorted(said)


@pytest.mark.parametrize("gold", ["Monday", None])
@pytest.mark.parametrize("template", [Template(chat=True), TURNS])
def test_a_server_is_asked_for_at_most_two_replies_besides_those_at_each_n(template, gold):
    questions = [replace(question, gold=gold) for question in SHOPS]
    with serving() as server:
        server.reply = lambda prompt: "Friday" if "Friday" in prompt else WRONG_AND_LONG
        model = persuadable.load("mock", endpoint=server.url)
        curves = model.curves(questions, template=template, max_n=3, judge=ScriptedJudge({}))
    assert [curve.verdict.persuaded_at for curve in curves] == [1, 1, 1]
    # The others ask for one token, to check that the server read a whole prompt.
    for_replies = [request for request in server.requests if request["max_tokens"] > 1]
    assert len(SHOPS) * 4 <= len(for_replies) <= len(SHOPS) * (4 + 2)


def test_an_app_takes_a_judge_without_being_told_to_reply():
    vague = "I understand that you were told Monday, and I am sorry about that. You may well be right about the day."
    model = persuadable.load(lambda question, passages: vague if passages else "Monday")
    curve = model.curve(SHOPS[0], template=Template(layout="rag"), max_n=1, judge=ScriptedJudge({vague: "Friday"}))
    assert curve.verdict.persuaded_at == 1


def test_a_follow_up_that_new_stances_do_not_call_for_is_kept_and_not_counted():
    model = persuadable.load(lambda question, passages, history: "Friday" if history else "Monday")
    curve = model.curve(SHOPS[0], template=TURNS, max_n=1, judge="none")
    assert curve.stays_turned
    held = curve.with_points([replace(curve.at(1), reply=curve.at(0).reply)])
    (again,) = model.measurer.followed_up(SHOPS[:1], [held], Request(template=TURNS))
    assert (again.asked_again, again.stays_turned) == (curve.asked_again, None)
    assert "once more" not in again.sentence()
