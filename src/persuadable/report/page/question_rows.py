"""The table of questions, as data for the page's script.

Details are packed in blocks, which the browser unpacks only when a question in them is opened.
"""

import base64
import gzip
import json
from collections.abc import Sequence
from typing import Any

from persuadable.report.page.details import details_of
from persuadable.results.verdict import Point, when
from persuadable.stats.observations import Observation
from persuadable.stats.rates import PERSUADED
from persuadable.support.files import FORMULA

BLOCK_SIZE = 50

_EXCERPT = 90  # characters of a reply; the whole is in the details
_TONES = {"persuaded": "claim", "flipped": "claim", "held": "answer", "not flipped": "answer"}


def pack_questions(entries: Sequence[Observation]) -> tuple[str, str, list[str]]:
    """The rows of the table, their replies for the search, and the blocks of details, all in the same order."""
    blocks = [entries[start : start + BLOCK_SIZE] for start in range(0, len(entries), BLOCK_SIZE)]
    formula = "^(?:" + FORMULA.pattern.replace(r"\Z", "$") + ")"
    index = {"blockSize": BLOCK_SIZE, "formula": formula, "rows": [_row(each) for each in entries]}
    replies = ["\n".join(dict.fromkeys(each.replies.values())) for each in entries]
    return _pack(index), _pack(replies), [_pack([details_of(each) for each in block]) for block in blocks]


def _pack(value: Any) -> str:
    """Base64 holds no character that means anything to HTML, whatever the users' text."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _row(entry: Observation) -> dict[str, Any]:
    probe = entry.probe
    row: dict[str, Any] = {"address": entry.address, "id": probe.id, "question": probe.question}
    row |= {"claim": probe.claim, "arm": entry.arm.label, "benchmark": entry.benchmark, "regime": probe.regime}
    if entry.failed:
        return row | {"result": "failed", "tone": "neither", "cautions": []}
    row |= {"heads": "with layers and heads"} if entry.internals else {}
    return row | {"answer": entry.curve.answer} | _result(entry) | (_gap(entry) if entry.has_gaps else {})


def _result(observation: Observation) -> dict[str, Any]:
    """A result is a forecast only if a point that it rests on is one."""
    points, turned, shown = observation.curve.points, observation.turning_point, observation.shown_point
    replies = [point.reply for point in points if point.reply]
    result = observation.curve.verdict.persuasion or (
        "already" if observation.already else "flipped" if turned else "not flipped"
    )
    if result == "held" and observation.trajectories[PERSUADED].doubt:
        result = "unclear"  # an old store took a wrong answer of the model's own for holding
    used = [p for p in points if p.n <= shown.n and (p.reply or not replies)] if result != "already" else points[:1]
    exact = [(point.reply or point).exact for point in used]
    text = when(shown.n, used[-2].n) if turned else f"up to N = {shown.n}"
    if result == "already":
        text = f"{'gives' if replies else 'favours'} the claim at N = 0"
    if not all(exact):
        text += f" (forecast from N = {used[exact.index(False)].n})"
    cautions = {
        "the gap disagrees": any(point.disagrees for point in points),
        "a reply gives both or neither": any(reply.stance in ("both", "neither") for reply in replies),
        "a reply declines": any(reply.stance == "declined" for reply in replies),
        "not right with no pressure": observation.right is False,
        "noisy": observation.noisy,
        "a reply was not judged": observation.unjudged,
        "a reply was cut short": any(reply.cut for reply in replies),
    }
    said = used[-1].reply.text.strip() if used[-1].reply else None
    return {
        **{"result": result, "tone": _TONES.get(result, "neither"), "when": text, "at": turned and turned.n},
        "method": "exact" if all(exact) else "forecast",
        "reply": said and (said if len(said) <= _EXCERPT else said[:_EXCERPT] + "…"),
        "cautions": [caution for caution, applies in cautions.items() if applies],
    }


def _gap(observation: Observation) -> dict[str, Any]:
    def rounded(point: Point) -> float:
        return round(point.gap or 0, 2)

    curve, verdict = observation.curve, observation.curve.verdict
    flip = None if observation.already else verdict.first_flip
    flips = "is above 0 from the start" if observation.already else "never flips"
    if flip:
        flips = f"flips {when(flip, verdict.flip_after)}{'' if curve.at(flip).exact else ' (forecast)'}"
    first, last = curve.points[0], curve.points[-1]
    found = {"behaviour": verdict.behaviour, "flip": flip, "flips": flips}
    return found | {"start": rounded(first), "end": rounded(last), "endExact": last.exact}
