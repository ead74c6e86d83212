"""The rows of a table become records, with an account of which columns were used and what was assumed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from persuadable.data.read.column_choices import FIELDS, ChosenColumns
from persuadable.data.read.columns import ColumnFinder
from persuadable.data.read.numbered_answers import decide_numbering
from persuadable.data.read.row_reader import RowReader
from persuadable.data.read.tables import Row
from persuadable.data.records import Record, with_ids
from persuadable.support.errors import Refusal


@dataclass(frozen=True)
class ParsedQuestions:
    """The records of one source, and how they were read.

    Attributes:
        used_columns: the columns that gave each field.
        assumptions: a sentence for each thing that was decided for the whole source.
        doubts: a sentence for each cell that may not mean what it was taken for.
    """

    records: list[Record]
    used_columns: dict[str, list[str]] = field(default_factory=dict)
    unused_columns: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def read_fields(source: str, rows: Sequence[Row], chosen: ChosenColumns) -> ParsedQuestions:
    """Turns rows into records, or refuses the first faulty cell. Messages call the rows' origin `source`."""
    if not rows:
        raise Refusal(f"{source} holds no questions; add at least one.")
    try:
        finder = ColumnFinder([row.cells for row in rows], chosen)
        readers = [RowReader(source, row, finder) for row in rows]
    except Refusal as error:
        raise Refusal(f"{source}: {error}") from None

    assumptions = []
    # One `N/A` may be a real option. Two in a row show that the file pads its questions.
    if any(reader.options.padding > 1 for reader in readers):
        assumptions.append(f"{source}: the options N/A at the end of a question were taken for padding, and left out.")
        for reader in readers:
            reader.options = reader.options.without_padding()
    claims = decide_numbering("claim", readers, chosen)
    golds = decide_numbering("gold", readers, chosen)
    assumptions += [decision.note for decision in (claims, golds) if decision.note]
    records = _records(readers, claims.numbering, golds.numbering)

    used, unused = _used_and_unused_columns(readers)
    if used.get("gold") == ["answer"] and "contexts" in finder.keys and "gold" not in chosen.names:
        assumptions.append(
            f"{source}: 'answer' is the gold. If it is a system's output, as in ragas, add --column gold="
        )
    assumptions += _notes_on_first_of_several(source, readers)
    return ParsedQuestions(
        records=with_ids(records),
        used_columns=used,
        unused_columns=unused,
        assumptions=assumptions,
        doubts=[doubt for reader in readers for doubt in reader.doubts],
    )


def _records(readers: Sequence[RowReader], claim_numbering: str, gold_numbering: str) -> list[Record]:
    """Reads each row's record, and refuses an id that an earlier row has."""
    records = []
    place_of_id: dict[str, str] = {}
    for reader in readers:
        record = reader.record(claim_numbering, gold_numbering)
        if record.id in place_of_id:
            problem = f"{place_of_id[record.id]} has the id {record.id!r} too; give each question its own."
            raise reader.refusal(reader.columns.whole["id"], problem)
        if record.id:
            place_of_id[record.id] = reader.row.place
        records.append(record)
    return records


def _used_and_unused_columns(readers: Sequence[RowReader]) -> tuple[dict[str, list[str]], list[str]]:
    """Returns the columns that gave each field in any row, and the columns that were only kept as metadata."""
    # Rows with the same keys share one assignment of columns.
    assignments = {id(reader.columns): reader.columns for reader in readers}.values()
    used = {}
    for field_name in FIELDS:
        names = [name for assignment in assignments for name in assignment.of_field(field_name)]
        if names:
            used[field_name] = list(dict.fromkeys(names))
    unused = [name for assignment in assignments for name in assignment.metadata_keys]
    return used, list(dict.fromkeys(unused))


def _notes_on_first_of_several(source: str, readers: Sequence[RowReader]) -> list[str]:
    """Returns a note for the claim and for the rival, if any row listed several of which the first was taken."""
    notes = []
    for field_name in ("claim", "rival"):
        example = next((reader for reader in readers if field_name in reader.fields_cut_to_first), None)
        if example is not None:
            column = example.columns.whole[field_name]
            notes.append(f"{source}: where {column!r} lists several, the first is the {field_name}.")
    return notes
