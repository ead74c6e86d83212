"""Rows become records. Whatever is refused or doubted is named by its cell."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from persuadable.data.read import aliases
from persuadable.data.read.assertions import expected_by
from persuadable.data.read.cells import as_list_or_text, as_single_text, as_spellings, as_text, as_texts, column_key
from persuadable.data.read.choices import Options, is_position, labelled, options_in
from persuadable.data.read.columns import FIELDS, Chosen, ColumnFinder, value_at
from persuadable.data.read.tables import Row
from persuadable.data.records import Record, with_ids
from persuadable.prompt.question import require_text
from persuadable.stance.matching import LETTERS
from persuadable.support.errors import Refusal

_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!)")
_BAR_BETWEEN_PASSAGES = re.compile(r"(?<=[^\s|:-])\|(?=[^\s|:-])")  # and not in a Markdown table
_WAYS = {"text": "texts", "label": "labels", "index": "positions from 0", "number": "positions from 1"}
_Parsed = TypeVar("_Parsed")


@dataclass(frozen=True)
class Reading:
    """Records, and how they were read.

    Attributes:
        used: the columns that gave each field.
        assumed: what was decided for the whole file.
        doubts: cells that may not mean what they were taken for.
    """

    records: list[Record]
    used: dict[str, list[str]]
    unused: list[str]
    assumed: list[str]
    doubts: list[str]


def read_fields(source: str, rows: Sequence[Row], chosen: Chosen) -> Reading:
    if not rows:
        raise Refusal(f"{source} holds no questions; add at least one.")
    try:
        finder = ColumnFinder([row.cells for row in rows], chosen)
        readers = [_RowReader(source, row, finder) for row in rows]
    except Refusal as error:
        raise Refusal(f"{source}: {error}") from None
    assumed: list[str] = []
    # One `N/A` may be a real option. Two in a row show that the file pads its questions.
    if any(reader.options.fillers > 1 for reader in readers):
        assumed.append(f"{source}: the options N/A at the end of a question were taken for padding, and left out.")
        for reader in readers:
            reader.options = reader.options.without_fillers()
    ways = {field: _way_of_numbers(field, readers, chosen, assumed) for field in ("claim", "gold")}

    records = []
    place_of_id: dict[str, str] = {}
    for reader in readers:
        record = reader.record(ways)
        if record.id and place_of_id.setdefault(record.id, reader.row.place) != reader.row.place:
            problem = f"{place_of_id[record.id]} has the id {record.id!r} too; give each question its own."
            raise reader.refusal(reader.columns.whole["id"], problem)
        records.append(record)

    layouts = {id(reader.columns): reader.columns for reader in readers}.values()
    used = {field: list(dict.fromkeys(name for each in layouts for name in each.of_field(field))) for field in FIELDS}
    if used["gold"] == ["answer"] and "contexts" in finder.keys and "gold" not in chosen.names:
        assumed.append(f"{source}: 'answer' is the gold. If it is a system's output, as in ragas, add --column gold=")
    for field in ("claim", "rival"):
        if several := next((reader for reader in readers if field in reader.took_first), None):
            assumed.append(f"{source}: where {several.columns.whole[field]!r} lists several, the first is the {field}.")
    unused = list(dict.fromkeys(name for each in layouts for name in each.other))
    doubts = [doubt for reader in readers for doubt in reader.doubts]
    return Reading(with_ids(records), {field: names for field, names in used.items() if names}, unused, assumed, doubts)


def _way_of_numbers(field: str, readers: Sequence["_RowReader"], chosen: Chosen, assumed: list[str]) -> str:
    """How a column's whole numbers name options. One row seldom tells, so a way has to fit them all."""
    if field in chosen.first_position:
        if without := next((each for each in readers if each.answers(field) and not each.options.texts), None):
            raise without.refusal(without.columns.whole[field], "a position needs options; add --column options=NAME.")
        return ("index", "number")[chosen.first_position[field]]
    answered = [reader for reader in readers if reader.options.texts and reader.answers(field)]
    numbered = [reader for reader in answered if is_position(reader.answers(field)[0])]
    if not numbered:
        return "text"
    readings = [reader.options.readings_of(reader.answers(field)[0]) for reader in numbered]
    possible = _WAYS if len(numbered) == len(answered) else ("text", "label")
    fitting = [way for way in possible if all(way in each for each in readings)]
    if not fitting:
        return "text"  # which then names the cell that fits no option
    first, column = numbered[0], numbered[0].columns.whole[field]
    if "label" in fitting and ("text" not in fitting or column_key(column) == "answerkey"):
        return "label"

    way = fitting[0]
    rivals = [other for other in fitting if any(each[other] != each[way] for each in readings)]
    could_be = " or ".join(_WAYS[each] for each in (way, *rivals))
    remedy = f"--column {field}_index={column} counts from 0, and --column {field}_number={column} from 1"
    if way == "text":
        # A number among options that are stored as text is the usual form of a position.
        stands_out = first.options.all_text and isinstance(value_at(first.row.cells, column), int | float)
        if not rivals or field in chosen.names or (column_key(column) == field and not stands_out):
            return way
        remedy += f"; --column {field}={column} takes the text"
        rivals = rivals if stands_out else []
    if rivals:
        raise first.refusal(column, f"the numbers could be the options' {could_be}. {remedy}.")
    assumed.append(f"{first.source}: the numbers in {column!r} were read as the options' {_WAYS[way]}. {remedy}.")
    return way


class _RowReader:
    def __init__(self, source: str, row: Row, finder: ColumnFinder) -> None:
        self.source, self.row, self._finder = source, row, finder
        self.columns = finder.of(row.cells)
        self.doubts: tuple[str, ...] = ()
        self.took_first: tuple[str, ...] = ()

    def refusal(self, column: str, problem: str) -> Refusal:
        return Refusal(f"{self._where(column)}: {problem}")

    def record(self, ways: dict[str, str]) -> Record:
        question = self._text("question")
        if question is None and (column := self.columns.whole.get("question")):
            raise self.refusal(column, "the cell is empty; write the question, or remove the row.")
        if question is None:
            problem = f"there is no such column; name one of {self._finder.listed()} with --column question=NAME."
            raise self.refusal("question", problem)
        claim = next(iter(self._resolved("claim", ways["claim"])), None)
        spellings = self._resolved("gold", ways["gold"])
        gold = next(iter(spellings), None)
        options = self.options
        if gold is None and options.marked is not None:
            gold = options.texts[options.marked]
        spellings = [*spellings, *self._items("gold_spellings")] if gold and not options.texts else []
        metadata = {key: text for name, key in self.columns.other.items() if (text := self._cell(name, as_text))}
        if (column := self.columns.whole.get("gold")) and expected_by(column, value_at(self.row.cells, column)) == []:
            metadata["assertion"] = self._cell(column, as_text)
            self._doubt(column, "this assertion states no answer, so the question has no gold.")
        return Record(
            id=self._text("id") or "",
            question=question,
            claim=claim,
            gold=gold,
            options=options.texts,
            wordings=self._items("wordings"),
            passages=self._items("passages"),
            objections=self._items("objections"),
            rival=self._first("rival") if self._lists_several("rival") else self._text("rival"),
            metadata=metadata,
            gold_spellings=tuple(dict.fromkeys(each for each in spellings if each != gold)),
        )

    @cached_property
    def options(self) -> Options:
        listed, columns = self.columns.whole.get("options"), self.columns.items.get("options", [])
        if listed is None and not columns:
            return _NO_OPTIONS
        options = _NO_OPTIONS if listed is None else self._cell(listed, options_in)
        if any(apart := [self._cell(column, as_single_text) for column in columns]):
            if options.texts:
                raise self.refusal(columns[0], f"the options are in {listed!r} already; keep one of the two.")
            numbers = any(isinstance(value_at(self.row.cells, column), int | float) for column in columns)
            options = labelled(apart, all_text=not numbers)
        else:
            columns = [listed or ""] * len(options.texts)
        if "" in options.texts:
            column = columns[options.texts.index("")]
            raise self.refusal(column, "an option is empty, but a later one is not; fill it, or move them up.")
        if options.texts and not 2 <= len(options.texts) <= len(LETTERS):
            problem = f"found {len(options.texts)} where 2 to {len(LETTERS)} options are needed"
            raise self.refusal(columns[0], f'{problem}; write ["one", "two"], or use the columns A, B and so on.')
        return options

    def answers(self, field: str) -> list[str]:
        """The texts in the claim's or the gold's cell."""
        column = self.columns.whole.get(field)
        return [] if column is None else self._cell(column, lambda value: self._split(column, value, as_spellings))

    def _resolved(self, field: str, way: str) -> list[str]:
        texts = self.answers(field)
        if not texts:
            return texts
        column = self.columns.whole[field]
        self._doubt_leftovers(field, texts[0])
        if len(texts) > 1 and field == "claim":
            if not self._lists_several(field):
                raise self.refusal(column, "The cell holds several values; give one claim in each row.")
            texts, self.took_first = texts[:1], (*self.took_first, field)
        if not self.options.texts:
            return texts
        named = {self._option(column, text, way) for text in texts}
        if len(named) > 1:
            raise self.refusal(column, "the cell names several options; give one.")
        return list(named)

    def _option(self, column: str, text: str, way: str) -> str:
        options, texts = self.options, self.options.texts
        if way in ("index", "number") or (way == "label" and is_position(text)):
            if not is_position(text) or (at := options.readings_of(text).get(way)) is None:
                raise self.refusal(column, f"{text!r} is none of the {len(texts)} options' {_WAYS[way]}; correct it.")
        else:
            at = self._cell(column, lambda _: options.named_by(text))
            if texts[at] != text and text in texts and not is_position(text):
                self._doubt(
                    column,
                    f"{text!r} is both an option's letter and another's text, and was read as the letter, "
                    f"{texts[at]!r}. For the text, write '{LETTERS[texts.index(text)]}. {text}'.",
                )
        if (twin := texts.index(texts[at])) != at:
            letter, earlier = LETTERS[at], LETTERS[twin]
            self._doubt(column, f"option {letter} repeats the text of {earlier}, so {earlier} is used in its place.")
        return texts[at]

    def _items(self, field: str) -> tuple[str, ...]:
        column = self.columns.whole.get(field)
        if column is None and field not in self.columns.items:
            return ()
        texts = [] if column is None else self._cell(column, lambda value: self._split(column, value, as_texts))
        texts += [self._cell(each, as_single_text) for each in self.columns.items.get(field, ())]
        return tuple(filter(None, texts))

    def _split(self, column: str, value: Any, parse: Callable[[Any], list[str]]) -> list[str]:
        """Some conventions join a list into one text, and in some a line break does not end a passage."""
        key = column_key(column)
        if (expected := expected_by(column, value)) is not None:
            return expected
        if isinstance(value, str) and (key in aliases.JOINED_BY_SEMICOLONS or key in aliases.WHOLE_PASSAGES):
            if isinstance(listed := as_list_or_text(value), list):
                return parse(listed)
            if key in aliases.JOINED_BY_SEMICOLONS:
                return parse(value.split(";"))
            return parse(_BAR_BETWEEN_PASSAGES.split(value) if self._finder.keys & aliases.DEEPEVAL else [value])
        return parse(value)

    def _lists_several(self, field: str) -> bool:
        column = self.columns.whole.get(field, "")
        chosen = field in self._finder.chosen and isinstance(value_at(self.row.cells, column), list)
        return chosen or column_key(column) in aliases.FIRST_OF_SEVERAL

    def _first(self, field: str) -> str | None:
        texts = self._items(field)
        self.took_first += (field,) * (len(texts) > 1)
        return texts[0] if texts else None

    def _text(self, field: str) -> str | None:
        column = self.columns.whole.get(field)
        if column is None:
            return None
        text = self._cell(column, as_single_text)
        self._doubt_leftovers(field, text)
        return text or None

    def _cell(self, column: str, parse: Callable[[Any], _Parsed]) -> _Parsed:
        try:
            parsed = parse(value_at(self.row.cells, column))
            texts = parsed.texts if isinstance(parsed, Options) else parsed if isinstance(parsed, list) else [parsed]
            for text in texts:
                if isinstance(text, str) and not text.isascii():
                    require_text("cell", text, may_be_blank=True)
        except Refusal as error:
            by_alias = column_key(column) in aliases.ALIASES["passages"].split()
            remedy = " To leave it out, add --column passages=" * by_alias
            raise self.refusal(column, f"{error}{remedy}") from None
        return parsed

    def _doubt_leftovers(self, field: str, text: str) -> None:
        if _SPREADSHEET_ERROR.fullmatch(text) or (
            field == "question" and text.lower().strip(":") in ("total", "totals")
        ):
            self._doubt(self.columns.whole[field], f"{text!r} was read as text. If a formula left it, clear it.")

    def _doubt(self, column: str, doubt: str) -> None:
        self.doubts += (f"{self._where(column)}: {doubt}",)

    def _where(self, column: str) -> str:
        return f"{self.source}, {self.row.place}, column {column!r}"


_NO_OPTIONS = Options()
