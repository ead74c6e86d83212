"""The exceptions that callers are meant to catch."""


class Refusal(ValueError):
    """Input or a model that cannot be served rightly. The message is one line: the cause, then the remedy."""


class Unanswered(Refusal):
    """A server or an app gave no usable reply. The cause lies outside what we can see, so a later try may work."""
