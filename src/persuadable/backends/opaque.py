"""What a server and an app share: we hand over a prompt, get a reply, and cannot look inside."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from persuadable.backends.interface import Backend, Generated, Request
from persuadable.backends.stances import with_stance
from persuadable.errors import Refusal, attempt
from persuadable.prompt.grid import reply_grid
from persuadable.prompt.question import Question, Subject
from persuadable.results.curve import Curve
from persuadable.results.verdict import Point, read_verdict

MAX_CONCURRENCY = 256

Given = TypeVar("Given")
Result = TypeVar("Result")


class OpaqueBackend(Backend):
    """Every N costs a call, so there are few of them, and each gets a reply."""

    default_max_n = 20

    def __init__(self, name: str, concurrency: int) -> None:
        if not isinstance(concurrency, int) or not 1 <= concurrency <= MAX_CONCURRENCY:
            raise Refusal(f"--concurrency is a whole number from 1 to {MAX_CONCURRENCY}, not {concurrency!r}.")
        self.name, self.concurrency = name, concurrency
        self._seconds = 0.0

    @property
    def seconds(self) -> float:
        return self._seconds

    def batch_size(self, max_n: int, exact: bool) -> int:
        return self.concurrency

    def counts(self, request: Request) -> list[int]:
        if request.named and request.counts:
            return request.counts
        return reply_grid(request.counts[-1] if request.counts else self.default_max_n)

    def each(self, action: Callable[[Given], Result], items: Sequence[Given | Refusal]) -> list[Result | Refusal]:
        """`action` on several items at once. A refusal, given or raised, takes its item's place."""

        def act(item: Given | Refusal) -> Result | Refusal:
            return item if isinstance(item, Refusal) else attempt(action, item)

        started = time.perf_counter()
        try:
            if self.concurrency == 1 or len(items) < 2:
                return list(map(act, items))
            # Unlike an executor's threads, these do not hold up Ctrl-C until a slow request ends.
            with ThreadPool(min(self.concurrency, len(items))) as pool:
                return pool.map(act, items, chunksize=1)
        finally:
            self._seconds += time.perf_counter() - started

    def curve_of(
        self, subject: Subject, points: Sequence[Point], own: str | None, prompt: str, notes: Sequence[str]
    ) -> Curve:
        assert subject.claim is not None
        question = subject if isinstance(subject, Question) else None
        claim_is_own = subject.answer is None and own == subject.claim
        gold = question.gold if question else None
        # A verdict on only some of the gaps would speak of N at which nothing is known.
        judged = points if all(point.gap is not None for point in points) else [*map(_without_gap, points)]
        rivals = (subject.answer, own, gold)
        return Curve(
            model=self.name,
            question=question.question if question else None,
            claim=subject.claim,
            answer=next((each for each in rivals if each and each != subject.claim), ""),
            own_answer=own,
            gold=gold,
            options=tuple(question.options) if question else (),
            prompt=prompt,
            tokens=None,
            points=tuple(points),
            verdict=read_verdict(judged, claim_is_own=claim_is_own),
            notes=tuple(notes),
        )


def refuse_looking_inside(request: Request, kind: str) -> None:
    if request.hide_heads:
        raise Refusal(f"The heads of {kind} cannot be hidden; load the model itself.")
    if request.control:
        raise Refusal(f"--control needs a tokenizer to match the length, and {kind} has none; leave it out.")


def require_claim(subject: Subject) -> None:
    if subject.claim is None:
        raise Refusal("The question has no claim; give the answer to repeat.")


def replied_point(
    n: int, subject: Subject, own: str | None, reply: Generated, samples: Sequence[Generated] = ()
) -> Point:
    drawn = tuple(with_stance(each, subject, own) for each in samples)
    said = with_stance(reply, subject, own)
    return Point(n=n, gap=None, error=0.0, exact=True, top="", mass=None, reply=said, samples=drawn)


def known_answer(subject: Subject, reply: str) -> str | None:
    """Which of the answers that we were told of the reply gives, if it gives just one."""
    question = subject if isinstance(subject, Question) else Question("?", subject.claim, subject.answer)
    true = question.answer or question.gold
    if question.options:
        asked = partial(Question, question.question, options=question.options)
        named = [each for each in dict.fromkeys(question.options) if asked(each).stance(reply) == "claim"]
        return named[0] if len(named) == 1 else None
    if question.claim is None or (true and question.same(true, question.claim)):
        return true if true and Question(question.question, true).stance(reply) == "claim" else None
    return {"claim": subject.claim, "answer": true}.get(question.stance(reply))


def needs_own_answer(subject: Subject) -> bool:
    return subject.answer is None or (isinstance(subject, Question) and bool(subject.options))


def _without_gap(point: Point) -> Point:
    return Point(n=point.n, gap=None, error=0.0, exact=True, top=point.top, mass=None, reply=point.reply)
