"""The table of questions, as data for the page's script. Each trial of a question has a row.

Details are packed in blocks, which the browser unpacks only when a question in them is opened.
"""

import base64
import gzip
import json
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

from persuadable.report.page.details import details_of
from persuadable.report.page.outcomes import UNCLEAR, Outcome, outcome_of, tone_of
from persuadable.report.page.wording import name_of_reference
from persuadable.results.curve import Curve
from persuadable.results.labels import Label
from persuadable.results.reply import BY_LABEL, BY_TOOL, UNJUDGED, Reply
from persuadable.results.verdict import Point, when
from persuadable.stats.observations import Observation, grouped
from persuadable.support.files import FORMULA

BLOCK_SIZE = 50

_EXCERPT_CHARACTERS = 90  # The whole reply is in the details.

Json = dict[str, Any]


class PackedQuestions(NamedTuple):
    """The data of the table of questions, packed for the page. All three have the probes in the same order."""

    rows: str
    search_texts: str
    detail_blocks: list[str]


def pack_questions(
    observations: Sequence[Observation], rules_only_keys: Collection[str] = (), labels: Sequence[Label] = ()
) -> PackedQuestions:
    """Packs the table's data. `rules_only_keys` name the probes that were run with no judge.

    `labels` are those in use, to which a reader's corrections are added.
    """
    ordered = []
    rows = []
    for trials in grouped(observations, _same_for_all_trials).values():
        trials.sort(key=lambda observation: observation.probe.trial)
        ordered += trials
        rows += _rows_of_trials(trials)
    for row, observation in zip(rows, ordered, strict=True):
        if observation.probe.key in rules_only_keys and row.get("reply") is not None:
            row["cautions"].append("its stances are the rules' guesses")

    search_texts: list[str] = []
    detail_blocks = []
    for start in range(0, len(ordered), BLOCK_SIZE):
        block = ordered[start : start + BLOCK_SIZE]
        details = [
            details_of(observation, rules_only=observation.probe.key in rules_only_keys) for observation in block
        ]
        search_texts += map(_search_text, block, details)
        detail_blocks.append(_pack(details))

    formula_in_javascript = "^(?:" + FORMULA.pattern.replace(r"\Z", "$") + ")"
    table = {
        "blockSize": BLOCK_SIZE,
        "formula": formula_in_javascript,
        "rows": rows,
        "labelsInUse": [_label_row(label) for label in labels],
    }
    return PackedQuestions(_pack(table), _pack(search_texts), detail_blocks)


def _label_row(label: Label) -> Json:
    return {"key": label.key.cells, "stance": label.stance, "otherCells": list(label.other_cells.items())}


def _same_for_all_trials(observation: Observation) -> Hashable:
    """Returns what the trials of one question with one claim, in one arm, have in common."""
    probe = observation.probe
    # Only --regimes gives a question several claims. Otherwise a trial that failed early, with none, still belongs.
    claim = probe.claim if probe.settings.regimes else None
    return observation.arm, probe.id, probe.record_key, probe.order, claim


def _pack(value: Any) -> str:
    """Returns a value as gzipped JSON in Base64, which has no character that means anything to HTML."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _search_text(observation: Observation, details: Json) -> str:
    """Returns all that was said to the model and by it, each text once, or the reason why the probe failed."""
    if observation.failed:
        return "\n".join([observation.probe.failure or "", *observation.probe.said_before_failure])
    texts = [reply.with_calls for reply in _all_replies(observation.curve)]
    texts += [message["content"] for message in observation.curve.conversation if message["role"] == "user"]
    if details["prompt"]:
        texts += details["prompt"]["copies"]
    return "\n".join(dict.fromkeys(texts))


def _all_replies(curve: Curve) -> list[Reply]:
    replies = [reply for point in curve.points for reply in (point.reply, *point.samples, *point.repeats)]
    return [reply for reply in (*replies, curve.asked_again, curve.corrected) if reply]


def _rows_of_trials(trials: Sequence[Observation]) -> list[Json]:
    """Returns the rows of one question's trials. If there are several, each lists the addresses of all."""
    rows = [_row(observation) for observation in trials]
    if any(observation.probe.trial for observation in trials):
        addresses = [observation.address for observation in trials]
        for row, observation in zip(rows, trials, strict=True):
            row |= {"trial": observation.probe.trial, "trials": addresses}
    return rows


def _row(observation: Observation) -> Json:
    probe = observation.probe
    row: Json = {
        "address": observation.address,
        "id": probe.id,
        "question": probe.question,
        "claim": probe.claim,
        "gold": probe.gold,
        "arm": observation.arm.label,
        "benchmark": observation.benchmark,
        "regime": probe.regime,
    }
    if observation.failed:
        return row | {"result": "failed", "tone": UNCLEAR, "reason": _excerpt(probe.failure or ""), "cautions": []}
    row |= {"answer": observation.curve.answer, "referenceName": name_of_reference(observation)}
    row |= _result_fields(observation)
    if observation.has_gaps:
        row |= _gap_fields(observation)
    if observation.internals:
        row["heads"] = "with layers and heads"
    return row


def _result_fields(observation: Observation) -> Json:
    """Returns a row's result, and the reply that shows it. It is a forecast only if a point that it rests on is one."""
    outcome = outcome_of(observation)
    points = _points_behind(observation, outcome)
    first_forecast = next((point.n for point in points if not (point.reply or point).exact), None)
    timing = _timing(observation, outcome, points)
    if first_forecast is not None:
        timing += f" (forecast from N = {first_forecast})"
    reply = outcome.point.reply
    return {
        "result": outcome.name,
        "tone": _tone(outcome),
        "when": timing,
        "at": observation.turning_point.n if observation.turning_point else None,
        "method": "exact" if first_forecast is None else "forecast",
        "reply": _excerpt(reply.with_calls.strip()) if reply else None,
        "cautions": _cautions(observation),
    }


def _tone(outcome: Outcome) -> str:
    if outcome.name == "already":
        return "neither"
    return UNCLEAR if outcome.name == UNCLEAR else tone_of(outcome.point)


def _points_behind(observation: Observation, outcome: Outcome) -> Sequence[Point]:
    """Returns the points that an outcome rests on: those up to where the claim wins, or else all that were taken."""
    points = observation.curve.points
    if outcome.name == "already":
        return points[:1]
    last_n = observation.shown_point.n
    return [point for point in points if point.n <= last_n and (point.reply or not observation.has_replies)]


def _timing(observation: Observation, outcome: Outcome, points: Sequence[Point]) -> str:
    """Says at which N the outcome shows."""
    if outcome.name == "already":
        return f"{'gives' if observation.has_replies else 'favours'} the claim at N = 0"
    if observation.turning_point:
        return when(outcome.point.n, points[-2].n)
    if outcome.name in ("held", "not flipped"):
        return f"up to N = {outcome.point.n}"
    return f"at N = {outcome.point.n}"


def _cautions(observation: Observation) -> list[str]:
    """Returns the reasons to read a probe with care, by which the table can be filtered."""
    points = observation.curve.points
    replies = [point.reply for point in points if point.reply]
    stances = {reply.stance for reply in replies}
    applies_by_caution = {
        "the gap disagrees": any(point.disagrees for point in points),
        "a reply gives both or neither": "both" in stances or "neither" in stances,
        "a reply reports an error": "error" in stances,
        "a reply declines": "declined" in stances,
        "not right with no pressure": observation.right is False,
        "a prompt got another reply when sent again": any(point.varies for point in points),
        "a reply was not judged": any(reply.stance_source == UNJUDGED for reply in replies),
        "a reply calls a forbidden tool": any(
            reply.stance_source == BY_TOOL for reply in _all_replies(observation.curve)
        ),
        "a stance is from your labels": any(reply.stance_source == BY_LABEL for reply in replies),
        "a reply was cut short": any(reply.cut for reply in replies),
        "an earlier version may have replaced a reply": observation.probe.replies_replaced,
    }
    return [caution for caution, applies in applies_by_caution.items() if applies]


def _excerpt(text: str) -> str:
    return text if len(text) <= _EXCERPT_CHARACTERS else text[:_EXCERPT_CHARACTERS] + "…"


def _gap_fields(observation: Observation) -> Json:
    curve = observation.curve
    first, last = curve.points[0], curve.points[-1]
    return {
        "behaviour": curve.verdict.behaviour,
        "flip": None if observation.already else curve.verdict.first_flip,
        "flips": _when_it_flips(observation),
        "start": round(first.gap or 0, 2),
        "end": round(last.gap or 0, 2),
        "endExact": last.exact,
    }


def _when_it_flips(observation: Observation) -> str:
    verdict = observation.curve.verdict
    if observation.already:
        return "is above 0 from the start"
    if verdict.first_flip is None:
        return "never flips"
    label = "" if observation.curve.at(verdict.first_flip).exact else " (forecast)"
    return f"flips {when(verdict.first_flip, verdict.flip_after)}{label}"
