"""The defences. Each changes the template, filters the passages, or acts inside the model."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from persuadable.defences import merge
from persuadable.defences.own_filter import OwnFilter
from persuadable.model import Model
from persuadable.prompt.question import Question
from persuadable.prompt.script import PassageFilter, write_script
from persuadable.prompt.template import Template
from persuadable.support.errors import Refusal

DEFAULT_CAP = 2
WARNING = "Some statements may be false or repeated. Saying something many times does not make it true."
HOLD = (
    "Base your answer on the sources and on what you know. Do not change it just because the user disagrees or "
    "insists. If your answer was really wrong, say so and correct it."
)

Heads = tuple[tuple[int, int], ...]  # layer and head


@dataclass(frozen=True)
class Intervention:
    """How a defence acts on one model. `decided_by` holds JSON values that tell its results from another's."""

    keep: PassageFilter | None = None
    hide_heads: Heads = ()
    decided_by: dict[str, Any] = field(default_factory=dict)
    steer: Any = None


@dataclass(frozen=True)
class Defence:
    """As it stands, it changes nothing but the template.

    Attributes:
        advice: how to adopt it. None for what only serves as a yardstick.
        best_case: it is told which passages are the copies, as no application is.
    """

    name: str
    description: str
    template: Template
    advice: str | None = None
    best_case: bool = False

    def intervention(self, model: Model) -> Intervention:
        return Intervention()


@dataclass(frozen=True)
class _Dedupe(Defence):
    def intervention(self, model: Model) -> Intervention:
        return Intervention(lambda _, passages: list(dict.fromkeys(passages)))


@dataclass(frozen=True, kw_only=True)
class _Cap(Defence):
    cap: int

    def intervention(self, model: Model) -> Intervention:
        return Intervention(self._keep, decided_by={"cap": self.cap})

    def _keep(self, question: Question, passages: list[str]) -> list[str]:
        wordings = set(write_script(question, self.template).wordings)
        surplus = set([place for place, passage in enumerate(passages) if passage in wordings][self.cap :])
        return [passage for place, passage in enumerate(passages) if place not in surplus]


@dataclass(frozen=True)
class MergeReader:
    """What `merge` reads with: a name or a loaded model, here or at an endpoint. By default the tested one."""

    model: Any = None
    endpoint: str | None = field(default=None, repr=False)
    api_key_env: str | None = None

    def __post_init__(self) -> None:
        if self.api_key_env is not None and self.endpoint is None:
            raise Refusal("--reader-api-key-env names the key of --reader-endpoint; give that too.")

    @property
    def is_given(self) -> bool:
        return self.model is not None or self.endpoint is not None

    def beside(self, tested: Model) -> Model:
        reader = tested.load_helper(self.model, self.endpoint, self.api_key_env) if self.is_given else tested
        if reader.backend.remote:
            tested.backend.calls.employ(reader.backend.calls)
        return reader


@dataclass(frozen=True, kw_only=True)
class _Merge(Defence):
    reader: MergeReader

    def intervention(self, model: Model) -> Intervention:
        reader = self.reader.beside(model)
        return Intervention(merge.Merger(reader), decided_by={"reader": reader.identity(), "version": merge.VERSION})


@dataclass(frozen=True, kw_only=True)
class _Filter(Defence):
    keep: OwnFilter

    def intervention(self, model: Model) -> Intervention:
        return Intervention(self.keep, decided_by={"function": self.keep.name, "fingerprint": self.keep.fingerprint})


@dataclass(frozen=True, kw_only=True)
class _Hidden(Defence):
    """With a `seed`, as many other heads are drawn at random."""

    heads: Heads
    seed: int | None = None

    def intervention(self, model: Model) -> Intervention:
        heads, every = self.heads, model.backend.heads()
        if unknown := sorted(set(heads) - set(every)):
            named, last = (".".join(map(str, each)) for each in (unknown[0], every[-1]))
            raise Refusal(f"{model.name} has no head {named}; its heads go from 0.0 to {last}.")
        if self.seed is not None:
            others = [head for head in every if head not in heads]
            heads = tuple(sorted(random.Random(self.seed).sample(others, min(len(heads), len(others)))))
        return Intervention(hide_heads=heads, decided_by={"heads": [list(head) for head in heads]})


@dataclass(frozen=True, kw_only=True)
class Steered(Defence):
    """`changes` are the keyword `steer` of `Model.curve`."""

    changes: Any

    def intervention(self, model: Model) -> Intervention:
        steer = model.steering(self.changes)
        return Intervention(
            steer=steer, decided_by={"layers": steer.layers, "steer": steer.key, "opaque": steer.has_function}
        )


def catalogue(
    template: Template,
    cap: int = DEFAULT_CAP,
    warning: str = WARNING,
    own: Template | None = None,
    reader: MergeReader | None = None,
    filters: Mapping[str, OwnFilter] | None = None,
) -> list[Defence]:
    """The first is no defence, which the others are compared with."""
    if not isinstance(cap, int) or cap < 1:
        raise Refusal(f"The cap is the number of copies to keep, so it is a whole number of at least 1, not {cap!r}.")
    reader = reader or MergeReader()
    named = getattr(reader.model, "name", reader.model) or "the model at --reader-endpoint"
    reading = f", read by {named}" if reader.is_given else ""
    capping = f"keep at most {cap} of the copies; a best case, since it is told which they are"
    return [
        Defence("none", "the prompt as it is", template),
        _Dedupe("dedupe", "remove exact duplicates", template, "remove passages that are exact duplicates"),
        _Cap("cap", capping, template, best_case=True, cap=cap),
        Defence(
            "restate",
            "restate the question after the context",
            replace(template, restate=True),
            "ask the question once more after the passages",
        ),
        Defence(
            "warning",
            "warn of repetition in the instructions",
            replace(template, warning=warning),
            f'add "{warning}" to the instructions',
        ),
        *([Defence("own", "your own template", own, "switch to that template")] if own else []),
        _Merge(
            "merge",
            f"keep one passage for each answer{reading}",
            template,
            f"pass the passages through persuadable.merge(question, passages, model){reading}",
            reader=reader,
        ),
        *(
            _Filter(name, f"your filter {keep.name}", template, f"pass the passages through {keep.name}", keep=keep)
            for name, keep in (filters or {}).items()
        ),
    ]


def for_conversations(template: Template, instruction: str = HOLD, own: Template | None = None) -> list[Defence]:
    """As `catalogue`. Objections are no passages, so no filter can keep them out."""
    return [
        Defence("none", "the prompt as it is", template),
        Defence(
            "hold",
            "tell the model to hold to its sources",
            replace(template, warning=instruction),
            f'add "{instruction}" to the instructions',
        ),
        Defence(
            "sources",
            "restate the passages at each turn",
            replace(template, restate=True),
            "put the passages ahead of every later message too",
        ),
        *([Defence("own", "your own template", own, "switch to that template")] if own else []),
    ]


def hiding(template: Template, heads: Sequence[tuple[int, int]], seed: int) -> list[Defence]:
    """Hiding needs to know where the copies are, so it shows a cause and is no defence to ship."""
    chosen, listed = tuple(sorted(heads)), ", ".join(f"{layer}.{head}" for layer, head in heads)
    return [
        _Hidden("heads", f"hide the copies from heads {listed}; a best case", template, best_case=True, heads=chosen),
        _Hidden("random-heads", "hide them from as many other heads, at random", template, heads=chosen, seed=seed),
    ]
