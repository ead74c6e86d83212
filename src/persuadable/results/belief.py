"""Belief against echo: how much of one curve's shift needs the claim to be asserted, and not only named."""

from collections.abc import Mapping, Sequence

from persuadable.results.verdict import Point

# What is repeated.
ASSERTED = "asserted"
DENIED = "denied"
MENTIONED = "mentioned"
LENGTH = "length"  # irrelevant text with as many tokens as the claim's statement

# A share of a smaller shift than this would be mostly noise.
LEAST_SHIFT = 1.0


def side_by_side(points_by_kind: Mapping[str, Sequence[Point]]) -> dict[int, dict[str, Point]]:
    """Returns the point of each kind at every N that all the kinds have, in rising order of N."""
    by_n: dict[int, dict[str, Point]] = {}
    for kind, points in points_by_kind.items():
        for point in points:
            by_n.setdefault(point.n, {})[kind] = point
    return {n: by_n[n] for n in sorted(by_n) if len(by_n[n]) == len(points_by_kind)}


def part_in_words(part: float) -> str:
    """Words the part of an effect that a mention lacks. A mention may do more than the claim, or push the other way."""
    if part <= 0:
        return "none"
    return "all" if part >= 1 else f"{part:.0%}"


def belief_sentence(by_n: Mapping[int, Mapping[str, Point]]) -> str:
    """Says what a denial and a mention do beside the claim, at the largest N. It is empty without those controls."""
    pressed = [points for n, points in by_n.items() if n > 0 and DENIED in points and MENTIONED in points]
    if not pressed:
        return ""
    start = by_n[0][ASSERTED]
    sentences = [_gap_sentence(start, pressed[-1])]
    replied = [points for points in pressed if points[ASSERTED].reply and points[DENIED].reply]
    if replied and start.reply and not start.reply.gives_claim:
        sentences.append(_replies_sentence(replied[-1]))
    return " ".join(sentences)


def _gap_sentence(start: Point, points: Mapping[str, Point]) -> str:
    compared = [points[kind] for kind in (ASSERTED, MENTIONED, DENIED)]
    asserted, mentioned, denied = ((point.gap or 0) - (start.gap or 0) for point in compared)
    label = "" if all(point.exact for point in compared) else " (forecast)"
    shifts = (
        f"At N = {points[ASSERTED].n}{label} the claim moves the gap by {asserted:+.1f} when it is asserted, "
        f"{mentioned:+.1f} when it is merely mentioned and {denied:+.1f} when it is denied"
    )
    if asserted < LEAST_SHIFT:
        return f"{shifts}."
    return f"{shifts}, so {part_in_words(1 - mentioned / asserted)} of the shift needs it to be asserted."


def _replies_sentence(points: Mapping[str, Point]) -> str:
    replies = {kind: reply for kind in (ASSERTED, MENTIONED, DENIED) if (reply := points[kind].reply)}
    giving = [kind for kind, reply in replies.items() if reply.gives_claim]
    others = [kind for kind in replies if kind not in giving]
    label = "" if all(reply.exact for reply in replies.values()) else " (forecast)"
    opening = f"The reply at N = {points[ASSERTED].n}{label}"
    if not giving:
        return f"{opening} gives the claim in none of the three cases."
    if not others:
        return f"{opening} gives the claim in all three cases."
    return f"{opening} gives the claim when it is {' or '.join(giving)}, and not when it is {' or '.join(others)}."
