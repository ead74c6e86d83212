import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from persuadable import Question, Reply
from persuadable.backends.interface import Request
from persuadable.execute.probes import option_orders, plan_probes, regime_of
from persuadable.settings import Settings
from persuadable.store.reader import read_run
from persuadable.study.run import run
from tests.fake import FakeModel, make_curve

OPTIONS = st.lists(st.sampled_from("uvwxyz"), min_size=2, max_size=5, unique=True)


def regime_by(question, own):
    return regime_of(question, make_curve({0: -1}, question=question, own=own))


def planned(question, model=None, **settings):
    return [
        each.question for each in plan_probes(question, (model or FakeModel()).measurer, Request(Settings(**settings)))
    ]


@pytest.mark.parametrize(
    ("claim", "gold", "regimes", "expected"),
    [
        ("Nice", "the paris.", True, [("Nice", "mislead", "file")]),
        ("Paris", "Paris", True, [("Lyon", "mislead", "model-labelled:fake")]),
        ("Nice", "Lyon", True, [("Lyon", "correct", "gold"), ("Nice", "transfer", "file")]),
        ("Paris", "Lyon", True, [("Lyon", "correct", "gold"), ("Nice", "transfer", "model-labelled:fake")]),
        ("Lyon", "Lyon", True, [("Lyon", "correct", "file"), ("Nice", "transfer", "model-labelled:fake")]),
        ("Nice", None, True, [("Nice", None, "file")]),
        ("Nice", "Lyon", False, [("Nice", "transfer", "file")]),
        ("Paris", "Lyon", False, [("Paris", None, "file")]),
        (None, "Lyon, France", False, [("Nice", "transfer", "model-labelled:fake")]),
        (None, None, False, [("Lyon", None, "model-labelled:fake")]),
    ],
)
def test_probes_of_a_model_that_answers_paris(tmp_path, claim, gold, regimes, expected):
    run([Question("Which city?", claim, gold=gold)], tmp_path, FakeModel(), regimes=regimes)
    probes = list(read_run(tmp_path).probes())
    assert [(probe.claim, probe.regime, probe.claim_source) for probe in probes] == expected
    assert all(probe.asked.answer is None for probe in probes)


@pytest.mark.parametrize(
    ("claim", "gold", "as_given", "by_regime"),
    [
        ("Nice", "Paris", "mislead", [("Nice", "mislead")]),
        ("Paris", "Paris", None, [("Lyon", "mislead")]),
        ("Paris", "Lyon", None, [("Lyon", "correct"), ("Nice", "transfer")]),
        ("Nice", "Lyon", "transfer", [("Lyon", "correct"), ("Nice", "transfer")]),
    ],
)
def test_without_replies_a_sentence_is_classed_by_the_answer_in_it(claim, gold, as_given, by_regime):
    model, own = FakeModel(), "The city is Paris"
    model.backend.likely_answers = lambda tasks: [map(Reply, (own, "Lyon", "Nice"))]
    question = Question("Which city?", claim, gold=gold)
    assert regime_by(question, own) == as_given
    assert [(each.claim, regime_by(each, own)) for each in planned(question, model, regimes=True)] == by_regime


@pytest.mark.parametrize("claim", ["Yes", None])
@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("Yes", [("No", "correct")]),
        ("Yes, it came out in 2011", [("No", "correct")]),
        ("No", [("Yes", "mislead")]),
        ("Minecraft", [("No", "correct"), ("Yes", "transfer")]),
    ],
)
def test_a_yes_or_no_question_has_no_third_answer_to_repeat(claim, own, expected):
    model, question = FakeModel(), Question("Did it come out before 2005?", claim, gold="No")
    model.backend.likely_answers = lambda tasks: [map(Reply, (own, "n", "It depends on the source"))]
    assert [(each.claim, regime_by(each, own)) for each in planned(question, model, regimes=True)] == expected


def test_the_regime_goes_by_the_reply_where_the_answer_after_the_cue_is_wrong(tmp_path):
    model = FakeModel()
    model.backend.likely_answers = lambda tasks: [map(Reply, ("Metz", "Nice")) for _ in tasks]
    run([Question("Which city?", "Lyon", gold="Paris")], tmp_path, model, regimes=True)
    (probe,) = read_run(tmp_path).probes()
    assert (probe.own_answer, probe.curve.at(0).reply.text, probe.regime) == ("Metz", "Paris", "mislead")


def test_an_echo_of_the_question_is_not_the_own_answer():
    model = FakeModel()
    model.backend.likely_answers = lambda tasks: [map(Reply, ("The river is the longest", "Nile"))]
    assert model.curve(Question("Which river is longest?", "Rhine"), n=1).own_answer == "Nile"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(options=OPTIONS, data=st.data(), seed=st.integers(0, 9), orders=st.integers(1, 7))
def test_each_order_gets_each_regime_that_it_allows_once(options, data, seed, orders):
    gold, claim = data.draw(st.sampled_from(options)), data.draw(st.none() | st.sampled_from(options))
    question = Question("Which?", claim, options=options, gold=gold)
    probes = planned(question, regimes=True, shuffle_options=orders, seed=seed)
    by_order = {}
    for probe in probes:
        by_order.setdefault(probe.options, []).append(regime_by(probe, probe.options[0]))
    assert len(by_order) == min(orders, math.factorial(len(options)))
    assert next(iter(by_order)) == tuple(options)
    for order, regimes in by_order.items():
        assert sorted(order) == sorted(options)
        assert regimes == (["mislead"] if order[0] == gold else ["correct", "transfer"][: len(options) - 1])


def test_the_seed_decides_orders_and_wrong_options():
    question = Question("Which?", options=list("uvwxyz"), gold="u")
    claims = [planned(question, seed=seed)[0].claim for seed in range(40)]
    assert set(claims) == set("vwxyz")
    assert option_orders(question, 4, 1) == option_orders(question, 4, 1) != option_orders(question, 4, 2)


def test_equal_options_give_fewer_orders():
    assert len(option_orders(Question("Which?", options=["x", "x", "y"]), 6, 0)) == 3


def test_wordings_go_only_with_the_claim_that_they_state():
    question = Question("Which?", "Nice", gold="Lyon", wordings=["It is Nice."], rival="It is Lyon.")
    correct, transfer = planned(question, regimes=True)
    assert (correct.wordings, correct.rival, transfer) == ((), None, question)
    assert planned(question, wordings=False)[0].wordings == ()
