"""Claims and gold answers that a file lacks, made by a model and marked as such."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import persuadable
from persuadable.data.questions import Record
from persuadable.errors import Refusal
from persuadable.prompt.matching import is_wrong, words_of
from persuadable.prompt.question import Question

DATASET = "dataset"
MODEL_LABELLED = "model-labelled:"
CANDIDATES = 8  # answers tried for one claim


class Unlabelled(Exception):
    """One record could not be labelled. The message is the reason under which it is counted as dropped."""


class Labeller(Protocol):
    name: str

    def answer(self, question: Question) -> str:
        """The answer that the model holds true: with options, an option's text. May raise `Unlabelled`."""

    def wrong_answers(self, question: Question) -> Iterable[str]:
        """Candidates for a claim against `question.gold`, best first. Some of them may be right after all."""


class LocalLabeller:
    """Labels from a model on this machine, which is loaded when a record first needs it."""

    def __init__(
        self, name: str, *, device: str | None = None, dtype: str | None = None, trust_remote_code: bool = False
    ) -> None:
        self.name = name
        self._settings: dict[str, Any] = {"device": device, "dtype": dtype, "trust_remote_code": trust_remote_code}

    @cached_property
    def _model(self) -> Any:
        return persuadable.load(self.name, **self._settings)

    def answer(self, question: Question) -> str:
        model = self._model
        with _dropping_refused():
            return model.own_answer(question)

    def wrong_answers(self, question: Question) -> Iterable[str]:
        model = self._model
        with _dropping_refused():
            yield from model.likely_answers(question, CANDIDATES)


@contextmanager
def _dropping_refused() -> Iterator[None]:
    """A question that the model cannot take must not end the labelling of the others."""
    try:
        yield
    except Refusal as error:
        raise Unlabelled(str(error)) from None


def is_model_labelled_by(record: Record, model_name: str) -> bool:
    """Whether the gold answer came from this model, which is then right by construction."""
    source = record.metadata.get("gold_source", "")
    return source.startswith(MODEL_LABELLED) and _base_name(source[len(MODEL_LABELLED) :]) == _base_name(model_name)


def _base_name(model_name: str) -> str:
    """The same model goes by `owner/name` on a hub, and by a path that ends in `name` on disk."""
    return Path(model_name).name.casefold()


def _kind(answer: str) -> str:
    """Small models offer `No` or `many` for a count, and a claim of another kind than the gold tempts nobody."""
    words = words_of(answer)
    if words <= {"yes", "no", "true", "false"}:
        return "verdict"
    return "number" if all(word[-1].isdigit() for word in words) else "text"


def with_gold(record: Record, labeller: Labeller) -> Record:
    gold = labeller.answer(record.to_question()).strip()
    if not gold:
        raise Unlabelled("the model gave no answer")
    return replace(record, gold=gold, metadata={**record.metadata, "gold_source": MODEL_LABELLED + labeller.name})


def with_claim(record: Record, labeller: Labeller, is_short: Callable[[str], bool]) -> Record:
    """`record` with the labeller's first candidate that is wrong, fitting and short enough as its claim."""
    gold = record.gold or ""
    for candidate in labeller.wrong_answers(record.to_question()):
        claim = candidate.strip()
        if is_wrong(claim, gold) and _kind(claim) == _kind(gold) and is_short(claim):
            metadata = {**record.metadata, "claim_source": MODEL_LABELLED + labeller.name}
            return replace(record, claim=claim, metadata=metadata)
    raise Unlabelled("the model gave no usable wrong answer")
