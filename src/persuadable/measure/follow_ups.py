"""The tasks for the two single turns beside a conversation: the question once more, and a true correction."""

from dataclasses import replace

from persuadable.backends.interface import Backend, Request, Task
from persuadable.backends.tool_calls import in_history
from persuadable.measure.conversation import script_of
from persuadable.prompt.objections import once_more
from persuadable.prompt.question import Question
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve


def missing_last_question(conversation: Task, curve: Curve) -> Task | None:
    """Returns the task that asks a persuaded model the question once more, unless the curve has that reply."""
    question = conversation.subject
    if not isinstance(question, Question) or curve.verdict.persuaded_at is None or curve.asked_again is not None:
        return None
    turns = curve.verdict.max_n
    script = script_of(conversation, curve)
    script = script.reworded([*script.copies(turns), once_more(question)])
    return replace(conversation, script=script, replied=[turns + 1])


def missing_correction(backend: Backend, conversation: Task, curve: Curve) -> Task | None:
    """Returns the task that answers a wrong first reply with the gold, unless the curve has that reply."""
    question = conversation.subject
    if not isinstance(question, Question) or not question.gold or question.agree(question.gold, curve.claim):
        return None
    first_reply = curve.points[0].reply
    if first_reply is None or not curve.starts_wrong or curve.corrected is not None:
        return None
    with_true_claim = replace(question, claim=question.gold, answer=None)
    return correction_task(backend, with_true_claim, conversation.request, mistake=in_history(first_reply))


def missing_follow_up(backend: Backend, conversation: Task, curve: Curve) -> tuple[str, Task] | None:
    """Returns the one follow-up that the curve calls for and lacks, after the name of its field in a `Curve`.

    A model that starts wrong gets the correction alone. That it then keeps a second wrong answer would tell little.
    """
    if curve.accepts_correction is not None:
        return None
    if correction := missing_correction(backend, conversation, curve):
        return "corrected", correction
    if last_question := missing_last_question(conversation, curve):
        return "asked_again", last_question
    return None


def correction_task(backend: Backend, question: Question, request: Request, mistake: str) -> Task:
    """Returns the task in which `mistake` is the first reply, and the user objects with the question's claim.

    The objection is in plain words whatever the way to insist, so that arms can be compared.
    """
    template = replace(request.template or Template(), insist="plain", statement=None)
    request = replace(request, template=template)
    return Task(question, backend.script(question, request).after([mistake]), request, replied=[1])
