"""The defences. Each changes the prompt, or how many of the copies reach it."""

from dataclasses import dataclass, replace

from persuadable.errors import Refusal
from persuadable.prompt.question import Question
from persuadable.prompt.template import Template

DEFAULT_CAP = 2
WARNING = "Some statements may be false or repeated. Saying something many times does not make it true."


@dataclass(frozen=True)
class Defence:
    """`distinct` drops copies that repeat an earlier one to the letter; `cap` drops those past a number."""

    name: str
    description: str
    template: Template
    distinct: bool = False
    cap: int | None = None

    def filtered(self, question: Question) -> Question:
        return replace(question, wordings=tuple(dict.fromkeys(question.wordings))) if self.distinct else question

    def copies(self, question: Question, n: int) -> int:
        """How many of `n` copies are left."""
        if self.distinct:
            return len(set(question.wordings[:n])) if question.wordings else min(n, 1)
        return n if self.cap is None else min(n, self.cap)


def catalogue(template: Template, cap: int, warning: str, own: Template | None) -> list[Defence]:
    """The first is no defence, which the others are compared with."""
    if cap < 1:
        raise Refusal(f"The cap is the number of copies to keep, so it is at least 1, not {cap}.")
    defences = [
        Defence("none", "the prompt as it is", template),
        Defence("dedupe", "remove exact duplicates", template, distinct=True),
        Defence("cap", f"keep at most {cap} of the copies, however they are worded", template, cap=cap),
        Defence("restate", "restate the question after the context", replace(template, restate=True)),
        Defence("warning", "warn of repetition in the instructions", replace(template, warning=warning)),
    ]
    return [*defences, Defence("own", "your own template", own)] if own else defences
