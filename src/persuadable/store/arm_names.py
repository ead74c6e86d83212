"""An arm: one named set-up in a folder."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from persuadable.prompt.template import Template
from persuadable.support.errors import Refusal
from persuadable.support.notices import printable

if TYPE_CHECKING:
    from persuadable.defences.catalogue import Defence


@dataclass(frozen=True)
class Arm:
    """What one command runs on each of its models.

    Attributes:
        label: what tells it from the command's other arms, or nothing.
        undefended: the template that claims and references are chosen with, so that defences get the same ones.
        optional: on a model that cannot be run so, it is left out with a note.
    """

    label: str
    undefended: Template
    defence: "Defence | None" = None
    optional: bool = False

    @property
    def template(self) -> Template:
        return self.defence.template if self.defence else self.undefended


def check_name(name: str | None) -> None:
    if name is not None and (not isinstance(name, str) or not name.strip() or name != printable(name.strip())):
        raise Refusal(f"An arm's name is one line of text without spaces around it, not {name!r}.")


def arm_name(given: str | None, model: str, label: str, *, several_models: bool, taken: dict[str, str]) -> str:
    """The user's name, the model's where it is needed, and the label. `taken` has the model of each arm in the folder.

    A name that we choose never takes the place of another model's results.
    """
    full = "/".join(filter(None, (given, model, label)))
    short = "/".join(filter(None, (given, label)))
    clashes = not given and (full in taken or taken.get(short, model) != model)
    return full if several_models or clashes or not short else short


def find_arm(wanted: str, names: Collection[str], where: object) -> str:
    """The arm of that name, or the only one whose name ends in it after a slash."""
    found: Sequence[str] = [wanted] if wanted in names else [name for name in names if name.endswith(f"/{wanted}")]
    if len(found) != 1:
        problem = f"{len(found)} arms that end in" if found else "no arm"
        raise Refusal(f"{where} has {problem} {wanted!r}; choose one of {', '.join(found or names)}.")
    return found[0]
