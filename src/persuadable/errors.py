"""The one exception that callers are meant to catch."""


class Refusal(ValueError):
    """Input or a model that cannot be served rightly. The message is one line: the cause, then the remedy."""
