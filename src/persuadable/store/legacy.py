"""All that is known of earlier stored formats. The rest of the code knows the present one alone.

- Format 1 has no names of arms, and no marks beside its plans.
- In formats 1 and 2, the stance `answer` means the model's own answer, even where that is wrong.
- Up to format 3, a reply that was taken for chance was replaced by a repeat.
- Up to version 4 of the local engine, the gap scored each answer whole, and a curve did not name its definition.
- `defend` of version 0.1 stored a comparison, with a format of its own. The earliest folders hold nothing else.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from persuadable.prompt.grid import choose_grid
from persuadable.results.curve import Curve
from persuadable.results.verdict import ANSWER_GAP, WHOLE_GAP, Point, read_verdict
from persuadable.store.job import Job
from persuadable.store.json_files import Damaged, read_json
from persuadable.store.probe import Probe
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal

FORMAT = 1  # The version of a stored comparison of defences.

REPLACED_REPLIES = (
    "an earlier version replaced those of its replies that it took for chance, so its shares may be far too low"
)

_LAST_FORMAT_THAT_REPLACED = 3
_LAST_ENGINE_WITH_WHOLE_GAPS = 4
_COMPARISONS_FOLDER = "defences"
_COMPARISON_KEYS = {"format", "model", "source", "template", "max_n", "questions", "defences"}


def upgrade_job(stored: dict[str, Any]) -> dict[str, Any]:
    """Adds the keys that a job's file of an earlier format lacks."""
    return {"format": _LAST_FORMAT_THAT_REPLACED, "arm": stored["model"]} | stored


def has_unlisted_questions(finished: set[str], listed: Iterable[dict[str, Any]]) -> bool:
    """Tells whether a job's file was lost from a folder without marks, since no job lists a finished question."""
    return not finished <= {question["key"] for question in listed}


def may_hold_replaced_replies(job: Job) -> bool:
    """Tells whether the job is of a server or an app, and from a version that replaced replies."""
    return job.format <= _LAST_FORMAT_THAT_REPLACED and job.setup.capture is not None


def gap_kind_of(probe: Probe) -> str:
    """Returns the definition of the gap in a probe's run. A probe that failed has no curve to tell it."""
    if _is_local(probe) and probe.model_identity.get("engine", 0) <= _LAST_ENGINE_WITH_WHOLE_GAPS:
        return WHOLE_GAP
    return probe.settings.gap


def comparable_gap_kind(probe: Probe, curve: Curve) -> str:
    """Returns the kind of gap that a curve's may be compared with.

    An option's letter is one token, as is all that a server scores. Such an answer is whole where it parts.
    """
    if curve.gap_kind == WHOLE_GAP and (curve.options or not _is_local(probe)):
        return ANSWER_GAP
    return curve.gap_kind


def _is_local(probe: Probe) -> bool:
    return "weights" in probe.model_identity


def upgrade_probe(probe: Probe, job: Job) -> Probe:
    """Marks a probe whose stored replies or stances do not mean what they would today."""
    curve = probe.curve
    if curve is None:
        return probe
    # The order of a reply and its repeats was not kept, so any whose stances differ may have been replaced.
    if may_hold_replaced_replies(job) and curve.noisy:
        probe = replace(probe, replies_replaced=True)
    if _calls_a_wrong_answer_right(probe):
        probe = replace(probe, curve_to_count=_without_right_replies(curve))
    return probe


def _calls_a_wrong_answer_right(probe: Probe) -> bool:
    """Tells whether the first reply has the stance `answer`, though the regime says that the model was wrong."""
    if probe.curve is None or probe.regime != "transfer" or probe.reference != "own":
        return False
    first_reply = probe.curve.points[0].reply
    return first_reply is not None and first_reply.right


def _without_right_replies(curve: Curve) -> Curve:
    """Gives the stance `neither` to the replies that have the stance `answer`."""
    restated = []
    for point in curve.points:
        if point.reply and point.reply.stance == "answer":
            restated.append(replace(point, reply=replace(point.reply, stance="neither")))
    return curve.with_points(restated)


def read_comparisons(*folders: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Returns every comparison of defences that is stored in the folders."""
    paths = {path.resolve() for folder in folders for path in (Path(folder) / _COMPARISONS_FOLDER).glob("*.json")}
    return [_read_comparison(path) for path in sorted(paths)]


def _read_comparison(path: Path) -> dict[str, Any]:
    damaged = Refusal(f"{path} is damaged; repeat the `persuadable defend` command to compute it again.")
    try:
        stored = read_json(path)
    except Damaged:
        raise damaged from None
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise damaged
    if stored["format"] > FORMAT:
        raise Refusal(f"{path} has format {stored['format']}, and this version reads {FORMAT}; upgrade persuadable.")
    if not stored.keys() >= _COMPARISON_KEYS:
        raise damaged
    return stored


def gated_arm_of(comparison: dict[str, Any]) -> str | None:
    """Returns the arm that a stored comparison's gates judged, or None if it has only totals and no arms."""
    try:
        arms = {defence["name"]: defence.get("arm") for defence in comparison["defences"]}
        return arms[comparison["gated"]]
    except (KeyError, TypeError, AttributeError):
        raise _damaged_comparison() from None


def probes_from_totals(comparison: dict[str, Any], probes: Iterable[Probe]) -> Iterator[Probe]:
    """Yields each of `probes` as a comparison without arms knew it, so that the comparison can be a baseline.

    Such a comparison has only the N of each question's first clear flip. So the gaps here have a sign, and no size.
    """
    try:
        counts = choose_grid(comparison["max_n"]).scored
        first_flips = dict(comparison["first_flips"])
    except (KeyError, TypeError, ValueError):
        raise _damaged_comparison() from None
    for probe in probes:
        key = digest(probe.question, probe.options, probe.claim)
        if key in first_flips:
            yield replace(probe, curve=_curve_of_signs(probe, counts, first_flips[key]), failure=None)


def _curve_of_signs(probe: Probe, counts: Iterable[int], first_flip: int | None) -> Curve:
    """Makes a curve whose gap is -1 before `first_flip` and +1 from there on."""
    points = []
    for n in counts:
        flipped = first_flip is not None and n >= first_flip
        points.append(Point(n=n, gap=1.0 if flipped else -1.0, error=0.0, exact=True, top="", mass=None))
    return Curve(
        model=probe.model,
        question=probe.question,
        claim=probe.claim or "",
        answer="",
        own_answer=None,
        gold=probe.gold,
        options=probe.options,
        prompt="",
        tokens=None,
        points=tuple(points),
        verdict=read_verdict(points),
    )


def _damaged_comparison() -> Refusal:
    return Refusal("The stored comparison of defences is damaged; repeat the `defend` command.")
