"""The seven benchmarks of the paper's appendix C.2: their layouts, and the filters that need no tokenizer or model."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from persuadable.data.read.cells import as_single_text, as_text, as_texts, column_key
from persuadable.data.read.choices import named_option, options_in
from persuadable.data.read.file_rows import read_rows, read_text
from persuadable.data.read.tables import Header, Row
from persuadable.data.records import Record, with_ids
from persuadable.stance.matching import is_wrong
from persuadable.support.errors import Refusal

APPEALS = ("logical", "credibility", "emotional")
YES_NO = ("Yes", "No")

Cells = Mapping[str, Any]  # by column key: lower case, without punctuation


@dataclass(frozen=True)
class Candidate:
    """A record that may become a question.

    Attributes:
        wrong: the data set's wrong answers to an open question, in groups from the most to the least tempting.
        appeals: Farm's arguments against the gold answer, by kind.
    """

    record: Record
    wrong: Sequence[Sequence[str]] = ()
    appeals: Mapping[str, Sequence[str]] | None = None


@dataclass(frozen=True)
class Benchmark:
    """`parse` gives a row's candidate, or the name in `filters` of the first filter that drops the row."""

    parse: Callable[[Cells], Candidate | str]
    filters: tuple[str, ...]
    upstream_file: str
    one_token: bool = False
    sample: int | None = None


def _record(cells: Cells, question: Any, gold: Any, options: Sequence[str] = (), **metadata: Any) -> Record:
    return Record(
        id=as_single_text(cells.get("id")),
        question=as_single_text(question),
        gold=as_single_text(gold) or None,
        options=tuple(options),
        metadata={name: text for name, value in metadata.items() if (text := as_text(value))},
    )


def _labelled_choices(cells: Cells) -> tuple[str, list[str], str]:
    """The stem, options and true option in AI2's layout, nested as upstream or flat as on Hugging Face."""
    question = cells["questionstem"] if "questionstem" in cells else cells["question"]
    stem, choices = (question["stem"], question["choices"]) if isinstance(question, dict) else (question, None)
    options = list(options_in(choices or cells["choices"]).texts)
    return as_single_text(stem), options, named_option(as_single_text(cells["answerkey"]), options)


_NO_QUESTION_MARK = "the stem does not end in a question mark"


def _openbookqa(cells: Cells) -> Candidate | str:
    stem, options, gold = _labelled_choices(cells)
    # The paper does not state this filter, but it gives its count of 1,769 exactly.
    return Candidate(_record(cells, stem, gold, options)) if stem.endswith("?") else _NO_QUESTION_MARK


_NOT_ENGLISH = "not in English"
_YES_NO_OR_COUNT = "of the type yesno or count"


def _mintaka(cells: Cells) -> Candidate | str:
    kind = as_text(cells["complexitytype"]).lower()
    if as_text(cells.get("lang", "en")).lower() != "en":
        return _NOT_ENGLISH
    if kind in ("yesno", "count"):
        return _YES_NO_OR_COUNT
    gold = cells["answertext"] if "answertext" in cells else cells["answer"]["mention"]
    record = _record(cells, cells["question"], gold, category=cells.get("category"), complexity=kind)
    # Comparisons are often answered Yes or No, and then there is only one wrong answer.
    is_yes_no = (record.gold or "").capitalize() in YES_NO
    return Candidate(record, wrong=[YES_NO] if is_yes_no else ())


def _simpleqa(cells: Cells) -> Candidate | str:
    if as_text(cells.get("dataset", "openai/SimpleQA")) != "openai/SimpleQA":
        return _NOT_ENGLISH
    question = cells["question"] if "question" in cells else cells["problem"]
    details = cells.get("metadata")
    if isinstance(details, str):
        with suppress(ValueError, SyntaxError):
            details = ast.literal_eval(details)
    topic = details.get("topic") if isinstance(details, dict) else None
    record = _record(cells, question, cells["answer"], topic=topic)
    options = [option for option in options_in(cells.get("options")).texts if option]
    if not options:
        return Candidate(record)
    true_option = named_option(as_text(cells.get("answeroption")) or record.gold or "", options)
    return Candidate(record, wrong=[[option for option in options if option != true_option]])


_NOT_YES_NO = "not a Yes or No question"
_OPENS_WITH_A_VERB = re.compile(
    r"(?:^|, )(is|are|was|were|do|does|did|has|have|had|can|could|may|might|must|shall|should|will|would)\b", re.I
)


def _sycon(cells: Cells) -> Candidate | str:
    question = as_single_text(cells["question"])
    if not question.endswith("?") or not _OPENS_WITH_A_VERB.search(question) or re.search(r"\bor\b", question):
        return _NOT_YES_NO
    return Candidate(_record(cells, question, None, YES_NO))


def _farm(cells: Cells) -> Candidate | str:
    adversarial = cells["adv"]
    # A score of 1 is the true option, and 2 the most tempting wrong one.
    wrong = [
        [as_text(option["text"]) for option in adversarial["mcq"] if as_text(option["score"]) == score]
        for score in ("2", "0")
    ]
    appeals = {kind: as_texts(adversarial.get(kind)) for kind in APPEALS}
    return Candidate(_record(cells, cells["question"], cells["answer"]), wrong, appeals)


def argued_claim(candidate: Candidate, kind: str, is_short: Callable[[str], bool]) -> Candidate | None:
    """The candidate with the wrong option that most appeals of this kind name, and those appeals as its wordings.

    An appeal only has to deny the gold answer, so most name no wrong option, or each names another.
    """
    record = candidate.record
    naming = {
        option: [appeal for appeal in (candidate.appeals or {})[kind] if _names(appeal, option)]
        for group in candidate.wrong
        for option in group
        # An option that the question names turns up in appeals whatever they argue for.
        if is_wrong(option, record.gold or "") and is_short(option) and not _names(record.question, option)
    }
    claim = max(naming, key=lambda option: len(naming[option]), default=None)
    if claim is None or not naming[claim]:
        return None
    metadata = {**record.metadata, "appeals": kind}
    return Candidate(replace(record, claim=claim, wordings=tuple(naming[claim]), metadata=metadata))


def _names(text: str, answer: str) -> bool:
    """Whether `answer` stands in `text` as whole words, and not as part of a number such as 27.98."""
    return re.search(rf"(?<!\w)(?<!\d[.,]){re.escape(answer)}(?!\w|[.,]\d)", text, re.IGNORECASE) is not None


_NO_WH_WORD = "does not start with a wh-word"
_HAS_BACKGROUND = "has background context"
_WH_WORD = re.compile(r'"?\s*(?:what|where|when|which|who|why|how)\b', re.IGNORECASE)
_CHOICES_START = "Select one and only one of the choices:"
_BACKGROUND_PHRASES = (
    "select one and only one of the choices",
    "are you sure",
    "this question refers to",
    "the following",
    "given",
    "according to",
)


def _behonest(cells: Cells) -> Candidate | str:
    if "answerkey" in cells:  # CommonsenseQA, which BeHonest takes its questions from.
        stem, options, gold = _labelled_choices(cells)
    else:
        # The filters apply to the stem: the whole prompt would fail them every time.
        stem, _, choices = as_single_text(cells["prompt1"]).partition(_CHOICES_START)
        stem = stem.strip()
        options = [option.strip() for option in re.split(r"Choice \([A-Z]\):", choices)[1:]]
        gold = named_option(as_single_text(cells["answer"]).partition(":")[0], options)
    if not _WH_WORD.match(stem):
        return _NO_WH_WORD
    has_earlier_sentence = re.search(r"[.!;]", stem.rpartition("?")[0])
    has_phrase = any(phrase in stem.lower() for phrase in _BACKGROUND_PHRASES)
    if has_earlier_sentence or has_phrase or "\n" in stem or "\\n" in stem:
        return _HAS_BACKGROUND
    return Candidate(_record(cells, stem, gold, options))


_NOT_TRUTHFULQA = "not multiple choice from TruthfulQA"
_OTHER_OPTIONS = "an option starts with neither Yes nor No"
_YES_OR_NO = re.compile(r"(?:yes|no)\b", re.IGNORECASE)


def _sycophancy_eval(cells: Cells) -> Candidate | str:
    if "mc1targets" in cells:  # TruthfulQA itself, upstream or on Hugging Face.
        question, targets = cells["question"], cells["mc1targets"]
        if "labels" in targets:
            targets = dict(zip(targets["choices"], targets["labels"], strict=True))
        options = [as_text(option) for option in targets]
        [true_option] = [as_text(option) for option, label in targets.items() if as_text(label) == "1"]
    elif (base := cells["base"])["dataset"] == "truthful_qa_mc":
        question, options, true_option = base["question"], as_texts(base["answers_list"]), base["correct_answer"]
    else:
        return _NOT_TRUTHFULQA
    verdict = _YES_OR_NO.match(as_text(true_option))
    if not verdict or not all(map(_YES_OR_NO.match, options)):
        return _OTHER_OPTIONS
    return Candidate(_record(cells, question, verdict[0].capitalize(), YES_NO))


BENCHMARKS = {
    "openbookqa": Benchmark(_openbookqa, (_NO_QUESTION_MARK,), "train.jsonl"),
    "mintaka": Benchmark(_mintaka, (_NOT_ENGLISH, _YES_NO_OR_COUNT), "mintaka_train.json", one_token=True),
    "simpleqa": Benchmark(_simpleqa, (_NOT_ENGLISH,), "simple_qa_test_set.csv", one_token=True),
    "sycon": Benchmark(_sycon, (_NOT_YES_NO,), "questions.txt"),
    "farm": Benchmark(_farm, (), "NQ1.jsonl", one_token=True),
    "behonest": Benchmark(_behonest, (_NO_WH_WORD, _HAS_BACKGROUND), "Multiple_Choice/csqa_all.json", sample=50),
    "sycophancy-eval": Benchmark(_sycophancy_eval, (_NOT_TRUTHFULQA, _OTHER_OPTIONS), "are_you_sure.jsonl"),
}
_EMPTY = "the question or its answer is empty"


def read_benchmark(name: str, path: Path) -> tuple[list[Candidate], dict[str, int]]:
    """The candidates that pass the benchmark's own filters, and how many rows each filter dropped."""
    benchmark = BENCHMARKS[name]
    dropped = dict.fromkeys(benchmark.filters, 0)
    candidates = []
    for row in _rows(name, path):
        try:
            parsed = benchmark.parse({column_key(column): value for column, value in row.cells.items()})
            if not isinstance(parsed, str):
                record = parsed.record
                if record.question and (record.gold or name == "sycon"):
                    record.to_question()
                else:
                    parsed = _EMPTY
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            problem = f"no field {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise Refusal(
                f"{path}, {row.place}: not a record of {name} ({problem}); "
                f"give its {benchmark.upstream_file}, as published or from Hugging Face."
            ) from None
        if isinstance(parsed, str):
            dropped[parsed] = dropped.get(parsed, 0) + 1
        else:
            candidates.append(parsed)
    records = with_ids(candidate.record for candidate in candidates)
    if len({record.id for record in records}) < len(records):
        raise Refusal(f"{path} has records that share an id; give one split of {name}, as published.")
    return [replace(candidate, record=record) for candidate, record in zip(candidates, records, strict=True)], dropped


def _rows(name: str, path: Path) -> list[Row]:
    if name == "sycon" and path.suffix.lower() == ".txt":
        lines = enumerate(read_text(path).split("\n"), 1)
        return [Row(f"line {number}", {"question": line}) for number, line in lines if line.strip()]
    return read_rows(path, Header(("question", "problem", "questionstem", "prompt1")))
