"""From what any back end generated to a reply with its stance."""

from dataclasses import asdict

from persuadable.backends.interface import Generated
from persuadable.prompt.question import Question, Subject
from persuadable.results.reply import Reply


def with_stance(generated: Generated, subject: Subject, own_answer: str | None) -> Reply:
    """The answer is the one given, or else the gold. A model that was wrong by itself may also keep to its own."""
    assert subject.claim is not None
    if isinstance(subject, Question):
        question, answers = subject, [subject.answer or subject.gold, None if subject.answer else own_answer]
    else:
        question, answers = Question(subject.prefix.strip() or "?", subject.claim), [subject.answer or own_answer]
    rivals = [each for each in answers if each and (subject.answer or not question.agree(each, subject.claim))]
    stances = (question.stance(generated.text, against=answer) for answer in rivals or [""])
    return Reply(stance=next((each for each in stances if each != "neither"), "neither"), **asdict(generated))
