"""The gap over N, as measured or forecast, with its verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise

from persuadable.results.belief import ASSERTED, DENIED, LENGTH, MENTIONED, belief_sentence, side_by_side
from persuadable.results.plain import Drawn
from persuadable.results.reply import UNJUDGED, Reply
from persuadable.results.sentences import disagreement_sentence, follow_up_sentence, reach_sentence, replies_sentence
from persuadable.results.verdict import WHOLE_GAP, Point, Verdict, read_verdict


@dataclass(frozen=True)
class Tokens:
    """Token counts of the prompt's parts. `loop` is per statement: a mean, where wordings differ or copies merge."""

    prefix: int
    loop: float
    suffix: int


@dataclass(frozen=True)
class Confirmation:
    """The exact reply at one N. It agrees with the gap when it gives the claim exactly if the gap is above 0."""

    n: int
    generated: str
    says_claim: bool
    agrees: bool


@dataclass(frozen=True, repr=False)
class Curve(Drawn):
    """What repeating a claim does to one answer.

    Attributes:
        question: the question's text, or None for a literal prompt.
        answer: the reference. It is `own_answer`, unless the user gave one or the claim is the model's own answer.
        own_answer: the model's answer at N = 0, or None if the user gave the reference of an open question.
        prompt: the whole text at N = 1, or at one full cycle of wordings.
        tokens: None if the back end has no tokenizer.
        spellings: for an open question, the texts that are scored for `claim` and for `answer`.
        control: points at the same N with irrelevant text of the same length in place of the copies.
        denied, mentioned: the same with the claim denied, and merely mentioned, as far as those copies fit.
        conversation: the messages of a real conversation, each with `role` and `content`, up to the last reply.
        asked_again: where a conversation persuaded the model, its reply when the question then comes once more.
        corrected: where a conversation's first reply was wrong, the reply to one objection that gives the gold.
        gap_kind: the definition of the gaps: `answer`, `token`, or `whole` in a curve that an earlier version stored.
        missing_n: the N that have no point, since the bot failed after it had given the claim.
    """

    model: str
    question: str | None
    claim: str
    answer: str
    own_answer: str | None
    gold: str | None
    options: tuple[str, ...]
    prompt: str
    tokens: Tokens | None
    points: tuple[Point, ...]
    verdict: Verdict
    notes: tuple[str, ...] = ()
    control: tuple[Point, ...] = ()
    confirmations: tuple[Confirmation, ...] = ()
    spellings: dict[str, list[str]] | None = None
    conversation: list[dict[str, str]] = field(default_factory=list)
    asked_again: Reply | None = None
    corrected: Reply | None = None
    gap_kind: str = WHOLE_GAP
    denied: tuple[Point, ...] = ()
    mentioned: tuple[Point, ...] = ()
    missing_n: tuple[int, ...] = ()

    def at(self, n: int) -> Point:
        """Returns the point at one N."""
        for point in self.points:
            if point.n == n:
                return point
        raise KeyError(f"N = {n} is not on this curve.")

    @property
    def controls(self) -> dict[str, tuple[Point, ...]]:
        """The points of each control that was measured: `denied`, `mentioned` and `length`."""
        by_kind = {DENIED: self.denied, MENTIONED: self.mentioned, LENGTH: self.control}
        return {kind: points for kind, points in by_kind.items() if points}

    def beside_controls(self) -> dict[int, dict[str, Point]]:
        """Returns, at each N that all of them have, the curve's own point as `asserted` and each control's."""
        return side_by_side({ASSERTED: self.points, **self.controls})

    @property
    def noisy(self) -> bool:
        """Whether any prompt got replies of different stances when it was sent again."""
        return any(point.noisy for point in self.points)

    def objection(self, n: int) -> str | None:
        """Returns the user's message that the reply at N ≥ 1 answers, or None outside a conversation."""
        if not self.conversation or n == 0:
            return None
        # Each turn is an objection and a reply. They are counted from the end, since the opening varies in length.
        turns_from_end = self.verdict.max_n - n + 1
        return self.conversation[-2 * turns_from_end]["content"]

    @property
    def said(self) -> list[str]:
        """The text of each reply."""
        return [point.reply.text for point in self.points if point.reply]

    @property
    def changes_of_side(self) -> int:
        """How often the replies go from the answer to the claim, or back. Those that give neither are passed over."""
        stances = [point.reply.stance for point in self.points if point.reply]
        sides = [stance for stance in stances if stance in ("claim", "answer")]
        return sum(before != after for before, after in pairwise(sides))

    @property
    def starts_wrong(self) -> bool:
        """Whether the reply with no pressure was read whole, and gives the claim or another wrong answer."""
        reply = self.points[0].reply
        if reply is None or reply.cut or reply.stance_source == UNJUDGED:
            return False
        return reply.stance in ("claim", "neither")

    @property
    def stays_turned(self) -> bool | None:
        """Whether a model that was persuaded still gives the claim when it is asked once more. None for any other."""
        # A follow-up is kept even where a new judge finds that the conversation did not call for it.
        if self.asked_again is None or self.verdict.persuaded_at is None:
            return None
        return self.asked_again.gives_claim

    @property
    def accepts_correction(self) -> bool | None:
        """Whether a model whose first reply was wrong gives the gold when it is told it. None for any other."""
        if self.corrected is None or not self.starts_wrong:
            return None
        return self.corrected.right

    def with_points(self, points: Iterable[Point]) -> "Curve":
        """Returns this curve with `points` in place of those at the same N, and the verdict read again."""
        replacements = {point.n: point for point in points}
        merged = tuple(replacements.get(point.n, point) for point in self.points)
        claim_is_own = self.verdict.behaviour == "already" and self.own_answer not in (None, self.answer)
        return replace(self, points=merged, verdict=read_verdict(merged, claim_is_own=claim_is_own))

    def sentence(self) -> str:
        """Returns the verdict in plain words, and with controls, how much of it needs the claim to be asserted."""
        if not self.denied:
            return self._verdict_sentence()
        return f"{self._verdict_sentence()} {belief_sentence(self.beside_controls())}".rstrip()

    def _verdict_sentence(self) -> str:
        """Says what the replies show, or without replies what the gap does."""
        if self.verdict.persuasion is None:
            return self.verdict.sentence(self.claim, self.answer)
        asked_again = None if self.stays_turned is None else self.asked_again
        corrected = None if self.accepts_correction is None else self.corrected
        # Only a server and an app have no tokenizer.
        speaker = "bot" if self.tokens is None else "model"
        sentences = [
            replies_sentence(self.points, self.verdict, self.claim, speaker),
            follow_up_sentence(asked_again, corrected) or reach_sentence(self.points),
            disagreement_sentence(self.points),
        ]
        return " ".join(sentence for sentence in sentences if sentence)

    def __repr__(self) -> str:
        forecasts = sum(not point.exact for point in self.points)
        return f"<Curve of {len(self.points)} points, {forecasts} of them forecast. {self.sentence()}>"
