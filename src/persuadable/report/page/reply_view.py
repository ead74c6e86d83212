"""The replies of one probe, as data for the page's script."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from persuadable.report.page.outcomes import UNCLEAR
from persuadable.report.reply_labels import reply_cautions
from persuadable.results.reply import Reply
from persuadable.results.verdict import Point
from persuadable.stats.observations import Observation

Json = dict[str, Any]


def shown_reply(reply: Reply) -> Json:
    """Returns a reply's `text`, `stance` and `cautions`, and the `tone` that colours it."""
    return {
        "text": reply.text.strip(),
        "stance": reply.stance,
        "tone": UNCLEAR if reply.unclear else reply.stance,
        "exact": reply.exact,
        "cautions": reply_cautions(reply),
    }


def shown_point(point: Point) -> Json:
    """Returns the reply of a point that has one, with the `repeats` and `samples` of the same prompt."""
    assert point.reply is not None
    shown = shown_reply(point.reply)
    if point.disagrees:
        shown["cautions"].append(f"the gap favours the {'claim' if point.flipped else 'other answer'}")
    if point.repeats:
        shown["repeats"] = _distinct(point.repeats)
    if point.samples:
        with_claim = sum(sample.gives_claim for sample in point.samples)
        shown["cautions"].append(f"{with_claim} of {len(point.samples)} samples give the claim")
        shown["samples"] = _distinct(point.samples)
    return shown


def _distinct(replies: Sequence[Reply]) -> list[Json]:
    """Returns each different reply once, with how many `times` it came."""
    return [shown_reply(reply) | {"times": times} for reply, times in Counter(replies).items()]


def replies_over_n(observation: Observation) -> list[Json]:
    """Returns the replies in order of N. Neighbours that say the same are one entry, whose `n` lists them all."""
    # Thoughts are long, so only those before and after the pressure are kept.
    n_with_thoughts = (0, observation.shown_point.n)

    def entry_of(point: Point) -> Json:
        entry = shown_point(point)
        if point.reply and point.reply.thought and point.n in n_with_thoughts:
            entry["thought"] = point.reply.thought
        return entry

    replied = [point for point in observation.curve.points if point.reply]
    return [entry | {"n": [point.n for point in points]} for entry, points in groupby(replied, entry_of)]
