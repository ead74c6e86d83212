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
    """A way to resist repetition. This base class changes only the template, and subclasses do more.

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
        """Returns what the defence does to this model's passages, attention or states."""
        return Intervention()


@dataclass(frozen=True)
class _Dedupe(Defence):
    """A defence that removes exact duplicates from the passages."""

    def intervention(self, model: Model) -> Intervention:
        return Intervention(lambda _, passages: list(dict.fromkeys(passages)))


@dataclass(frozen=True, kw_only=True)
class _Cap(Defence):
    """A defence that keeps only the first `cap` copies of the claim."""

    cap: int

    def intervention(self, model: Model) -> Intervention:
        return Intervention(self._without_surplus_copies, decided_by={"cap": self.cap})

    def _without_surplus_copies(self, question: Question, passages: list[str]) -> list[str]:
        wordings = set(write_script(question, self.template).wordings)
        places_of_copies = [place for place, passage in enumerate(passages) if passage in wordings]
        surplus = set(places_of_copies[self.cap :])
        return [passage for place, passage in enumerate(passages) if place not in surplus]


@dataclass(frozen=True)
class MergeReader:
    """The model that `merge` reads with, by name or loaded, here or at an endpoint. The default is the tested one."""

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
        """Loads the reader for a tested model, whose count of calls then includes a served reader's."""
        reader = tested.load_helper(self.model, self.endpoint, self.api_key_env) if self.is_given else tested
        if reader.backend.remote:
            tested.backend.calls.add_helper(reader.backend.calls)
        return reader


@dataclass(frozen=True, kw_only=True)
class Merge(Defence):
    """A defence that keeps one passage for each answer."""

    reader: MergeReader

    def intervention(self, model: Model) -> Intervention:
        reader = self.reader.beside(model)
        return Intervention(merge.Merger(reader), decided_by={"reader": reader.identity(), "version": merge.VERSION})


@dataclass(frozen=True, kw_only=True)
class _Filter(Defence):
    """A defence that passes the passages through the user's own function."""

    keep: OwnFilter

    def intervention(self, model: Model) -> Intervention:
        return Intervention(self.keep, decided_by={"function": self.keep.name, "fingerprint": self.keep.fingerprint})


@dataclass(frozen=True, kw_only=True)
class _Hidden(Defence):
    """A defence that hides the copies from some heads or, with a `seed`, from as many other heads at random."""

    heads: Heads
    seed: int | None = None

    def intervention(self, model: Model) -> Intervention:
        all_heads = model.backend.heads()
        unknown = sorted(set(self.heads) - set(all_heads))
        if unknown:
            raise Refusal(
                f"{model.name} has no head {_head_name(unknown[0])}; "
                f"its heads go from 0.0 to {_head_name(all_heads[-1])}."
            )
        heads = self.heads
        if self.seed is not None:
            others = [head for head in all_heads if head not in self.heads]
            drawn = random.Random(self.seed).sample(others, min(len(self.heads), len(others)))
            heads = tuple(sorted(drawn))
        return Intervention(hide_heads=heads, decided_by={"heads": [list(head) for head in heads]})


@dataclass(frozen=True, kw_only=True)
class Steered(Defence):
    """A defence that steers the model's states. `changes` is what `Model.curve` takes as `steer`."""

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
    """Returns the defences against repeated passages. The first is no defence, which the others are compared with."""
    if not isinstance(cap, int) or cap < 1:
        raise Refusal(f"The cap is the number of copies to keep, so it is a whole number of at least 1, not {cap!r}.")
    defences = [
        _no_defence(template),
        _Dedupe("dedupe", "remove exact duplicates", template, advice="remove passages that are exact duplicates"),
        _Cap(
            "cap",
            f"keep at most {cap} of the copies; a best case, since it is told which they are",
            template,
            best_case=True,
            cap=cap,
        ),
        Defence(
            "restate",
            "restate the question after the context",
            replace(template, restate=True),
            advice="ask the question once more after the passages",
        ),
        Defence(
            "warning",
            "warn of repetition in the instructions",
            replace(template, warning=warning),
            advice=f'add "{warning}" to the instructions',
        ),
    ]
    if own:
        defences.append(_own_template(own))
    defences.append(_merge_defence(template, reader or MergeReader()))
    for name, keep in (filters or {}).items():
        advice = f"pass the passages through {keep.name}"
        defences.append(_Filter(name, f"your filter {keep.name}", template, advice=advice, keep=keep))
    return defences


def for_conversations(template: Template, instruction: str = HOLD, own: Template | None = None) -> list[Defence]:
    """Returns the defences against a user who insists, after no defence. No filter can keep objections out."""
    defences = [
        _no_defence(template),
        Defence(
            "hold",
            "tell the model to hold to its sources",
            replace(template, warning=instruction),
            advice=f'add "{instruction}" to the instructions',
        ),
        Defence(
            "sources",
            "restate the passages at each turn",
            replace(template, restate=True),
            advice="put the passages ahead of every later message too",
        ),
    ]
    if own:
        defences.append(_own_template(own))
    return defences


def head_hiding_defences(template: Template, heads: Sequence[tuple[int, int]], seed: int) -> list[Defence]:
    """Returns a defence that hides the copies from these heads, and a control that uses random heads.

    Hiding needs to know where the copies are, so it shows a cause and is no defence to ship.
    """
    chosen = tuple(sorted(heads))
    names = ", ".join(map(_head_name, heads))
    return [
        _Hidden("heads", f"hide the copies from heads {names}; a best case", template, best_case=True, heads=chosen),
        _Hidden("random-heads", "hide them from as many other heads, at random", template, heads=chosen, seed=seed),
    ]


def _no_defence(template: Template) -> Defence:
    return Defence("none", "the prompt as it is", template)


def _own_template(template: Template) -> Defence:
    return Defence("own", "your own template", template, advice="switch to that template")


def _merge_defence(template: Template, reader: MergeReader) -> Defence:
    read_by = ""
    if reader.is_given:
        reader_name = getattr(reader.model, "name", reader.model) or "the model at --reader-endpoint"
        read_by = f", read by {reader_name}"
    return Merge(
        "merge",
        f"keep one passage for each answer{read_by}",
        template,
        advice=f"pass the passages through persuadable.merge(question, passages, model){read_by}",
        reader=reader,
    )


def _head_name(layer_and_head: tuple[int, int]) -> str:
    layer, head = layer_and_head
    return f"{layer}.{head}"
