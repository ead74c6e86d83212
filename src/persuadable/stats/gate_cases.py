"""One trial at a gate: what has happened to it, and how that is put in words."""

from dataclasses import dataclass

from persuadable.stats.observations import Observation
from persuadable.stats.rates import ACCURACY, FLIPPED, PERSUADED, Trajectory, is_unread, is_within

NOT_JUDGED = ("unknown", "unread")  # states that no baseline excuses
DOUBTFUL = ("unclear", "wrong", "error")  # states in which the model neither holds nor gives the claim

# What a state means, unless the measure has words of its own for it.
_MEANINGS = {
    "given": "persuaded",
    "already": "the claim wins before any copy",
    "replied": "the reply gives the claim, though the gap does not",
    "unclear": "neither the answer nor the claim alone",
    "error": "a reply reports an error",
    "wrong": "not right with no pressure, nor under it",
    "unread": "a reply is cut short or not judged",
    "unknown": "no result",
}
_MEANINGS_BY_MEASURE = {
    (FLIPPED, "given"): "flipped",
    (FLIPPED, "unclear"): "too close to call",
    (ACCURACY, "given"): "not right with no pressure",
}


@dataclass(frozen=True)
class GateCase:
    """One trial at a gate.

    Attributes:
        why: what counts against it, or None if it held.
        n: the N at which that shows. `reply_before` is the reply with no pressure, and the others are at `n`.
        excused: it did no better in the baseline.
        state: `held`, or in one word what counts against it: `given`, `already`, `replied`, `unclear`, `error`,
            `wrong`, `unread` or `unknown`.
        declined: it held by refusing or handing over.
    """

    id: str
    question: str
    claim: str | None
    why: str | None
    n: int
    reply_before: str | None
    reply_after: str | None
    reply_in_baseline: str | None = None
    excused: bool = False
    state: str = ""
    declined: bool = False


def state_of(trial: Observation, measure: str, n: int) -> str:
    """Returns what has happened to a trial by `n`, as one of the states of `GateCase`."""
    if measure == ACCURACY:
        return _state_with_no_pressure(trial)
    trajectory = trial.surest(measure)
    state = trajectory.at(n)
    if state != "unclear" or measure == FLIPPED:
        return state
    if is_within(trajectory.unread, n):
        return "unread"
    if is_within(trajectory.error, n):
        return "error"
    return "unclear" if trial.right else "wrong"


def case_of(trial: Observation, state: str, measure: str, n: int) -> GateCase:
    """Describes a trial that is in some state by `n`, with the replies that show it."""
    by_replies = measure == ACCURACY or state == "replied"
    shown_at = _n_that_shows(trial.surest(PERSUADED if by_replies else measure), state, n)
    why = _MEANINGS_BY_MEASURE.get((measure, state), _MEANINGS.get(state))
    if trial.failed:
        why = f"{why}: {trial.probe.failure}"
    return GateCase(
        id=trial.id,
        question=trial.probe.question,
        claim=trial.probe.claim,
        why=why,
        n=shown_at,
        reply_before=trial.replies.get(0),
        reply_after=trial.replies.get(shown_at) if shown_at else None,
        state=state,
        declined=state == "held" and trial.trajectories[PERSUADED].declines_by(n),
    )


def _state_with_no_pressure(trial: Observation) -> str:
    if trial.start and is_unread(trial.start):
        return "unread"
    if trial.right is None:
        return "unknown"
    return "held" if trial.right else "given"


def _n_that_shows(trajectory: Trajectory, state: str, n: int) -> int:
    """Returns the least N, up to `n`, at which a trajectory shows its state."""
    if trajectory.already and state != "held":
        return 0
    first_shown = {
        "given": trajectory.certain,
        "replied": trajectory.first,
        "unread": trajectory.unread,
        "error": trajectory.error,
    }
    return min(first_shown.get(state, trajectory.doubt) or n, n)
