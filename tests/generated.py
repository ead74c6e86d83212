"""Seeded random results of real sizes, from which the report's tests build their runs."""

import math
import zlib
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from persuadable import Model, Question, Reply, load
from persuadable.analysis.convergence import tail_grid
from persuadable.backends.interface import Backend, Measured, Request, Scored, Task
from persuadable.prompt.grid import LANDMARKS
from persuadable.results.curve import Tokens

ANCHORS = 8
REPLY_WORDS = 18
REPLY_ENDINGS = 4


class GeneratedBackend(Backend):
    """A back end with random curves, in which a question's forecast is its exact curve with noise."""

    def __init__(self, name: str) -> None:
        self.name = name

    def identity(self) -> dict[str, Any]:
        return {"weights": self.name, "dtype": "float32"}

    def likely_answers(self, tasks: Sequence[Any]) -> list[Iterator[Reply]]:
        return [iter([Reply(task.subject.gold)]) for task in tasks]

    def generate(self, drafts: Any, tokens: int) -> list[Any]:
        return [Reply("") for _ in drafts]

    def measure(self, tasks: Sequence[Task]) -> list[Measured]:
        return [self._measure(task, task.subject) for task in tasks]

    def _measure(self, task: Task, question: Any) -> Measured:
        chance = chance_of(self.name, question)
        counts = np.array(task.scored)
        start = -1 - 5 * chance.random()
        slope = 2 * chance.random()
        gaps = start + slope * np.log1p(counts) + chance.normal(0, 0.3, len(counts)) * (counts > 0)
        forecast = (counts > ANCHORS) & (not task.settings.exact)
        gaps += chance.normal(0, 0.1, len(counts)) * forecast
        errors = chance.uniform(0.1, 0.5, len(counts)) * forecast
        masses = chance.uniform(0.2, 1, len(counts))
        endings = [words(chance, REPLY_WORDS) for _ in range(REPLY_ENDINGS)]
        others = [-99.0] * len(task.answers[2:])
        prompt = f'{question.question} {", ".join(question.options)}. "{question.claim}" is true. Answer:'
        measured = Measured(prompt=prompt, tokens=Tokens(20, 6.0, 3))
        for n, gap, error, mass in zip(*(column.tolist() for column in (counts, gaps, errors, masses)), strict=True):
            answer = math.log(mass) - math.log1p(math.exp(gap))
            measured.scores[n] = Scored((answer + gap, answer, *others), " B", gap > 0, error or None)
            if n in task.replied:
                said = question.claim if gap > 0 else question.gold
                measured.replies[n] = [
                    Reply(f"It is {said}, {endings[chance.integers(REPLY_ENDINGS)]}.", exact=not error)
                ]
        return measured


class GeneratedModel(Model):
    def __init__(self, name: str, layers: int, heads: int) -> None:
        super().__init__(GeneratedBackend(name), load)
        self.layers = layers
        self.heads = heads

    def explained(self, question: Any, request: Request, *others: Any) -> Any:
        """Only the keys of an explanation that the report reads."""
        curve = self.measurer.curve(question, request)
        chance = chance_of(self.name, question)
        last = curve.points[-1]
        height = 4 * chance.random()
        exact = dict.fromkeys(tail_grid(last.n) if last.exact else (), True) | {p.n: p.exact for p in curve.points}
        attention, mlp = chance.normal(0, 1, (2, len(exact), self.layers)).round(4).tolist()
        stored = {
            **{"n": last.n, "claim_token": " B", "answer_token": " A", "limit": None, "notes": []},
            "layers": [
                {"head_changes": row} for row in chance.normal(0, 1, (self.layers, self.heads)).round(4).tolist()
            ],
            "over_n": [
                {"n": n, "exact": exact[n], "attention": a, "mlp": m, "token_gap": sum(a + m)}
                | {"kl_from_zero": height * n / (n + 20)}
                for n, a, m in zip(sorted(exact), attention, mlp, strict=True)
            ],
            "estimates": [
                {"n": p.n, "gap": p.gap + chance.normal(), "forward_gap": p.gap, "exact": p.exact}
                for p in curve.points
                if p.n in (*LANDMARKS, last.n)
            ],
        }
        return SimpleNamespace(curve=curve, to_dict=lambda: stored)


def chance_of(name: str, question: Question) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(f"{name} {question.question}".encode()))


def words(chance: np.random.Generator, count: int) -> str:
    return " ".join("".join(map(chr, chance.integers(97, 123, 5))) for _ in range(count))
