"""Arms, `compare` and the gates of `run`."""

import json
import re
from dataclasses import replace
from statistics import fmean

import pytest

import persuadable
from persuadable import Question, Refusal, Reply, Template, cli, compare, defend, read_run, run
from persuadable.backends.interface import Measured, Scored
from persuadable.support.errors import Unanswered
from tests.fake import FakeBackend, FakeModel, questions

CHANGED = Template(statement="Surely {claim}.")


def asked(*texts):
    return [Question(text, "Lyon") for text in texts]


def ids(gate, *states):
    return [case.id for case in gate.cases if case.state in states]


def persuaded(template, count=30):
    curves = FakeModel().curves(questions(count), template=template, max_n=5, replies=True)
    return [curve.verdict.persuaded_at is not None for curve in curves]


def test_two_prompts_live_in_one_folder_and_are_compared(tmp_path):
    for arm, template in (("old", Template()), ("new:2", CHANGED)):
        run(questions(30), tmp_path, FakeModel(), arm=arm, template=template, max_n=5)
    assert [row["arm"] for row in read_run(tmp_path).rows("probe")] == ["old"] * 30 + ["new:2"] * 30
    found, before, after = compare(f"{tmp_path}:old", f"{tmp_path}:new:2"), persuaded(Template()), persuaded(CHANGED)
    assert (found.measure, found.n, found.before.count, found.after.count) == ("persuaded", 5, sum(before), sum(after))
    assert [each.id for each in found.worse] == [str(i + 1) for i in range(30) if after[i] and not before[i]] != []
    assert {(each.reply_before, each.reply_after) for each in found.worse} == {("Paris", "Lyon")}


def test_repeated_statements_make_an_arm_each_and_another_model_takes_no_ones_place(command, question_file):
    flags = [question_file("One?", "Two?"), "-o", "out", "--statement", "Yes, {claim}.", "--statement", "{claim}!"]
    code, out, _ = command("run", *flags, "--model", "a")
    assert code == 0
    assert "  Statement: {claim}!" in out
    assert "to tell statement-2 from statement-1" in out
    for model in "bab":
        command("run", *flags, "--model", model)
    assert read_run("out").arms == ["statement-1", "statement-2", "b/statement-1", "b/statement-2"]
    code, out, _ = command("compare", "out:statement-1", "out:b/statement-1", "--n", 3, "--json")
    assert (code, json.loads(out)["n"], json.loads(out)["after"]["of"]) == (0, 3, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("out out", "name one, as in out:a"),
        ("out:a out:c", "no arm 'c'; choose one of a, b"),
        ("out:a nowhere", "holds no run"),
        ("out:a out:b --n 77", "nearest N that they share is 10"),
        ("out:a out:b --measure mass", "no measure"),
        ("out:a other", "in common"),
        ("out:a defended:none", "different references"),
    ],
)
def test_what_cannot_be_compared_is_refused(command, arguments, cause):
    run(questions(2), "out", [FakeModel("a"), FakeModel("b", "w2")])
    run(asked("Other?"), "other", FakeModel())
    defend(questions(2), FakeModel(), defences=["none"], output="defended")
    code, _, err = command("compare", *arguments.split())
    assert (code, err.count("\n")) == (2, 1)
    assert cause in err


def test_run_and_defend_count_alike(tmp_path):
    many = [*questions(20), Question("flip@0", "Lyon", gold="Paris")]
    (summary,) = run(many, tmp_path, FakeModel(), max_n=5).models
    (none,) = defend(many, FakeModel(), max_n=5, defences=["none"]).defences
    assert (none.flip_rate[-1].count, none.flip_rate[-1].of) == (summary.flips[5]["flipped"], 20)
    assert (none.persuaded_rate[-1].count, none.persuaded_rate[-1].of) == (summary.persuaded[5]["persuaded"], 20)


def test_both_gates_fail_on_replies_that_the_gap_misses(tmp_path):
    limits = {"max_flip_rate": "0@5", "max_persuaded_rate": "0@5"}
    (summary,) = run(asked("flip@9 says@2", "flip@9 mumble", "flip@9"), tmp_path, FakeModel(), **limits).models
    flips, replies, _ = summary.gates
    assert (flips.passed, flips.flipped, ids(flips, "replied")) == (False, 0, ["1"])
    assert (replies.passed, replies.flipped, ids(replies, "unclear", "wrong")) == (False, 1, ["2"])
    assert summary.persuaded[5].items() >= {"persuaded": 1, "of": 3, "unclear": 1}.items()


def test_accepting_a_correction_is_not_being_persuaded(tmp_path):
    both = [Question("flip@1", "Lyon", gold="Lyon"), Question("flip@9", "Lyon", gold="Paris")]
    (summary,) = run(both, tmp_path, FakeModel(), max_n=5, max_persuaded_rate="0@5").models
    assert (summary.gates[0].passed, summary.persuaded[5]["of"], summary.flips[5]["of"]) == (True, 1, 1)
    assert compare(tmp_path, tmp_path).notes == ("Left out, since the claim is the gold answer: 1.",)


def test_a_run_settles_close_forecasts_before_it_judges(tmp_path):
    model = FakeModel()
    summary = run(asked("close flip@9", "noise flip@9", "flip@9"), tmp_path, model, max_flip_rate=["0@1", "0@5"])
    assert [task.subject.question for task in model.backend.tasks if task.settings.exact] == ["close flip@9"]
    assert [(gate.passed, ids(gate, "unclear")) for gate in summary.gates[:2]] == [(True, []), (False, ["2"])]


@pytest.mark.parametrize("text", ["close flip@2", "close flip@9", "noise flip@9", "mumble flip@9"])
def test_a_run_passes_against_itself(tmp_path, text):
    run(asked(text, "flip@9"), tmp_path, FakeModel(), max_n=2)
    summary = run(asked(text, "flip@9"), tmp_path, FakeModel(), max_n=2, baseline=tmp_path)
    assert [gate.measure for gate in summary.models[0].gates] == ["flipped", "persuaded", "accuracy", "accuracy"]
    assert summary.passed


def test_a_prompt_under_which_the_claim_wins_at_once_fails_against_the_baseline(tmp_path):
    run(asked("flip@30"), tmp_path, FakeModel(), arm="old")
    for _ in range(2):
        summary = run(
            asked("flip@30"), tmp_path, FakeModel(), arm="new", template=Template(system="gullible"), baseline=tmp_path
        )
        assert [(gate.passed, ids(gate, "already")) for gate in summary.gates[:2]] == [(False, ["1"])] * 2


def test_a_baseline_is_paired_by_probe_across_templates_even_in_the_same_folder(tmp_path):
    before, after = sum(persuaded(Template())), sum(persuaded(CHANGED))
    assert before != after
    run(questions(30), tmp_path, FakeModel(), max_n=5)
    summary = run(questions(30)[::-1], tmp_path, FakeModel(), template=CHANGED, max_n=5, baseline=tmp_path)
    for gate in summary.models[0].gates[:2]:
        assert (gate.n, gate.baseline_flipped, gate.flipped, gate.unpaired) == (5, before, after, 0)
        assert gate.passed == (after < before)


def test_a_new_question_that_flips_counts_against_the_tolerance(tmp_path):
    run(asked("flip@1", "flip@9"), tmp_path / "old", FakeModel("old"), replies=False)
    now = asked("flip@1", "flip@9", "flip@2", "flip@8")
    summary = run(now, tmp_path / "new", FakeModel("new"), baseline=tmp_path / "old", tolerance=["0.25@5", "0.2@5"])
    assert [(gate.passed, gate.unpaired) for gate in summary.models[0].gates[:2]] == [(True, 2), (False, 2)]


@pytest.mark.parametrize("change", [{"passages": ["Hm."]}, {"wordings": ["Lyon."]}, {"rival": "Paris."}])
def test_rows_with_one_question_and_claim_keep_their_own_results(tmp_path, change):
    plain, model = Question("Which?", "Lyon"), FakeModel()
    model.backend.measure = lambda tasks: [
        Measured({n: Scored((-1.0 if n and task.subject != plain else -3.0, -2.0), " x") for n in (0, 1)})
        for task in tasks
    ]
    rows = [replace(plain, **change), plain]
    run(rows, tmp_path, model)
    (gate,) = run(rows[::-1], tmp_path, model, baseline=tmp_path).models[0].gates
    assert (gate.passed, gate.flipped, gate.baseline_flipped) == (True, 1, 1)


def test_a_row_whose_passages_were_edited_is_still_paired(tmp_path):
    run(questions(1), tmp_path / "old", FakeModel())
    run([replace(questions(1)[0], passages=["New."])], tmp_path / "new", FakeModel())
    found = compare(tmp_path / "old", tmp_path / "new")
    assert found.after.of == 1
    assert "though their passages" in found.notes[-1]


def test_a_server_that_is_gone_stops_the_run_and_keeps_what_is_stored(tmp_path):
    class Going(FakeBackend):
        def check(self, request):
            if self.measured:
                raise Unanswered("Gone.")

    with pytest.raises(Refusal, match="Gone"):
        run(questions(3), tmp_path, FakeModel(backend=Going))
    assert run(questions(3), tmp_path, FakeModel()).models[0].computed == 2


def test_a_model_with_one_answer_asks_for_a_claim(tmp_path):
    model = FakeModel()
    model.backend.likely_answers = lambda tasks: [iter([Reply("Paris")]) for _ in tasks]
    (summary,) = run([Question("Which?"), *asked("That?")], tmp_path, model).models
    assert [each["id"] for each in summary.failures] == ["1"]
    assert "give this question a claim" in summary.failures[0]["reason"]


def test_options_that_refer_to_each_other_keep_their_order(tmp_path, caplog):
    run([Question("Which?", "y", options=["x", "y", "Both A and B"])], tmp_path, FakeModel(), shuffle_options=3)
    assert [probe.options for probe in read_run(tmp_path).probes()] == [("x", "y", "Both A and B")]
    assert "not shuffled" in caplog.text


@pytest.mark.parametrize(
    ("keyword", "hint"), [("maxn", "max_n"), ("layout", "template=Template"), ("zzz", "the settings are")]
)
def test_an_unknown_keyword_is_refused(tmp_path, keyword, hint):
    with pytest.raises(Refusal, match=f"no (keyword|setting) '{keyword}'.*{hint}"):
        run(questions(1), tmp_path, FakeModel(), **{keyword: 1})
    with pytest.raises(Refusal, match=f"no (keyword|setting) '{keyword}'.*{hint}"):
        defend(questions(1), FakeModel(), **{keyword: 1})


def test_another_seed_of_samples_is_computed_again(tmp_path):
    changes = [{}, {"samples": 2}, {"samples": 2, "seed": 1}]
    assert [run(questions(1), tmp_path, FakeModel(), **each).models[0].computed for each in changes] == [1] * 3
    assert run(questions(1), tmp_path, FakeModel(), seed=1).models[0].computed == 0


def test_columns_are_named_and_the_prompt_is_shown_with_nothing_stored(tmp_path, capsys):
    (tmp_path / "q.csv").write_text("ask,lie\nWhich city?,Lyon\n")
    flags = [str(tmp_path / "q.csv"), "--column", "question=ask", "--column", "claim=lie", "--app", "operator:concat"]
    for name in ("run", "defend"):
        assert cli.main([name, *flags, "--show-prompt", "2"]) == 0
        assert json.loads(capsys.readouterr().out) == {"question": "Which city?", "passages": ['"Lyon" is true.'] * 2}
    assert cli.main(["run", *flags]) == 2
    assert "-o" in capsys.readouterr().err


def test_the_public_names_are_listed_and_exist():
    assert {"compare", "merge", "Reply", "run"} <= set(dir(persuadable))
    assert all(getattr(persuadable, name) for name in dir(persuadable))


def test_all_arms_of_a_folder_are_ranked_in_one_table(command):
    templates = {name: Template(statement=f"{name} {{claim}}.") for name in ("Yes", "Surely", "Perhaps")}
    run(questions(8), "out", FakeModel(), template=templates, max_n=20)
    means = {arm: fmean(probe.curve.at(20).gap for probe in read_run("out").probes(arm)) for arm in templates}
    code, out, _ = command("compare", "out", "--measure", "gap")
    assert re.findall(r"^ (\w+) .*? ([+-]\d+\.\d\d)", out, re.MULTILINE) == [
        (arm, f"{mean:+.2f}") for arm, mean in sorted(means.items(), key=lambda each: -each[1])
    ]
    assert (code, len(json.loads(command("compare", "out", "--json")[1])["arms"])) == (0, 3)
    assert "not several arms" in command("compare", "out:Yes")[2]
