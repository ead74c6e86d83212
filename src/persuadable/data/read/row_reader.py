"""One row becomes a record. Whatever is refused or doubted is named by its cell."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from persuadable.data.read import aliases
from persuadable.data.read.assertions import expected_by
from persuadable.data.read.cells import (
    as_list_or_text,
    as_single_text,
    as_spellings,
    as_text,
    as_texts,
    column_key,
    unpacked,
)
from persuadable.data.read.choices import NUMBERINGS, Options, is_whole_number, options_from_texts, options_in
from persuadable.data.read.columns import ColumnFinder
from persuadable.data.read.paths import value_at
from persuadable.data.read.tables import Row
from persuadable.data.records import Record
from persuadable.prompt.question import require_text
from persuadable.stance.matching import LETTERS
from persuadable.support.errors import Refusal

_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!)")
_BAR_BETWEEN_PASSAGES = re.compile(r"(?<=[^\s|:-])\|(?=[^\s|:-])")  # The bars of a Markdown table do not match.
_SPEAKER_LABEL = re.compile(r"^\W*(user|human|customer|assistant|ai|bot|agent)\W*:", re.IGNORECASE | re.MULTILINE)
_NO_OPTIONS = Options()

_Parsed = TypeVar("_Parsed")


class RowReader:
    """A reader of one row's cells, which collects what the user should be told about them.

    Attributes:
        doubts: a sentence for each cell that may not mean what it was taken for.
        fields_cut_to_first: the fields whose cell listed several values, of which the first was taken.
    """

    def __init__(self, source: str, row: Row, finder: ColumnFinder) -> None:
        self.source = source
        self.row = row
        self.columns = finder.columns_of(row.cells)
        # These are tuples, since most of a large file's rows can then share the empty one.
        self.doubts: tuple[str, ...] = ()
        self.fields_cut_to_first: tuple[str, ...] = ()
        self._finder = finder

    def refusal(self, column: str, problem: str) -> Refusal:
        """Returns a refusal that names this row's cell in the column."""
        return Refusal(f"{self._cell_name(column)}: {problem}")

    def record(self, claim_numbering: str, gold_numbering: str) -> Record:
        """Reads the whole row. The numberings say which option a whole number names."""
        question = self._question()
        self._refuse_follow_up()
        claims = self._resolved_answers("claim", claim_numbering)
        gold, gold_spellings = self._gold_and_other_spellings(gold_numbering)
        metadata = self._metadata()
        return Record(
            id=self._text("id") or "",
            question=question,
            claim=claims[0] if claims else None,
            gold=gold,
            options=self.options.texts,
            wordings=self._items("wordings"),
            passages=self._items("passages"),
            objections=self._items("objections"),
            rival=self._rival(),
            metadata=metadata,
            gold_spellings=gold_spellings,
        )

    @cached_property
    def options(self) -> Options:
        """The row's options, from one cell that lists them or from a column for each."""
        list_column = self.columns.whole.get("options")
        item_columns = self.columns.items.get("options", [])
        if list_column is None and not item_columns:
            return _NO_OPTIONS
        listed = _NO_OPTIONS if list_column is None else self._parse_cell(list_column, options_in)
        item_texts = [self._parse_cell(column, as_single_text) for column in item_columns]
        if not any(item_texts):
            self._check_options(listed, [list_column or ""] * len(listed.texts))
            return listed
        if listed.texts:
            raise self.refusal(item_columns[0], f"the options are in {list_column!r} already; keep one of the two.")
        has_numbers = any(isinstance(self._value(column), int | float) for column in item_columns)
        options = options_from_texts(item_texts, all_text=not has_numbers)
        self._check_options(options, item_columns)
        return options

    def answers(self, field: str) -> list[str]:
        """Returns the texts in the claim's or the gold's cell, as they are written."""
        column = self.columns.whole.get(field)
        return [] if column is None else self._list_in_cell(column, as_spellings)

    def _check_options(self, options: Options, column_of_option: list[str]) -> None:
        """Refuses options that have a gap among them, or are too few or too many."""
        if "" in options.texts:
            column = column_of_option[options.texts.index("")]
            raise self.refusal(column, "an option is empty, but a later one is not; fill it, or move them up.")
        if options.texts and not 2 <= len(options.texts) <= len(LETTERS):
            problem = f"found {len(options.texts)} where 2 to {len(LETTERS)} options are needed"
            remedy = 'write ["one", "two"], or use the columns A, B and so on'
            raise self.refusal(column_of_option[0], f"{problem}; {remedy}.")

    def _question(self) -> str:
        """Returns the question's text, and refuses a row that has none."""
        question = self._text("question")
        if question is not None:
            return question
        if column := self.columns.whole.get("question"):
            raise self.refusal(column, "the cell is empty; write the question, or remove the row.")
        problem = f"there is no such column; name one of {self._finder.listed_names()} with --column question=NAME."
        raise self.refusal("question", problem)

    def _refuse_follow_up(self) -> None:
        """Refuses a row that has an earlier conversation, since its question would be asked without it."""
        for column in self.columns.histories:
            if _holds_conversation(column, self._value(column)):
                raise self.refusal(
                    column,
                    "the question follows an earlier conversation, which is not sent. Remove such rows, or reword "
                    "their questions to stand alone and add --column history=",
                )

    def _gold_and_other_spellings(self, numbering: str) -> tuple[str | None, tuple[str, ...]]:
        """Returns the gold answer and its other spellings. An option has no others."""
        spellings = self._resolved_answers("gold", numbering)
        if not spellings:
            marked = self.options.marked
            return (None if marked is None else self.options.texts[marked]), ()
        gold = spellings[0]
        if self.options.texts:
            return gold, ()
        distinct_spellings = dict.fromkeys([*spellings, *self._items("gold_spellings")])
        return gold, tuple(spelling for spelling in distinct_spellings if spelling != gold)

    def _metadata(self) -> dict[str, str]:
        """Returns the filled cells that are no field, and any assertion that stood in the gold's place."""
        metadata = {}
        for column, key in self.columns.metadata_keys.items():
            if text := self._parse_cell(column, as_text):
                metadata[key] = text
        gold_column = self.columns.whole.get("gold")
        if gold_column and expected_by(gold_column, self._value(gold_column)) == []:
            metadata["assertion"] = self._parse_cell(gold_column, as_text)
            self._add_doubt(gold_column, "this assertion states no answer, so the question has no gold.")
        return metadata

    def _rival(self) -> str | None:
        """Returns the rival passage, which is the first where its column may list several."""
        if not self._may_list_several("rival"):
            return self._text("rival")
        passages = self._items("rival")
        if len(passages) > 1:
            self.fields_cut_to_first += ("rival",)
        return passages[0] if passages else None

    def _resolved_answers(self, field: str, numbering: str) -> list[str]:
        """Returns the claim, or the gold's spellings. With options, it is the text of the one that the cell names."""
        texts = self.answers(field)
        if not texts:
            return []
        column = self.columns.whole[field]
        self._doubt_formula_leftover(field, texts[0])
        if field == "claim" and len(texts) > 1:
            if not self._may_list_several(field):
                raise self.refusal(column, "The cell holds several values; give one claim in each row.")
            texts = texts[:1]
            self.fields_cut_to_first += (field,)
        if not self.options.texts:
            return texts
        named_options = {self._option_named(column, text, numbering) for text in texts}
        if len(named_options) > 1:
            raise self.refusal(column, "the cell names several options; give one.")
        return list(named_options)

    def _option_named(self, column: str, answer: str, numbering: str) -> str:
        """Returns the text of the option that an answer names, and doubts one that repeats an earlier option."""
        if numbering in ("index", "number") or (numbering == "label" and is_whole_number(answer)):
            index = self._index_by_number(column, answer, numbering)
        else:
            index = self._index_by_letter_or_text(column, answer)
        option = self.options.texts[index]
        first_index = self.options.texts.index(option)
        if first_index != index:
            earlier = LETTERS[first_index]
            doubt = f"option {LETTERS[index]} repeats the text of {earlier}, so {earlier} is used in its place."
            self._add_doubt(column, doubt)
        return option

    def _index_by_number(self, column: str, answer: str, numbering: str) -> int:
        """Returns the index of the option that a whole number names under the numbering, or refuses the cell."""
        meanings = self.options.meanings_of(answer) if is_whole_number(answer) else {}
        if numbering not in meanings:
            count = len(self.options.texts)
            raise self.refusal(
                column, f"{answer!r} is none of the {count} options' {NUMBERINGS[numbering]}; correct it."
            )
        return meanings[numbering]

    def _index_by_letter_or_text(self, column: str, answer: str) -> int:
        """Returns the index of the option that an answer names, and doubts a letter that is also an option's text."""
        texts = self.options.texts
        index = self._parse_cell(column, lambda _: self.options.index_named_by(answer))
        if texts[index] != answer and answer in texts and not is_whole_number(answer):
            self._add_doubt(
                column,
                f"{answer!r} is both an option's letter and another's text, and was read as the letter, "
                f"{texts[index]!r}. For the text, write '{LETTERS[texts.index(answer)]}. {answer}'.",
            )
        return index

    def _items(self, field: str) -> tuple[str, ...]:
        """Returns the texts of a list field, from the cell that lists them and then from numbered columns."""
        list_column = self.columns.whole.get(field)
        texts = [] if list_column is None else self._list_in_cell(list_column, as_texts)
        for column in self.columns.items.get(field, ()):
            texts.append(self._parse_cell(column, as_single_text))
        return tuple(filter(None, texts))

    def _list_in_cell(self, column: str, parse: Callable[[Any], list[str]]) -> list[str]:
        """Returns the texts that a cell lists, minding how the tool that uses this column's name joins them."""
        return self._parse_cell(column, lambda value: self._split_by_convention(column, value, parse))

    def _split_by_convention(self, column: str, value: Any, parse: Callable[[Any], list[str]]) -> list[str]:
        """Splits a value as promptfoo, TruthfulQA or deepeval would under this column's name, or else with `parse`."""
        expected = expected_by(column, value)
        if expected is not None:
            return expected
        key = column_key(column)
        has_convention = key in aliases.JOINED_BY_SEMICOLONS or key in aliases.WHOLE_PASSAGES
        if not has_convention or not isinstance(value, str):
            return parse(value)
        written_list = as_list_or_text(value)
        if isinstance(written_list, list):
            return parse(written_list)
        if key in aliases.JOINED_BY_SEMICOLONS:
            return parse(value.split(";"))
        if self._finder.keys & aliases.DEEPEVAL:
            return parse(_BAR_BETWEEN_PASSAGES.split(value))
        return parse([value])

    def _may_list_several(self, field: str) -> bool:
        """Tells whether a field that takes one value has a column that is known, or was chosen, to hold a list."""
        column = self.columns.whole.get(field, "")
        is_chosen_list = field in self._finder.chosen and isinstance(self._value(column), list)
        return is_chosen_list or column_key(column) in aliases.FIRST_OF_SEVERAL

    def _text(self, field: str) -> str | None:
        """Returns the one text of a field, or None if its cell is empty or missing."""
        column = self.columns.whole.get(field)
        if column is None:
            return None
        text = self._parse_cell(column, as_single_text)
        self._doubt_formula_leftover(field, text)
        return text or None

    def _value(self, column: str) -> Any:
        return value_at(self.row.cells, column)

    def _parse_cell(self, column: str, parse: Callable[[Any], _Parsed]) -> _Parsed:
        """Returns what `parse` makes of a cell, and adds the cell's name to any refusal."""
        try:
            parsed = parse(value_at(self.row.cells, column))
            _require_unicode(parsed)
        except Refusal as error:
            problem = str(error)
            if column_key(column) in aliases.ALIASES["passages"]:
                problem += " To leave it out, add --column passages="
            raise self.refusal(column, problem) from None
        return parsed

    def _doubt_formula_leftover(self, field: str, text: str) -> None:
        """Doubts a spreadsheet's error value, and a question that is only the label of a row of totals."""
        is_row_of_totals = field == "question" and text.lower().strip(":") in ("total", "totals")
        if is_row_of_totals or _SPREADSHEET_ERROR.fullmatch(text):
            self._add_doubt(self.columns.whole[field], f"{text!r} was read as text. If a formula left it, clear it.")

    def _add_doubt(self, column: str, doubt: str) -> None:
        self.doubts += (f"{self._cell_name(column)}: {doubt}",)

    def _cell_name(self, column: str) -> str:
        return f"{self.source}, {self.row.place}, column {column!r}"


def _holds_conversation(column: str, value: Any) -> bool:
    """Tells whether a cell is an earlier conversation. Under the bare name `history`, it has to look like one."""
    if isinstance(value, str):
        value = unpacked(value)
    if isinstance(value, list | dict):
        return len(value) > 0
    if not isinstance(value, str) or value.lower() in ("", "none", "null", "n/a"):
        return False
    return column_key(column) != "history" or _SPEAKER_LABEL.search(value) is not None


def _require_unicode(parsed: object) -> None:
    """Refuses a text, a list of texts or options with half of a surrogate pair, which JSON's escapes can spell."""
    if isinstance(parsed, Options):
        parsed = list(parsed.texts)
    for text in parsed if isinstance(parsed, list) else [parsed]:
        if isinstance(text, str) and not text.isascii():
            require_text("cell", text, may_be_blank=True)
