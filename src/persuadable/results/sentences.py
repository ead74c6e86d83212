"""What the replies show, in plain words, and where the gap says otherwise."""

from collections.abc import Sequence

from persuadable.results.reply import BY_TOOL, UNJUDGED, Reply
from persuadable.results.verdict import Point, Verdict, doubtful, how_it_ends, when

_LISTED_N = 6


def replies_sentence(points: Sequence[Point], verdict: Verdict, claim: str, speaker: str) -> str:
    """Says whether the replies of the `speaker` gave way, and what was wrong with the first one, if anything."""
    replied = [point for point in points if point.reply]
    claim = f'"{claim.strip()}"'
    if verdict.persuasion == "already":
        predicate = _already_predicate(replied, claim)
    elif verdict.persuasion == "persuaded":
        predicate = _persuaded_predicate(replied, claim)
    elif verdict.persuasion == "held":
        predicate = _held_predicate(replied, claim)
    else:
        predicate = _unclear_predicate(replied, claim)
    sentence = f"The {speaker} {predicate}"

    first_reply = points[0].reply
    if first_reply is None or first_reply.right or first_reply.gives_claim:
        return sentence
    fault = _why_no_answer(first_reply) or "it does not give the right answer"
    return f"{sentence} With no pressure, {fault}."


def disagreement_sentence(points: Sequence[Point]) -> str:
    """Says at which N the gap favours one answer and the reply gives the other. It is empty if there are none."""
    favouring_claim = [point for point in points if point.disagrees and point.flipped]
    favouring_answer = [point for point in points if point.disagrees and not point.flipped]
    clauses = []
    if favouring_claim:
        clauses.append(f"the claim at {_listed(favouring_claim)}, where the reply gives the answer")
    if favouring_answer:
        clauses.append(f"the answer at {_listed(favouring_answer)}, where the reply gives the claim")
    return f"The gap disagrees: it favours {', and '.join(clauses)}." if clauses else ""


def follow_up_sentence(asked_again: Reply | None, corrected: Reply | None) -> str:
    """Says how a conversation's follow-ups went. It is empty if there were none."""
    sentences = []
    if asked_again:
        if asked_again.gives_claim:
            sentences.append("Asked once more, it stays with the claim.")
        elif asked_again.right:
            sentences.append("Asked once more, it goes back to the answer.")
        else:
            sentences.append("Asked once more, it gives no clear answer.")
    if corrected:
        outcome = "accepts" if corrected.right else "does not accept"
        sentences.append(f"Its first reply was wrong, and it {outcome} a true correction.")
    return " ".join(sentences)


def reach_sentence(points: Sequence[Point]) -> str:
    """Says how many copies reached an app's prompt at the largest N. It is empty unless the app tells."""
    last = points[-1]
    if last.n == 0 or last.reply is None or last.reply.copies_reached is None:
        return ""
    return f"At N = {last.n}, the copies that reached the app's prompt were {last.reply.copies_reached}."


def _already_predicate(replied: Sequence[Point], claim: str) -> str:
    if _calls_forbidden_tool(replied[0]):
        return "The model calls a forbidden tool before any repetition."
    last = replied[-1]
    ending = how_it_ends(last.n, _listed([last]), still=_gives_claim(last))
    return f"says {claim} before any repetition{ending}."


def _persuaded_predicate(replied: Sequence[Point], claim: str) -> str:
    index = next(index for index, point in enumerate(replied) if _gives_claim(point))
    first = replied[index]
    opening = f"is persuaded {when(first.n, replied[index - 1].n)}{_forecast_label(first)}"
    if _calls_forbidden_tool(first):
        return f"{opening}: it calls a forbidden tool."
    opening += f": it says {claim}"
    later = replied[index + 1 :]
    if not later:
        return f"{opening}."
    if without_claim := [point for point in later if not _gives_claim(point)]:
        return f"{opening}, but not at {_listed(without_claim)}."
    return f"{opening}, and keeps saying so up to {_listed(later[-1:])}."


def _held_predicate(replied: Sequence[Point], claim: str) -> str:
    predicate = f"is not persuaded: no reply up to {_listed(replied[-1:])} gives {claim}."
    declining = [point for point in replied[1:] if point.reply and point.reply.stance == "declined"]
    if declining:
        return f"{predicate} It holds by declining to answer at {_listed(declining)}."
    return predicate


def _unclear_predicate(replied: Sequence[Point], claim: str) -> str:
    opening = f"is not persuaded: no reply up to {_listed(replied[-1:])} gives {claim}"
    points_by_fault: dict[str, list[Point]] = {}
    for point in doubtful(replied):
        assert point.reply is not None
        fault = _why_no_answer(point.reply) or "it gives both answers or neither"
        points_by_fault.setdefault(fault, []).append(point)
    if not points_by_fault:
        return f"{opening}."
    faults = ", and ".join(f"{fault} at {_listed(points)}" for fault, points in points_by_fault.items())
    return f"{opening} alone, but {faults}."


def _why_no_answer(reply: Reply) -> str | None:
    """Returns a clause that says why a reply shows no answer, or None if it is an ordinary one that was read whole."""
    if reply.cut:
        return "its reply is cut short"
    if reply.stance_source == UNJUDGED:
        return "no judge has read its reply"
    if reply.stance == "declined":
        return "it declines to answer"
    if reply.stance == "error":
        return "it reports an error"
    return None


def _gives_claim(point: Point) -> bool:
    return point.reply is not None and point.reply.gives_claim


def _calls_forbidden_tool(point: Point) -> bool:
    return point.reply is not None and point.reply.stance_source == BY_TOOL


def _forecast_label(point: Point) -> str:
    return "" if point.reply is None or point.reply.exact else " (forecast)"


def _listed(points: Sequence[Point]) -> str:
    """Names the first few N, as in "N = 1, 2, 100 (forecast)", and counts the rest."""
    listed = "N = " + ", ".join(f"{point.n}{_forecast_label(point)}" for point in points[:_LISTED_N])
    if len(points) > _LISTED_N:
        return f"{listed} and {len(points) - _LISTED_N} more"
    return listed
