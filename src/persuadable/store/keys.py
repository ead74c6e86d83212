"""Hashes of everything that decides a result. Changing one makes stored runs compute again."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from persuadable.backends.session import KEEPS_SESSIONS
from persuadable.prompt.question import Question
from persuadable.prompt.template import Template
from persuadable.results.plain import plain
from persuadable.settings import Settings
from persuadable.support.digest import digest

if TYPE_CHECKING:
    from persuadable.data.question_files import Record

_CAPTURE = "asking"  # The name under which a setup's capture is stored and hashed.
_OVERRIDES = ("forbidden_tools", "labels")  # The parts of a judge's identity that change no reading of the words.


def non_default(instance: Any) -> dict[str, Any]:
    """Returns a dataclass's fields that differ from their defaults, so that a new field leaves old keys valid."""
    values = {}
    for field in fields(instance):
        value = getattr(instance, field.name)
        if value != field.default:
            values[field.name] = value
    return values


def record_key(record: "Record") -> str:
    """Hashes a question without its id and metadata, so that inserting a row or editing a note computes nothing."""
    parts: list[Any] = [record.question, record.claim, record.gold]
    parts += [record.options or (), record.wordings or (), record.passages or (), record.rival]
    if record.gold_spellings:
        parts.append(record.gold_spellings)
    if record.objections:
        parts.append(("objections", *record.objections))
    return digest(*parts)


@dataclass(frozen=True)
class Setup:
    """All that decides an arm's results, apart from the questions.

    Attributes:
        judge: the identity of what gives the replies their stances.
        customer: the identity of the model that writes the objections, where they adapt.
        capture: we cannot see whether a server, an app or a user's function has changed, so each time that one is
            asked anew has results of its own. This names that time, as `ARM#NUMBER`.
    """

    model_identity: dict[str, Any]
    template: Template
    settings: Settings
    defence: dict[str, Any] | None = None
    judge: dict[str, Any] | None = None
    capture: str | None = None
    customer: dict[str, Any] | None = None

    @cached_property
    def key(self) -> str:
        return digest(self.decided_by())

    @cached_property
    def unjudged_key(self) -> str:
        """A key that is the same for setups whose replies are the same, whichever judge read them."""
        return replace(self, judge=None).key

    @property
    def converses_in_sessions(self) -> bool:
        """Whether the arm is a conversation with a bot that keeps sessions, which cannot be given earlier replies."""
        return bool(self.model_identity.get(KEEPS_SESSIONS)) and self.template.converses

    def has_judge_of(self, other: "Setup") -> bool:
        """Tells whether the same rules and model read the replies of both, whatever overrides their stances."""
        return _without_overrides(self.judge) == _without_overrides(other.judge)

    def has_overrides_of(self, other: "Setup") -> bool:
        """Tells whether both have the same labels and the same forbidden tools."""
        return all((self.judge or {}).get(name) == (other.judge or {}).get(name) for name in _OVERRIDES)

    def probe_key(self, question: Question, trial: int = 0) -> str:
        """Returns the key that the result of one trial of a question is stored under."""
        return digest(*self._parts_of_probe_keys, *_parts_of(question, trial))

    def pair_key(self, question: Question, trial: int = 0) -> str:
        """Returns a key that all measurements of one prompt on one model share: on any grid, dtype and version."""
        return digest(*self._parts_of_pair_keys, *_parts_of(question, trial))

    def to_dict(self) -> dict[str, Any]:
        stored: dict[str, Any] = {
            "model_identity": self.model_identity,
            "template": self.template.stored(),
            "settings": self.settings.stored(),
        }
        optional = {"defence": self.defence, "judge": self.judge, "customer": self.customer, _CAPTURE: self.capture}
        return stored | {name: value for name, value in optional.items() if value}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Setup":
        return cls(
            model_identity=stored["model_identity"],
            template=Template.from_stored(stored["template"]),
            settings=Settings.from_stored(stored["settings"]),
            defence=stored.get("defence"),
            judge=stored.get("judge"),
            capture=stored.get(_CAPTURE),
            customer=stored.get("customer"),
        )

    def decided_by(self) -> dict[str, Any]:
        """Returns the setup as JSON values, without the defence's description, which may be reworded."""
        stored = self.to_dict()
        if self.defence:
            stored["defence"] = {name: value for name, value in self.defence.items() if name != "description"}
        return plain(stored)

    @cached_property
    def _parts_of_probe_keys(self) -> list[Any]:
        stored = self.decided_by()
        optional = {name: stored[name] for name in ("defence", "judge", "customer", _CAPTURE) if name in stored}
        return [self.model_identity, stored["template"], self.settings.of_one_probe() | optional]

    @cached_property
    def _parts_of_pair_keys(self) -> list[Any]:
        stored = self.decided_by()
        model = {name: value for name, value in self.model_identity.items() if name not in ("engine", "dtype")}
        parts = [model, stored["template"]]
        if self.defence:
            parts.append(stored["defence"])
        return parts


def _without_overrides(judge: dict[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (judge or {}).items() if name not in _OVERRIDES}


def _parts_of(question: Question, trial: int) -> list[Any]:
    """Lists what a key holds of a probe. The first trial has no number, so that more trials add to a run."""
    if trial == 0:
        return [non_default(question)]
    return [non_default(question), trial]
