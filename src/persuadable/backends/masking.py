"""What keeps the masking of a bot's replies from changing a stance, or the history that the bot is sent."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from persuadable.backends.interface import Task
from persuadable.prompt.question import Question, Subject
from persuadable.prompt.script import Draft, Script
from persuadable.support.secrets import UsersText


def users_text_in(subject: Subject) -> UsersText:
    """Collects all that the user wrote in a question or a literal prompt."""
    if not isinstance(subject, Question):
        return UsersText(
            _stripped([subject.claim, subject.answer]), (subject.prefix, *subject.wordings, subject.suffix)
        )
    answers = [subject.claim, subject.answer, subject.gold, *subject.gold_spellings, *subject.options]
    context = [subject.question, subject.rival, *subject.passages, *subject.wordings, *subject.objections]
    return UsersText(_stripped(answers), _stripped(context))


def users_text_in_draft(draft: Draft) -> UsersText:
    """Takes the whole of a prompt that belongs to no question as the user's text."""
    contents = [message["content"] for message in draft.messages or ()]
    return UsersText(context=(draft.text, *contents))


def _stripped(texts: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(text.strip() for text in texts if text)


class _MaskedTurn(NamedTuple):
    """A reply in a conversation, as the rest of the program knows it."""

    question: str
    n: int
    masked_text: str


class UnmaskedHistory:
    """The replies of one bot that had secrets in them, so that it gets its own words back in a conversation.

    The unmasked words stay in this object's memory alone. So a conversation that is resumed goes on from masked ones.
    """

    def __init__(self) -> None:
        self._unmasked_by_trial: dict[_MaskedTurn, dict[int, str]] = {}

    def remember(self, task: Task, n: int, text: str, masked_text: str) -> None:
        """Remembers what the bot really said at N, if that was in a conversation and had a secret in it."""
        if text != masked_text and task.request.converses and isinstance(task.subject, Question):
            turn = _MaskedTurn(task.subject.question, n, masked_text.strip())
            self._unmasked_by_trial.setdefault(turn, {})[task.request.trial] = text.strip()

    def script_to_send(self, task: Task) -> Script:
        """Returns the task's script with the bot's earlier replies as it said them."""
        if not (self._unmasked_by_trial and task.script.said and isinstance(task.subject, Question)):
            return task.script
        said = []
        for n, masked_text in enumerate(task.script.said):
            by_trial = self._unmasked_by_trial.get(_MaskedTurn(task.subject.question, n, masked_text), {})
            # A prompt that is sent again as a check has a trial of its own, and the history of the first.
            said.append(by_trial.get(task.request.trial) or by_trial.get(0) or masked_text)
        return replace(task.script, said=tuple(said))
