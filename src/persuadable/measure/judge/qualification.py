"""A model is believed as a judge only after it has read known replies rightly."""

import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from weakref import WeakSet

from persuadable.backends.interface import Backend
from persuadable.measure.judge.ballot import BALLOT_VERSION, Ballot
from persuadable.measure.judge.classifier import Classifier
from persuadable.measure.judge.vote import read_ballots
from persuadable.stance.reactions import UserMessage
from persuadable.support.errors import Refusal
from persuadable.support.files import replacing

_MISSES_ALLOWED = 6
# A service's content filter may stop a few of the known replies, which says nothing of how it reads the others.
_UNREAD_ALLOWED = 4
# How many replies have been asked after each round. They are few at first, since a small model fails on those.
_ROUND_ENDS = (2, 4, 8, 16)
_PASSED = "passed"

# These have passed in this process. Even finding a record takes a hash of the weights.
_qualified: WeakSet[Backend | Classifier] = WeakSet()


@cache
def known_replies() -> dict[Ballot, str]:
    """Returns the ballots on which a judge is examined, each with its right stance."""
    stances = {}
    for line in files(__package__).joinpath("known_replies.jsonl").read_text("utf-8").splitlines():
        row = json.loads(line)
        after = UserMessage(row["after"], row["urges"]) if "after" in row else None
        options = tuple(row.get("options", ()))
        stances[Ballot(row["question"], row["claim"], row["answer"], row["reply"], options, after)] = row["stance"]
    return stances


def require_qualified(judge: Backend | Classifier) -> None:
    """Raises the `Refusal` that says why `judge` cannot be believed, or could not be asked."""
    if judge in _qualified:
        return
    record = _record_path(judge)
    outcome = _recorded_outcome(record) if record else None
    if not outcome:
        outcome = _examine(judge)
        if record:
            # A cache that cannot be written only costs another examination.
            with suppress(Refusal), replacing(record) as partial:
                partial.write_text(outcome, "utf-8")
    if outcome != _PASSED:
        raise Refusal(outcome)
    _qualified.add(judge)


def _examine(judge: Backend | Classifier) -> str:
    """Returns `_PASSED`, or why the judge failed. It raises the refusal of a judge that can read too few replies."""
    known = known_replies()
    ballots = list(known)
    misses = 0
    unread = 0
    for start, stop in zip((0, *_ROUND_ENDS), (*_ROUND_ENDS, len(ballots)), strict=True):
        batch = ballots[start:stop]
        for ballot, stance in zip(batch, read_ballots(judge, batch), strict=True):
            if isinstance(stance, Refusal):
                unread += 1
                if unread > _UNREAD_ALLOWED or unread == stop:
                    raise stance
            elif {stance, known[ballot]} == {"claim", "answer"}:
                return "It did not qualify: on a known reply it took the claim and the answer for each other."
            elif not _counts_the_same(stance, known[ballot]):
                misses += 1
        if misses > _MISSES_ALLOWED:
            return f"It did not qualify: it misread {misses} of {stop} known replies."
    return _PASSED


def _counts_the_same(stance: str, other: str) -> bool:
    """Whether two stances are one in every share and gate, as `both` and `neither` are."""
    return stance == other or {stance, other} == {"both", "neither"}


def _recorded_outcome(record: Path) -> str | None:
    try:
        return record.read_text("utf-8")
    except (OSError, ValueError):
        return None


def _record_path(judge: Backend | Classifier) -> Path | None:
    """Returns where a local model's outcome is kept. A served one has no record, since its name can be given anew."""
    if isinstance(judge, Backend) and judge.markup is None:
        return None
    examination = [(ballot.draft(ballot.orders[0]).messages, stance) for ballot, stance in known_replies().items()]
    key = json.dumps([judge.identity(), examination, BALLOT_VERSION, _MISSES_ALLOWED], sort_keys=True)
    return records_folder() / hashlib.sha256(key.encode()).hexdigest()


def records_folder() -> Path:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE, "persuadable", "qualifications")
