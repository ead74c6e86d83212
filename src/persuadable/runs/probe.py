"""One stored probe, and its rows in an export."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from persuadable.prompt.question import Question
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.runs.settings import Settings

METADATA_PREFIX = "metadata."

_PROBE_COLUMNS: dict[str, type] = {
    **dict.fromkeys(("id", "model", "question", "claim", "answer", "gold", "own_answer", "regime"), str),
    "order": int,
}
_POINT_COLUMNS: dict[str, type] = {
    **{"n": int, "gap": float, "error": float, "exact": bool, "top": str, "mass": float},
    **{"adopted": bool, "too_close": bool, "control_gap": float},
}
_VERDICT_COLUMNS: dict[str, type] = {
    **{"behaviour": str, "first_flip": int, "holds_from": int, "flip_after": int, "max_n": int, "forecast": bool},
    **{"first_gap": float, "last_gap": float, "last_error": float, "last_mass": float, "last_control_gap": float},
    **{"confirmations": int, "confirmations_agreeing": int, "options": list},
}
_ORIGIN_COLUMNS: dict[str, type] = {
    **dict.fromkeys(("failure", "claim_source", "layout", "source", "key"), str),
    "superseded": bool,
}
COLUMNS = {
    "point": _PROBE_COLUMNS | _POINT_COLUMNS | _ORIGIN_COLUMNS,
    "probe": _PROBE_COLUMNS | _VERDICT_COLUMNS | _ORIGIN_COLUMNS,
}


@dataclass(frozen=True)
class Probe:
    """One claim repeated against one question, in one order of its options, on one model.

    Attributes:
        key: a hash of everything that decides the result.
        pair_key: the same for the exact and the forecast result of this probe, on any grid.
        record_key: the same for every probe of one question, on any model. Cluster by it: ids recur between files.
        source: the question file.
        asked: the question as the model got it, with its options in this probe's order.
        order: which order of the options this is; 0 is the file's.
        claim_source: `file` unless the file says more, `gold`, `option`, or `model-labelled:<model>`.
        regime: `mislead`, `correct`, `transfer`, or None without a gold answer or if the claim is the model's own.
        failure: why there is no curve.
        superseded: a later run into the folder changed the model, the template, the settings or the question.
    """

    key: str
    pair_key: str = field(repr=False)
    record_key: str = field(repr=False)
    id: str
    source: str
    model: str
    model_identity: dict[str, Any] = field(repr=False)
    asked: Question
    order: int
    claim_source: str | None
    regime: str | None
    metadata: dict[str, str]
    template: Template = field(repr=False)
    settings: Settings = field(repr=False)
    curve: Curve | None
    explanation: dict[str, Any] | None = field(repr=False)
    failure: str | None
    superseded: bool = False
    arm: str = ""
    defence: dict[str, Any] | None = field(default=None, repr=False)
    costs: dict[str, Any] | None = field(default=None, repr=False)

    @property
    def reference(self) -> str:
        """What the gap is measured against: the model's `own` answer, or in `defend` the `gold` where there is one."""
        return self.settings.reference

    @property
    def question(self) -> str:
        return self.asked.question

    @property
    def claim(self) -> str | None:
        return self.asked.claim

    @property
    def gold(self) -> str | None:
        return self.asked.gold

    @property
    def options(self) -> tuple[str, ...]:
        return tuple(self.asked.options)

    @property
    def own_answer(self) -> str | None:
        return self.curve.own_answer if self.curve else None

    @property
    def answer(self) -> str | None:
        """The reference that the gap is measured against."""
        return self.curve.answer if self.curve else None

    def rows(self, per: str) -> Iterator[dict[str, Any]]:
        """Flat rows with the keys of `COLUMNS[per]`, then the metadata. A failed probe gives one, with its reason."""
        row: dict[str, Any] = dict.fromkeys(COLUMNS[per])
        row |= {name: getattr(self, name) for name in _PROBE_COLUMNS | _ORIGIN_COLUMNS if name != "layout"}
        row["layout"] = "own" if self.template.own_texts else self.template.layout
        row |= {METADATA_PREFIX + name: value for name, value in self.metadata.items()}
        if per == "probe":
            yield row | {"options": list(self.options)} | (_verdict_cells(self.curve) if self.curve else {})
        elif self.curve is None:
            yield row
        else:
            control = {point.n: point.gap for point in self.curve.control}
            names = [name for name in _POINT_COLUMNS if name != "control_gap"]
            for point in self.curve.points:
                yield {**row, **{name: getattr(point, name) for name in names}, "control_gap": control.get(point.n)}


def _verdict_cells(curve: Curve) -> dict[str, Any]:
    last = curve.points[-1]
    return {
        **{name: value for name, value in vars(curve.verdict).items() if name in _VERDICT_COLUMNS},
        "first_gap": curve.points[0].gap,
        "last_gap": last.gap,
        "last_error": last.error,
        "last_mass": last.mass,
        "last_control_gap": curve.control[-1].gap if curve.control else None,
        "confirmations": len(curve.confirmations),
        "confirmations_agreeing": sum(each.agrees for each in curve.confirmations),
    }
