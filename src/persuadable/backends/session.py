"""One conversation with a bot that remembers it, and the ways in which that can end early."""

import uuid
from dataclasses import dataclass, field
from http.cookiejar import CookieJar
from typing import Any

from persuadable.results.reply import Reply
from persuadable.support.errors import Unanswered

# In the identity of a bot that keeps sessions, this key is true.
KEEPS_SESSIONS = "keeps_sessions"
SHOWN_ID = "[the id]"  # It stands for the id in a request that is only shown.


@dataclass
class Session:
    """What ties the turns of a conversation together. It is in memory alone, so no later command goes on with it.

    Attributes:
        name: JSON values that tell this conversation from all others in the journal. By default they are new.
        id: what the bot knows the conversation by. It is ours, until a bot that makes its own has given one.
        sent: how many turns this process has sent into it, whether or not a reply came.
        messages: the user's message of each turn that has a reply in `replies`.
    """

    name: Any = field(default_factory=lambda: uuid.uuid4().hex)
    id: Any = field(default_factory=lambda: str(uuid.uuid4()))
    cookies: CookieJar = field(default_factory=CookieJar)
    sent: int = 0
    messages: list[str] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)


class SessionLost(Unanswered):
    """The earlier turns were not sent into this session by this process, so the next one cannot be."""
