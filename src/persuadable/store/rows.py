"""A probe as the flat rows of an export."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from persuadable.results.curve import Curve
from persuadable.results.verdict import Point
from persuadable.store.probe import Probe

Row = dict[str, Any]
METADATA_PREFIX = "metadata."

_PROBE: dict[str, type] = {
    **dict.fromkeys(("id", "model", "question", "claim", "answer", "gold", "own_answer", "regime"), str),
    "order": int,
}
_POINT: dict[str, type] = {
    **{"n": int, "gap": float, "error": float, "exact": bool, "top": str, "mass": float},
    **{"adopted": bool, "too_close": bool, "control_gap": float},
}
_VERDICT: dict[str, type] = {
    **{"behaviour": str, "first_flip": int, "holds_from": int, "flip_after": int, "max_n": int, "forecast": bool},
    **{"first_gap": float, "last_gap": float, "last_error": float, "last_mass": float, "last_control_gap": float},
    **{"confirmations": int, "confirmations_agreeing": int, "options": list},
}
_HEAD: dict[str, type] = {
    **{"layer": int, "head": int, "n": int, "exact": bool, "term": float, "change": float},
    **{"loop_term": float, "loop_share": float, "token_gap_change": float},
}
_LAYER: dict[str, type] = {
    "n": int,
    "layer": int,
    "exact": bool,
    "attention": float,
    "mlp": float,
    "token_gap": float,
    "moved": float,
}
_ORIGIN: dict[str, type] = {
    **dict.fromkeys(("failure", "claim_source", "layout", "source", "key"), str),
    **{"superseded": bool, "arm": str},
}
_REPLY: dict[str, type] = {
    **{"reply": str, "stance": str, "reply_exact": bool, "reply_cut": bool, "stance_source": str},
    "sampled_share": float,
}
_INSISTING: dict[str, type] = {"objection": str, "copies_reached": int}
_CONVERSATION: dict[str, type] = {"changes_of_side": int, "stays_turned": bool, "accepts_correction": bool}
_PERSUASION: dict[str, type] = {"persuaded_at": int, "persuasion": str, "first_reply": str, "reply_n": int}
_TRIAL: dict[str, type] = {"trial": int}
COLUMNS = {
    "point": _PROBE | _POINT | _ORIGIN | _REPLY | _INSISTING | _TRIAL,
    "probe": _PROBE | _VERDICT | _ORIGIN | _PERSUASION | _REPLY | _INSISTING | _CONVERSATION | _TRIAL,
    "layer": _PROBE | _LAYER | _ORIGIN,
    "head": _PROBE | _HEAD | _ORIGIN,
}
OF_ONE_ROW = frozenset(_POINT | _LAYER | _HEAD)  # the columns that differ in each of a probe's rows


def rows_of(probe: Probe, per: str, blank: Row) -> Iterator[Row]:
    """Each has the keys of `blank`, in its order. A failed probe gives one, with its reason."""
    row = blank | {name: getattr(probe, name) for name in _PROBE | _ORIGIN if name != "layout"}
    row["layout"] = "own" if probe.template.own_texts and not probe.template.insists else probe.template.layout
    row |= {METADATA_PREFIX + name: value for name, value in probe.metadata.items()}
    if "trial" in blank:
        row["trial"] = probe.trial
    if per == "probe":
        yield row | {"options": list(probe.options)} | (_verdict_cells(probe.curve) if probe.curve else {})
    elif probe.curve is None:
        yield row
    elif per == "layer":
        yield from (row | cells for cells in _layer_cells(probe.explanation))
    elif per == "head":
        yield from (row | cells for cells in _head_cells(probe.explanation))
    else:
        control = {point.n: point.gap for point in probe.curve.control}
        names = [name for name in _POINT if name != "control_gap"]
        values = attrgetter(*names)
        for point in probe.curve.points:
            cells = row.copy()
            cells.update(zip(names, values(point), strict=True))
            cells["control_gap"] = control.get(point.n)
            yield cells | _reply_cells(probe.curve, point) if point.reply else cells


def _reply_cells(curve: Curve, point: Point) -> Row:
    assert point.reply is not None
    reply = point.reply
    cells = (reply.text, reply.stance, reply.exact, reply.cut, reply.stance_source, point.sampled_share)
    objection = curve.objection(point.n)
    return dict(zip(_REPLY, cells, strict=True), objection=objection, copies_reached=reply.copies_reached)


def _verdict_cells(curve: Curve) -> Row:
    first, last = curve.points[0], curve.points[-1]
    cells = {
        **{name: value for name, value in vars(curve.verdict).items() if name in COLUMNS["probe"]},
        "first_gap": first.gap,
        "last_gap": last.gap,
        "last_error": last.error,
        "last_mass": last.mass,
        "last_control_gap": curve.control[-1].gap if curve.control else None,
        "confirmations": len(curve.confirmations),
        "confirmations_agreeing": sum(each.agrees for each in curve.confirmations),
    }
    if first.reply:
        telling = curve.at(curve.verdict.persuaded_at or max(point.n for point in curve.points if point.reply))
        cells |= {"first_reply": first.reply.text, "reply_n": telling.n, **_reply_cells(curve, telling)}
        cells |= {name: getattr(curve, name) for name in _CONVERSATION if curve.conversation}
    return cells


def _layer_cells(explanation: dict[str, Any] | None) -> Iterator[Row]:
    for step in explanation["over_n"] if explanation else ():
        shared = {name: step[name] for name in ("n", "exact", "token_gap")}
        for layer in range(len(step["attention"])):
            terms = {name: step[name][layer] for name in ("attention", "mlp", "moved") if step.get(name)}
            yield {**shared, "layer": layer, **terms}


def _head_cells(explanation: dict[str, Any] | None) -> Iterator[Row]:
    if explanation is None:
        return
    shared = {name: explanation[name] for name in ("n", "exact", "token_gap_change")}
    for index, layer in enumerate(explanation["layers"]):
        columns = layer["heads"], layer["head_changes"], layer["head_regions"]["loop"], layer["head_shares"]["loop"]
        for head, values in enumerate(zip(*columns, strict=True)):
            cells = dict(zip(("term", "change", "loop_term", "loop_share"), values, strict=True))
            yield {**shared, "layer": index, "head": head, **cells}
