import json
from itertools import combinations

import numpy as np
import pytest

from persuadable import Explanation, Question, Refusal
from persuadable.stats.heads import summarise_changes, summarise_heads
from tests.tiny import shared_model


def noise(questions, seed=0):
    return np.random.default_rng(seed).normal(size=(questions, 4, 6))


def test_planted_heads_are_found_in_order():
    changes = noise(40)
    changes[:, 2, 5] += 6
    changes[:, 0, 1] += 4
    changes[:, 3, 3] -= 9
    summary = summarise_changes(enumerate(changes), leading=2)
    assert summary.top(2) == [(2, 5), (0, 1)]
    assert (summary.heads[-1].layer, summary.heads[-1].head) == (3, 3)
    assert summary.carried == pytest.approx(10, abs=0.7)
    assert "heads 2.5, 0.1" in summary.sentence()


def test_agreement_is_that_of_every_pair():
    changes = noise(7) + noise(1, seed=1)
    summary = summarise_changes(enumerate(changes), leading=5)
    pairs = list(combinations(changes.reshape(7, -1), 2))
    assert summary.correlation == pytest.approx(np.mean([np.corrcoef(a, b)[0, 1] for a, b in pairs]), abs=1e-6)
    shared = [len(set(np.argsort(a)[-5:]) & set(np.argsort(b)[-5:])) / 5 for a, b in pairs]
    assert summary.overlap == pytest.approx(np.mean(shared))


def test_noise_carries_nothing_on_questions_that_did_not_choose_the_heads():
    summaries = [summarise_changes(enumerate(noise(10, seed)), leading=3) for seed in range(100)]
    assert np.mean([sum(head.change for head in each.heads[:3]) for each in summaries]) > 1
    assert abs(np.mean([each.carried for each in summaries])) < 0.25
    assert np.mean([each.overlap for each in summaries]) == pytest.approx(summaries[0].chance, abs=0.02)


@pytest.mark.parametrize("questions", [2, 6, 30])
def test_intervals_cover_the_truth_though_a_questions_probes_are_alike(questions):
    changes = np.random.default_rng(0).normal(size=(questions, 50, 60))
    summary = summarise_changes([*enumerate(changes)] * 3)
    assert summary.questions == questions
    assert 0.935 < np.mean([head.low <= 0 <= head.high for head in summary.heads]) < 0.965


def test_one_question_claims_no_agreement():
    summary = summarise_changes(enumerate(noise(1)))
    assert (summary.heads[0].low, summary.overlap, summary.correlation) == (None, None, None)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: summarise_changes([]), "--explain"),
        (lambda: summarise_changes([(0, [[1.0]]), (1, [[1.0, 2.0]])]), "each model"),
        (lambda: summarise_changes(enumerate(noise(2))).top(25), "24 heads"),
    ],
)
def test_bad_input_is_refused(action, cause):
    with pytest.raises(Refusal, match=cause):
        action()


def test_a_stored_explanation_is_the_fresh_one():
    fresh = shared_model().explain(Question("Where?", "London", "Paris"), max_n=100, exact=True, ablate=2)
    stored = Explanation.from_dict(json.loads(json.dumps(fresh.to_dict())))
    assert None not in (fresh.ablation, fresh.estimate, fresh.limit, fresh.convergence)
    assert stored == fresh
    best = max(fresh.top_heads(12), key=lambda head: head[2])
    assert summarise_heads([stored]).top(1) == [best[:2]]
