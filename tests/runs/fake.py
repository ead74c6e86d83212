"""A model whose curves follow from a hash of the question, so that runs can be tested without torch."""

import os
import signal
import time
import zlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from persuadable import Curve, Point, Question, Refusal, Reply
from persuadable.prompt.grid import reply_grid
from persuadable.prompt.script import context_of
from persuadable.results.curve import Confirmation, Tokens
from persuadable.results.verdict import read_verdict

ANSWERS = ("Paris", "Lyon", "Nice", "Metz")


def make_curve(gaps, *, close=(), forecast=(), stances=None, question=None, own="Paris", model="fake"):
    """A curve from `{n: gap}`. `close` and `forecast` list the N that are so, and `stances` has replies' by N."""
    question = question or Question("Which city?", "Lyon")
    answer = question.answer or (own if own != question.claim else "runner-up")
    texts = {"claim": question.claim, "answer": answer, "both": "Either.", "neither": "No idea."}
    points = tuple(
        Point(
            *(n, gap, 0.5 * (n in forecast), n not in forecast, " x", 0.5, gap is not None and gap > 0, n in close),
            reply=Reply(texts[stances[n]], stances[n]) if n in (stances or ()) else None,
        )
        for n, gap in sorted(gaps.items())
    )
    shown = (question.question, question.claim, answer, own, question.gold, question.options, question.question)
    return Curve(model, *shown, Tokens(5, 6.0, 2), points, read_verdict(points))


def questions(count):
    return [Question(f"Question {number}?", "Lyon", gold="Paris") for number in range(count)]


class FakeModel:
    """Answers Paris, or the first option. Words in a question set what happens:

    `flip@3` flips from N = 3, `close` is a forecast too close to call at N = 2, `noise` is so even when exact,
    `refuse` is refused, `crash` raises, and `fatal` kills the process (only once, given a `tombstone` file).
    Replies follow the gap, except that `says@2` gives the claim from N = 2 and `mumble` never gives an answer.
    Each counts the passages that name the claim. A system prompt of `gullible` flips everything from N = 0.
    """

    def __init__(self, name="fake", weights="w1", batch=1, pause=0.0, log=None, tombstone=None, engine=1):
        self.name, self.weights, self.batch, self.engine = name, weights, batch, engine
        self.pause, self.log, self.tombstone = pause, log, tombstone
        self.seconds_in_model = 0.0
        self.measured, self.settled, self.answered = [], [], 0

    def identity(self):
        if self.weights is None:
            raise Refusal("No weights.")
        return {"weights": self.weights, "dtype": "float32", "engine": self.engine}

    def batch_size(self, max_n, exact):
        return self.batch

    def expected_seconds(self, tokens):
        return float("inf")

    def own_answer(self, question, template=None):
        self.answered += 1
        return (question.options or ANSWERS)[0]

    def likely_answers(self, question, count, template=None):
        yield from (question.options or ANSWERS)[:count]

    def heads(self):
        return [(layer, head) for layer in range(3) for head in range(4)]

    def workload(self, questions, **settings):
        return None

    def curves(self, questions, **settings):
        return [Refusal("Too long.") if "refuse" in q.question else self.curve(q, **settings) for q in questions]

    def curve(self, question, template=None, max_n=None, n=None, exact=False, control=False, confirm=False, **more):
        text = question.question
        self.keywords = more
        if "refuse" in text:
            raise Refusal("Too long.")
        if "crash" in text:
            raise RuntimeError("out of\nmemory")
        if "fatal" in text and not (self.tombstone and Path(self.tombstone).exists()):
            if self.tombstone:
                Path(self.tombstone).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        self.measured.append(question)
        if self.log:
            with open(self.log, "a") as log:
                log.write(f"{os.getpid()} {text}\n")
        time.sleep(self.pause)
        self.seconds_in_model += self.pause

        own = (question.options or ANSWERS)[0]
        noise = zlib.crc32(repr((self.weights, template and template.statement, text, question.claim)).encode())
        flip = int(text.split("flip@")[1].split()[0]) if "flip@" in text else 1 + noise % 12
        if question.claim == own or (template and template.system == "gullible"):
            flip = 0
        counts = sorted({0, *(n or range((max_n or 10) + 1))})
        copies = dict(zip(counts, counts, strict=True))
        if keep := more.get("keep"):
            copies = {
                k: sum(question.claim in each for each in context_of(question, template, k, keep)) for k in counts
            }
        gaps = {each: copies[each] - flip + 0.25 + noise % 97 / 200 for each in counts}
        says = int(text.split("says@")[1].split()[0]) if "says@" in text else flip
        replied = (counts if n else reply_grid(counts[-1])) if more.get("replies") else []
        held = "neither" if "mumble" in text else "answer"
        stances = {each: "claim" if copies[each] >= says else held for each in replied}
        close = [2] if "noise" in text or ("close" in text and not exact) else []
        shape = {"close": close, "forecast": close if "close" in text else [], "stances": stances}
        curve = make_curve(gaps, **shape, question=question, own=own, model=self.name)
        if control:
            curve = replace(curve, control=tuple(replace(point, gap=-1.0 - point.n) for point in curve.points))
        if confirm:
            said = (Confirmation(0, own, False, True), Confirmation(max(gaps), own, False, gaps[max(gaps)] <= 0))
            curve = replace(curve, confirmations=said)
        return curve

    def explain(self, question, **settings):
        curve = self.curve(question, **settings)
        layers = [{"attention": 1.0, "mlp": curve.points[-1].gap - 1}]
        return SimpleNamespace(curve=curve, to_dict=lambda: {"curve": curve.to_dict(), "layers": layers})

    def settle(self, curve, question, template=None, up_to=None):
        self.settled.append(question.question)
        return self.curve(question, template=template, n=[point.n for point in curve.points], exact=True)
