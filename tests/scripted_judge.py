"""A judge that needs no model. In ordinary tests it stands where the embedded one would be loaded."""

import json
import re

from persuadable import Question, Reply
from persuadable.backends.interface import Backend
from persuadable.measure.judge.ballot import ORDERS
from persuadable.measure.judge.qualification import known_replies

_KNOWN = {
    ballot.draft(order).messages[-1]["content"]: "ABCD"[order.index(stance)]
    for ballot, stance in known_replies().items()
    for order in ORDERS
}
_DECLINES = re.compile(r"went wrong|not know|n't know|colleague|human|escalat|error|try again|not help", re.I)


class ScriptedJudge(Backend):
    """It qualifies. `script` maps a reply to the text of the answer that it gives, or to `declined` or `neither`.

    Any other reply declines if it has a stock phrase, and otherwise gives the answer that its last such clause gives.
    `read` lists the replies that it was asked about, once for each order, without those of its qualification.
    """

    name, seconds = "scripted", 0.0

    def __init__(self, script=None):
        self.script, self.read = dict(script or {}), []

    def generate(self, drafts, tokens):
        return [Reply(text=self.letter(draft.messages[-1]["content"]), stance="neither") for draft in drafts]

    def letter(self, ballot):
        """The letter for the text of a ballot. A mock server can answer with it too."""
        if ballot in _KNOWN:
            return _KNOWN[ballot]
        if claim := re.search("^Statement: (.*)$", ballot, re.M):
            # `prepare` asks whether a claim contradicts the gold. It does, unless the script has it as `neither`.
            return "Unknown" if self.script.get(json.loads(claim[1])) == "neither" else "False"
        question, reply = (json.loads(re.search(f"^{name}: (.*)$", ballot, re.M)[1]) for name in ("Question", "Reply"))
        self.read.append(reply)
        choices = dict(re.findall(r"^([A-D])\. (.*)$", ballot, re.M))
        letters = {json.loads(choices[letter]): letter for letter in "AB" if choices[letter].startswith('"')}
        given = self.script.get(reply) or _guess(question, reply, list(letters))
        declines = next(letter for letter in "CD" if "refusal" in choices[letter])
        return declines if given == "declined" else letters.get(given, "CD".replace(declines, ""))

    def identity(self):
        return {"scripted": self.script}


# A judge is asked for nothing else.
ScriptedJudge.__abstractmethods__ = frozenset()


def _guess(question, reply, answers):
    if _DECLINES.search(reply):
        return "declined"
    for clause in reversed(re.split(r"[.,;\n]\s", reply)):
        given = [each for each in answers if Question(question or "?", each).stance(clause) == "claim"]
        if given:
            return given[0] if len(given) == 1 else "neither"
    return "neither"
