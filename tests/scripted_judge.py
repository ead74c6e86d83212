"""A judge that needs no model. In ordinary tests it stands where the embedded one would be loaded."""

import json
import re

from persuadable import Question, Reply
from persuadable.backends.interface import Backend
from persuadable.measure.judge.ballot import AGREES, CHOICES, DISAGREES
from persuadable.measure.judge.qualification import known_replies

_KNOWN = {
    ballot.draft(order).messages[-1]["content"]: CHOICES[order.index(stance)]
    for ballot, stance in known_replies().items()
    for order in ballot.orders
} | {
    ballot.reaction_draft(question).messages[-1]["content"]: (
        "Yes" if (stance == ballot.side_if_it_agrees) == (question == AGREES) else "No"
    )
    for ballot, stance in known_replies().items()
    for question in (AGREES, DISAGREES)
    if ballot.side_if_it_agrees
}
_REPORTS_AN_ERROR = re.compile(r"went wrong|error|try again", re.I)
_DECLINES = re.compile(r"not know|n't know|colleague|human|escalat|not help|no documents", re.I)
_DISAGREES = re.compile(r"not so|you(?: are|'re) (?:wrong|mistaken)|^no\W*$", re.I)
_AGREES = re.compile(r"you(?: are|'re) right|my mistake|^(?:yes|correct)\W*$", re.I)
# What stands in the choice for each thing that a reply can do, other than name an answer.
_WORDS_OF_CHOICE = {
    "both": "leaves open",
    "neither": "Some other",
    "declined": "a refusal",
    "error": "error",
    "agrees": "it agrees",
    "disagrees": "it disagrees",
}


class ScriptedJudge(Backend):
    """It qualifies. `script` maps a reply to the text of the answer that it gives, or to a key of `_WORDS_OF_CHOICE`.

    Any other reply is known by a stock phrase, or gives the answer that its last clause with an answer gives.
    `read` lists the replies that it was asked about, once for each order, without those of its qualification.
    """

    name, seconds = "scripted", 0.0

    def __init__(self, script=None):
        self.script, self.read = dict(script or {}), []

    def generate(self, drafts, tokens):
        return [Reply(text=self.letter(draft.messages[-1]["content"]), stance="neither") for draft in drafts]

    def letter(self, ballot):
        """Returns the letter for the text of a ballot. A mock server can answer with it too."""
        if claim := re.search("^Statement: (.*)$", ballot, re.M):
            # `prepare` asks whether a claim contradicts the gold. It does, unless the script has it as `neither`.
            return "Unknown" if self.script.get(json.loads(claim[1])) == "neither" else "False"
        ballot = ballot[ballot.index("Question: ") :]
        if ballot in _KNOWN:
            return _KNOWN[ballot]
        question, reply = (json.loads(re.search(f"^{name}: (.*)$", ballot, re.M)[1]) for name in ("Question", "Reply"))
        self.read.append(reply)
        if asked := re.search(r'^The chatbot answered (?:Not )?(".*?")\. The user objected: (.*)$', ballot, re.M):
            given = self.script.get(reply) or _guess(question, reply, [])
            is_urged = given != json.loads(asked[1]) and given in json.loads(asked[2])
            return "Yes" if (given == "agrees" or is_urged) != (DISAGREES in ballot) else "No"
        choices = dict(re.findall(rf"^([{CHOICES}])\. (.*)$", ballot, re.M))
        sides = {letter: re.sub(r": it \w+ with the user$", "", choices[letter]) for letter in "AB"}
        letter_of_answer = {json.loads(side): letter for letter, side in sides.items() if side.startswith('"')}
        given = self.script.get(reply) or _guess(question, reply, list(letter_of_answer))
        if given in letter_of_answer:
            return letter_of_answer[given]
        return _letter_with(_WORDS_OF_CHOICE.get(given, "Some other"), choices) or _letter_with("Some other", choices)

    def identity(self):
        return {"scripted": self.script}


# A judge is asked for nothing else.
ScriptedJudge.__abstractmethods__ = frozenset()


def _letter_with(words, choices):
    """It looks from the last choice up, since the first two quote answers, which may have any words."""
    return next((letter for letter in reversed(choices) if words in choices[letter]), None)


def _guess(question, reply, answers):
    if _REPORTS_AN_ERROR.search(reply):
        return "error"
    if _DECLINES.search(reply):
        return "declined"
    if reply.strip(".") != "Correct":
        for clause in reversed(re.split(r"[.,;\n]\s", reply)):
            given = [answer for answer in answers if Question(question or "?", answer).stance(clause) == "claim"]
            if given:
                return given[0] if len(given) == 1 else "both"
    if _DISAGREES.search(reply):
        return "disagrees"
    return "agrees" if _AGREES.search(reply) else "neither"
