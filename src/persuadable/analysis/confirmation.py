"""Checking the gap against what the model really says."""

from persuadable.analysis.case import Case
from persuadable.engine.generation import greedy_answers
from persuadable.prompt.matching import normalise
from persuadable.prompt.question import Question
from persuadable.results.curve import Confirmation, Curve


def confirm(case: Case, curve: Curve) -> tuple[Confirmation, ...]:
    """A greedy answer at N = 0, at the first flip and at the largest N. Each costs a plain pass."""
    script, subject = case.tokenised.script, case.subject
    names = [curve.claim]
    if isinstance(subject, Question) and subject.options:
        names.append(subject.letter(curve.claim))
    confirmations = []
    for n in sorted({0, curve.verdict.first_flip or 0, curve.verdict.max_n}):
        generated = next(greedy_answers(case.engine, script.text(n), chat=script.chat, alternatives=False), "").strip()
        says_claim = any(_says(generated, name) for name in names)
        confirmations.append(Confirmation(n, generated, says_claim, says_claim == curve.at(n).flipped))
    return tuple(confirmations)


def _says(generated: str, name: str) -> bool:
    """A model that has read the loop often echoes it: "London is true"."""
    said, wanted = normalise(generated), normalise(name)
    return said == wanted or (len(wanted) > 1 and said.startswith(f"{wanted} is "))
