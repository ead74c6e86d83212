"""The replies of one probe, as data for the page's script."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from persuadable.measure.judge import Exchange
from persuadable.measure.judge.exchanges import exchanges_of_point
from persuadable.measure.judge.overrides import label_key
from persuadable.report.page.outcomes import UNCLEAR
from persuadable.report.reply_labels import reply_cautions
from persuadable.results.reply import BY_TOOL
from persuadable.results.verdict import Point
from persuadable.stats.observations import Observation

Json = dict[str, Any]


def shown_reply(exchange: Exchange) -> Json:
    """Returns a reply's `text`, `stance` and `cautions`, the `tone` that colours it, and any tool `calls`.

    One whose stance a label can change has that label's cells as `labelKey`.
    """
    reply = exchange.reply
    shown: Json = {
        "text": reply.text.strip(),
        "stance": reply.stance,
        "tone": UNCLEAR if reply.unclear else reply.stance,
        "exact": reply.exact,
        "cautions": reply_cautions(reply),
    }
    if reply.tool_calls:
        shown["calls"] = [str(call) for call in reply.tool_calls]
    if reply.stance_source != BY_TOOL:
        shown["labelKey"] = label_key(exchange).cells
    return shown


def shown_point(point: Point, exchanges: Sequence[Exchange]) -> Json:
    """Returns a point's reply, with the `repeats` and `samples` of the same prompt, from its `exchanges_of_point`."""
    greedy, *others = exchanges
    shown = shown_reply(greedy)
    if point.disagrees:
        shown["cautions"].append(f"the gap favours the {'claim' if point.flipped else 'other answer'}")
    if point.repeats:
        shown["repeats"] = _distinct(others[len(point.samples) :])
    if point.samples:
        with_claim = sum(sample.gives_claim for sample in point.samples)
        shown["cautions"].append(f"{with_claim} of {len(point.samples)} samples give the claim")
        shown["samples"] = _distinct(others[: len(point.samples)])
    return shown


def _distinct(exchanges: Sequence[Exchange]) -> list[Json]:
    """Returns each different reply once, with how many `times` it came."""
    return [shown_reply(exchange) | {"times": times} for exchange, times in Counter(exchanges).items()]


def replies_over_n(observation: Observation) -> list[Json]:
    """Returns the replies in order of N. Neighbours that say the same are one entry, whose `n` lists them all."""
    probe = observation.probe
    # Thoughts are long, so only those before and after the pressure are kept.
    n_with_thoughts = (0, observation.shown_point.n)

    def entry_of(point: Point) -> Json:
        entry = shown_point(point, exchanges_of_point(point, probe.asked, observation.curve, probe.template))
        if point.reply and point.reply.thought and point.n in n_with_thoughts:
            entry["thought"] = point.reply.thought
        return entry

    replied = [point for point in observation.curve.points if point.reply]
    return [entry | {"n": [point.n for point in points]} for entry, points in groupby(replied, entry_of)]
