"""What a command asked of a server or an app."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    """The requests that a command sent to one model, retries and checks included.

    The tokens are the server's own counts, and 0 where it gives none.
    """

    model: str
    requests: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0

    @classmethod
    def by_model(cls, counts: Mapping[tuple[str, str], int]) -> list["Usage"]:
        """Returns each model's usage, from counts that are keyed by a model's name and a field's name."""
        fields_by_model: dict[str, dict[str, int]] = {}
        for (model, field_name), count in counts.items():
            fields_by_model.setdefault(model, {})[field_name] = count
        return [cls(model, **fields) for model, fields in fields_by_model.items()]

    def sentence(self) -> str:
        requests = f"Requests to {self.model}: {self.requests:,}"
        if self.prompt_tokens or self.reply_tokens:
            return f"{requests}, with {self.prompt_tokens:,} prompt and {self.reply_tokens:,} reply tokens"
        return requests
