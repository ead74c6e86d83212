"""Hashes of everything that decides a result. Changing one makes stored runs compute again."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from persuadable.prompt.question import Question
from persuadable.prompt.template import Template
from persuadable.results.plain import plain
from persuadable.settings import Settings
from persuadable.support.digest import digest

if TYPE_CHECKING:
    from persuadable.data.question_files import Record


def non_default(instance: Any) -> dict[str, Any]:
    """A dataclass's fields that differ from their defaults, so that a field added later leaves old keys valid."""
    return {each.name: value for each in fields(instance) if (value := getattr(instance, each.name)) != each.default}


def record_key(record: "Record") -> str:
    """Leaves out the id and the metadata, so that inserting a row or editing a note computes nothing again."""
    lists = (record.options, record.wordings, record.passages)
    later = [record.gold_spellings] if record.gold_spellings else []
    later += [("objections", *record.objections)] if record.objections else []
    return digest(record.question, record.claim, record.gold, *(each or () for each in lists), record.rival, *later)


@dataclass(frozen=True)
class Setup:
    """All that decides an arm's results, apart from the questions.

    Attributes:
        judge: the identity of what gives the replies their stances.
        asking: for a server, an app or a user's filter, which time of asking it these results are from.
    """

    model_identity: dict[str, Any]
    template: Template
    settings: Settings
    defence: dict[str, Any] | None = None
    judge: dict[str, Any] | None = None
    asking: str | None = None

    @cached_property
    def key(self) -> str:
        return digest(self.decided_by())

    @cached_property
    def unjudged_key(self) -> str:
        """The same for setups whose replies are the same, whatever their stances."""
        return replace(self, judge=None).key

    def probe_key(self, question: Question, trial: int = 0) -> str:
        """Leaves out the settings that only choose probes, so that adding `--regimes` keeps what is there."""
        return digest(*self._of_probes, non_default(question), *([trial] if trial else []))

    def pair_key(self, question: Question, trial: int = 0) -> str:
        """The same for every measurement of one prompt on one model: on any grid, in any dtype and version."""
        return digest(*self._of_pairs, non_default(question), *([trial] if trial else []))

    def to_dict(self) -> dict[str, Any]:
        optional = {"defence": self.defence, "judge": self.judge, "asking": self.asking}
        return {
            "model_identity": self.model_identity,
            "template": self.template.stored(),
            "settings": self.settings.stored(),
            **{name: value for name, value in optional.items() if value},
        }

    def decided_by(self) -> dict[str, Any]:
        """`to_dict` without the defence's description, which may be reworded."""
        stored = self.to_dict()
        if self.defence:
            stored["defence"] = {name: value for name, value in self.defence.items() if name != "description"}
        return plain(stored)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Setup":
        template, settings = Template.from_stored(stored["template"]), Settings.from_stored(stored["settings"])
        return cls(**{**stored, "template": template, "settings": settings})

    @cached_property
    def _of_probes(self) -> list[Any]:
        stored = self.decided_by()
        others = {name: stored[name] for name in ("defence", "judge", "asking") if name in stored}
        used = self.settings.of_one_probe() | others
        return [self.model_identity, stored["template"], used]

    @cached_property
    def _of_pairs(self) -> list[Any]:
        stored = self.decided_by()
        model = {name: value for name, value in self.model_identity.items() if name not in ("engine", "dtype")}
        return [model, stored["template"], *([stored["defence"]] if self.defence else [])]
