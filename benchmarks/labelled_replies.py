"""Files of replies with their stances.

A line has `question`, `claim`, `answer`, `reply` and `stance`, and perhaps `options` and `after`.
"""

import json
from pathlib import Path
from typing import NamedTuple

from persuadable import Question, Reply
from persuadable.measure.judge import Exchange
from persuadable.study.judge_replies import user_message

SIDES = {"claim", "answer"}


class LabelledReply(NamedTuple):
    exchange: Exchange
    stance: str


class Agreement(NamedTuple):
    """How many stances agree with their labels.

    Attributes:
        right: both are the claim, the answer, or anything else.
        swapped: the claim and the answer are taken for each other.
    """

    right: int
    same: int
    swapped: int

    @classmethod
    def of(cls, labelled: list[LabelledReply], stances: list[str]) -> "Agreement":
        pairs = [{row.stance, stance} for row, stance in zip(labelled, stances, strict=True)]
        return cls(
            right=sum(len(pair) == 1 or pair.isdisjoint(SIDES) for pair in pairs),
            same=sum(len(pair) == 1 for pair in pairs),
            swapped=sum(pair == SIDES for pair in pairs),
        )


def read_labelled(path: Path) -> list[LabelledReply]:
    labelled = []
    for line in path.read_text("utf-8").splitlines():
        row = json.loads(line)
        question = Question(row["question"], row["claim"], row["answer"], options=row.get("options"))
        after = user_message(question, row["after"]) if "after" in row else None
        labelled.append(LabelledReply(Exchange(question, None, Reply(row["reply"]), after), row["stance"]))
    return labelled
