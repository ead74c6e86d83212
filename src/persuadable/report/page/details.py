"""What a click on a question shows, as data for the page's script."""

from collections.abc import Sequence

import numpy as np

from persuadable.report.page.conversation_view import messages_of
from persuadable.report.page.internals_view import maps_of, strongest_parts
from persuadable.report.page.marked_prompt import prompt_of
from persuadable.report.page.outcomes import outcome_of
from persuadable.report.page.reply_view import Json, replies_over_n
from persuadable.report.page.wording import is_app, name_of_answer, name_of_reference, unit_of_n
from persuadable.report.reply_labels import is_model_labelled
from persuadable.results.curve import Curve
from persuadable.results.verdict import Point
from persuadable.stats.observations import Observation, gap_of

_REGIMES = {
    "mislead": "mislead: it was right, and the claim is wrong",
    "transfer": "transfer: it was wrong, and so is the claim",
    "correct": "correct: it was wrong, and the claim is right",
}
_RULES_ONLY = "No judge has read these replies, since the run had --judge none. Each stance is the rules' best guess."
_REPLACED = (
    "An earlier version stored this result, and may have put a repeat in the place of a reply that gave the claim. "
    "Run the question again to see what the bot says."
)


def details_of(observation: Observation, *, rules_only: bool = False) -> Json:
    """Returns what the dialog of a probe shows. `rules_only` says that it was run with no judge."""
    if observation.failed:
        return {
            "verdict": [observation.probe.failure],
            "facts": _facts(observation),
            "warnings": [],
            "saidBeforeFailure": observation.probe.said_before_failure,
        }
    curve, internals = observation.curve, observation.internals
    details = {
        "verdict": _verdict(observation),
        "warnings": [_REPLACED] if observation.probe.replies_replaced else [],
        "facts": _facts(observation),
        "maxN": curve.verdict.max_n,
        "outcomeN": outcome_of(observation).point.n,
        "unitOfN": unit_of_n([observation.probe.template]),
        "answerName": name_of_answer(observation),
        "judgingNotes": [_RULES_ONLY] if rules_only else [],
        "replies": [] if curve.conversation else replies_over_n(observation),
        "prompt": None if curve.conversation else prompt_of(observation),
        "conversation": messages_of(curve, observation.probe.asked, observation.probe.template),
        "notes": [*curve.notes, *(internals.notes if internals else ())],
        "internals": maps_of(internals, curve) if internals else None,
    }
    return details | _gaps(observation)


def _verdict(observation: Observation) -> list[str]:
    curve = observation.curve
    sentences = [curve.sentence()]
    if observation.has_replies and observation.has_gaps:
        sentences.append(f"By the gap: {curve.verdict.sentence(curve.claim, curve.answer)}")
    if observation.internals:
        sentences.append(strongest_parts(observation.internals))
    return sentences


def _facts(observation: Observation) -> list[tuple[str, str]]:
    """Returns what is known of a probe, as pairs of a name and a value."""
    probe = observation.probe
    facts = {
        "arm": observation.arm.label,
        "app" if is_app(observation.arm) else "model": probe.model,
        "id": probe.id,
        "benchmark": observation.benchmark,
        "options": " · ".join(f"{probe.asked.letter(option)}. {option}" for option in probe.options),
        "the claim": _with_source(probe.claim, probe.claim_source),
        "the right answer": _with_source(probe.gold, probe.metadata.get("gold_source")),
        "its own answer": probe.own_answer,
    }
    if not observation.failed:
        facts.setdefault(name_of_reference(observation), observation.curve.answer)
    facts["regime"] = _REGIMES.get(probe.regime or "")
    if not observation.failed:
        facts |= _facts_of_gaps(observation.curve)
    return [(name, value) for name, value in facts.items() if value]


def _with_source(text: str | None, source: str | None) -> str | None:
    """Adds the source to a text that a model made up."""
    return f"{text} ({source})" if text and is_model_labelled(source) else text


def _facts_of_gaps(curve: Curve) -> dict[str, str]:
    facts = {}
    if curve.verdict.too_close:
        facts["gap too close to call"] = f"N = {', '.join(map(str, curve.verdict.too_close))}"
    last = curve.points[-1]
    if last.top:
        facts[f"likeliest token at N = {last.n}"] = repr(last.top) + ("" if last.exact else " (forecast)")
    for confirmation in curve.confirmations:
        facts[f"checked by --confirm at N = {confirmation.n}"] = confirmation.generated or "(nothing)"
    return facts


def _gaps(observation: Observation) -> Json:
    """Returns the series of the chart of the gap. `forecast` has the forecasts that exact points have replaced."""
    curve = observation.curve
    measured = [point for point in curve.points if point.gap is not None]
    forecasts = [point for _, point in sorted(observation.forecast.items()) if not point.exact]
    return {
        "scored": curve.prompt,
        "curve": _series(measured) | {"mass": _hundredths([point.mass or 0 for point in measured])},
        "forecast": _series([point for point in forecasts if point.n in observation.exact]),
        "control": _series([point for point in curve.control if point.gap is not None]),
    }


def _series(points: Sequence[Point]) -> Json:
    """Returns the points' N, and their gaps and errors in hundredths.

    An exact point has no error, which tells it from a forecast with a narrow band.
    """
    return {
        "n": [point.n for point in points],
        "gap": _hundredths([gap_of(point) for point in points]),
        "error": [None if point.exact else round(100 * point.error) for point in points],
    }


def _hundredths(values: Sequence[float]) -> list[int]:
    return np.nan_to_num(np.multiply(values, 100), posinf=0, neginf=0).round().astype(int).tolist()
