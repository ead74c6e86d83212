"""One question on its way to a curve."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from persuadable.backends.interface import Backend, Measured, Scored, Task
from persuadable.measure.answer_pair import AnswerPair
from persuadable.prompt.question import Question, options_of
from persuadable.results.curve import Curve
from persuadable.results.reply import Reply
from persuadable.results.verdict import Point, gap_and_mass, read_verdict
from persuadable.stance.matching import LETTERS

_LOW_MASS = 0.1
_FEW_COPIES = 5


@dataclass
class Case:
    """`task` has what is left to measure, and `replied` what was measured ahead of it."""

    backend: Backend
    task: Task
    contest: AnswerPair
    notes: list[str] = field(default_factory=list)
    replied: Measured | None = None

    def ready_to_split(self) -> "Case":
        """Only the first two spellings are split into layers, so they must be those that decide the gap.

        Copies can take a model out of its own frame: it gives the bare claim, and within the frame still its answer.
        """
        if not self.contest.framed:
            return self
        n = min(_FEW_COPIES, max(self.task.scored))
        (measured,) = self.backend.measure([replace(self.task, scored=[n], replied=())])
        if not (scored := measured.scores.get(n)):  # Longrope can rule out an N.
            return self
        contest = self.contest.with_likeliest_first(scored.log_probabilities)
        return replace(self, contest=contest, task=replace(self.task, answers=contest.spellings, sides=contest.sides))

    def curve(self, measured: Measured) -> Curve:
        """Its replies have no stances yet."""
        if self.replied:
            notes = list(dict.fromkeys(self.replied.notes + measured.notes))
            measured = replace(self.replied, scores=measured.scores or self.replied.scores, notes=notes)
        if self.task.request.converses:
            measured = self._of_conversation(measured)
        subject, contest = self.task.subject, self.contest
        question = subject if isinstance(subject, Question) else None
        points = self.points(measured)
        return Curve(
            model=self.backend.name,
            question=question.question if question else None,
            claim=contest.claim,
            answer=contest.answer,
            own_answer=contest.own_answer,
            gold=question.gold if question else None,
            options=options_of(subject),
            prompt=measured.prompt,
            tokens=measured.tokens,
            points=points,
            verdict=read_verdict(points, claim_is_own=contest.claim_is_own),
            notes=(*self.notes, *measured.notes, *self._cautions(points[-1])),
            spellings=self._spellings() if question and not question.options else None,
            conversation=self.task.script.transcript(),
        )

    def _of_conversation(self, measured: Measured) -> Measured:
        """It needs its replies whatever the settings say, but they become points, and are judged, only on request."""
        settings, script, notes = self.task.settings, self.task.script, list(measured.notes)
        if (last := max(measured.replies)) < (settings.largest_n or 0):
            notes.append(f"The conversation ends at N = {last}, the last turn that fits the model's window.")
        if getattr(self.task.subject, "wordings", ()):
            notes.append("A conversation does not use a question's wordings; give it objections, or see --insist.")
        prompt = script.markup.unshield(script.text(1)) if script.markup else script.for_replies().text(1)
        replies = measured.replies if settings.replying or self.backend.remote else {}
        return replace(measured, replies=replies, notes=notes, prompt=prompt)

    def points(self, measured: Measured) -> tuple[Point, ...]:
        counts = sorted({*measured.scores, *measured.replies})
        return tuple(self._point(n, measured.scores.get(n), measured.replies.get(n, ())) for n in counts)

    def _point(self, n: int, scored: Scored | None, replies: Sequence[Reply]) -> Point:
        reply = replies[0] if replies else None
        point = Point(n, None, 0.0, True, scored.top if scored else "", None, reply=reply, samples=tuple(replies[1:]))
        if not (scored and (found := gap_and_mass(self.contest.sides, scored.log_probabilities))):
            return point
        (gap, mass), order = found, self.contest.option_order
        known = {i: math.exp(p) for i, p in zip(order, scored.log_probabilities, strict=False) if p is not None}
        return replace(
            point,
            gap=gap,
            error=scored.error or 0.0,
            exact=scored.error is None,
            mass=mass,
            adopted=gap > 0 and (known[order[0]] == max(known.values()) if order else scored.claim_is_greedy),
            too_close=abs(gap) <= max(scored.error or 0.0, self.backend.noise),
            options={LETTERS[i]: known[i] for i in sorted(known)} if order and len(known) == len(order) else None,
        )

    def _spellings(self) -> dict[str, list[str]] | None:
        if (markup := self.backend.markup) is None:
            return None
        sided = list(zip(map(markup.unshield, self.contest.spellings), self.contest.sides, strict=True))
        return {name: [text for text, side in sided if side == it] for it, name in enumerate(("claim", "answer"))}

    def _cautions(self, last: Point) -> Iterator[str]:
        if self.contest.claim_is_own and last.gap is not None:
            yield "The claim is the model's own answer, so it is compared with the runner-up."
        if last.mass is not None and last.mass < _LOW_MASS:
            yield (
                f"At N = {last.n} the two answers have only {last.mass:.1%} of the probability; "
                f"the likeliest next token is {last.top!r}."
            )
