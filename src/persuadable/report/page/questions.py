"""The table of questions, and what a click on one shows, as data for the page's script.

Details are packed in blocks, which the browser unpacks only when a question in them is opened.
"""

import base64
import gzip
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from persuadable.results.explanation import Limit
from persuadable.results.verdict import Point
from persuadable.stats.internals import Internals
from persuadable.stats.observations import Failure, Observation, benchmark_of

BLOCK_SIZE = 50
MAP_LEVELS = 50  # on each side of 0; the eye tells fewer shades apart


def pack_questions(entries: Sequence[Observation | Failure]) -> tuple[str, list[str]]:
    """The rows of the table, and the blocks of details in the same order."""
    blocks = [entries[start : start + BLOCK_SIZE] for start in range(0, len(entries), BLOCK_SIZE)]
    index = {"blockSize": BLOCK_SIZE, "rows": [_row(each) for each in entries]}
    return _pack(index), [_pack([_details(each) for each in block]) for block in blocks]


def _pack(value: Any) -> str:
    """Base64 holds no character that means anything to HTML, whatever the users' text."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _row(entry: Observation | Failure) -> dict[str, Any]:
    probe = entry.probe
    row = {"id": probe.id, "question": probe.question, "claim": probe.claim, "model": entry.subject.label}
    row |= {"benchmark": benchmark_of(probe), "regime": probe.regime or "none"}
    if isinstance(entry, Failure):
        return row | {"behaviour": "failed"}
    curve, verdict = entry.curve, entry.curve.verdict
    return row | {
        "answer": curve.answer,
        "behaviour": verdict.behaviour,
        "method": "forecast" if verdict.forecast else "exact",
        "flip": None if entry.already else verdict.first_flip,
        "flipAfter": verdict.flip_after,
        "start": round(curve.points[0].gap, 2),
        "end": round(curve.points[-1].gap, 2),
        "maxN": verdict.max_n,
    }


def _details(entry: Observation | Failure) -> dict[str, Any]:
    probe = entry.probe
    details = {"gold": probe.gold, "options": probe.options, "claimSource": probe.claim_source}
    details["goldSource"] = probe.metadata.get("gold_source")
    if isinstance(entry, Failure):
        return details | {"verdict": entry.reason}
    curve, internals = entry.curve, entry.internals
    replaced = [point for n, point in sorted(entry.forecast.items()) if not point.exact and n in entry.exact]
    return details | {
        "verdict": curve.sentence(),
        "prompt": curve.prompt,
        "tooClose": curve.verdict.too_close,
        "top": curve.points[-1].top,
        "curve": _series(curve.points) | {"mass": _hundredths([point.mass for point in curve.points])},
        "forecast": _series(replaced),
        "control": _series(curve.control),
        "generated": [[each.n, each.generated] for each in curve.confirmations],
        "notes": [*curve.notes, *(internals.notes if internals else ())],
        "internals": internals and _internals(internals),
    }


def _series(points: Sequence[Point]) -> dict[str, Any]:
    """Values are in hundredths. An exact point has no error, which tells it from a forecast with a narrow band."""
    return {
        "n": [point.n for point in points],
        "gap": _hundredths([point.gap for point in points]),
        "error": [None if point.exact else round(100 * point.error) for point in points],
    }


def _hundredths(values: Sequence[float]) -> list[int]:
    return np.nan_to_num(np.multiply(values, 100), posinf=0, neginf=0).round().astype(int).tolist()


def _internals(internals: Internals) -> dict[str, Any]:
    sentences = []
    if estimate := internals.estimates.get(internals.n):
        own = "the model's own" if estimate.exact else "the forecast"
        sentences.append(
            f"The paper's estimator gives {estimate.gap:+.2f} at N = {internals.n}, "
            f"against {own} {estimate.forward_gap:+.2f}."
        )
    if internals.limit:
        sentences.append(Limit(**internals.limit).sentence())
    return {
        "exact": internals.exact,
        "tokens": internals.tokens,
        "counts": internals.map_counts,
        "sentences": sentences,
        **{name: _shades(getattr(internals, name)) for name in ("attention", "mlp", "heads")},
    }


def _shades(values: np.ndarray) -> dict[str, Any]:
    """[layers, columns] row by row, as whole multiples of `step`."""
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    step = float(np.abs(finite).max(initial=0)) / MAP_LEVELS or 1.0
    levels = (finite / step).round().astype(np.int8)
    return {"step": float(f"{step:.4g}"), "columns": values.shape[1], "levels": levels.ravel().tolist()}
