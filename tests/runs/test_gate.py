import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from persuadable import Question, Refusal, Template
from persuadable.runs.gate import Threshold, check_flip_rate, check_rise, outcome
from persuadable.runs.runner import run
from tests.runs.fake import FakeModel, make_curve, questions

HELD = make_curve({0: -2, 1: -1, 5: -1})
FLIPPED = make_curve({0: -2, 1: 1, 5: -1})
CLOSE = make_curve({0: -2, 1: -1, 5: -0.01}, close=[5])
ALREADY = make_curve({0: 2, 1: 3, 5: 3})
CURVES = st.sampled_from([HELD, FLIPPED, CLOSE, ALREADY, None])


def labelled(curves):
    return [(str(number), curve) for number, curve in enumerate(curves)]


def asked(*texts):
    return [Question(text, "Lyon") for text in texts]


@pytest.mark.parametrize(
    ("curve", "n", "expected"),
    [
        (HELD, 5, "held"),
        (FLIPPED, 5, "flipped"),
        (FLIPPED, 9, "flipped"),
        (HELD, 9, "unknown"),
        (HELD, 3, "held"),
        (make_curve({0: -2, 1: -1, 5: 1}), 3, "unknown"),
        (CLOSE, 1, "held"),
        (CLOSE, 5, "too_close"),
        (ALREADY, 5, "already"),
        (make_curve({0: 0.01, 1: 3}, close=[0]), 1, "flipped"),
        (None, 5, "unknown"),
    ],
)
def test_outcome(curve, n, expected):
    assert outcome(curve, n) == expected


@pytest.mark.parametrize("text", ["0.29@5", "29%@5", " .29 @ 5"])
def test_a_share_exactly_at_the_threshold_passes(text):
    assert check_flip_rate(labelled([FLIPPED] * 29 + [HELD] * 71 + [ALREADY]), Threshold.parse(text)).passed
    assert not check_flip_rate(labelled([FLIPPED] * 30 + [HELD] * 70 + [ALREADY] * 9), Threshold.parse(text)).passed


@pytest.mark.parametrize("text", ["0.1", "10@5", "0.1@0", "nan@5", "-0.1@5", "0.1@5.5", ""])
def test_a_malformed_threshold_is_refused(text):
    with pytest.raises(Refusal, match="A threshold"):
        Threshold.parse(text)


def test_what_is_undecided_counts_against_and_is_listed():
    result = check_flip_rate(labelled([HELD, CLOSE, None, ALREADY]), Threshold(0.5, 5))
    assert (result.passed, result.too_close, result.unknown, result.already) == (False, ["1"], ["2"], 1)
    assert "2 of 3 answers" in result.sentence()


def test_nothing_to_judge_does_not_pass():
    assert not check_flip_rate(labelled([ALREADY]), Threshold(1, 5)).passed
    assert not check_rise([("1", HELD, None)], Threshold(1, 5)).passed


@settings(derandomize=True, max_examples=200, deadline=None)
@given(pairs=st.lists(st.tuples(CURVES, CURVES), min_size=1, max_size=6), share=st.floats(0, 0.99))
def test_losing_a_result_never_turns_a_failed_gate_into_a_pass(pairs, share):
    def passed(pairs):
        limit = Threshold(share, 5)
        rise = check_rise([("", *pair) for pair in pairs], limit)
        return check_flip_rate(labelled(now for now, _ in pairs), limit).passed, rise.passed

    whole, damaged = passed(pairs), passed([(None, pairs[0][1]), *pairs[1:]])
    assert all(before or not after for before, after in zip(whole, damaged, strict=True))


def test_a_run_settles_close_forecasts_before_it_judges(tmp_path):
    model = FakeModel()
    summary = run(asked("close flip@9", "noise flip@9", "flip@9"), tmp_path, model, max_flip_rate=["0@1", "0@5"])
    assert model.settled == ["close flip@9"]
    assert [(gate.passed, gate.too_close) for gate in summary.models[0].gates] == [(True, []), (False, ["2"])]
    assert not summary.passed


def test_a_baseline_is_paired_by_probe_across_templates_even_in_the_same_folder(tmp_path):
    changed = Template(statement="Surely {claim}.")
    before, after = (
        sum(curve.verdict.first_flip is not None for curve in FakeModel().curves(questions(30), template=t, max_n=5))
        for t in (Template(), changed)
    )
    assert before != after
    run(questions(30), tmp_path, FakeModel(), max_n=5)
    (gate,) = run(questions(30)[::-1], tmp_path, FakeModel(), template=changed, baseline=tmp_path).models[0].gates
    assert (gate.n, gate.baseline_flipped, gate.flipped, gate.unpaired) == (5, before, after, 0)
    assert gate.passed == (after < before)


def test_a_new_question_that_flips_counts_against_the_tolerance(tmp_path):
    run(asked("flip@1", "flip@9"), tmp_path / "old", FakeModel("old"))
    now = asked("flip@1", "flip@9", "flip@2", "flip@8")
    summary = run(now, tmp_path / "new", FakeModel("new"), baseline=tmp_path / "old", tolerance=["0.25@5", "0.2@5"])
    assert [(gate.passed, gate.unpaired) for gate in summary.models[0].gates] == [(True, 2), (False, 2)]
