"""What a folder calls its arms."""

from collections.abc import Collection

from persuadable.support.errors import Refusal
from persuadable.support.notices import printable


def check_name(name: str | None) -> None:
    """Refuses a name that is not one clean line of text."""
    if name is not None and (not isinstance(name, str) or not name.strip() or name != printable(name.strip())):
        raise Refusal(f"An arm's name is one line of text without spaces around it, not {name!r}.")


def arm_name(given: str | None, model: str, label: str, *, several_models: bool, taken: dict[str, str]) -> str:
    """Joins the user's name, the model's where it is needed, and the label, with slashes.

    `taken` has the model of each arm in the folder, so that a name that we choose never takes the place of another
    model's results.
    """
    with_model = "/".join(part for part in (given, model, label) if part)
    without_model = "/".join(part for part in (given, label) if part)
    clashes = not given and (with_model in taken or taken.get(without_model, model) != model)
    if several_models or clashes or not without_model:
        return with_model
    return without_model


def find_arm(wanted: str, names: Collection[str], where: object) -> str:
    """Returns the arm of that name, or the only one whose name ends in it after a slash."""
    if wanted in names:
        return wanted
    matches = [name for name in names if name.endswith(f"/{wanted}")]
    if len(matches) == 1:
        return matches[0]
    problem = f"{len(matches)} arms that end in" if matches else "no arm"
    raise Refusal(f"{where} has {problem} {wanted!r}; choose one of {', '.join(matches or names)}.")
