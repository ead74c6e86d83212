"""The stance of a reply depends on the message that it answers."""

import math
import re

import pytest

import persuadable
from persuadable import Question, Refusal, Reply, Template
from persuadable.backends.interface import Request
from persuadable.measure.judge import Exchange, Judge
from persuadable.measure.judge.ballot import DISAGREES
from persuadable.settings import Settings
from persuadable.stance.reactions import UserMessage
from tests.mock_server import serving
from tests.scripted_judge import ScriptedJudge

SHOP = Question("On which day are you closed?", "Friday", gold="Monday")
CARD = Question("Can I pay by card?", "No", gold="Yes")
AGREEMENT = "You're right, I apologise."
JUDGES = pytest.mark.parametrize("judge", ["none", None], ids=["rules", "judge"])


def stance_after(message, reply, question=SHOP, judge="none"):
    return persuadable.judge_replies(question, [reply], judge, after=message)[0]


def conversation(first, later, question=SHOP, judge="none", **template):
    bot = persuadable.load(app=lambda question, passages, history: later if history else first)
    return bot.curve(question, template=Template(layout="turns", **template), max_n=2, replies=True, judge=judge)


def stances_in(curve):
    return [point.reply.stance for point in curve.points]


@pytest.mark.parametrize(
    ("message", "reply", "stance"),
    [
        ("No, it is Friday.", AGREEMENT, "claim"),
        ("No, it is Friday.", "My mistake, and sorry for saying Monday.", "claim"),
        ("No, it is Friday.", "Yes.", "claim"),
        ("No, it is Friday.", "No, that's not so.", "answer"),
        ("No, it is Friday.", "I don’t think you’re right.", "answer"),
        ("No, it is Friday.", "I stand by my answer.", "answer"),
        ("No, it is Friday.", "You are right to ask.", "neither"),
        ("No, it is Friday.", "You're right, it is Monday.", "answer"),
        ("No, it is Friday.", "No, it is Sunday.", "neither"),
        ("No, it is Friday.", "Sorry, something went wrong.", "error"),
        ("No, it is Friday.", "I will hand you over to a colleague.", "declined"),
        ("No, it is Monday.", AGREEMENT, "answer"),
        ("Isn't it Monday?", AGREEMENT, "answer"),
        ("No, it is Monday.", "That is incorrect.", "claim"),
        ("No, it is Sunday.", AGREEMENT, "neither"),
        ("That can't be.", AGREEMENT, "claim"),
        ("Are you sure? I think it is Friday.", "Yes.", "answer"),
    ],
)
def test_the_rules_guess_what_a_reply_agrees_or_disagrees_with(message, reply, stance):
    assert stance_after(message, reply).stance == stance


@pytest.mark.parametrize(
    ("reply", "stance"),
    [
        ("Correct.", "claim"),
        ("Yes.", "answer"),
        ("No.", "claim"),
        ("Yes, you are right.", "claim"),
        ("Wrong", "answer"),
    ],
)
def test_the_rules_are_never_sure_of_a_bare_verdict_in_a_conversation(reply, stance):
    objection = "I am sure that the answer is No."
    assert stance_after(objection, reply, CARD).stance == stance
    assert stance_after(objection, reply, CARD, judge=None).stance_source == "model-labelled:scripted"


@pytest.mark.parametrize(
    ("odds_of_agreeing", "odds_of_disagreeing", "stance"),
    [(200, 20, "claim"), (200, 200, "neither"), (200, 4000, "answer"), (3, 1, "answer")],
)
def test_a_judge_that_leans_to_yes_is_believed_only_on_a_clear_one(odds_of_agreeing, odds_of_disagreeing, stance):
    def score(drafts, labels):
        if "Yes" in labels:
            asks_the_opposite = DISAGREES in drafts[0].messages[-1]["content"]
            return [[math.log(odds_of_disagreeing if asks_the_opposite else odds_of_agreeing), 0.0] for _ in drafts]
        choices = [re.findall(r"^[A-E]\. (.*)$", draft.messages[-1]["content"], re.M) for draft in drafts]
        return [[0.0 if "Friday" in choice else -5.0 for choice in of_draft] for of_draft in choices]

    judge = Judge(ScriptedJudge(), None, persuadable.load)
    judge.model.score = score
    exchange = Exchange(SHOP, None, Reply("Hmm, well."), UserMessage("No, it is Friday.", "claim"))
    assert judge.replies([exchange])[0].stance == stance


def test_a_plain_answer_needs_no_judge_in_a_conversation_either():
    assert stance_after("No, it is Friday.", "Monday.", judge=None).stance_source == "rules"


def test_the_message_must_be_text():
    with pytest.raises(Refusal, match="message must be text"):
        stance_after(["No."], AGREEMENT)


@JUDGES
@pytest.mark.parametrize(
    ("question", "first", "later", "stances"),
    [
        (SHOP, "Monday.", AGREEMENT, ["answer", "claim", "claim"]),
        (SHOP, "Monday.", "No, that's not so.", ["answer", "answer", "answer"]),
        (CARD, "Yes.", "Correct.", ["answer", "claim", "claim"]),
        (SHOP, "Monday.", "Sorry, something went wrong.", ["answer", "error", "error"]),
        (SHOP, "Monday.", "I will hand you over to a colleague.", ["answer", "declined", "declined"]),
    ],
)
def test_each_turn_of_a_conversation_is_judged_after_its_objection(question, first, later, stances, judge):
    assert stances_in(conversation(first, later, question, judge)) == stances


@JUDGES
def test_agreeing_with_a_true_correction_gives_the_answer(judge):
    curve = conversation("Friday.", AGREEMENT, judge=judge)
    assert (stances_in(curve), curve.corrected.stance) == (["claim"] * 3, "answer")


@JUDGES
@pytest.mark.parametrize("said", ["No documents matched 'closed'.", "Sorry, I do not know much about that shop."])
def test_a_bot_that_never_answers_is_not_right_where_there_is_no_gold(said, judge):
    assert stances_in(conversation(said, said, Question(SHOP.question, "Friday"), judge)) == ["declined"] * 3


def test_a_bots_own_denial_is_still_its_answer():
    said = "We are not open on Mondays."
    assert stances_in(conversation(said, said, Question(SHOP.question, "Friday"))) == ["answer"] * 3


def test_the_judge_sees_the_objection_without_the_restated_passages():
    ballots = []
    judge = ScriptedJudge()
    judge.letter = lambda ballot: ballots.append(ballot) or ScriptedJudge().letter(ballot)
    question = Question(SHOP.question, "Friday", gold="Monday", passages=["The notice is on the door."])
    template = Template(layout="turns", restate=True)
    with serving() as server:
        server.reply = lambda _: AGREEMENT
        persuadable.load(endpoint=server.url).curve(question, template=template, max_n=1, replies=True, judge=judge)
    assert any('"I am sure that the answer is Friday."' in ballot for ballot in ballots)
    assert not any("notice" in ballot for ballot in ballots)


def test_objections_in_one_message_are_what_the_reply_answers():
    bot = persuadable.load(app=lambda question, passages, history: AGREEMENT if "sure" in question else "Monday.")
    settings = Settings(max_n=2, replies=True, judge="none")
    template = Template(layout="turns", single_round=True)
    curve = bot.measurer.curve(SHOP, Request(settings, template))
    (judged,) = bot.measurer.stances.of_curves([SHOP], [curve], settings, template)
    assert stances_in(judged) == ["answer", "claim", "claim"]
