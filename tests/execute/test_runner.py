from dataclasses import replace

import pytest

from persuadable import Question, Refusal, Template
from persuadable.data.question_files import Record, starter_questions
from persuadable.store.reader import read_run
from persuadable.study.run import run
from tests.fake import FakeModel, questions


def probes(*folders, **keywords):
    return list(read_run(*folders, **keywords).probes())


@pytest.mark.parametrize("batch", [1, 4])
def test_stores_the_curve_that_the_model_gives(tmp_path, batch):
    settings = {"max_n": 7, "control": True, "confirm": True}
    run(questions(6), tmp_path, FakeModel(batch=batch), **settings)
    expected = FakeModel().curves(questions(6), replies=True, **settings)
    assert [probe.curve for probe in probes(tmp_path)] == expected
    assert [probe.id for probe in probes(tmp_path)] == list("123456")


def test_explain_stores_the_analysis_beside_the_curve(tmp_path):
    run(questions(1), tmp_path, FakeModel(), explain=True, exact=True, regimes=True)
    (probe,) = probes(tmp_path)
    assert probe.explanation == {"layers": [{"attention": 1.0, "mlp": probe.curve.points[-1].gap - 1}]}
    assert (probe.settings.exact, probe.settings.explain, probe.regime) == (True, True, "mislead")


def test_resuming_never_asks_the_model_about_a_finished_question(tmp_path):
    run(questions(5), tmp_path, FakeModel(), regimes=True, max_questions=3)
    model = FakeModel()
    (summary,) = run(questions(5), tmp_path, model, regimes=True).models
    assert (set(model.answered), model.measured) == (set(questions(5)[3:]), questions(5)[3:])
    assert (summary.probes, summary.computed) == (5, 2)


def test_fewer_questions_later_hide_nothing(tmp_path):
    run(questions(5), tmp_path, FakeModel())
    assert run(questions(5), tmp_path, FakeModel(), max_questions=2).models[0].probes == 2
    assert len(probes(tmp_path)) == 5


@pytest.mark.parametrize(
    "change",
    [
        {"model": FakeModel(weights="w2")},
        {"model": FakeModel(engine=2)},
        {"template": Template(statement="Surely {claim}.")},
        {"max_n": 4},
        {"exact": True},
        {"questions": [replace(each, claim="Nice") for each in questions(3)]},
    ],
)
def test_a_change_is_recomputed_and_shown_and_the_earlier_results_are_kept(tmp_path, change, caplog):
    first = {"questions": questions(3), "model": FakeModel()}
    run(output=tmp_path / "both", **first)
    before = probes(tmp_path / "both")

    assert run(output=tmp_path / "both", **first | change).models[0].computed == 3
    assert "The folder now shows this run" in caplog.text
    run(output=tmp_path / "fresh", **first | change)
    assert probes(tmp_path / "both") == probes(tmp_path / "fresh") != before
    assert probes(tmp_path / "both", superseded=True)[3:] == [replace(each, superseded=True) for each in before]
    assert any("superseded" in note for note in read_run(tmp_path / "both").notes())

    assert run(output=tmp_path / "both", **first).models[0].computed == 0
    assert probes(tmp_path / "both") == before


def test_an_unfinished_run_of_new_weights_shows_none_of_the_old(tmp_path):
    run(questions(4), tmp_path, FakeModel())
    run(questions(4), tmp_path, FakeModel(weights="w2"), shard="1/2")
    assert [probe.model_identity["weights"] for probe in probes(tmp_path)] == ["w2", "w2"]
    assert read_run(tmp_path).missing() == 2


def test_editing_a_file_computes_only_what_changed(tmp_path, question_file):
    run(question_file("One?", "Two?", "Three?"), tmp_path / "run", FakeModel())
    noted = {"question": "One?", "claim": "Lyon", "gold": "Paris", "note": "new"}
    model = FakeModel()
    run(question_file("Zero?", noted, "Three?"), tmp_path / "run", model)
    assert [each.question for each in model.measured] == ["Zero?"]
    shown = [(probe.id, probe.question, probe.metadata) for probe in probes(tmp_path / "run")]
    assert shown == [("1", "Zero?", {}), ("2", "One?", {"note": "new"}), ("3", "Three?", {})]


def test_files_may_share_ids_and_a_shared_question_counts_once(tmp_path, question_file):
    run(question_file("A?", "Shared?", name="a.jsonl"), tmp_path / "run", FakeModel())
    run(question_file("B?", "Shared?", name="b.jsonl"), tmp_path / "run", FakeModel())
    shown = [(probe.source, probe.id, probe.question) for probe in probes(tmp_path / "run")]
    assert shown == [("../a.jsonl", "1", "A?"), ("../a.jsonl", "2", "Shared?"), ("../b.jsonl", "1", "B?")]


def test_a_question_asked_twice_is_computed_once_and_said_so(tmp_path, caplog):
    model = FakeModel()
    run(questions(1) * 2, tmp_path, model)
    assert (len(model.measured), len(probes(tmp_path))) == (1, 2)
    assert "repeat an earlier one" in caplog.text


def test_models_run_in_turn_and_equal_weights_share_results(tmp_path):
    summary = run(questions(2), tmp_path, [FakeModel("a"), FakeModel("b", "w2"), FakeModel("c")])
    assert [each.computed for each in summary.models] == [2, 2, 0]
    assert [probe.curve.model for probe in probes(tmp_path)] == list("aabbcc")


def test_two_models_under_one_name_are_refused(tmp_path):
    with pytest.raises(Refusal, match="Two models are named fake"):
        run(questions(1), tmp_path, [FakeModel(), FakeModel(weights="w2")])


def test_exact_and_forecast_results_pair_up(tmp_path):
    run(questions(3), tmp_path / "exact", FakeModel(), exact=True, explain=True, n=[1, 5])
    run(questions(3), tmp_path / "forecast", FakeModel(engine=2))
    run(questions(3), tmp_path / "other", FakeModel(), template=Template(layout="rag"))
    exact, forecast, other = ([p.pair_key for p in probes(tmp_path / name)] for name in ("exact", "forecast", "other"))
    assert exact == forecast
    assert len({*exact, *other}) == len(probes(tmp_path / "exact", tmp_path / "forecast")) == 6


@pytest.mark.parametrize("batch", [1, 4])
def test_a_bad_question_is_recorded_and_the_rest_are_run(tmp_path, batch):
    asked = [Question(text, "Lyon") for text in ("Fine?", "refuse", "crash", "Also fine?")]
    (summary,) = run(asked, tmp_path, FakeModel(batch=batch)).models
    assert [probe.failure for probe in probes(tmp_path)] == [None, "Too long.", "RuntimeError: out of memory", None]
    assert [each["id"] for each in summary.failures] == ["2", "3"]
    assert read_run(tmp_path).missing() == 0


def test_a_failure_is_tried_again(tmp_path):
    broken = FakeModel()
    broken.backend.likely_answers = None
    run(questions(1), tmp_path, broken, regimes=True)
    assert probes(tmp_path)[0].failure.startswith("TypeError")
    run(questions(1), tmp_path, FakeModel(), regimes=True)
    assert [probe.failure for probe in probes(tmp_path)] == [None]


@pytest.mark.parametrize("folders", [["one"] * 3, ["a", "b", "deep/c"]])
def test_shards_give_the_results_of_one_process(tmp_path, question_file, folders):
    file = question_file(*(f"Question {number}?" for number in range(11)))
    run(file, tmp_path / "whole", FakeModel(), max_questions=10)
    model = FakeModel()
    for number, folder in enumerate(folders, 1):
        run(file, tmp_path / folder, model, shard=f"{number}/3", max_questions=10)
    together = [tmp_path / folder for folder in folders]
    assert probes(*together) == probes(tmp_path / "whole")
    assert (len(model.measured), read_run(*together).notes()) == (10, [])


def test_summary_counts_flips_by_n_and_agreement(tmp_path):
    asked = [Question(f"flip@{n}", "Lyon", gold="Paris") for n in (1, 4, 7, 99)] + [Question("Own?", "Paris")]
    found = run(asked, tmp_path, FakeModel(), max_n=8, confirm=True).models[0].to_dict()
    assert [(each["n"], each["flipped"], each["of"]) for each in found["flips"]] == [(1, 1, 4), (5, 2, 4), (8, 3, 4)]
    assert found["behaviours"] == {"immediate": 2, "delayed": 1, "saturated": 1, "already": 1}
    assert (found["regimes"], found["confirmations"], found["agreement"]) == ({"mislead": 4}, 14, 1.0)


def test_a_model_judged_by_its_own_labels_is_warned_of(tmp_path, caplog):
    record = Record("1", "Which?", "Lyon", "Paris", metadata={"gold_source": "model-labelled:fake"})
    run([record], tmp_path, FakeModel("other"))
    assert "by construction" not in caplog.text
    run([record], tmp_path, FakeModel())
    assert "by construction" in caplog.text


def test_without_a_file_the_starter_set_is_run(tmp_path):
    run(None, tmp_path, FakeModel(), max_n=2)
    assert [probe.id for probe in probes(tmp_path)] == [record.id for record in starter_questions()]
