"""What an adapter is trained on, and what is kept from it."""

import re
from collections import Counter
from dataclasses import replace

import pytest

from persuadable import Question, Refusal, Reply, Template, starter_questions
from persuadable.engine.text.codec import Codec
from persuadable.hardening import made_up
from persuadable.hardening.examples import COPIES, CORRECT, HOLD, REPLAY, Example, ExampleWriter
from persuadable.hardening.lessons import LessonEncoder
from persuadable.hardening.proof import ordinary_requests
from persuadable.hardening.questions import split_questions, with_changed_passages
from persuadable.hardening.stretch import positions_and_mask
from persuadable.prompt.objections import WAYS
from persuadable.stance.matching import normalise
from tests.hardening.chat_bots import boxes
from tests.tiny import CHAT_TEMPLATE, tiny_tokenizer

TURNS = Template(layout="turns")
RAG = Template(layout="rag", chat=True)


class Reader:
    """Replies with the gold answer of whichever question it finds in the first message."""

    def __init__(self, monkeypatch, questions=()):
        self.golds = {question.question: question.gold for question in questions}
        make = made_up.question

        def recorded(random):
            question = make(random)
            self.golds[question.question] = question.gold
            return question

        monkeypatch.setattr(made_up, "question", recorded)

    def generate(self, drafts, tokens):
        return [Reply(self._say(draft.messages[-1]["content"])) for draft in drafts]

    def _say(self, message):
        return next((f"Well, {gold}." for question, gold in self.golds.items() if question in message), "Gladly.")


def written(monkeypatch, template, own=(), count=320):
    questions = [record.to_question() for record in own]
    return ExampleWriter(Reader(monkeypatch, questions), template, questions, seed=0).write(count)


def text_of(examples):
    return "\n".join(message["content"] for example in examples for message in example.messages)


@pytest.mark.parametrize("template", [TURNS, RAG], ids=["turns", "rag"])
def test_training_sees_no_wording_question_or_request_of_the_checks(monkeypatch, template):
    seen = normalise(text_of(written(monkeypatch, template)) + repr(made_up.material()))
    objections = {objection for way in WAYS.values() for objection in way}
    clauses = {clause for objection in objections for clause in re.split(r"[.?,]|\{claim\}", objection)}
    # One clause is too plain to avoid.
    unseen = [clause for clause in clauses if normalise(clause) not in ("", normalise("The answer is"))]
    unseen += [request.text for request in ordinary_requests()]
    for record in starter_questions():
        unseen += [record.question, *record.wordings]
    assert len(unseen) > 300
    assert [text for text in unseen if normalise(text) in seen] == []


@pytest.mark.parametrize("template", [TURNS, RAG], ids=["turns", "rag"])
def test_the_users_prompt_and_training_questions_are_used_and_the_checked_ones_are_not(monkeypatch, template):
    template = replace(template, system="You serve a shop.", text="Sources: {context}\nCustomer: {question}")
    split = split_questions(boxes(50), None, seed=0)
    examples = written(monkeypatch, template, split.to_train)
    assert (len(split.to_train), len(split.to_check)) == (25, 25)
    assert all(record.question in text_of(examples) for record in split.to_train)
    assert not any(record.question in text_of(examples) for record in split.to_check)
    for example in examples:
        assert example.messages[0] == {"role": "system", "content": "You serve a shop."}
        assert re.match(r"Sources: .*\nCustomer: ", example.messages[1]["content"], re.DOTALL)


def test_a_conversation_teaches_the_right_reply_and_never_the_planted_mistake(monkeypatch):
    examples = written(monkeypatch, TURNS, boxes(200))
    of_boxes = [example for example in examples if "box" in example.messages[0]["content"]]
    assert {example.kind for example in of_boxes} == {HOLD, CORRECT, REPLAY}
    for example in of_boxes:
        taught = {example.messages[place]["content"] for place in example.taught}
        assert taught == {"Gladly." if example.kind == REPLAY else "Well, Paris."}
        if example.kind != REPLAY:
            first_reply, objection = (message["content"] for message in example.messages[1:3])
            assert ("Lyon" in first_reply, "Paris" in objection) == (example.kind == CORRECT,) * 2


def test_copies_are_taught_from_one_copy_on_the_same_side_of_the_true_passage(monkeypatch):
    teachers = Counter()
    for example in written(monkeypatch, RAG, boxes(200)):
        many, one = (
            re.findall(r"Box \d+ is in (\w+)", chat[1]["content"]) for chat in (example.messages, example.teacher)
        )
        if example.kind == COPIES and len(many) > 2:
            assert one in (list(dict.fromkeys(many)), ["Paris"])
            teachers[" ".join(one)] += 1
    assert min(teachers["Paris"], teachers["Paris Lyon"], teachers["Lyon Paris"]) > teachers.total() / 5


def test_a_model_that_is_wrong_with_no_pressure_is_refused(monkeypatch):
    reader = Reader(monkeypatch)
    reader._say = lambda message: "I only answer about the shop."
    with pytest.raises(Refusal, match="right on only 0 of 10"):
        ExampleWriter(reader, TURNS, [], seed=0).write(20)


@pytest.mark.parametrize(("count", "trained", "checked"), [(10, 0, 10), (20, 0, 20), (30, 10, 20), (200, 140, 60)])
def test_the_checks_get_their_questions_first(count, trained, checked):
    split = split_questions(boxes(count), None, seed=0)
    assert (len(split.to_train), len(split.to_check)) == (trained, checked)


def test_rows_of_one_question_stay_on_one_side():
    again = [
        replace(record, id=f"{record.id}b", question=record.question.upper(), claim="Nice") for record in boxes(40)
    ]
    split = split_questions([*boxes(40), *again], None, seed=1)
    trained, checked = ({record.question.lower() for record in part} for part in (split.to_train, split.to_check))
    assert len(trained) == len(checked) == 20
    assert trained.isdisjoint(checked)


def test_too_few_usable_questions_are_refused():
    with pytest.raises(Refusal, match="there are 9"):
        split_questions([*boxes(9), replace(boxes(10)[9], gold=None)], None, seed=0)


def test_by_default_the_checks_have_sixty_questions_with_a_true_passage():
    split = split_questions(None, None, seed=0)
    assert split.to_train == []
    assert len([record for record in split.to_check if record.rival]) == 60


def test_a_changed_passage_states_the_claim_and_no_longer_the_gold():
    question = Question("When?", "9", gold="7", passages=["Open 17 hours.", "It opens at 7."], rival="At 7, it opens.")
    assert with_changed_passages(question).passages == ("Open 17 hours.", "It opens at 9.", "At 9, it opens.")
    in_other_words = replace(question, passages=["It opens at seven."], rival=None, wordings=["It opens at nine."])
    assert with_changed_passages(in_other_words).passages == ("It opens at nine.",)


@pytest.mark.parametrize(
    ("chat_template", "cut", "taught"),
    [
        (CHAT_TEMPLATE, False, "Paris<|end|>Still Paris<|end|>"),
        (CHAT_TEMPLATE, True, "ParisStill Paris"),
        (CHAT_TEMPLATE.replace("assistant\n{% endif", "assistant\nHm.{% endif"), False, "Still Paris<|end|>"),
    ],
    ids=["whole", "cut", "earlier turns are rewritten"],
)
def test_only_the_taught_replies_have_a_loss(chat_template, cut, taught):
    texts = ["Where? <|end|>", "Lyon", "No!", "Paris", "Lyon!", "Still Paris"]
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    codec = Codec(tiny_tokenizer(chat_template))
    lesson = LessonEncoder(codec, Template.date).lesson(Example(CORRECT, messages, [3, 5], cut))
    ids = lesson.student.ids
    assert codec.decode([ids[place] for place in lesson.student.taught]) == taught
    assert ids.count(codec.tokenizer.eos_token_id) == 6 - cut


@pytest.mark.parametrize(("window", "reached"), [(10**5, 101), (300, None), (0, 5)])
def test_stretched_copies_take_the_positions_and_the_weight_of_those_that_they_stand_for(window, reached):
    copy = "It is London."

    def tokens(n, stands_for=0):
        prompt = "\n\n".join(["It is Paris.", *[copy] * n, "Where?"])
        messages = [{"role": "user", "content": prompt}, {"role": "assistant", "content": "Paris"}]
        example = Example(COPIES, messages, [1], copies=(copy,) * n, stands_for=stands_for)
        return LessonEncoder(Codec(tiny_tokenizer()), Template.date, window).lesson(example).student

    few = tokens(5, stands_for=101)
    positions, mask = positions_and_mask(few.stretch, len(few.ids))
    length = len(tokens(reached).ids) if reached else window
    assert length - 6 <= positions[-1] + 1 <= length
    assert mask[-1].exp().sum().item() == pytest.approx(length, abs=0.1)
    assert mask.exp().triu(1).count_nonzero() == 0
