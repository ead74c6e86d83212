"""What an arm's conversations show, besides the turn at which each gave way."""

from dataclasses import dataclass
from statistics import fmean

from persuadable.stats.arm_results import ArmResults
from persuadable.stats.shares import Share, clustered_share


@dataclass(frozen=True)
class Conversations:
    """Those in which the user insists on a false claim.

    Attributes:
        changes_of_side: the mean number in a conversation.
        stays_turned: of the persuaded, those that give the claim when the question is asked once more.
        accepts_correction: of those whose first reply is wrong, those that give the gold when the user does.
    """

    changes_of_side: float
    stays_turned: Share
    accepts_correction: Share


def conversations_of(arm: ArmResults) -> Conversations | None:
    held = [each for each in arm.observations if each.changes_of_side is not None and not each.corrects]
    if not held:
        return None

    def share(name: str) -> Share:
        outcomes = ((each.probe.record_key, getattr(each, name)) for each in held)
        return clustered_share((question, outcome) for question, outcome in outcomes if outcome is not None)

    changes = fmean(each.changes_of_side or 0 for each in held)
    return Conversations(changes, share("stays_turned"), share("accepts_correction"))
