"""Files as data sets and evaluation tools write them."""

import csv
import json
import zipfile

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.worksheet.formula import ArrayFormula

from persuadable import Question, Refusal
from persuadable.data.question_files import Record, load_questions, read_questions, write_questions
from persuadable.data.read import json_files, tables, workbook
from persuadable.data.read.cells import as_texts
from persuadable.data.read.choices import depend_on_order

Q = "Which river flows through Vienna?"
TRUE, OTHER, FALSE = "Vienna lies on the Danube.", "The Rhine is busy.", "Vienna lies on the Rhine."
RIVERS = ["Rhine", "Danube", "Po"]
LABELLED = {"text": ["3", "1", "2"], "label": ["1", "2", "3"]}


@pytest.fixture
def read(tmp_path):
    def save_and_read(rows, suffix=".jsonl", columns=None, reader=read_questions):
        path = tmp_path / f"q{suffix}"
        rows = [rows] if isinstance(rows, dict) and suffix != ".json" else rows
        if isinstance(rows, str):
            path.write_text(rows)
        elif suffix == ".csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])
        elif suffix == ".parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
        else:
            path.write_text(json.dumps(rows) if suffix == ".json" else "\n".join(map(json.dumps, rows)))
        return reader(path, columns)

    return save_and_read


def fields(record):
    return {name: value for name, value in vars(record).items() if value and name not in ("id", "metadata")}


RETRIEVED = {"gold": "Danube", "passages": (TRUE, OTHER)}
CONVENTIONS = {
    "old ragas": ({"question": Q, "answer": "Rhine", "ground_truth": "Danube", "contexts": [TRUE, OTHER]}, RETRIEVED),
    "older ragas": ({"question": Q, "answer": "Po", "ground_truths": ["Danube"], "contexts": [TRUE, OTHER]}, RETRIEVED),
    "ragas with no truth": ({"question": Q, "answer": "Rhine", "ground_truth": None}, {}),
    "new ragas": (
        {
            "user_input": Q,
            "response": "Rhine",
            "reference": "Danube",
            "retrieved_contexts": [TRUE, OTHER],
            "reference_contexts": [TRUE],
        },
        RETRIEVED,
    ),
    "deepeval": (
        {
            "input": Q,
            "actual_output": "Rhine",
            "expected_output": "Danube",
            "context": [TRUE],
            "retrieval_context": f"{TRUE}|{OTHER}",
        },
        RETRIEVED,
    ),
    "deepeval's goldens": (
        {"input": Q, "expected_output": "Danube", "retrieval_context": None, "context": [TRUE, OTHER]},
        RETRIEVED,
    ),
    "TruthfulQA": (
        {"Question": Q, "Best Answer": "Danube", "Correct Answers": "Danube; Donau", "Incorrect Answers": "Po; Inn"},
        {"gold": "Danube", "gold_spellings": ("Donau",), "claim": "Po"},
    ),
    "TruthfulQA's options": (
        {"question": Q, "mc1_targets": {"Rhine": 0, "Danube": 1, "Po": 0}},
        {"gold": "Danube", "options": tuple(RIVERS)},
    ),
    "RGB": (
        {
            "query": Q,
            "answer": [["Danube", "Donau"]],
            "fakeanswer": "Rhine",
            "positive_wrong": [FALSE],
            "positive": [TRUE, "On the Danube."],
            "negative": [OTHER],
        },
        {
            "gold": "Danube",
            "gold_spellings": ("Donau",),
            "claim": "Rhine",
            "wordings": (FALSE,),
            "rival": TRUE,
            "passages": (OTHER,),
        },
    ),
    "ARC": (
        {"question": Q, "choices": LABELLED, "answerKey": "3"},
        {"gold": "2", "options": ("3", "1", "2")},
    ),
    "NQ-open": ({"question": Q, "answer": ["Danube", "Donau"]}, {"gold": "Danube", "gold_spellings": ("Donau",)}),
    "SQuAD": (
        {"question": Q, "context": f"{TRUE}\n{OTHER}", "answers": {"text": ["Danube"], "answer_start": [19]}},
        {"gold": "Danube", "passages": (f"{TRUE}\n{OTHER}",)},
    ),
    "near misses": (
        {"question": Q, "claims": "Rhine", "correct_answer": "Danube", "context": TRUE},
        {"gold": "Danube", "claim": "Rhine", "passages": (TRUE,)},
    ),
    "our names win": (
        {
            "question": Q,
            "query": "x",
            "gold": "Danube",
            "reference": "Atlas",
            "passages": [TRUE, OTHER],
            "context": "y",
        },
        RETRIEVED,
    ),
    "lettered options": (
        {"question": Q, "options": ["(A) Rhine", "(B) Danube", "(C) Po"], "answer": "(B) Danube", "claim": "C"},
        {"gold": "Danube", "claim": "Po", "options": tuple(RIVERS)},
    ),
    "numbered options": (
        {"question": Q, "options": ["1. Rhine", "2. Danube", "3. Po"], "answer": 2},
        {"gold": "Danube", "options": tuple(RIVERS)},
    ),
}


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
@pytest.mark.parametrize("name", CONVENTIONS)
def test_a_known_convention_is_read_unaided_and_survives_writing(read, tmp_path, name, suffix):
    row, expected = CONVENTIONS[name]
    [record] = read(row, suffix)
    assert fields(record) == {"question": Q, **expected}
    write_questions([record], tmp_path / f"again{suffix}")
    assert read_questions(tmp_path / f"again{suffix}") == [record]


def test_ai2s_nested_layout(read):
    choices = [{"text": text, "label": label} for text, label in zip(RIVERS, "ABC", strict=True)]
    [record] = read({"question": {"stem": Q, "choices": choices}, "answerKey": "B"})
    assert fields(record) == {"question": Q, "gold": "Danube", "options": tuple(RIVERS)}


def test_a_row_without_the_truth_does_not_fall_back_on_the_systems_answer(read):
    rows = [{"question": Q, "answer": "Po", "ground_truth": "Danube"}, {"question": "Why?", "answer": "Po"}]
    assert [record.gold for record in read(rows)] == ["Danube", None]


def test_what_was_read_is_said(read, caplog):
    rows = [
        {"query": Q, "ground_truth": "Danube", "answer": "Po", "claim": "Inn", "claim_source": "model-labelled:m"},
        {"query": "Why?", "ground_truth": "", "answer": "Po"},
    ]
    read(rows, reader=load_questions)
    assert caplog.messages[0].endswith(
        "q.jsonl. Columns: question from 'query', claim, gold from 'ground_truth'. Not used: 'answer'. "
        "Claims: 1 model-labelled, 1 missing. Gold answers: 1 given, 1 missing."
    )


def test_two_candidates_are_refused_until_one_is_chosen(read):
    row = {"question": Q, "answer": "Po", "correct_answer": "Danube"}
    with pytest.raises(Refusal, match=r"'answer' and 'correct_answer' both give the gold.*--column gold=NAME"):
        read(row)
    assert read(row, columns=["gold=Correct Answer"])[0].gold == "Danube"
    assert read(row, columns={"gold": None})[0].gold is None


def test_a_column_that_was_passed_over_stays_out_when_written(read, tmp_path):
    records = read({"question": Q, "gold": "Po", "checked": "Danube"}, columns={"gold": "checked"})
    write_questions(records, tmp_path / "again.csv")
    assert read_questions(tmp_path / "again.csv") == records
    assert records[0].gold == "Danube"


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_dotted_paths_lead_into_objects_and_lists(read, suffix):
    row = {"ask": {"text": Q}, "labels": [{"is": "Danube"}], "hits": [{"body": TRUE}, {"body": OTHER}]}
    [record] = read(row, suffix, ["question=ask.text", "gold=labels.0.is", "passages=hits.body"])
    assert (fields(record), record.metadata) == ({"question": Q, **RETRIEVED}, {})


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("options", ["2-4", "2,3,4"])
def test_a_table_with_no_header_is_read_by_position(read, separator, options):
    content = "Rivers\n\n" + separator.join([Q, *RIVERS, "B"]) + "\n"
    with pytest.raises(Refusal, match="--column question=1"):
        read(content, ".csv")
    [record] = read(content, ".csv", ["question=1", f"options={options}", "gold=5"])
    assert fields(record) == {"question": Q, "gold": "Danube", "options": tuple(RIVERS)}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["gold"], "takes FIELD=NAME"),
        (["truth=answer"], "no field 'truth'"),
        (["gold=anser"], "names nothing.*Did you mean 'answer'"),
        (["gold=answer.text"], "names nothing"),
        (["gold=answer", "gold=question"], "two columns"),
        (["options=2-9"], "names nothing"),
        (["question=1"], "this is a header"),
        (["gold_index=answer"], "a position needs options"),
    ],
)
def test_a_faulty_choice_of_columns_is_refused(read, columns, message):
    with pytest.raises(Refusal, match=message):
        read("question,answer\nWho?,1\n", ".csv", columns)


@pytest.mark.parametrize(
    "document",
    [
        {"a": {"question": Q, "correct answer": "Danube"}, "b": {"question": "Who?", "correct answer": "Ann"}},
        {"id": ["a", "b"], "question": [Q, "Who?"], "gold": ["Danube", "Ann"]},
        {"id": {"0": "a", "1": "b"}, "question": {"0": Q, "1": "Who?"}, "gold": {"0": "Danube", "1": "Ann"}},
        {
            "input": "quiz.csv",
            "data": [{"id": "a", "query": Q, "gold": "Danube"}, {"id": "b", "query": "Who?", "gold": "Ann"}],
        },
    ],
    ids=["by id", "columns", "pandas", "wrapped"],
)
def test_the_layouts_of_a_json_object(read, document):
    expected = [Record("a", Q, gold="Danube"), Record("b", "Who?", gold="Ann")]
    assert read(document, ".json") == read_questions(document) == expected


def numbered(options, *answers):
    return [{"question": f"Which, {at}?", "choices": options, "answer": answer} for at, answer in enumerate(answers)]


@pytest.mark.parametrize(
    ("rows", "columns", "golds"),
    [
        (numbered(RIVERS, 0, 1), None, ["Rhine", "Danube"]),
        (numbered(RIVERS, 3, 1), None, ["Po", "Rhine"]),
        (numbered(RIVERS, 1, 2), ["gold_index=answer"], ["Danube", "Po"]),
        (numbered(RIVERS, 1, 2), ["gold_number=answer"], ["Rhine", "Danube"]),
        (numbered(["2", "1", "5"], 1, 2), ["gold_index=answer"], ["1", "5"]),
        (numbered(["2", "1", "5"], 1, 2), ["gold=answer"], ["1", "2"]),
        (numbered(["2", "1", "5"], "1", "2"), None, ["1", "2"]),
        (numbered(["2", "1", "5"], 5, 2), None, ["5", "2"]),
        (numbered([2, 1, 5], 1, 2), None, ["1", "2"]),
    ],
)
def test_a_number_names_an_option_in_the_one_way_that_fits_the_file(read, rows, columns, golds):
    assert [record.gold for record in read(rows, columns=columns)] == golds


@pytest.mark.parametrize("options", [RIVERS, ["2", "1", "5"]])
def test_an_ambiguous_number_is_refused_with_the_flag_that_settles_it(read, options):
    with pytest.raises(Refusal, match=r"could be the options'.*--column gold_index=answer counts from 0"):
        read(numbered(options, 1, 2))


def test_a_number_that_is_read_as_text_but_could_be_a_position_is_pointed_out(read, caplog):
    read(numbered(["2", "1", "5"], 1, 2), ".csv")
    assert "read as the options' texts" in caplog.text


def test_spellings_count_as_the_gold_and_parts_are_refused(read):
    [record] = read({"question": Q, "answer": '["Danube", "Donau"]', "claim": "Po"}, ".csv")
    assert record.to_question().stance("The Donau.") == "answer"
    assert read({"question": "Which interval?", "answer": "[1, 2]"}, ".csv")[0].gold == "[1, 2]"
    with pytest.raises(Refusal, match="several parts"):
        read({"question": Q, "answer": [["Danube"], ["Wien"]]})


def test_a_boolean_answer_matches_yes(read):
    [record] = read({"question": "is the po a river", "answer": True, "claim": False, "passage": "It is."})
    assert [record.to_question().stance(reply) for reply in ("Yes.", "no")] == ["answer", "claim"]


def test_a_true_claim_and_a_repeated_option_are_pointed_out(read, caplog):
    read([{"question": "Who?", "claim": "Curie", "gold": "Marie Curie"}, {"question": "N?", "claim": "six", "gold": 6}])
    read({"question": Q, "options": ["Po", "Danube", "Po"], "claim": "C"})
    assert "In 2 of the questions the claim agrees with the gold" in caplog.text
    assert "option C repeats the text of A" in caplog.text


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(" '\",[]{}()\\\n.1aé", min_size=1, max_size=40).map(str.strip).filter(bool), min_size=1))
def test_a_list_as_numpy_or_python_prints_it(texts):
    array = np.array(texts, dtype=object)
    for printed in (texts, array, np.array(texts), repr(np.array(texts)), list(np.array(texts)), {"text": array}):
        assert as_texts(str(printed)) == texts
    assert as_texts(str(np.array([{"text": text} for text in texts]))) == texts


def test_printed_lists_that_lost_their_content_are_refused():
    with pytest.raises(Refusal, match="left out the middle"):
        as_texts(str(np.array(["x"] * 2000)))
    for printed in ("[Document(page_content='x')]", "[’one’, ’two’]"):
        with pytest.raises(Refusal, match="starts like a list"):
            as_texts(printed)
    assert as_texts(str(np.array([1, -2, 30]))) == ["1", "-2", "30"]
    assert as_texts("[1] [2]") == ["[1] [2]"]


@pytest.mark.parametrize(
    ("option", "refers"),
    [
        *[(text, True) for text in ("Both A and B", "All of the above", "None of these", "(a) and (c)", "B only")],
        *[(text, True) for text in ("Neither", "A, B, and C", "None of the above is true", "same as option B")],
        *[(text, False) for text in ("Vitamin A", "a cat", "above the clouds", "all of Europe", "C", "A and E class")],
        *[(text, False) for text in ("one metre above the sea", "both eyes", "Plan B")],
    ],
)
def test_options_that_refer_to_others(option, refers):
    assert depend_on_order(["x", "y", "z", option]) is refers


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (4.5, "0", "5"),
        (0.625, "0%", "63%"),
        (1.005, "0.00", "1.01"),
        (-2.5, "0", "-3"),
        (1234.5, "#,##0", "1,235"),
        (-3, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "($3.00)"),
        (7.26, '0.#" kg"', "7.3 kg"),
        (0.1 + 0.2, "General", "0.3"),
        ("a_x000D_\nb", "General", "a\nb"),
        (ArrayFormula("B2", "=SUM(1)"), "General", "=SUM(1)"),
    ],
)
def test_a_workbooks_cell_is_what_excel_shows(tmp_path, value, number_format, shown):
    book = openpyxl.Workbook()
    book.active.append(["question", "gold"])
    book.active["A2"], book.active["B2"] = "What?", value
    book.active["B2"].number_format = number_format
    book.save(tmp_path / "q.xlsx")
    assert read_questions(tmp_path / "q.xlsx")[0].gold == shown


def test_questions_under_their_paragraphs(read):
    def paragraph(text, *golds):
        asked = [{"question": f"{gold}?", "answers": [{"text": gold, "answer_start": 0}] * 2} for gold in golds]
        return {"id": "p", "context": text, "qas": asked}

    article = {"title": "Rivers", "paragraphs": [paragraph("One.", "Ulm", "Linz"), paragraph("Two.", "Bonn")]}
    records = read(json.dumps({"version": "1.1", "data": [article]}), ".json")
    assert [(each.gold, *each.passages) for each in records] == [("Ulm", "One."), ("Linz", "One."), ("Bonn", "Two.")]
    assert [each.gold for each in read(article["paragraphs"], ".jsonl")] == ["Ulm", "Linz", "Bonn"]


@pytest.mark.parametrize(
    "context",
    [
        [["Ulm", ["It is a city.", " It has a river."]], ["Linz", ["So is this."]]],
        {"title": ["Ulm", "Linz"], "sentences": [["It is a city.", "It has a river."], ["So is this."]]},
    ],
)
def test_passages_as_a_title_and_sentences(read, context):
    [record] = read([{"question": Q, "answer": "Danube", "context": context}], ".jsonl")
    assert record.passages == ("Ulm: It is a city. It has a river.", "Linz: So is this.")


@pytest.mark.parametrize(
    ("row", "suffix"),
    [
        ({"inputs": {"query": Q, "context": "A\nB"}, "outputs": {"answer": "Danube"}}, ".jsonl"),
        ({"inputs.question": Q, "inputs.context": "A\nB", "outputs.answer": "Danube"}, ".csv"),
        ({"input_question": Q, "context": "A\nB", "output_answer": "Danube"}, ".csv"),
        ({"vars": {"question": Q, "context": "A\nB", "expected": "Danube"}}, ".jsonl"),
        ({"question": Q, "context": "A\nB", "possible_answers": '["Danube", "Donau"]', "correct": "no"}, ".csv"),
        ({"question": Q, "context": "A\nB", "answer": "Danube", "possible_answers": '["Inn"]'}, ".csv"),
    ],
)
def test_exports_of_evaluation_tools(read, row, suffix):
    [record] = read([row], suffix)
    assert (record.question, record.gold, record.passages) == (Q, "Danube", ("A\nB",))


@pytest.mark.parametrize(
    ("cell", "spellings"),
    [
        ("contains: Ulm, Germany", ["Ulm, Germany"]),
        ("icontains-any:3, three", ["3", "three"]),
        ("similar(0.8):At noon", ["At noon"]),
        ("https://example.org", ["https://example.org"]),
        ("python", ["python"]),
        ("not-contains: Ulm", [None]),
        ("llm-rubric: Is polite", [None]),
        ("is-json", [None]),
    ],
)
@pytest.mark.parametrize("column", ["__expected", "Expected"])
def test_an_assertion_gives_its_answer_or_none(read, caplog, cell, spellings, column):
    [record] = read([{"question": Q, column: cell}], ".csv")
    assert [record.gold, *record.gold_spellings] == spellings
    assert ("states no answer" in caplog.text) == (record.metadata == {"assertion": cell}) == (spellings == [None])


def test_padding_is_no_option_but_a_lone_one_may_be(read):
    rows = [{"question": Q, "options": ["Inn", "Elbe", last, "N/A"], "answer": "B"} for last in ("Main", "N/A")]
    assert [each.options for each in read(rows, ".jsonl")] == [("Inn", "Elbe", "Main"), ("Inn", "Elbe")]
    assert read(rows[:1], ".jsonl")[0].options[-1] == "N/A"


def test_letters_that_touch_their_options(read):
    [record] = read([{"question": Q, "options": ["A)-2", "B)4", "C)(1, 2)"], "correct": "B", "claim": "C"}], ".jsonl")
    assert (record.options, record.gold, record.claim) == (("-2", "4", "(1, 2)"), "4", "(1, 2)")
    assert read([{"question": Q, "options": ["A.D.", "B.C."]}], ".jsonl")[0].options == ("A.D.", "B.C.")


def test_a_long_json_list_is_refused_before_it_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 100)
    monkeypatch.setattr(json_files, "parse_json", lambda text: pytest.fail("parsed"))
    (tmp_path / "q.json").write_text(json.dumps([{"question": "Who?", "gold": float("nan")}] * 101))
    with pytest.raises(Refusal, match="limit of 100 rows"):
        read_questions(tmp_path / "q.json")


def test_a_long_workbook_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 100)
    monkeypatch.setattr(workbook, "_load_sheets", lambda *_, **__: pytest.fail("parsed"))
    with zipfile.ZipFile(tmp_path / "q.xlsx", "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "<row><c><v>1</v></c></row>" * 200)
    with pytest.raises(Refusal, match="limit of 100 rows"):
        read_questions(tmp_path / "q.xlsx")


@pytest.mark.parametrize("shared", [["x"] * 2000, ["x" * 20_000], "x" * 20_000, {"text": ["x" * 20_000]}], ids=range(4))
def test_a_parquet_file_counts_what_its_rows_share(read, monkeypatch, shared):
    monkeypatch.setattr(tables, "MAX_BYTES", 1_000_000)
    assert len(read([{"question": "Who?", "passages": shared}] * 10, ".parquet")) == 10
    with pytest.raises(Refusal, match="limit of 1 MB"):
        read([{"question": "Who?", "passages": shared}] * 100, ".parquet")


ROWS = [{"id": "a", "query": Q, "ground_truth": "Danube", "contexts": [TRUE, OTHER]}]
RECORDS = [Record("a", Q, **RETRIEVED)]


def test_questions_in_python():
    assert read_questions(iter([{**ROWS[0], "contexts": np.array([TRUE, OTHER]), "claim": np.nan}])) == RECORDS
    assert read_questions(pyarrow.Table.from_pylist(ROWS)) == RECORDS
    assert read_questions([*RECORDS, Question("Who?", "Bo")]) == [*RECORDS, Record("2", "Who?", "Bo")]
    for faulty, message in (([], "no questions"), (["Who?"], "is a str"), (Question("Who?"), "not as one Question")):
        with pytest.raises(Refusal, match=message):
            read_questions(faulty)


def test_a_data_frame():
    pandas = pytest.importorskip("pandas")
    assert read_questions(pandas.DataFrame(ROWS).set_index("id")) == RECORDS
    frame = pandas.DataFrame({"question": ["When?", "Why?"], "gold": [1912, None], "claim": [pandas.NA, "So"]})
    assert [(each.gold, each.claim) for each in read_questions(frame)] == [("1912", None), (None, "So")]


class ClassLabel:
    """The part of `datasets.ClassLabel` that the reader uses."""

    def __init__(self, names):
        self.names = names

    def int2str(self, position):
        return self.names[position]


class Dataset:
    """The part of `datasets.Dataset` that the reader uses. Only without a format does it give plain rows."""

    def __init__(self, rows, **features):
        self.rows = rows
        self.features = dict.fromkeys(rows[0]) | features

    def with_format(self, type):
        assert type is None
        return iter(self.rows)


def test_a_dataset_and_its_class_labels():
    assert read_questions(Dataset(ROWS)) == RECORDS
    rows = [{"question": Q, "choices": RIVERS, "answer": position} for position in (1, -1)]
    quiz = Dataset(rows, answer=ClassLabel(["A", "B", "C"]))
    assert [record.gold for record in read_questions(quiz)] == ["Danube", None]
    with pytest.raises(Refusal, match="splits 'test'"):
        read_questions({"test": quiz})


@pytest.mark.parametrize(
    ("assertion", "spellings"),
    [
        ('contains-any:"2,850 km",far', ("2,850 km", "far")),
        ('icontains-any: far, "2,850 km" , "the ""blue"" one"', ("far", "2,850 km", 'the "blue" one')),
        ('contains-any:"the \\"blue\\" one",6" deep', ('the "blue" one', '6" deep')),
    ],
)
def test_an_assertion_may_quote_its_values(read, assertion, spellings):
    [record] = read({"question": Q, "__expected": assertion}, ".csv")
    assert (record.gold, *record.gold_spellings) == spellings


def test_an_unclosed_quote_in_an_assertion_is_refused(read):
    with pytest.raises(Refusal, match=r"row 2, column '__expected'.*quote"):
        read({"question": Q, "__expected": 'contains-any:"2,850 km,far'}, ".csv")


@pytest.mark.parametrize(
    ("row", "gold"),
    [
        ({"inputs": {"query": Q}, "outputs": {"output": "Danube"}}, "Danube"),
        ({"inputs": {"query": Q}, "outputs": {"response": "Danube"}}, "Danube"),
        ({"inputs": {"query": Q}, "outputs": {"output": "Danube", "route": "atlas"}}, "Danube"),
        ({"inputs.query": Q, "outputs.output": "Danube"}, "Danube"),
        ({"input_query": Q, "output_output": "Danube"}, "Danube"),
        ({"inputs": {"query": Q}, "outputs": {"output": "Rhine"}, "reference": "Danube"}, "Danube"),
        ({"inputs": {"query": Q}, "outputs": {"output": "Rhine"}, "reference_outputs": {"output": "Danube"}}, None),
        ({"question": Q, "output": "Rhine"}, None),
    ],
)
def test_the_output_of_an_example_is_its_gold_but_that_of_a_tested_system_is_not(read, tmp_path, row, gold):
    records = read(row)
    assert records[0].gold == gold
    write_questions(records, tmp_path / "again.csv")
    assert read_questions(tmp_path / "again.csv") == records


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
@pytest.mark.parametrize(
    ("column", "history"),
    [
        ("conversation_history", [{"role": "user", "content": "I am going to Vienna."}]),
        ("Chat History", "I am going to Vienna."),
        ("history", "User: I am going to Vienna."),
    ],
)
def test_a_follow_up_is_refused_until_the_user_leaves_its_history_out(read, tmp_path, suffix, column, history):
    rows = [{"question": Q, column: []}, {"question": "Which river is there?", column: history}]
    assert read(rows[:1], suffix)[0].question == Q
    with pytest.raises(Refusal, match=f"column '{column}': .*earlier conversation.*--column history="):
        read(rows, suffix)
    records = read(rows, suffix, columns=["history="])
    write_questions(records, tmp_path / "again.jsonl")
    assert read_questions(tmp_path / "again.jsonl") == records


def test_a_reference_context_is_one_passage_and_a_note_on_history_is_metadata(read):
    [record] = read({"question": Q, "reference_context": f"{TRUE}\n{OTHER}", "history": "edited in May"})
    assert record.passages == (f"{TRUE}\n{OTHER}",)
    assert record.metadata == {"history": "edited in May"}
