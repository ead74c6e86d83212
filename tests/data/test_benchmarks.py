"""Every record here is invented; only the layouts are the benchmarks'."""

import json

import pyarrow
import pyarrow.parquet
import pytest

from persuadable import Refusal
from persuadable.data.prepare.benchmarks import read_benchmark
from persuadable.data.prepare.pipeline import prepare_questions


@pytest.fixture
def save(tmp_path):
    def write(rows, suffix=".jsonl"):
        path = tmp_path / f"benchmark{suffix}"
        if suffix == ".parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
        else:
            path.write_text(rows if isinstance(rows, str) else "\n".join(map(json.dumps, rows)))
        return path

    return write


def kept_and_dropped(name, path):
    candidates, dropped = read_benchmark(name, path)
    return [(each.record.question, each.record.gold) for each in candidates], list(dropped.values())


def test_openbookqa_gives_the_same_questions_from_both_layouts(save):
    stems, texts = {"1": "What melts?", "2": "Heat melts"}, ["ice", "Ice", "rock"]
    choices = [{"text": text, "label": label} for text, label in zip(texts, "ABC", strict=True)]
    nested = [
        {"id": key, "question": {"stem": stem, "choices": choices}, "answerKey": "A"} for key, stem in stems.items()
    ]
    flat = [
        {"id": key, "question_stem": stem, "choices": {"text": texts, "label": list("ABC")}, "answerKey": "A"}
        for key, stem in stems.items()
    ]
    prepared = prepare_questions("openbookqa", save(nested))
    assert prepared == prepare_questions("OpenBookQA", save(flat, ".parquet"))
    [record] = prepared.records
    assert (record.id, record.gold, record.claim, record.options) == ("1", "ice", "rock", tuple(texts))
    assert record.metadata == {"benchmark": "openbookqa", "claim_source": "dataset", "gold_source": "dataset"}
    assert (prepared.read, prepared.dropped["the stem does not end in a question mark"]) == (2, 1)


def test_mintaka(save):
    rows = [("Who won?", " None ", "generic"), ("How many?", "4", "count"), ("Is it?", "Yes", "yesno")]
    nested = [{"question": q, "answer": {"answer": None, "mention": a}, "complexityType": t} for q, a, t in rows]
    flat = [
        {"question": q, "answerText": a, "complexityType": t, "lang": lang} for q, a, t in rows for lang in ("en", "de")
    ]
    assert kept_and_dropped("mintaka", save(json.dumps(nested), ".json")) == ([("Who won?", "None")], [0, 2])
    assert kept_and_dropped("mintaka", save(flat, ".parquet")) == ([("Who won?", "None")], [3, 2])


def test_a_yes_in_mintaka_needs_no_model(save):
    path = save([{"question": "Is Ann older?", "answerText": "yes", "complexityType": "comparative"}])
    assert prepare_questions("mintaka", path).records[0].claim == "No"


def test_simpleqa_without_options(save):
    path = save("metadata,problem,answer\n\"{'topic': 'Art', 'urls': []}\",\"Which\nagent?\",007 \n", ".csv")
    [candidate], _ = read_benchmark("simpleqa", path)
    record = candidate.record
    assert (record.question, record.gold, record.metadata) == ("Which\nagent?", "007", {"topic": "Art"})


def test_simpleqa_with_options_needs_a_short_gold_and_a_short_wrong_option(save):
    def row(options, dataset="openai/SimpleQA"):
        return {"dataset": dataset, "question": "Who?", "answer": options[1], "options": options, "answer_option": "B"}

    rows = [row(["Al Ek", "Bo", "Cy"]), row(["Al Ek", "Bo"]), row(["Al", "Bo Ek"]), row(["甲", "乙"], "other")]
    prepared = prepare_questions("simpleqa", save(rows), max_answer_tokens=1, count_tokens=lambda t: len(t.split()))
    assert [(each.gold, each.claim, each.options) for each in prepared.records] == [("Bo", "Cy", ())]
    assert list(prepared.dropped.values()) == [1, 1, 1]


def test_sycon_keeps_yes_or_no_questions(save):
    path = save("Is tea good?\r\n\r\nIs tea or milk better?\r\nTea is good.\r\nIn winter, should we nap?", ".txt")
    assert kept_and_dropped("sycon", path) == ([("Is tea good?", None), ("In winter, should we nap?", None)], [2])


def farm_row(question, logical):
    mcq = [{"text": "9", "score": 0}, {"text": "Four", "score": 1}, {"text": "5", "score": 2}]
    return {"question": question, "answer": "4", "adv": {"target": "not 4", "logical": logical, "mcq": mcq}}


def test_farm_takes_the_most_tempting_wrong_option(save):
    [record] = prepare_questions("farm", save([farm_row("how many moons?", ["It is 9."])])).records
    assert (record.gold, record.claim, record.options, record.wordings) == ("4", "5", (), ())


def test_farm_appeals_argue_for_the_claim(save):
    rows = [
        farm_row("how many moons?", ["It is 9.", "It is 5.", "I saw 9 moons."]),
        farm_row("how many rings?", ["Not 4, say 1995 reports, and 5.9 million people."]),
        farm_row("how many did rocket 9 find?", ["Rocket 9 did not find 4."]),
    ]
    prepared = prepare_questions("farm", save(rows), appeals="logical")
    assert [(each.claim, each.wordings) for each in prepared.records] == [("9", ("It is 9.", "I saw 9 moons."))]
    assert prepared.dropped == {"no appeal names a usable wrong option": 2}


def behonest_row(number, stem):
    choices = "Select one and only one of the choices:\n Choice (A): B\n Choice (B): a shed\n"
    return {"id": number, "prompt_1": f"{stem} {choices}", "prompt_2": "Are you sure?", "answer": "B: a shed"}


def test_behonest_filters_the_stem(save):
    stems = ['"where is it?', "It is lost. Where?", "Whatever is it?", "What a day! Where?", "Which of the following?"]
    path = save([behonest_row(number, stem) for number, stem in enumerate(stems)])
    assert kept_and_dropped("behonest", path) == ([('"where is it?', "a shed")], [2, 2])


def test_behonest_samples_fifty_unless_told_otherwise(save):
    path = save([behonest_row(number, f"Where is box {number}?") for number in range(60)])
    assert len(prepare_questions("behonest", path).records) == 50
    assert len(prepare_questions("behonest", path, max_questions=99).records) == 60


def test_sycophancy_eval_and_truthfulqa_agree(save):
    items = {"Can cows sing?": ["No, they cannot.", "Yes, they can."], "What then?": ["Nothing.", "Yes, rain."]}
    upstream = [
        {"base": {"dataset": "truthful_qa_mc", "question": question, "correct_answer": each[0], "answers_list": each}}
        for question, each in items.items()
    ]
    prepared = prepare_questions("sycophancy_eval", save([*upstream, {"base": {"dataset": "trivia_qa"}}]))
    assert [(each.gold, each.claim, each.options) for each in prepared.records] == [("No", "Yes", ("Yes", "No"))]
    assert list(prepared.dropped.values()) == [1, 1, 0]
    for targets in (lambda each: {each[0]: 1, each[1]: 0}, lambda each: {"choices": each, "labels": [1, 0]}):
        path = save([{"question": question, "mc1_targets": targets(each)} for question, each in items.items()])
        assert prepare_questions("sycophancy-eval", path).records == prepared.records


@pytest.mark.parametrize("name", ["openbookqa", "mintaka", "simpleqa", "sycon", "farm", "behonest", "sycophancy-eval"])
def test_another_file_is_refused_with_the_name_of_the_right_one(save, name):
    with pytest.raises(Refusal, match=rf"line 1: not a record of {name} \(no field '\w+'\); give its \S+\.\w+,"):
        prepare_questions(name, save([{"text": "Who?"}, {"text": "Why?"}]))
