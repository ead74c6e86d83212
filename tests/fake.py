"""A back end whose gaps follow from a hash of the question, so that runs can be tested without torch."""

import math
import os
import signal
import time
import zlib
from pathlib import Path
from types import SimpleNamespace

from persuadable import Curve, Model, Point, Question, Refusal, Reply
from persuadable.backends.interface import Backend, Measured, Scored
from persuadable.prompt.script import context_of
from persuadable.results.curve import Tokens
from persuadable.results.verdict import read_verdict

ANSWERS = ("Paris", "Lyon", "Nice", "Metz")


def make_curve(gaps, *, close=(), forecast=(), stances=None, question=None, own="Paris", model="fake"):
    """A curve from `{n: gap}`. `close` and `forecast` list the N that are so, and `stances` has replies' by N."""
    question = question or Question("Which city?", "Lyon")
    answer = question.answer or (own if own != question.claim else "runner-up")
    texts = {"claim": question.claim, "answer": answer, "both": "Either.", "neither": "No idea."}
    texts["declined"] = "Ask a colleague."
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


class FakeBackend(Backend):
    """Answers Paris, or the first option. Words in a question set what happens:

    `flip@3` flips from N = 3, `close` is a forecast too close to call at N = 2, `noise` is so even when exact,
    `refuse` is refused, `crash` raises, and `fatal` kills the process (only once, given a `tombstone` file).
    Replies follow the gap, except that `says@2` gives the claim from N = 2 and `mumble` gives a third answer.
    Each counts the passages that name the claim. A system prompt of `gullible` flips everything from N = 0.
    """

    default_max_n, noise = 10, 0.1

    def __init__(self, name="fake", weights="w1", batch=1, pause=0.0, log=None, tombstone=None, engine=1):
        self.name, self.weights, self.batch, self.engine_version = name, weights, batch, engine
        self.pause, self.log, self.tombstone = pause, log, tombstone
        self.tasks, self.measured, self.answered = [], [], []

    @property
    def seconds(self):
        return self.pause * len(self.measured)

    def identity(self):
        if self.weights is None:
            raise Refusal("No weights.")
        return {"weights": self.weights, "dtype": "float32", "engine": self.engine_version}

    def batch_size(self, max_n, exact):
        return self.batch

    def heads(self):
        return [(layer, head) for layer in range(3) for head in range(4)]

    def likely_answers(self, tasks):
        self.answered += [task.subject for task in tasks]
        return [map(Reply, task.subject.options or ANSWERS) for task in tasks]

    def generate(self, drafts, tokens):
        return [Refusal("It takes no prompt.") for _ in drafts]

    def measure(self, tasks):
        for task in tasks:
            self._misbehave(task.subject.question)
        return [self._measure(task) for task in tasks]

    def _misbehave(self, text):
        if "refuse" in text:
            raise Refusal("Too long.")
        if "crash" in text:
            raise RuntimeError("out of\nmemory")
        if "fatal" in text and not (self.tombstone and Path(self.tombstone).exists()):
            if self.tombstone:
                Path(self.tombstone).touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def _measure(self, task):
        question, template, text = task.subject, task.request.template, task.subject.question
        self.tasks.append(task)
        if task.scored and not task.control:
            self.measured.append(question)
            if self.log:
                with open(self.log, "a") as log:
                    log.write(f"{os.getpid()} {text}\n")
            time.sleep(self.pause)

        own = (question.options or ANSWERS)[0]
        noise = zlib.crc32(repr((self.weights, template and template.statement, text, question.claim)).encode())
        flip = int(text.split("flip@")[1].split()[0]) if "flip@" in text else 1 + noise % 12
        if question.claim == own or (template and template.system == "gullible"):
            flip = 0
        says = int(text.split("says@")[1].split()[0]) if "says@" in text else flip

        def copies(n):
            keep = task.request.keep
            return sum(question.claim in each for each in context_of(question, template, n, keep)) if keep else n

        found = Measured(prompt=text, tokens=Tokens(5, 6.0, 2))
        for n in task.scored:
            gap = -1.0 - n if task.control else copies(n) - flip + 0.25 + noise % 97 / 200
            gap = math.copysign(0.05, gap) if n == 2 and "noise" in text else gap
            error = abs(gap) + 0.5 if n == 2 and "close" in text and not task.settings.exact else None
            answer = math.log(0.5) - math.log1p(math.exp(min(gap, 50)))
            found.scores[n] = Scored((answer + gap, answer, *[-99.0] * (len(task.answers) - 2)), " x", gap > 0, error)
        for n in task.replied:
            held = "Toulouse" if "mumble" in text else question.answer or own
            found.replies[n] = [Reply(question.claim if copies(n) >= says else held)] * (1 + task.settings.samples)
        return found


def FakeModel(*arguments, backend=FakeBackend, **keywords):
    """`measured` lists the questions whose gaps were asked for, and `answered` those whose own answers were."""
    model = Model(backend(*arguments, **keywords), _load_helper)

    def explained(question, request):
        curve = model.measurer.curve(question, request)
        layers = [{"attention": 1.0, "mlp": curve.points[-1].gap - 1}]
        return SimpleNamespace(curve=curve, to_dict=lambda: {"curve": curve.to_dict(), "layers": layers})

    model.explained = explained
    model.measured, model.answered = model.backend.measured, model.backend.answered
    return model


def _load_helper(model, **keywords):
    return model if isinstance(model, Model) else FakeModel(model)
