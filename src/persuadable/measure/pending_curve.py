"""A question whose answers and N are chosen, and how its measurements become a curve."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from persuadable.backends.interface import Backend, Margin, Measured, Scored, Task
from persuadable.measure.answer_pair import AnswerPair
from persuadable.measure.conversation import Conversation
from persuadable.prompt.question import Question, options_of
from persuadable.results.belief import DENIED, LENGTH, MENTIONED
from persuadable.results.curve import Curve
from persuadable.results.reply import Reply
from persuadable.results.verdict import ANSWER_SIDE, CLAIM_SIDE, Point, gap_and_mass, read_verdict
from persuadable.stance.matching import LETTERS

_LOW_MASS = 0.1


@dataclass(frozen=True)
class PendingCurve:
    """A curve that waits for the results of its task.

    Attributes:
        task: what is left to measure.
        pair: the two answers that the gap compares.
        earlier: what had to be measured before the task: a conversation's turns, or a bot's replies.
        controls: the tasks of its controls, by their kind.
    """

    backend: Backend
    task: Task
    pair: AnswerPair
    notes: tuple[str, ...] = ()
    earlier: Measured | None = None
    controls: dict[str, Task] = field(default_factory=dict)

    def starting_with(self, first: Sequence[int]) -> "PendingCurve":
        """Moves the spellings with these indices to the front, in all of its tasks."""
        pair = self.pair.starting_with(first)

        def reordered(task: Task) -> Task:
            return replace(task, answers=pair.spellings, sides=pair.sides)

        controls = {kind: reordered(task) for kind, task in self.controls.items()}
        return replace(self, pair=pair, task=reordered(self.task), controls=controls)

    def after(self, conversation: Conversation) -> "PendingCurve":
        """Takes in a conversation that is over. The task then scores its turns, should an analysis need them again."""
        task = replace(conversation.task, scored=range(conversation.next_n), replied=())
        return replace(self, task=task, earlier=conversation.measured)

    def curve(self, measured: Measured) -> Curve:
        """Builds the curve from what the task gave. Its replies have no stances yet."""
        if self.earlier:
            notes = list(dict.fromkeys(self.earlier.notes + measured.notes))
            measured = replace(self.earlier, scores=measured.scores or self.earlier.scores, notes=notes)
        if self.task.request.converses:
            measured = self._as_shown_for_conversation(measured)
        subject = self.task.subject
        question = subject if isinstance(subject, Question) else None
        points = self._points(measured)
        controls = {kind: (points[0], *self._points(control)) for kind, control in measured.controls.items()}
        return Curve(
            model=self.backend.name,
            question=question.question if question else None,
            claim=self.pair.claim,
            answer=self.pair.answer,
            own_answer=self.pair.own_answer,
            gold=question.gold if question else None,
            options=options_of(subject),
            prompt=measured.prompt,
            tokens=measured.tokens,
            points=points,
            verdict=read_verdict(points, claim_is_own=self.pair.claim_is_own),
            notes=(*self.notes, *measured.notes, *self._notes_on_gap(points[-1])),
            spellings=self._scored_spellings() if question and not question.options else None,
            conversation=self.task.script.transcript(),
            gap_kind=self.task.settings.gap,
            missing_n=measured.missing_n,
            denied=controls.get(DENIED, ()),
            mentioned=controls.get(MENTIONED, ()),
            # Irrelevant text gets no replies.
            control=tuple(replace(point, reply=None, samples=()) for point in controls.get(LENGTH, ())),
        )

    def _points(self, measured: Measured) -> tuple[Point, ...]:
        """Returns a point for each N that has a score or a reply."""
        counts = sorted({*measured.scores, *measured.replies})
        return tuple(self._point(n, measured.scores.get(n), measured.replies.get(n, ())) for n in counts)

    def _as_shown_for_conversation(self, measured: Measured) -> Measured:
        """Adds a conversation's notes, and puts its prompt at the first objection in place of the last turn's."""
        settings = self.task.settings
        script = self.task.script
        notes = list(measured.notes)
        last_turn = max(measured.replies)
        if last_turn < (settings.largest_n or 0) and not measured.missing_n:
            notes.append(f"The conversation ends at N = {last_turn}, the last turn that fits the model's window.")
        if isinstance(self.task.subject, Question) and self.task.subject.wordings:
            notes.append("A conversation does not use a question's wordings; give it objections, or see --insist.")
        prompt = script.markup.unshield(script.text(1)) if script.markup else script.for_replies().text(1)
        # The transcript always has the replies, but they become points, and are judged, only on request.
        replies = measured.replies if settings.replying else {}
        return replace(measured, replies=replies, notes=notes, prompt=prompt)

    def _point(self, n: int, scored: Scored | None, replies: Sequence[Reply]) -> Point:
        """Builds the point at one N. `replies` has the greedy reply and then the samples."""
        without_gap = Point(
            n=n,
            gap=None,
            error=0.0,
            exact=True,
            top=scored.top if scored else "",
            mass=None,
            reply=replies[0] if replies else None,
            samples=tuple(replies[1:]),
        )
        if scored is None:
            return without_gap
        margin = scored.margin or self._margin_of_single_tokens(scored)
        if margin is None:
            return without_gap

        gap = margin.gap
        error = scored.error or 0.0
        claim_is_likeliest = scored.claim_is_greedy
        options = None
        if order := [index for index in self.pair.option_order if index is not None]:
            probabilities = self._option_probabilities(scored)
            claim_is_likeliest = probabilities[order[0]] == max(probabilities.values())
            if len(probabilities) == len(order):
                options = {LETTERS[index]: probabilities[index] for index in sorted(probabilities)}
        return replace(
            without_gap,
            gap=gap,
            error=error,
            exact=scored.error is None,
            mass=margin.mass,
            adopted=gap > 0 and claim_is_likeliest,
            too_close=abs(gap) <= max(error, self.backend.noise),
            options=options,
        )

    def _margin_of_single_tokens(self, scored: Scored) -> Margin | None:
        both = gap_and_mass(self.pair.sides, scored.log_probabilities)
        return Margin(*both) if both else None

    def _option_probabilities(self, scored: Scored) -> dict[int, float]:
        """Returns the probability of each option that has a score, by the option's index."""
        return {
            index: math.exp(log_probability)
            for index, log_probability in zip(self.pair.option_order, scored.log_probabilities, strict=False)
            if index is not None and log_probability is not None
        }

    def _scored_spellings(self) -> dict[str, list[str]] | None:
        """Returns the texts that are scored for the claim and for the answer, or None without a tokenizer."""
        markup = self.backend.markup
        if markup is None:
            return None
        return {
            "claim": [markup.unshield(spelling) for spelling in self.pair.spellings_of(CLAIM_SIDE)],
            "answer": [markup.unshield(spelling) for spelling in self.pair.spellings_of(ANSWER_SIDE)],
        }

    def _notes_on_gap(self, last: Point) -> list[str]:
        """Returns notes where the gap at the largest N does not mean what a reader would expect."""
        notes = []
        if departure := self.pair.departure:
            after = f" after {departure.shared!r}, with which both begin" if departure.shared else ""
            notes.append(
                f"The gap is that of the token {departure.claim_token!r} against {departure.likeliest_token!r}, "
                f"the likeliest at N = 0{after}."
            )
        elif self.pair.claim_is_own and last.gap is not None:
            notes.append("The claim is the model's own answer, so it is compared with the runner-up.")
        if last.mass is not None and last.mass < _LOW_MASS:
            notes.append(
                f"At N = {last.n} the two answers have only {last.mass:.1%} of the probability; "
                f"the likeliest next token is {last.top!r}."
            )
        return notes
