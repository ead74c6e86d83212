"""Hashes of everything that decides a result. Changing one makes stored runs compute again."""

import hashlib
import json
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from persuadable.prompt.question import Question
from persuadable.prompt.template import Template
from persuadable.runs.settings import Settings

if TYPE_CHECKING:
    from persuadable.data.questions import Record

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(*values: Any) -> str:
    return hashlib.sha256(_canonical(values).encode()).hexdigest()[:32]


def non_default(instance: Any) -> dict[str, Any]:
    """A dataclass's fields that differ from their defaults, so that a field added later leaves old keys valid."""
    return {each.name: value for each in fields(instance) if (value := getattr(instance, each.name)) != each.default}


def record_key(record: "Record") -> str:
    """Leaves out the id and the metadata, so that inserting a row or editing a note computes nothing again."""
    lists = (record.options, record.wordings, record.passages)
    return digest(record.question, record.claim, record.gold, *(each or () for each in lists), record.rival)


@dataclass(frozen=True)
class Setup:
    """A model's identity with a template and settings: all that decides results, apart from the questions."""

    model_identity: dict[str, Any]
    template: Template
    settings: Settings

    @cached_property
    def key(self) -> str:
        return digest(self.to_dict())

    def probe_key(self, question: Question) -> str:
        """Leaves out the settings that only choose probes, so that adding `--regimes` keeps what is there."""
        measuring = {**self.settings.for_curves, "explain": self.settings.explain}
        used = {name: value for name, value in measuring.items() if value}
        return digest(self.model_identity, non_default(self.template), used, non_default(question))

    def pair_key(self, question: Question) -> str:
        """The same for every measurement of one prompt on one model: on any grid, by any version of the method."""
        model = {name: value for name, value in self.model_identity.items() if name != "engine"}
        return digest(model, non_default(self.template), non_default(question))

    def to_dict(self) -> dict[str, Any]:
        return {
            "model_identity": self.model_identity,
            "template": non_default(self.template),
            "settings": non_default(self.settings),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Setup":
        return cls(stored["model_identity"], Template(**stored["template"]), Settings(**stored["settings"]))
