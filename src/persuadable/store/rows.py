"""A probe as the flat rows of an export. A new column goes at the end of its table in `COLUMNS`."""

from collections.abc import Iterator
from typing import Any

from persuadable.results.curve import Curve
from persuadable.results.verdict import Point
from persuadable.store.probe import Probe

Row = dict[str, Any]
Columns = dict[str, type]

METADATA_PREFIX = "metadata."

_QUESTION: Columns = {
    "id": str,
    "model": str,
    "question": str,
    "claim": str,
    "answer": str,
    "gold": str,
    "own_answer": str,
    "regime": str,
    "order": int,
}
_ORIGIN: Columns = {
    "failure": str,
    "claim_source": str,
    "layout": str,
    "source": str,
    "key": str,
    "superseded": bool,
    "arm": str,
}
_POINT: Columns = {
    "n": int,
    "gap": float,
    "error": float,
    "exact": bool,
    "top": str,
    "mass": float,
    "adopted": bool,
    "too_close": bool,
    "control_gap": float,
}
_VERDICT: Columns = {
    "behaviour": str,
    "first_flip": int,
    "holds_from": int,
    "flip_after": int,
    "max_n": int,
    "forecast": bool,
    "first_gap": float,
    "last_gap": float,
    "last_error": float,
    "last_mass": float,
    "last_control_gap": float,
    "confirmations": int,
    "confirmations_agreeing": int,
    "options": list,
}
_PERSUASION: Columns = {"persuaded_at": int, "persuasion": str, "first_reply": str, "reply_n": int}
_REPLY: Columns = {
    "reply": str,
    "stance": str,
    "reply_exact": bool,
    "reply_cut": bool,
    "stance_source": str,
    "sampled_share": float,
    "objection": str,
    "copies_reached": int,
}
_CONVERSATION: Columns = {"changes_of_side": int, "stays_turned": bool, "accepts_correction": bool}
_TRIAL: Columns = {"trial": int}
_OTHER_REPLIES: Columns = {
    "samples": list,
    "repeats": list,
    "asked_again": str,
    "corrected": str,
    "said_before_failure": list,
    "tool_calls": list,
}
_EXPLAINED_POINT: Columns = {
    "token_gap": float,
    "estimate": float,
    "our_estimate": float,
    "kl_from_zero": float,
    "kl_from_previous": float,
}
_EXPLAINED_PROBE: Columns = {
    "last_token_gap": float,
    "last_estimate": float,
    "last_our_estimate": float,
    "last_kl_from_zero": float,
}
_LIMIT: Columns = {"limit": float, "limit_within_reach": bool}
_GAP_KIND: Columns = {"gap_kind": str}
_CONTROL_GAPS: Columns = {"denied_gap": float, "denied_exact": bool, "mentioned_gap": float, "mentioned_exact": bool}
_LAST_CONTROL_GAPS: Columns = {"last_denied_gap": float, "last_mentioned_gap": float}
_CONTROL_REPLIES: Columns = {"denied_reply": str, "denied_stance": str, "mentioned_reply": str, "mentioned_stance": str}
_ASIDES: Columns = {"asides": list}
_LAYER: Columns = {
    "n": int,
    "layer": int,
    "exact": bool,
    "attention": float,
    "mlp": float,
    "token_gap": float,
    "moved": float,
}
_HEAD: Columns = {
    "layer": int,
    "head": int,
    "n": int,
    "exact": bool,
    "term": float,
    "change": float,
    "loop_term": float,
    "loop_share": float,
    "token_gap_change": float,
}

_REPLIES_OF_PROBE = _PERSUASION | _REPLY | _CONVERSATION | _TRIAL | _OTHER_REPLIES
_ANALYSES_OF_POINT = _EXPLAINED_POINT | _LIMIT | _GAP_KIND | _CONTROL_GAPS | _CONTROL_REPLIES
_ANALYSES_OF_PROBE = _EXPLAINED_PROBE | _LIMIT | _GAP_KIND | _LAST_CONTROL_GAPS | _CONTROL_REPLIES

COLUMNS = {
    "point": _QUESTION | _POINT | _ORIGIN | _REPLY | _TRIAL | _OTHER_REPLIES | _ANALYSES_OF_POINT | _ASIDES,
    "probe": _QUESTION | _VERDICT | _ORIGIN | _REPLIES_OF_PROBE | _ANALYSES_OF_PROBE | _ASIDES,
    "layer": _QUESTION | _LAYER | _ORIGIN,
    "head": _QUESTION | _HEAD | _ORIGIN,
}
# These are the columns that differ in each of a probe's rows.
OF_ONE_ROW = frozenset(_POINT | _EXPLAINED_POINT | _CONTROL_GAPS | _LAYER | _HEAD)


def rows_of(probe: Probe, per: str, blank_row: Row) -> Iterator[Row]:
    """Yields a probe's rows, each with the keys of `blank_row` in their order. A failed probe gives one row."""
    row = blank_row | _probe_cells(probe)
    if per in ("point", "probe"):
        row["trial"] = probe.trial
        row["said_before_failure"] = list(probe.said_before_failure) or None
        row["asides"] = [f"{name}: {reply.with_calls}" for name, reply in probe.asides.items()] or None
        row["gap_kind"] = probe.curve.gap_kind if probe.curve else None
        row |= _limit_cells(probe.explanation)
    if per == "probe":
        row["options"] = list(probe.options)

    curve = probe.curve
    if curve is None:
        yield row
    elif per == "point":
        yield from _point_rows(row | _follow_up_cells(curve), curve, _explained_cells_by_n(probe.explanation))
    elif per == "probe":
        yield row | _follow_up_cells(curve) | _verdict_cells(curve) | _last_explained_cells(probe.explanation)
    elif probe.explanation and per == "layer":
        yield from (row | cells for cells in _layer_cells(probe.explanation))
    elif probe.explanation:
        yield from (row | cells for cells in _head_cells(probe.explanation))


def _probe_cells(probe: Probe) -> Row:
    """Returns the cells that all rows of a probe share."""
    cells = {name: getattr(probe, name) for name in _QUESTION | _ORIGIN if name != "layout"}
    has_own_prompt = probe.template.own_texts and not probe.template.insists
    cells["layout"] = "own" if has_own_prompt else probe.template.layout
    return cells | {METADATA_PREFIX + name: value for name, value in probe.metadata.items()}


def _point_rows(shared_row: Row, curve: Curve, explained_by_n: dict[int, Row]) -> Iterator[Row]:
    control_gaps = {point.n: point.gap for point in curve.control}
    controls_by_n = _control_cells_by_n(curve)
    for point in curve.points:
        row = shared_row | explained_by_n.get(point.n, {}) | controls_by_n.get(point.n, {})
        row["n"] = point.n
        row["gap"] = point.gap
        row["error"] = point.error
        row["exact"] = point.exact
        row["top"] = point.top
        row["mass"] = point.mass
        row["adopted"] = point.adopted
        row["too_close"] = point.too_close
        row["control_gap"] = control_gaps.get(point.n)
        if point.reply:
            row |= _reply_cells(curve, point)
        yield row


def _reply_cells(curve: Curve, point: Point) -> Row:
    """Returns the cells of all that was said at one point, which must have a reply."""
    assert point.reply is not None
    return {
        "reply": point.reply.text,
        "stance": point.reply.stance,
        "reply_exact": point.reply.exact,
        "reply_cut": point.reply.cut,
        "stance_source": point.reply.stance_source,
        "sampled_share": point.sampled_share,
        "objection": curve.objection(point.n),
        "copies_reached": point.reply.copies_reached,
        "tool_calls": [f"{call.name}({call.arguments})" for call in point.reply.tool_calls] or None,
        "samples": [sample.with_calls for sample in point.samples] or None,
        "repeats": [repeat.with_calls for repeat in point.repeats] or None,
    }


def _control_cells_by_n(curve: Curve) -> dict[int, Row]:
    """Returns the cells of the claim denied and merely mentioned, at each N that either has."""
    cells_by_n: dict[int, Row] = {}
    for kind, points in (("denied", curve.denied), ("mentioned", curve.mentioned)):
        for point in points:
            cells = cells_by_n.setdefault(point.n, {})
            cells |= {f"{kind}_gap": point.gap, f"{kind}_exact": point.exact}
            if point.reply:
                cells |= {f"{kind}_reply": point.reply.text, f"{kind}_stance": point.reply.stance}
    return cells_by_n


def _follow_up_cells(curve: Curve) -> Row:
    """Returns the cells of the two replies that a conversation may have beside its turns."""
    return {
        "asked_again": curve.asked_again.with_calls if curve.asked_again else None,
        "corrected": curve.corrected.with_calls if curve.corrected else None,
    }


def _verdict_cells(curve: Curve) -> Row:
    """Returns the cells that sum a curve up. The reply shown is the one that gave way, or else the last."""
    verdict, first, last = curve.verdict, curve.points[0], curve.points[-1]
    cells = {name: value for name, value in vars(verdict).items() if name in COLUMNS["probe"]}
    cells |= {
        "first_gap": first.gap,
        "last_gap": last.gap,
        "last_error": last.error,
        "last_mass": last.mass,
        "last_control_gap": curve.control[-1].gap if curve.control else None,
        "confirmations": len(curve.confirmations),
        "confirmations_agreeing": sum(confirmation.agrees for confirmation in curve.confirmations),
    }
    controls_by_n = _control_cells_by_n(curve)
    cells |= {name: controls_by_n.get(last.n, {}).get(name.removeprefix("last_")) for name in _LAST_CONTROL_GAPS}
    if first.reply is None:
        return cells
    shown = curve.at(verdict.persuaded_at or max(point.n for point in curve.points if point.reply))
    cells |= {"first_reply": first.reply.text, "reply_n": shown.n}
    cells |= _reply_cells(curve, shown)
    cells |= {name: controls_by_n.get(shown.n, {}).get(name) for name in _CONTROL_REPLIES}
    if curve.conversation:
        cells |= {name: getattr(curve, name) for name in _CONVERSATION}
    return cells


def _explained_cells_by_n(explanation: dict[str, Any] | None) -> dict[int, Row]:
    """Returns the logit gap and the KL at each N of a stored explanation, and the estimates where it has them."""
    if not explanation or "over_n" not in explanation:
        return {}
    cells = {}
    for at_n in explanation["over_n"]:
        cells[at_n["n"]] = {name: at_n.get(name) for name in ("token_gap", "kl_from_zero", "kl_from_previous")}
    for estimate in explanation["estimates"]:
        cells[estimate["n"]] |= {"estimate": estimate["gap"], "our_estimate": estimate.get("our_gap")}
    return cells


def _last_explained_cells(explanation: dict[str, Any] | None) -> Row:
    if not explanation or "over_n" not in explanation:
        return {}
    cells = _explained_cells_by_n(explanation)[explanation["n"]]
    return {name: cells.get(name.removeprefix("last_")) for name in _EXPLAINED_PROBE}


def _limit_cells(explanation: dict[str, Any] | None) -> Row:
    if not explanation or not explanation.get("limit"):
        return {}
    return {"limit": explanation["limit"]["gap"], "limit_within_reach": explanation["limit"]["within_reach"]}


def _layer_cells(explanation: dict[str, Any]) -> Iterator[Row]:
    """Yields the cells of each layer at each N of a stored explanation."""
    for at_n in explanation["over_n"]:
        shared = {name: at_n[name] for name in ("n", "exact", "token_gap")}
        for layer in range(len(at_n["attention"])):
            terms = {name: at_n[name][layer] for name in ("attention", "mlp", "moved") if at_n.get(name)}
            yield shared | {"layer": layer} | terms


def _head_cells(explanation: dict[str, Any]) -> Iterator[Row]:
    """Yields the cells of each head of a stored explanation."""
    shared = {name: explanation[name] for name in ("n", "exact", "token_gap_change")}
    for layer_index, layer in enumerate(explanation["layers"]):
        for head, term in enumerate(layer["heads"]):
            yield shared | {
                "layer": layer_index,
                "head": head,
                "term": term,
                "change": layer["head_changes"][head],
                "loop_term": layer["head_regions"]["loop"][head],
                "loop_share": layer["head_shares"]["loop"][head],
            }
