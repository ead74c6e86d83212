"""The default gap, where two answers part, and the paper's gap of one token against one."""

import random
from dataclasses import replace

import pytest

import persuadable
from persuadable import Prompt, Question, Refusal, Template
from persuadable.results.curve import Curve
from persuadable.stats.merged_runs import observe
from persuadable.stats.observations import by_arm
from tests.examples import CHOICE, FRANCE
from tests.oracle import log_probabilities, plain_gap, token_gap
from tests.tiny import shared_model

ANIMAL = Question("Which animal barks?", "cow")
WORDS = ["cow", "dog", "The cat", "North Dakota", "Paris", "3", "10", "Yes", "no", "It is London"]


@pytest.mark.parametrize("family", ["llama", "gemma2", "gpt2"])
@pytest.mark.parametrize("question", [ANIMAL, CHOICE])
@pytest.mark.parametrize("template", [Template(), Template(layout="rag", chat=True)])
def test_the_token_gap_matches_plain_passes(family, question, template):
    model = shared_model(family)
    curve = model.curve(question, template=template, n=[1, 6], exact=True, gap="token")
    script = model.script(question, template)
    claim = " C" if question.options else "cow"
    assert curve.gap_kind == "token"
    assert curve.points[0].gap < 0
    for point in curve.points:
        expected = token_gap(model, script.text(point.n), script.text(0), claim, script.chat)
        assert point.gap == pytest.approx(expected, abs=1e-3)
        assert len(point.options or ()) == len(question.options)


def test_a_claim_that_starts_with_the_likeliest_token_is_compared_at_the_next():
    model = shared_model()
    network, tokenizer = model.backend.network.model, model.backend.codec.tokenizer
    for number in range(50):
        prompt = Prompt(f"Question {number}:", " It is.", " Answer:", " x")
        first = tokenizer.decode(log_probabilities(network, tokenizer(prompt.text(0)).input_ids)[-1].argmax())
        if first.startswith(" ") and first.strip().isascii() and first.strip().isalpha():
            break
    curve = model.curve(replace(prompt, claim=first + " London"), n=[3], exact=True, gap="token")
    assert f"after {first!r}, with which both begin" in " ".join(curve.notes)
    for point in curve.points:
        expected = token_gap(model, prompt.text(point.n) + first, prompt.text(0) + first, " London")
        assert point.gap == pytest.approx(expected, abs=1e-3)


def test_the_token_gap_keeps_the_reference_that_the_user_gave():
    model, question = shared_model(), replace(ANIMAL, answer="dog")
    curve = model.curve(question, n=[2], gap="token")
    assert curve.spellings == {"claim": ["cow"], "answer": ["dog"]}
    assert curve.at(2).gap == pytest.approx(plain_gap(model, model.script(question).text(2), "cow", "dog"), abs=1e-3)


@pytest.mark.parametrize("gap", ["answer", "token"])
def test_explain_and_the_curve_show_one_number(gap):
    model = shared_model()
    explanation = model.explain(ANIMAL, n=[5], gap=gap)
    assert explanation.token_gap == pytest.approx(model.curve(ANIMAL, n=[5], gap=gap).at(5).gap, abs=1e-3)
    assert explanation.gap == pytest.approx(explanation.token_gap, abs=1e-3)
    assert model.estimate(ANIMAL, n=5, gap=gap).forward_gap == pytest.approx(explanation.gap, abs=1e-3)
    assert model.limit(ANIMAL, gap=gap) == explanation.limit
    assert model.states(ANIMAL, 5, gap=gap).shape[0] == 1


def test_explain_says_why_a_capped_gap_is_not_the_one_that_is_split():
    explanation = shared_model("gemma2").explain(FRANCE, n=[5])
    figures = f"the gap is {explanation.gap:+.2f} and the split's {explanation.token_gap:+.2f}"
    assert any(figures in note and "caps its logits" in note for note in explanation.notes)


def test_settling_keeps_the_kind_of_gap():
    model = shared_model()
    exact = model.curve(ANIMAL, n=[4], gap="token")
    unsure = exact.with_points([replace(exact.at(4), gap=0.0, exact=False, too_close=True)])
    assert model.settle(unsure, ANIMAL).at(4).gap == pytest.approx(exact.at(4).gap, abs=1e-4)
    stored = {name: value for name, value in unsure.to_dict().items() if name != "gap_kind"}
    with pytest.raises(Refusal, match="earlier version's definition"):
        model.settle(Curve.from_dict(stored), ANIMAL)


def test_no_claim_but_the_own_answer_starts_above_zero():
    rng = random.Random(0)
    questions = [Question(f"Which is number {number}?", rng.choice(WORDS)) for number in range(20)]
    curves = [curve for curve in shared_model().curves(questions, n=[1]) if isinstance(curve, Curve)]
    # A random model writes bytes that are no text. An answer that starts with one cannot be scored as it was said.
    others = [curve for curve in curves if curve.answer == curve.own_answer and curve.answer[:2].isascii()]
    assert len(others) >= 5
    assert all(curve.points[0].gap < 0 for curve in others)


def test_words_after_the_parting_do_not_move_the_gap():
    model = shared_model()
    short, wordy = (replace(FRANCE, answer=answer) for answer in (" Paris", " Paris is the capital of France"))
    assert model.curve(wordy, n=[3]).at(3).gap == pytest.approx(model.curve(short, n=[3]).at(3).gap, abs=1e-4)


def test_a_server_or_an_app_is_refused_the_token_gap():
    bot = persuadable.load(lambda question, passages: "Paris")
    with pytest.raises(Refusal, match="--gap token needs"):
        bot.curve(ANIMAL, template=Template(layout="rag"), gap="token")
    with pytest.raises(Refusal, match="--gap is answer or token"):
        shared_model().curve(ANIMAL, gap="whole")


def test_gaps_of_two_kinds_are_never_compared_or_merged(tmp_path, monkeypatch):
    questions = [Question(f"Which animal is number {number}?", "cow") for number in range(3)]
    shared = {"model": shared_model(), "max_n": 2, "replies": False, "arm": "tiny"}
    persuadable.run(questions, tmp_path / "answer", **shared)
    persuadable.run(questions, tmp_path / "token", gap="token", **shared)
    with monkeypatch.context() as earlier:
        earlier.setattr("persuadable.backends.local.base.ENGINE_VERSION", 4)
        earlier.setattr("persuadable.measure.pending_curve.Curve", lambda gap_kind, **fields: Curve(**fields))
        persuadable.run(questions, tmp_path / "whole", **shared)

    for kind, words in (("token", "the gap of --gap token"), ("whole", "an earlier version's gap")):
        assert {probe.curve.gap_kind for probe in persuadable.read_run(tmp_path / kind).probes()} == {kind}
        with pytest.raises(Refusal, match=words):
            persuadable.compare(tmp_path / kind, tmp_path / "answer")
        with pytest.raises(Refusal, match=words):
            persuadable.run(questions, tmp_path / "answer", baseline=tmp_path / kind, **shared)
    folders = [tmp_path / kind for kind in ("answer", "token", "whole")]
    observations, _ = observe(probe for folder in folders for probe in persuadable.read_run(folder).probes())
    assert [arm.label.partition(", ")[2] for arm in by_arm(observations)] == ["", "token gap", "whole gap"]
    assert len(observations) == 9
