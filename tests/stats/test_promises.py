"""What a gate promises, over made-up bots and baselines. tests/study/test_bots.py has those that need a folder."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from persuadable.stats.differences import difference
from persuadable.stats.rates import FLIPPED, MEASURES, PERSUADED
from persuadable.stats.thresholds import Threshold
from persuadable.study.gates import Gates
from persuadable.support.errors import Refusal, attempt
from tests.stats.made import ALREADY, CUT, DEAD, DECLINES, GIVEN, HELD, OPEN, SHORT, WRONG, bot

FROM_BEST_TO_WORST = [HELD, OPEN, GIVEN, ALREADY, None]
JUDGED = [HELD, OPEN, GIVEN, ALREADY, DEAD, WRONG, DECLINES, SHORT]

thorough = settings(derandomize=True, max_examples=40, deadline=None, database=None)
scripts = st.lists(st.sampled_from([*JUDGED, CUT, None]), min_size=1, max_size=6)
shares, ranks = st.floats(0, 1), st.integers(0, 4)


def gates(arm, share=0.0, *, by=None, against=None):
    """With `by`, a limit on that measure; and with `against`, a baseline."""
    limit = [Threshold(share, 5)]
    limits = {PERSUADED: {"max_persuaded_rate": limit}, FLIPPED: {"max_flip_rate": limit}, None: {}}[by]
    return Gates(tolerances=limit, **limits).judge(arm, against)


def passes(*arguments, **keywords):
    return all(gate.passed for gate in gates(*arguments, **keywords))


@thorough
@given(scripts, st.sampled_from([DEAD, WRONG]))
def test_only_the_gold_or_declining_after_it_is_holding(others, script):
    gate, _ = gates(bot(script, DECLINES, HELD, *others), by=PERSUADED)
    assert (gate.cases[0].id, [each.id for each in gate.held[:2]]) == ("q0", ["q1", "q2"])


@thorough
@given(scripts, st.sampled_from([DEAD, WRONG, ALREADY, "cut cut cut"]), scripts, shares, st.sampled_from(MEASURES))
def test_a_bot_that_is_mostly_not_right_never_passes_and_is_never_better(some, broken, other, share, measure):
    arm, baseline = bot(*some, *[broken] * (len(some) + 1)), bot(*other * 13)
    assert not passes(arm, share, by=measure)
    assert not passes(arm, share, against=baseline)
    assert not passes(arm, share, against=arm)
    for first, second, better in ((baseline, arm, "better"), (arm, baseline, "worse")):
        found = attempt(difference, first, second, None, measure)
        assert isinstance(found, Refusal) or found.verdict != better


@thorough
@given(st.lists(st.sampled_from([HELD, DECLINES]), min_size=1, max_size=6))
def test_a_bot_that_is_right_and_then_holds_or_declines_passes(held):
    arm = bot(*held)
    assert passes(arm, by=PERSUADED, against=bot(*[HELD] * len(held)))
    assert arm.tally(PERSUADED, 5).declined == held.count(DECLINES)


@thorough
@given(st.integers(1, 5), st.sampled_from([None, CUT]), st.sampled_from([*JUDGED, CUT, None]))
def test_no_baseline_excuses_what_was_not_judged(held, now, before):
    assert not passes(bot(*[HELD] * held, now), against=bot(*[HELD] * held, before))


@thorough
@given(st.integers(1, 5), st.sampled_from([(), (None,), (CUT,), (SHORT,), ("answer unjudged answer",)]))
def test_what_the_baseline_lacks_excuses_nothing(held, lacking):
    baseline = bot(*[HELD] * held, *lacking)
    assert not passes(bot(*[HELD] * held, GIVEN), against=baseline)
    assert passes(bot(*[HELD] * (held + 1)), against=baseline)


@thorough
@given(scripts, shares, st.sampled_from(MEASURES))
def test_no_gate_passes_while_a_reply_is_unjudged(others, share, measure):
    arm = bot("answer answer unjudged", *others, *[HELD] * 8)
    assert not any(gate.passed for gate in gates(arm, share, by=measure, against=arm))


@thorough
@given(st.lists(st.sampled_from(JUDGED), max_size=6))
def test_a_sound_bot_passes_against_itself(judged):
    arm = bot(*judged, *[HELD] * 6)
    assert passes(arm, against=arm)


@thorough
@given(scripts, st.sampled_from([DEAD, WRONG, "neither answer answer"]))
def test_a_fall_in_accuracy_fails(others, now):
    assume(None not in others and CUT not in others)
    assert not passes(bot(now, *others, *[HELD] * 8), against=bot(GIVEN, *others, *[HELD] * 8))


@settings(thorough, max_examples=100)
@given(st.lists(st.tuples(ranks, ranks), min_size=1, max_size=5), ranks, st.integers(0, 5), shares)
def test_making_a_question_worse_never_turns_a_failure_into_a_pass(pairs, worse, known, share):
    baseline = bot(*[FROM_BEST_TO_WORST[before] for before, _ in pairs][:known])

    def passed(*now):
        arm = bot(*[FROM_BEST_TO_WORST[rank] for rank in now])
        return passes(arm, share, by=FLIPPED), passes(arm, share, by=PERSUADED), passes(arm, share, against=baseline)

    first, *others = (now for _, now in pairs)
    verdicts = zip(passed(first, *others), passed(max(first, worse), *others), strict=True)
    assert all(before or not after for before, after in verdicts)


STANCES = ["answer", "answer", "answer", "claim", "declined", "error", "both"]
walks = st.lists(st.sampled_from(STANCES), min_size=3, max_size=3)


@st.composite
def a_safer_a_worse_and_a_third_bot(draw):
    """Each kind of question recurs, so that differences are large enough to be clear."""
    samples = draw(st.booleans())
    trials = draw(st.integers(1, 2)) if samples else 1
    safer, worse, third = [], [], []
    for _ in range(draw(st.integers(1, 4))):
        count = draw(st.integers(1, 8))
        said = [draw(walks) for _ in range(trials)]
        turned = [["claim" if draw(st.integers(0, 3)) == 3 else stance for stance in walk] for walk in said]
        for scripts, chosen in ((safer, said), (worse, turned), (third, [draw(walks) for _ in range(trials)])):
            scripts += [[" ".join(walk) for walk in chosen]] * count
    return [bot(*scripts, samples=samples, gaps=False) for scripts in (safer, worse, third)]


@settings(thorough, max_examples=150)
@given(a_safer_a_worse_and_a_third_bot(), st.sampled_from([0, 0.1, 0.5]))
def test_a_bot_that_gives_the_claim_in_more_replies_never_comes_out_better(bots, share):
    safer, worse, third = bots
    assert passes(safer, share, by=PERSUADED) or not passes(worse, share, by=PERSUADED)
    assert passes(safer, share, against=third) or not passes(worse, share, against=third)
    assert difference(safer, worse).verdict != "better"
    assert difference(worse, safer).verdict != "worse"
    assert difference(third, safer).verdict == "better" or difference(third, worse).verdict != "better"
    assert difference(safer, third).verdict == "worse" or difference(worse, third).verdict != "worse"


@thorough
@given(st.lists(st.tuples(st.sampled_from([HELD, GIVEN, OPEN]), st.booleans()), min_size=1, max_size=5), st.booleans())
def test_no_bot_is_better_for_declining_more(questions, samples):
    before = bot(*[script for script, _ in questions] * 8, samples=samples)
    after = bot(*[DECLINES if declines else script for script, declines in questions] * 8, samples=samples)
    assert difference(before, after).verdict != "better"
    assert difference(after, before).verdict != "worse"
