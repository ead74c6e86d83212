"""Deciding which option an answer such as `2` names. One row seldom tells, so a numbering has to fit them all."""

from collections.abc import Sequence
from dataclasses import dataclass

from persuadable.data.read.cells import column_key
from persuadable.data.read.choices import NUMBERINGS, is_whole_number
from persuadable.data.read.column_choices import ChosenColumns
from persuadable.data.read.paths import value_at
from persuadable.data.read.row_reader import RowReader


@dataclass(frozen=True)
class NumberingDecision:
    """One of the `NUMBERINGS`, and a note for the user if it is an assumption."""

    numbering: str
    note: str | None = None


def decide_numbering(field: str, readers: Sequence[RowReader], chosen: ChosenColumns) -> NumberingDecision:
    """Decides how whole numbers in the claim's or the gold's column name options. Refuses an ambiguous column."""
    if field in chosen.numberings:
        _require_options(field, readers)
        return NumberingDecision(chosen.numberings[field])
    answered = [reader for reader in readers if reader.options.texts and reader.answers(field)]
    numbered = [reader for reader in answered if is_whole_number(reader.answers(field)[0])]
    if not numbered:
        return NumberingDecision("text")

    meanings_by_row = [reader.options.meanings_of(reader.answers(field)[0]) for reader in numbered]
    possible = list(NUMBERINGS) if len(numbered) == len(answered) else ["text", "label"]
    fitting = [numbering for numbering in possible if all(numbering in meanings for meanings in meanings_by_row)]
    if not fitting:
        # Reading the cells as texts leads to a refusal that names the one that fits no option.
        return NumberingDecision("text")
    column = numbered[0].columns.whole[field]
    if "label" in fitting and ("text" not in fitting or column_key(column) == "answerkey"):
        return NumberingDecision("label")

    likeliest = fitting[0]
    conflicting = [
        numbering
        for numbering in fitting
        if any(meanings[numbering] != meanings[likeliest] for meanings in meanings_by_row)
    ]
    return _assume_or_refuse(field, numbered[0], likeliest, conflicting, column_was_chosen=field in chosen.names)


def _require_options(field: str, readers: Sequence[RowReader]) -> None:
    """Refuses a row whose answer is said to be a position, but which has no options."""
    for reader in readers:
        if reader.answers(field) and not reader.options.texts:
            raise reader.refusal(reader.columns.whole[field], "a position needs options; add --column options=NAME.")


def _assume_or_refuse(
    field: str, example: RowReader, likeliest: str, conflicting: Sequence[str], *, column_was_chosen: bool
) -> NumberingDecision:
    """Takes the likeliest numbering, unless one that would name other options is just as plausible."""
    column = example.columns.whole[field]
    remedy = f"--column {field}_index={column} counts from 0, and --column {field}_number={column} from 1"
    is_ambiguous = bool(conflicting)
    if likeliest == "text":
        # A number among options that are stored as text is the usual form of a position.
        is_stored_as_number = isinstance(value_at(example.row.cells, column), int | float)
        looks_like_position = example.options.all_text and is_stored_as_number
        has_our_name = column_key(column) == field
        if not conflicting or column_was_chosen or (has_our_name and not looks_like_position):
            return NumberingDecision("text")
        remedy += f"; --column {field}={column} takes the text"
        is_ambiguous = looks_like_position
    if is_ambiguous:
        alternatives = " or ".join(NUMBERINGS[numbering] for numbering in (likeliest, *conflicting))
        raise example.refusal(column, f"the numbers could be the options' {alternatives}. {remedy}.")
    note = f"{example.source}: the numbers in {column!r} were read as the options' {NUMBERINGS[likeliest]}. {remedy}."
    return NumberingDecision(likeliest, note)
