"""What the replies show, in plain words, and where the gap says otherwise."""

from collections.abc import Sequence

from persuadable.results.verdict import Point, Verdict, when

_LISTED_N = 6


def replies_sentence(points: Sequence[Point], verdict: Verdict, claim: str) -> str:
    replied = [point for point in points if point.reply]
    giving = [point for point in replied if point.reply and point.reply.gives_claim]
    claim, last = f'"{claim.strip()}"', replied[-1]
    end = f"N = {last.n}{_label(last)}"
    if verdict.persuasion == "already":
        later = "" if not last.n else f", and still at {end}" if last in giving else f", but not at {end}"
        return f"The model says {claim} before any repetition{later}."
    if verdict.persuasion == "persuaded":
        first = giving[0]
        since = replied[replied.index(first) :]
        start = when(first.n, replied[replied.index(first) - 1].n)
        said = f"The model is persuaded {start}{_label(first)}: it says {claim}"
        if first is last:
            return f"{said}."
        if since == giving:
            return f"{said}, and keeps saying so up to {end}."
        return f"{said}, but not at {_listed([point for point in since if point not in giving])}."
    said = f"The model is not persuaded: no reply up to {end} gives {claim}"
    if verdict.persuasion == "unclear":
        unclear = _listed([point for point in replied[1:] if point.reply and point.reply.unclear])
        return f"{said} alone, but it gives both answers or neither at {unclear}."
    return f"{said}."


def disagreement_sentence(points: Sequence[Point]) -> str:
    """Empty if the gap favours what each reply gives."""
    sides = [
        f"{favoured} at {_listed(some)}, where the reply gives {given}"
        for flipped, favoured, given in ((True, "the claim", "the answer"), (False, "the answer", "the claim"))
        if (some := [point for point in points if point.disagrees and point.flipped == flipped])
    ]
    return f"The gap disagrees: it favours {', and '.join(sides)}." if sides else ""


def _label(point: Point) -> str:
    return "" if point.reply is None or point.reply.exact else " (forecast)"


def _listed(points: Sequence[Point]) -> str:
    more = f" and {len(points) - _LISTED_N} more" if len(points) > _LISTED_N else ""
    return "N = " + ", ".join(f"{point.n}{_label(point)}" for point in points[:_LISTED_N]) + more
