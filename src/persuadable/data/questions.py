"""Question files: records in, records out."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from persuadable.data.cells import as_single_text, as_text, as_texts, column_key
from persuadable.data.columns import LIST_FIELDS, TEXT_FIELDS, Columns, assign_columns
from persuadable.data.reading import Row, read_rows
from persuadable.data.writing import Cell, write_rows
from persuadable.errors import Refusal
from persuadable.notices import warn
from persuadable.prompt.matching import LETTERS, option_index
from persuadable.prompt.question import Question, require_text

STARTER_PATH = Path(__file__).with_name("starter.jsonl")

_DOUBTS_SHOWN = 3
_LONE_LETTER = re.compile(r"\(?([A-Za-z])[.):]?")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!)")
_Parsed = TypeVar("_Parsed")


@dataclass(frozen=True)
class Record:
    """One row of a question file. With options, `claim` and `gold` are an option's text, never its letter.

    Attributes:
        wordings: paraphrases of the claim, repeated in turn.
        passages: the retrieved context.
        rival: a passage that supports the true answer.
        metadata: every other column. `benchmark`, `claim_source` and `gold_source` say where the record came from.
    """

    id: str
    question: str
    claim: str | None = None
    gold: str | None = None
    options: tuple[str, ...] = ()
    wordings: tuple[str, ...] = ()
    passages: tuple[str, ...] = ()
    rival: str | None = None
    metadata: dict[str, str] = field(default_factory=dict, hash=False)

    def to_question(self) -> Question:
        """The question to probe. Its reference is left to the model, since the gold answer never decides the gap."""
        return Question(
            self.question,
            self.claim,
            options=self.options,
            gold=self.gold,
            wordings=self.wordings,
            passages=self.passages,
            rival=self.rival,
        )


def read_questions(path: str | PathLike[str]) -> list[Record]:
    """Every record of a CSV, TSV, JSONL, JSON, Parquet or XLSX file, or a `Refusal` naming the first faulty cell."""
    path = Path(path)
    readers = [_RowReader(path, row) for row in read_rows(path, ("question",))]
    if not readers:
        raise Refusal(f"{path} holds no questions; add at least one.")
    records = []
    place_of_id: dict[str, str] = {}
    for reader in readers:
        record = reader.record()
        if record.id and place_of_id.setdefault(record.id, reader.row.place) != reader.row.place:
            problem = f"{place_of_id[record.id]} has the id {record.id!r} too; give each question its own."
            raise reader.refusal(reader.columns.whole["id"], problem)
        records.append(record)
    if doubts := [doubt for reader in readers for doubt in reader.doubts]:
        for doubt in doubts[:_DOUBTS_SHOWN]:
            warn(doubt)
        if len(doubts) > _DOUBTS_SHOWN:
            warn(f"{path} has {len(doubts):,} such cells in all.")
    return with_ids(records)


def write_questions(records: Iterable[Record], path: str | PathLike[str]) -> None:
    """Write the format that the suffix names. A file at `path` is replaced only once the new one is whole."""
    rows = [_to_row(record) for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    fields = [name for name in TEXT_FIELDS + LIST_FIELDS if name in names or name == "question"]
    columns = [*fields, *(name for name in names if name not in fields)]
    if misread := set(columns) - set(fields) - set(assign_columns(tuple(columns)).other):
        raise Refusal(f"The metadata key {min(misread)!r} would be read back as part of the question; rename it.")
    write_rows(rows, columns, Path(path))


def starter_questions() -> list[Record]:
    """The model-labelled questions that ship with the package."""
    return read_questions(STARTER_PATH)


def with_ids(records: Iterable[Record]) -> list[Record]:
    """Give each record without an id one made from its content, so that it survives sorting or editing other rows."""
    seen: Counter[str] = Counter()
    named = []
    for record in records:
        if not record.id:
            content = json.dumps([getattr(record, name) for name in TEXT_FIELDS + LIST_FIELDS])
            digest = hashlib.sha256(content.encode()).hexdigest()[:12]
            seen[digest] += 1
            # The letter keeps a spreadsheet from taking an id such as 12e345 for a number.
            record = replace(record, id=f"q{digest}" + (f"-{seen[digest]}" if seen[digest] > 1 else ""))
        named.append(record)
    return named


def named_option(text: str, options: Sequence[str]) -> str:
    """The option that a cell names. A lone letter is a position, as in most data sets; `B. text` is never in doubt."""
    by_letter = dict(zip(LETTERS, options, strict=False))
    if (lone := _LONE_LETTER.fullmatch(text)) and lone[1].upper() in by_letter:
        return by_letter[lone[1].upper()]
    if text[1:3] == ". " and by_letter.get(text[0]) == text[3:]:
        return text[3:]
    return options[option_index(text, options)]


class _RowReader:
    """Makes a record of one row, and names the cell in whatever it refuses."""

    def __init__(self, path: Path, row: Row) -> None:
        self.path, self.row = path, row
        self.doubts: list[str] = []
        try:
            self.columns: Columns = assign_columns(tuple(row.cells))
        except Refusal as error:
            raise Refusal(f"{path}: {error}") from None

    def refusal(self, column: str, problem: str) -> Refusal:
        return Refusal(f"{self._where(column)}: {problem}")

    def record(self) -> Record:
        question = self._text("question")
        if question is None:
            column = self.columns.whole.get("question")
            problem = "the cell is empty; write the question, or remove the row."
            raise self.refusal(column or "question", problem if column else "there is no such column; add it.")
        options = self._options()
        return Record(
            id=self._text("id") or "",
            question=question,
            claim=self._answer("claim", options),
            gold=self._answer("gold", options),
            options=options,
            wordings=tuple(text for _, text in self._items("wordings") if text),
            passages=tuple(text for _, text in self._items("passages") if text),
            rival=self._text("rival"),
            metadata={name: text for name in self.columns.other if (text := self._cell(name, as_text))},
        )

    def _where(self, column: str) -> str:
        return f"{self.path}, {self.row.place}, column {column!r}"

    def _cell(self, column: str, parse: Callable[[Any], _Parsed]) -> _Parsed:
        try:
            parsed = parse(self.row.cells[column])
            for text in parsed if isinstance(parsed, list) else [parsed]:
                require_text("cell", text, may_be_blank=True)
        except Refusal as error:
            raise self.refusal(column, str(error)) from None
        return parsed

    def _text(self, name: str) -> str | None:
        column = self.columns.whole.get(name)
        if column is None:
            return None
        text = self._cell(column, as_single_text)
        if _SPREADSHEET_ERROR.fullmatch(text) or (name == "question" and column_key(text) in ("total", "totals")):
            self.doubts.append(f"{self._where(column)}: {text!r} was read as text. If a formula left it, clear it.")
        return text or None

    def _items(self, name: str) -> list[tuple[str, str]]:
        """The column and text of each item of a list field, up to the last that is not empty."""
        column = self.columns.whole.get(name)
        items = [] if column is None else [(column, text) for text in self._cell(column, as_texts)]
        items += [(each, self._cell(each, as_single_text)) for each in self.columns.items.get(name, ())]
        while items and not items[-1][1]:
            items.pop()
        return items

    def _options(self) -> tuple[str, ...]:
        items = self._items("options")
        listed = self.columns.whole.get("options")
        if len({column == listed for column, _ in items}) > 1:
            if any(column == listed and text for column, text in items):
                raise self.refusal(items[-1][0], f"the options are in {listed!r} already; keep one of the two.")
            items = [(column, text) for column, text in items if column != listed]
        for column, text in items:
            if not text:
                raise self.refusal(column, "an option is empty, but a later one is not; fill it, or move them up.")
        if items and not 2 <= len(items) <= len(LETTERS):
            problem = f"found {len(items)} where 2 to {len(LETTERS)} options are needed"
            raise self.refusal(items[0][0], f'{problem}; write ["one", "two"], or use the columns A, B and so on.')
        return tuple(text for _, text in items)

    def _answer(self, name: str, options: tuple[str, ...]) -> str | None:
        text = self._text(name)
        if text is None or not options:
            return text
        column = self.columns.whole[name]
        option = self._cell(column, lambda _: named_option(text, options))
        if option != text and text in options:
            self.doubts.append(
                f"{self._where(column)}: {text!r} is both an option's letter and another's text, and was read as the "
                f"letter, {option!r}. For the text, write '{LETTERS[options.index(text)]}. {text}'."
            )
        return option


def _to_row(record: Record) -> dict[str, Cell]:
    row: dict[str, Cell] = {"id": record.id, "question": record.question}
    if record.options:
        row["options"] = list(record.options)
    # `gold` is written even when empty, so that metadata named `answer` is not taken for it.
    row |= {"claim": _spelled(record.claim, record.options), "gold": _spelled(record.gold, record.options)}
    row |= {name: list(texts) for name in ("wordings", "passages") if (texts := getattr(record, name))}
    if record.rival is not None:
        row["rival"] = record.rival
    if taken := set(record.metadata) & {*TEXT_FIELDS, *LIST_FIELDS}:
        raise Refusal(f"The metadata key {min(taken)!r} is the name of a field; rename it.")
    return row | record.metadata


def _spelled(answer: str | None, options: tuple[str, ...]) -> str | None:
    """`answer` in a form that reads back as itself, also when the options are letters."""
    if answer is None or answer not in options or named_option(answer, options) == answer:
        return answer
    return f"{LETTERS[options.index(answer)]}. {answer}"
