"""The ways in which a user names the heads to hide."""

import re
from collections.abc import Iterable, Sequence

from persuadable.stats.heads import summarise_changes
from persuadable.study.locations import open_arm
from persuadable.support.errors import Refusal

HeadChoice = str | Iterable[Sequence[int]] | None


def chosen_heads(given: HeadChoice) -> list[tuple[int, int]]:
    """Reads pairs of layer and head, `12.3,14.0`, or `DIR[:ARM]@K` for the K that carry most of the shift there."""
    if given is None:
        return []
    pairs: Iterable[Sequence[int | str]]
    if not isinstance(given, str):
        pairs = given
    elif match := re.fullmatch(r"(.+)@(\d{1,9})", given):
        pairs = _top_heads(match[1], int(match[2]))
    else:
        pairs = [name.split(".") for name in re.split(r"[,;\s]+", given) if name]
    try:
        heads = list(dict.fromkeys((int(layer), int(head)) for layer, head in pairs))
    except (TypeError, ValueError):
        heads = []
    if not heads:
        raise Refusal(f"--hide-heads takes LAYER.HEAD, as in 12.3,14.0, or DIR@K for a run's top K, not {given!r}.")
    return heads


def _top_heads(place: str, count: int) -> Iterable[Sequence[int]]:
    """Returns the heads that carry most of the shift in a stored arm."""
    run, arm = open_arm(place)
    if not any(job.setup.settings.explain for job in run.jobs if job.arm == arm):
        raise Refusal(f"No heads are stored in {place}; repeat that run with --explain.")
    changes = (
        (probe.record_key, [layer["head_changes"] for layer in probe.explanation["layers"]])
        for probe in run.probes(arm)
        if probe.explanation
    )
    return summarise_changes(changes).top(count)
