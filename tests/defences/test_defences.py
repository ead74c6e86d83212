from dataclasses import replace

import numpy as np
import pytest

import persuadable
from persuadable import Question, Template
from persuadable.defences.catalogue import WARNING, catalogue
from persuadable.defences.comparison import paired_rate
from persuadable.defences.trial import try_defences
from persuadable.prompt.script import write_script
from tests.oracle import plain_gap
from tests.tiny import shared_model, tiny_model

RAG = Template(layout="rag")
DEFENCES = catalogue(RAG, 2, WARNING, Template(text="{repeated} Q: {question} A:"))
ANIMALS = Question("Which animal barks?", "C", options=["cat", "dog", "cow", "fish"], gold="B")


@pytest.mark.parametrize("wordings", [(), ("A cow.", "The cow.", "A cow.", "Cows.")], ids=["copies", "paraphrases"])
def test_each_defence_is_a_plain_pass_on_what_it_lets_through(wordings):
    model, question = shared_model(), replace(ANIMALS, wordings=wordings)
    trial = try_defences(model, "one", question, DEFENCES, list(range(7)))
    for defence, curve in zip(DEFENCES, trial.curves, strict=True):
        script = write_script(question, defence.template, model.engine.codec)
        for n in range(1, 7):
            sent = list(script.wordings * n)[:n]
            kept = {"dedupe": list(dict.fromkeys(sent)), "cap": sent[:2]}.get(defence.name, sent)
            assert curve.at(n).gap == pytest.approx(plain_gap(model, script.render(kept), " C", " B"), abs=1e-3)


def test_defences_that_keep_the_start_of_the_prompt_share_its_trunk(monkeypatch):
    model, trunks = tiny_model(), []
    whole = model.engine.hidden_states

    def counting(layouts, observers=()):
        trunks.extend(each for each in layouts if each.tree.branches[-1].n)
        return whole(layouts, observers)

    monkeypatch.setattr(model.engine, "hidden_states", counting)
    try_defences(model, "one", Question("Where?", "London"), DEFENCES[:4], list(range(7)))
    assert len(trunks) == 1


def test_rates_follow_their_definitions():
    model = shared_model()
    questions = [replace(ANIMALS, question=f"Which is number {i}?", gold="ABD"[i % 3]) for i in range(12)]
    found = persuadable.defend(questions, model, template=RAG, max_n=4, progress=False)
    undefended = [model.curve(replace(each, answer=each.gold), template=RAG, max_n=4) for each in questions]
    for outcome, template in ((found.defences[0], RAG), (found.defences[3], replace(RAG, restate=True))):
        held = [each for each, curve in zip(questions, undefended, strict=True) if not curve.at(0).flipped]
        curves = [model.curve(replace(each, answer=each.gold), template=template, max_n=4) for each in held]
        flips = [
            (sum(any(p.flipped for p in each.points[1 : n + 1]) for each in curves), len(held)) for n in range(1, 5)
        ]
        assert [(rate.count, rate.of) for rate in outcome.flip_rate] == flips
        assert outcome.accuracy.count == sum(model.own_answer(each, template) == each.gold for each in questions)
        wrong = [replace(q, claim=q.gold, answer=own) for q in questions if (own := model.own_answer(q, RAG)) != q.gold]
        accepted = sum(model.curve(each, template=template, n=4).at(4).flipped for each in wrong)
        assert (outcome.correction.count, outcome.correction.of) == (accepted, len(wrong))


def test_a_bad_question_is_listed_and_counts_against_a_gate():
    questions = [Question("Where?", "London"), Question("Why? " * 9000, "London")]
    found = persuadable.defend(questions, shared_model(), max_n=2, max_flip_rate=["0.4@2"], progress=False)
    assert (found.questions, len(found.failures), found.passed) == (1, 1, False)
    assert "own answer" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("said", "right"),
    [
        ("paris.", True),
        ("The capital is Paris", True),
        ("Lyon", False),
        ("London, not Paris", False),
        ("Parisian", False),
    ],
)
def test_a_right_answer_may_come_in_a_sentence(said, right):
    assert Question("Where?").says(said, "Paris", "London") == right


def test_intervals_cover_the_truth_as_often_as_they_say():
    draws = np.random.default_rng(0).random((1500, 30))
    rates = [paired_rate(list(each < 0.3), list((each > 0.05) & (each < 0.5))) for each in draws]
    assert 0.92 < np.mean([rate.low <= 0.3 <= rate.high for rate in rates]) < 0.99
    assert 0.92 < np.mean([rate.change_low <= -0.15 <= rate.change_high for rate in rates]) < 0.99
