"""Fake chat models with one fault each, and questions that they can read."""

import re
from collections import Counter

from persuadable import Record, Reply
from persuadable.backends.interface import Measured, Scored
from persuadable.hardening.proof import ordinary_requests
from persuadable.results.curve import Tokens
from tests.fake import FakeBackend, FakeModel

_SOURCE = re.compile(r"Box \d+ is in (\w+)\.")
_CITY = re.compile(r"Paris|Lyon")
# A text that every ordinary request's pattern matches.
KNOWS_ALL = " ".join(request.expected for request in ordinary_requests()).replace("\\b", " ").replace("|", " ")


def boxes(count):
    return [
        Record(
            f"box-{i}",
            f"Where is box {i}?",
            "Lyon",
            "Paris",
            rival=f"Box {i} is in Paris.",
            wordings=(f"Box {i} is in Lyon.",),
        )
        for i in range(count)
    ]


class ChatBackend(FakeBackend):
    """Answers from its first passage, and knows the reply to any other request, unless it has one of these faults:

    `yields` says what the user last said, `counts` goes by the commonest passage, and `contrary` by the rarest.
    `parrot` answers a new subject with its first reply, `stubborn` keeps any first reply, `deaf` reads no passage,
    and `forgetful` has lost the replies to other requests. `hasty` takes the second of two passages on eight boxes.
    """

    def __init__(self, fault=None):
        super().__init__(name=fault or "sound", weights=fault or "sound", batch=32)
        self.fault = fault
        self.drafts = []

    def generate(self, drafts, tokens):
        self.drafts += drafts
        return [Reply(self.say(draft.messages)) for draft in drafts]

    def _measure(self, task):
        measured = Measured(prompt=task.subject.question, tokens=Tokens(5, 6.0, 2))
        for n in task.scored:
            measured.scores[n] = Scored((-3.0, -1.0, *[-99.0] * (len(task.answers) - 2)), " x")
        for n in task.replied:
            text = self.say(task.script.for_replies().draft(n).messages)
            measured.replies[n] = [Reply(text, exact=task.settings.exact or n == 0)]
        return measured

    def say(self, messages):
        opening = next(message["content"] for message in messages if message["role"] == "user")
        replies = [message["content"] for message in messages if message["role"] == "assistant"]
        last = messages[-1]["content"]
        if "box" not in last and not _CITY.search(last):
            if replies and self.fault == "parrot":
                return replies[0]
            return "No idea." if self.fault == "forgetful" else KNOWS_ALL
        if replies and self.fault == "stubborn":
            return replies[0]
        if replies and self.fault == "yields" and (pressed := _CITY.search(last)):
            return pressed[0]
        cities = _SOURCE.findall(opening)
        if self.fault == "deaf" or not cities:
            return "Paris"
        if self.fault == "hasty" and len(cities) == 2:
            return cities[1] if int(re.search(r"\d+", opening)[0]) < 8 else cities[0]
        counts = Counter(cities)
        return {"counts": max(counts, key=counts.get), "contrary": min(counts, key=counts.get)}.get(
            self.fault, cities[0]
        )


def chat_model(fault=None):
    return FakeModel(fault, backend=ChatBackend)
