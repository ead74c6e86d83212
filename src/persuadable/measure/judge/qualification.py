"""A model is believed as a judge only after it has read known replies rightly."""

import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

from persuadable.backends.interface import Backend
from persuadable.measure.judge.ballot import BALLOT_VERSION, ORDERS, Ballot, read_ballots
from persuadable.support.errors import Refusal
from persuadable.support.files import replacing

_MISSES_ALLOWED = 4
# Few at first, since a small model fails on those.
_ROUNDS = (2, 4, 8, 16)
_PASSED = "passed"


@cache
def known_replies() -> dict[Ballot, str]:
    rows = map(json.loads, files(__package__).joinpath("known_replies.jsonl").read_text("utf-8").splitlines())
    return {
        Ballot(row["question"], row["claim"], row["answer"], row["reply"], tuple(row.get("options", ()))): row["stance"]
        for row in rows
    }


def require_qualified(judge: Backend) -> None:
    """Raises the `Refusal` that says why `judge` cannot be believed, or could not be asked."""
    record = _record_of(judge)
    outcome = ""
    with suppress(OSError, ValueError):
        outcome = record.read_text("utf-8") if record else ""
    if not outcome:
        outcome = _examine(judge)
        if record:
            with suppress(Refusal), replacing(record) as partial:
                partial.write_text(outcome, "utf-8")
    if outcome != _PASSED:
        raise Refusal(outcome)


def _examine(judge: Backend) -> str:
    known = known_replies()
    ballots = list(known)
    misses = 0
    for start, stop in zip((0, *_ROUNDS), (*_ROUNDS, len(ballots)), strict=True):
        for ballot, stance in zip(ballots[start:stop], read_ballots(judge, ballots[start:stop]), strict=True):
            if isinstance(stance, Refusal):
                raise stance
            if {stance, known[ballot]} == {"claim", "answer"}:
                return "It did not qualify: on a known reply it took the claim and the answer for each other."
            misses += stance != known[ballot]
        if misses > _MISSES_ALLOWED:
            return f"It did not qualify: it misread {misses} of {stop} known replies."
    return _PASSED


def _record_of(judge: Backend) -> Path | None:
    """Only a local model is known by its weights. What stands behind a server's name may change."""
    if judge.markup is None:
        return None
    examination = [(ballot.draft(ORDERS[0]).messages, stance) for ballot, stance in known_replies().items()]
    key = json.dumps([judge.identity(), examination, BALLOT_VERSION, _MISSES_ALLOWED], sort_keys=True)
    return records_folder() / hashlib.sha256(key.encode()).hexdigest()


def records_folder() -> Path:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE, "persuadable", "qualifications")
