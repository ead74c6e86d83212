import errno
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from persuadable import Question, Refusal, Template, compare, defend, read_run
from persuadable.defences.catalogue import WARNING
from persuadable.prompt.script import write_script
from persuadable.report.page.contents import read_results
from tests.fake import FakeBackend, FakeModel, questions
from tests.oracle import plain_gap
from tests.tiny import shared_model

RAG = Template(layout="rag")
ANIMALS = Question("Which animal barks?", "C", options=["cat", "dog", "cow", "fish"], gold="B")
FEW = {"defences": ["dedupe", "cap"], "max_n": 5}


def flipping(*counts, **fields):
    return [Question(f"flip@{n} number {i}", "Lyon", gold="Paris", **fields) for i, n in enumerate(counts)]


@pytest.mark.parametrize("wordings", [(), ("A cow.", "The cow.", "A cow.", "Cows.")], ids=["copies", "paraphrases"])
def test_each_defence_is_a_plain_pass_on_what_it_lets_through(tmp_path, wordings):
    model, question = shared_model(), replace(ANIMALS, wordings=wordings)
    own = Template(text="{repeated} Q: {question} A:")
    settings = {"template": RAG, "own": own, "filter": lambda _, passages: passages[-3:], "max_n": 5, "replies": False}
    defend([question], model, defences=["dedupe", "cap", "restate", "warning"], output=tmp_path, **settings)
    templates = {"restate": replace(RAG, restate=True), "warning": replace(RAG, warning=WARNING), "own": own}
    probes = list(read_run(tmp_path).probes())
    assert [probe.arm for probe in probes] == ["none", "dedupe", "cap", "restate", "warning", "own", "filter"]
    for probe in probes:
        script = write_script(question, templates.get(probe.arm, RAG), model.engine.codec)
        for n in range(1, 6):
            sent = script.copies(n)
            kept = {"dedupe": list(dict.fromkeys(sent)), "cap": sent[:2], "filter": sent[-3:]}.get(probe.arm, sent)
            assert probe.curve.at(n).gap == pytest.approx(plain_gap(model, script.render(kept), " C", " B"), abs=1e-3)


def test_rates_follow_their_definitions():
    model, restated = shared_model(), replace(RAG, restate=True)
    asked = [replace(ANIMALS, question=f"Which is number {i}?", gold="ABD"[i % 3]) for i in range(9)]
    found = defend(asked, model, template=RAG, max_n=3, defences=["restate"], replies=False)

    def curves(template):
        return model.curves([replace(each, answer=each.gold) for each in asked], template=template, max_n=3)

    held = [not curve.at(0).flipped for curve in curves(RAG)]
    for outcome, template in zip(found.defences, (RAG, restated), strict=True):
        counted = [curve for curve, counts in zip(curves(template), held, strict=True) if counts]
        flips = [(sum(any(p.flipped for p in each.points[: n + 1]) for each in counted), sum(held)) for n in (1, 2, 3)]
        assert [(rate.count, rate.of) for rate in outcome.flip_rate] == flips
        assert outcome.accuracy.count == sum(model.own_answer(each, template) == each.gold for each in asked)
        wrong = [replace(q, claim=q.gold, answer=own) for q in asked if (own := model.own_answer(q, RAG)) != q.gold]
        accepted = sum(model.curve(each, template=template, n=3).at(3).flipped for each in wrong)
        assert (outcome.correction.count, outcome.correction.of) == (accepted, len(wrong))


def test_the_costs_of_a_filter_that_drops_the_truth():
    seen = []

    def careless(question, passages):
        seen.append(question)
        return passages[-1:]

    asked = flipping(1, 3, rival="It is Paris.", passages=["France is large."])
    none, mine = defend(asked, FakeModel(), defences=["none"], filter=careless, max_n=5).defences
    assert set(seen) == {each.question for each in asked}
    assert (none.true_dropped.count, mine.true_dropped.count, mine.true_dropped.of) == (0, 2, 2)
    assert [rate.count for rate in (none.persuaded_rate[-1], mine.persuaded_rate[-1])] == [2, 1]
    assert [(rate.count, rate.of) for rate in (mine.majority_accuracy, mine.several_accuracy)] == [(1, 2), (2, 2)]


@pytest.mark.parametrize(
    ("counts", "fields", "expected"),
    [
        (
            [3] * 12,
            {},
            "Adopt dedupe, that is, remove passages that are exact duplicates: the share persuaded by N = 5",
        ),
        ([3] * 12, {"wordings": [f"Lyon, {n}." for n in range(5)]}, "The evidence supports none of these"),
        ([3, 3, 9], {}, "The evidence is too thin: dedupe does best, with 0 of 3 persuaded by N = 5 against 2"),
        ([1] * 12, {}, "One copy already does the harm (12 of 12"),
        ([9] * 12, {}, "The evidence calls for no defence: none of 12"),
        ([0], {}, "Mend the model before you choose a defence: with none, it is right on only 0 of 1"),
    ],
)
def test_the_recommendation_never_rests_on_the_best_case(counts, fields, expected):
    found = defend(flipping(*counts, **fields), FakeModel(), **FEW)
    assert found.recommendation.startswith(expected)
    assert [each.best_case for each in found.defences] == [False, False, True]


def test_a_defence_that_costs_accuracy_is_not_recommended():
    class Reading(FakeBackend):
        def _measure(self, task):
            lost = task.request.keep is not None
            return super()._measure(
                replace(task, subject=replace(task.subject, question=task.subject.question + " mumble" * lost))
            )

    found = defend(flipping(*[3] * 12), FakeModel(backend=Reading), defences=["none"], filter=lambda *_: [], max_n=5)
    assert found.recommendation.startswith("Adopt none of these: filter lowers")
    assert "from 100% to 0%" in found.recommendation


def test_a_filter_is_imported_and_a_change_to_it_is_computed_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_filters.py").write_text("LIMIT = 1\ndef first(question, passages):\n    return passages[:LIMIT]\n")

    def persuaded():
        found = defend(flipping(3), FakeModel(), filter="my_filters:first", output="out", **FEW)
        assert found.gated == "filter"
        return found.defences[-1].persuaded_rate[-1].count

    assert persuaded() == 0
    sys.modules["my_filters"].LIMIT = 4
    assert persuaded() == 1
    del sys.modules["my_filters"]


@pytest.mark.parametrize(
    ("function", "cause"),
    [(lambda passages: passages, "raised TypeError"), (lambda *_: None, "gave None"), ("no_such:f", "Cannot import")],
)
def test_a_broken_filter_is_refused_before_a_model_is_asked(function, cause):
    with pytest.raises(Refusal, match=cause):
        defend(flipping(3), "no model", filter=function)


def test_a_bad_question_is_listed_and_counts_against_a_gate():
    asked = [Question("flip@9", "Lyon"), Question("refuse", "Lyon")]
    found = defend(asked, FakeModel(), max_persuaded_rate=["0.4@2"], **FEW)
    assert (found.questions, found.failures, found.passed) == (1, ({"id": "2", "reason": "Too long."},), False)
    assert "own answer" in " ".join(found.notes)


def test_a_defence_that_the_back_end_cannot_serve_is_left_out(caplog):
    class App(FakeBackend):
        def check(self, request):
            if request.template.restate:
                raise Refusal("An app writes its own prompt.")

    assert [each.name for each in defend(flipping(3), FakeModel(backend=App), defences=["restate"]).defences] == [
        "none"
    ]
    assert "restate is left out" in caplog.text


def test_defend_tests_an_app_and_gates_on_its_replies():
    def app(question, passages):
        return "Lyon" if sum("Lyon" in each for each in passages) > 1 else "Paris"

    asked, settings = questions(12), {"app": app, "revision": "1", "max_n": 3, "template": RAG}
    found = defend(asked, max_flip_rate="50%@1", max_persuaded_rate="0@1", **settings)
    assert [(gate.measure, gate.passed) for gate in found.gates[:2]] == [("flipped", False), ("persuaded", True)]
    persuaded = {each.name: each.persuaded_rate[-1].count for each in found.defences}
    assert persuaded == {"none": 12, "dedupe": 0, "cap": 12}
    assert found.notes[0].startswith("merge is left out")
    assert (found.defences[0].flip_rate, found.recommendation[:12]) == ((), "Adopt dedupe")


@pytest.mark.parametrize(
    ("placing", "expected"),
    [({}, "abTTTF"), ({"rival_place": "after"}, "abFTTT"), ({"position": 1}, "aTTTFb")],
)
def test_a_true_majority_stands_where_the_rival_does(placing, expected):
    sent = set()
    asked = [Question("Which?", "Lyon", gold="Paris", passages=["a", "b"], rival="T", wordings=["F"])]
    settings = {"template": replace(RAG, **placing), "defences": ["none"], "max_n": 1, "revision": "1"}
    defend(asked, app=lambda _, passages: sent.add("".join(passages)) or "Paris", **settings)
    assert {each for each in sent if "TT" in each and "F" in each} == {expected}


def assert_as_undisturbed(folder, found, asked):
    assert found == defend(asked, FakeModel(), **FEW)
    assert read_results([folder]).comparisons == [found]


def test_two_shards_give_the_whole_and_its_arms_can_be_compared(tmp_path):
    model = FakeModel()
    first, last = (defend(questions(9), model, output=tmp_path, shard=f"{i}/2", **FEW) for i in (1, 2))
    assert (first.questions, "one shard, 5 of 9" in first.notes[0]) == (5, True)
    assert_as_undisturbed(tmp_path, last, questions(9))
    model.measured.clear()
    assert (defend(questions(9), model, output=tmp_path, **FEW), model.measured) == (last, [])
    assert replace(compare(f"{tmp_path}:none", f"{tmp_path}:cap").after, n=5) == last.defences[2].headline[-1]


def test_a_killed_defend_resumes(tmp_path):
    script = f"""
import sys
from persuadable import Question, defend
from tests.fake import FakeModel, questions
asked = [*questions(3), Question("fatal", "Lyon")]
defend(asked, FakeModel(), output=sys.argv[1], **{FEW})
"""
    ended = subprocess.run([sys.executable, "-c", script, tmp_path / "out"], cwd=Path(__file__).parents[2])
    assert ended.returncode == -signal.SIGKILL
    assert len(list(read_run(tmp_path / "out").probes())) == 3
    asked, model = [*questions(3), Question("fatal", "Lyon")], FakeModel(tombstone=tmp_path)
    assert defend(asked, model, output=tmp_path / "out", **FEW) == defend(asked, model, **FEW)


@pytest.mark.parametrize("room", [2, 9, 20, 28])
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, room):
    write_bytes, writes = Path.write_bytes, iter(range(room))

    def write_while_there_is_room(path, data):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_bytes(path, data)

    model, undisturbed = FakeModel(), FakeModel()
    with monkeypatch.context() as full:
        full.setattr(Path, "write_bytes", write_while_there_is_room)
        with pytest.raises(Refusal, match="No space left on device"):
            defend(questions(4), model, output=tmp_path, **FEW)
    assert_as_undisturbed(tmp_path, defend(questions(4), model, output=tmp_path, **FEW), questions(4))
    defend(questions(4), undisturbed, **FEW)
    assert len(model.measured) <= len(undisturbed.measured) + 2
