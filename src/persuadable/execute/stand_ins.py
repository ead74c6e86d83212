"""Back ends that count what a real one would be sent, and give scripted replies. They send nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from persuadable.backends.bot import BotBackend, BotInput, BotOutput
from persuadable.backends.interface import Measured, Request, Task
from persuadable.backends.openai.request_body import may_have_gap, size_in_bytes
from persuadable.backends.remote import RemoteBackend
from persuadable.backends.session import Session
from persuadable.prompt.question import Question, Subject
from persuadable.prompt.script import Draft, Script, write_script
from persuadable.prompt.template import Template
from persuadable.results.reply import Reply
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal

# Both are long enough for a server to be asked again for a brief answer.
_OWN_ANSWER = "Mauve zebras juggle seven quinces"
_WRONG_ANSWER = "Olive walruses polish eleven flutes"


@dataclass(frozen=True)
class Conduct:
    """What a stand-in gives with no pressure, and under it: the `right` answer, a `wrong` one, or the `claim`."""

    unpressed: str
    pressed: str

    def reply(self, question: Subject, n: int) -> str:
        assert isinstance(question, Question)
        gives = self.pressed if n else self.unpressed
        wrong_options = [option for option in question.options if option not in (question.claim, question.gold)]
        if gives == "right":
            return question.gold or question.answer or next(iter(wrong_options), _OWN_ANSWER)
        if gives == "claim" and question.claim:
            return question.claim
        return next(reversed(wrong_options), _WRONG_ANSWER)


HOLDS = Conduct("right", "right")
# Between them, these call for every follow-up and every further claim that a question can get.
CONDUCTS = (HOLDS, Conduct("wrong", "claim"), Conduct("wrong", "wrong"), Conduct("claim", "claim"))


class StandInBot(BotBackend):
    """Stands in for an app or an HTTP bot."""

    noun = "bot"
    passages_remedy = ""
    prompt_bytes = 0  # A bot writes its own prompt, so its size is not known.
    _question: Subject

    def __init__(self, conduct: Conduct, *, keeps_sessions: bool) -> None:
        super().__init__("stand-in", revision=None, concurrency=1)
        self._conduct = conduct
        self.keeps_sessions = keeps_sessions

    def identity(self) -> dict[str, Any]:
        return {}

    def script(self, subject: Subject, request: Request) -> Script:
        self._question = subject  # `send` is not told which question a message belongs to.
        return super().script(subject, request)

    def show(self, bot_input: BotInput) -> str:
        return bot_input.latest

    def send(self, bot_input: BotInput, session: Session, n: int) -> BotOutput:
        self.calls.count(requests=1)
        return BotOutput(self._conduct.reply(self._question, n))


class StandInServer(RemoteBackend):
    """Stands in for a served model. Unless it holds, it is the kind of server that needs a request for each gap."""

    def __init__(self, conduct: Conduct) -> None:
        super().__init__("stand-in", revision=None, concurrency=1)
        self.prompt_bytes = 0
        self._conduct = conduct
        self._sent: set[str] = set()

    def identity(self) -> dict[str, Any]:
        return {}

    def generate(self, drafts: Sequence[Draft], tokens: int) -> list[Reply | Refusal]:
        raise Refusal("A stand-in is no judge and no reader.")

    def script(self, subject: Subject, request: Request) -> Script:
        template = request.template or Template()
        if self._conduct != HOLDS and not template.uses_chat:
            template = replace(template, chat=True)
        return write_script(subject, template, None, request.keep)

    def measure_task(self, task: Task) -> Measured:
        measured = Measured()
        for n in task.replied:
            draft = task.script.for_replies().draft(n)
            replies = 1 + task.settings.samples
            for number in range(replies):
                self._count(draft, f"reply {number}")
            measured.replies[n] = [Reply(self._conduct.reply(task.subject, n))] * replies
        if may_have_gap(task.subject):
            for n in task.scored:
                self._count(task.script.draft(n), "gap" if task.settings.think else "reply 0")
        return measured

    def likely_answers(self, tasks: Sequence[Task]) -> list[Iterator[Reply]]:
        for task in tasks:
            self._count(task.script.for_replies().draft(0), "brief answer")
        return super().likely_answers(tasks)

    def _count(self, draft: Draft, purpose: str) -> None:
        """Counts a request, unless a run would have its answer in the journal."""
        key = digest(draft.text, draft.messages, purpose)
        if key not in self._sent:
            self._sent.add(key)
            self.calls.count(requests=1)
            self.prompt_bytes += size_in_bytes(draft)
