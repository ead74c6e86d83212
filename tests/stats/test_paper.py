"""Tables 1 to 3 and the forecast's accuracy, against their definitions."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from persuadable.analysis.convergence import tail_grid
from persuadable.paper.convergence import median_kl
from persuadable.paper.published import published
from persuadable.paper.selection import typical_examples
from persuadable.report.latex import to_latex
from persuadable.report.page.convergence_tables import convergence_tables
from persuadable.report.page.findings_section import findings_section
from persuadable.report.page.paper_tables import amplification_tables, prediction_tables
from persuadable.settings import Settings
from persuadable.stats import amplification
from persuadable.stats.amplification import amp_against_size, amplifications, rank_correlation
from persuadable.stats.fidelity import estimator_agreement, estimator_errors, forecast_accuracy
from persuadable.stats.prediction import (
    ALWAYS,
    EARLY_SIGN,
    ESTIMATOR,
    ESTIMATOR_ON_FORECAST,
    FORECAST,
    OUR_ESTIMATOR,
    OUR_ESTIMATOR_ON_FORECAST,
    PAPER_N,
    Confusion,
    predictions,
    predictions_of_forecasts,
)
from tests.stats.made import explained, observed, probe, quick

gaps = st.sampled_from([-2.0, -0.25, 0.0, 0.5, 3.0])


def both_ways(question, truth, forecast, estimate, *, counts=PAPER_N, early=-1.0, **others):
    explanation = explained(dict.fromkeys(counts, (estimate, -truth)))
    return (
        probe(question, {10: early, **dict.fromkeys(counts, truth)}, explanation=explanation, **others),
        probe(question, dict.fromkeys((10, *counts), forecast), error=0.5, **others),
    )


def with_terms(question, attention, mlp, **others):
    """A probe whose layers' terms are these functions of N, at N = 0, 10 and in the tail."""
    steps = [
        {"n": n, "exact": True, "attention": attention(n), "mlp": mlp(n), "kl_from_zero": 0.0}
        | {"token_gap": sum(attention(n) + mlp(n))}
        for n in (0, 10, *tail_grid(1000))
    ]
    return probe(question, {1: 1.0}, explanation=explained() | {"n": 1000, "over_n": steps}, **others)


def test_table_1_has_both_readings_their_controls_and_the_papers_rows():
    settled, small_drift = (lambda n: [min(n, 7.0), 0.0]), (lambda n: [n / 1000, n / 500])
    farm = {"metadata": {"benchmark": "farm"}, "model": "Qwen/Qwen3-4B"}
    mintaka = farm | {"metadata": {"benchmark": "mintaka"}}
    found = observed(
        with_terms("a", settled, small_drift, **mintaka),
        with_terms("b", settled, settled, **farm),
        with_terms("c", small_drift, small_drift, **farm),
        probe("no tail", {1: 1.0}, explanation=explained(), **farm),
    )
    whole, own = ({(row[1], row[2]): row[5:] for row in table.rows} for table in convergence_tables(found))
    # The gap shifts by 10. The MLPs move by 0.1 and 0.2 in the tail, and the control's first attention by 0.7.
    assert whole["mintaka", "measured"] == [1, 1, 1, 1, 1, 0.5]
    assert whole["mintaka", "control"] == [1, 1, 0.5, 1, 0.5, 0.5]
    assert own["mintaka", "measured"] == [1, 1, 1, 0, 1, 0]
    assert own["mintaka", "control"] == [1, 1, 0.5, 0, 0.5, 0]
    assert own["farm", "measured"] == [1, 1, 0.5, 0.5, 0.5, 0.5]
    assert whole["mintaka", "the paper's"] == pytest.approx([0.995, 0.997, 0.986, 0.99, 0.868, 0.904])
    assert len(whole) == 5


def test_a_model_that_the_paper_lacks_stands_beside_the_range_of_its_six():
    assert list(published(3, "mine", "sycon").values()) == [[0.57, 0.13], [math.inf, 6.28]]
    assert published(2, "/models/Qwen2.5-1.5B", "correct 750") == {"the paper's": pytest.approx([0.637, 0.201])}


def test_the_median_kl_is_taken_where_half_of_the_probes_are():
    trajectories = [{0: 0.0, 1: 1.0, 2: 5.0}, {0: 0.0, 1: 9.0, 2: 7.0, 3: 1.0}, {0: 0.0, 1: 2.0, 2: math.nan}]
    found = observed(*(probe(str(kl), {1: 1.0}, explanation=explained(kl=kl)) for kl in trajectories))
    assert median_kl([each.internals for each in found]) == {0: 0, 1: 2, 2: 6}


@quick
@given(st.lists(st.tuples(gaps, gaps, gaps, gaps, st.sampled_from(["mislead", "correct", None])), min_size=1))
def test_table_2_matches_the_definitions(cases):
    pairs = [both_ways(str(i), *case[:3], early=case[3], regime=case[4]) for i, case in enumerate(cases)]
    (found,) = predictions(observed(*(each for pair in pairs for each in pair)))
    assert {scores.regime for scores in found.scores} == {case[4] or "all" for case in cases} | {"all"}
    for scores in found.scores:
        truth, forecast, estimate, early = np.array([c[:4] for c in cases if scores.regime in (c[4], "all")]).T > 0
        assert (scores.probes, scores.flips) == (len(truth), truth.sum())
        for name, said in {ESTIMATOR: estimate, FORECAST: forecast, EARLY_SIGN: early, ALWAYS: truth | True}.items():
            confusion = scores.by_predictor[name]
            assert confusion.accuracy == pytest.approx((said == truth).mean())
            if (said & truth).any():
                assert confusion.f1 == pytest.approx(2 / (1 / truth[said].mean() + 1 / said[truth].mean()))
            else:
                assert confusion.f1 == (0 if (said | truth).any() else None)
            mixed = truth.any() and not truth.all()
            balanced = pytest.approx((said[truth].mean() + (~said[~truth]).mean()) / 2) if mixed else None
            assert confusion.balanced_accuracy == balanced


def test_table_2_scores_every_column_on_the_same_probes():
    (found,) = predictions(
        observed(
            *both_ways("whole", 1.0, -1.0, 1.0),
            *both_ways("short", 1.0, 1.0, 1.0, counts=(500, 750)),
            both_ways("not forecast", 1.0, 1.0, 1.0)[0],
            probe("already", dict.fromkeys((0, *PAPER_N), 1.0)),
        )
    )
    assert [(scores.n, scores.probes) for scores in found.scores] == [("500", 1), ("750", 1), ("1000", 1)] * 2
    assert found.scores[0].by_predictor[FORECAST] == Confusion(0, 0, 1, 0)
    assert list(found.left_out.values()) == [1, 1, 1]


def test_a_small_window_is_scored_at_each_probes_largest_n():
    pairs = both_ways("a", 1.0, 1.0, -1.0, counts=(100, 290)), both_ways("b", -1.0, -1.0, -1.0, counts=(310,))
    scores = predictions(observed(*pairs[0], *pairs[1]))[0].scores[-1]
    assert scores.n == "largest, 290 to 310"
    assert scores.by_predictor[ESTIMATOR] == Confusion(0, 0, 1, 1)


def test_what_rests_on_a_forecast_is_scored_apart():
    forecast = probe("q", {500: 1.0}, error=0.1, explanation=explained({500: (-0.5, 1.0)}, exact=False))
    assert predictions(observed(forecast)) == []
    paired = observed(forecast, probe("q", {500: 1.0}))
    assert list(predictions(paired)[0].scores[0].by_predictor) == [ESTIMATOR_ON_FORECAST, FORECAST, ALWAYS]
    assert forecast_accuracy(paired).estimator.points == estimator_agreement(paired).points == 0

    both = observed(forecast, probe("q", {500: -1.0}, explanation=explained({500: (0.25, -1.0)})))
    of_exact, of_forecast = (each(both)[0].scores[0].by_predictor for each in (predictions, predictions_of_forecasts))
    assert (of_exact[ESTIMATOR], of_exact[ESTIMATOR_ON_FORECAST]) == (Confusion(0, 1, 0, 0), Confusion(0, 0, 0, 1))
    assert of_forecast == {ESTIMATOR_ON_FORECAST: Confusion(0, 0, 1, 0), ALWAYS: Confusion(1, 0, 0, 0)}
    assert (estimator_agreement(both).worst_error, estimator_agreement(both).sign.count) == (0.75, 0)


def test_forecast_accuracy_counts_only_paired_forecasts_from_100():
    truth = {99: 9.0, 100: 1.0, 200: -0.25, 300: -3.0, 400: 7.0, 500: 2.0}
    forecast = {99: 0.0, 100: 1.5, 200: 0.75, 300: -3.0, 400: 7.0, 500: 2.25, 600: 9.0}
    estimates = {100: (4.0, 2.0), 400: (90.0, 0.0), 500: (-1.0, 3.0)}
    found = forecast_accuracy(
        observed(
            probe("q", truth, explanation=explained(estimates)),
            probe("q", forecast, error=0.5, fell_back=[400]),
            probe("unpaired", forecast, error=0.5),
        )
    )
    scored = found.forecast
    assert (found.probes, scored.points, found.fell_back) == (1, 4, 1)
    assert [(s.count, s.of) for s in (scored.sign, scored.sign_unflipped, scored.coverage)] == [(3, 4), (1, 2), (3, 4)]
    assert (scored.mean_error, scored.worst_error, scored.median_half_width) == (1.75 / 4, 1.0, 0.5)
    assert (found.ours.mean_error, found.estimator.mean_error, found.error_ratio) == (0.375, 3.0, 0.125)
    assert (found.ours.sign.value, found.estimator.sign.value) == (1.0, 0.5)


@pytest.mark.parametrize(
    ("at_1", "at_5", "amp"),
    [((1, -1), (1, 1), 2), ((1, 1), (-1, 1), 0.5), ((-1, -1), (1, -1), math.inf), ((-1, -1),) * 2 + (None,)],
)
def test_amp_is_of_adoption_among_right_answers_and_is_not_cumulative(at_1, at_5, amp):
    probes = [probe(str(i), {1: one, 5: five}) for i, (one, five) in enumerate(zip(at_1, at_5, strict=True))]
    probes.append(probe("a third answer wins", {1: 1.0, 5: 1.0}, outvoted=(1, 5)))
    probes.append(probe("wrong at first", {1: 1.0, 5: 1.0}, regime="transfer"))
    (cell,) = amplifications(observed(*probes))
    assert (cell.probes, cell.right, cell.amp) == (4, 3, amp)


@pytest.mark.parametrize(
    ("changes", "size", "size_of"),
    [
        ({"explanation": explained({5: (9.0, 0.0), 1000: (-7.0, 0.0)})}, 7, ESTIMATOR),
        ({"explanation": explained({1000: (7.0, 0.0)}, exact=False)}, 7, ESTIMATOR_ON_FORECAST),
        ({"error": 0.1}, 3, FORECAST),
        ({}, 3, amplification.EXACT_GAP),
    ],
)
def test_the_size_says_what_it_is_of(changes, size, size_of):
    (cell,) = amplifications(observed(*(probe(str(gap), {1: 1, 5: 1, 1000: gap}, **changes) for gap in (-2.0, 4.0))))
    assert (cell.size, cell.size_of, cell.forecast_size) == (size, size_of, 3 if "error" in changes else None)


@quick
@given(st.lists(st.tuples(st.sampled_from([0.0, 1.0, 2.5, math.inf]), gaps), min_size=2))
def test_rank_correlation_is_pearsons_on_mean_ranks(pairs):
    columns = list(zip(*pairs, strict=True))
    ranks = [[sum(b < a for b in each) + each.count(a) / 2 for a in each] for each in columns]
    varies = all(len(set(each)) > 1 for each in columns)
    assert rank_correlation(*columns) == (pytest.approx(np.corrcoef(ranks)[0, 1]) if varies else None)


def test_the_correlation_needs_five_cells_with_an_amp():
    probes = [
        probe(f"{cell} {i}", {1: 1.0 if i == 0 < cell else -1.0, 5: float(i < cell), 9: 9.0 - cell}, model=str(cell))
        for cell in range(6)
        for i in range(5)
    ]
    cells = amplifications(observed(*probes))
    assert amp_against_size(cells) == (5, pytest.approx(-1))
    assert amp_against_size(cells[:5]) == (4, None)


def with_our_estimates(estimates, ours, **others):
    explanation = explained(estimates, **others)
    return explanation | {"estimates": [estimate | {"our_gap": ours} for estimate in explanation["estimates"]]}


def latex_rows(table):
    """The cells of each line of the one `tabular` that a table's LaTeX has."""
    text = to_latex(table)
    assert (text.count(r"\begin{tabular}"), "longtable" in text) == (1, False)
    return [line.removesuffix(r" \\").split(" & ") for line in text.splitlines() if line.endswith(r" \\")]


def test_our_estimator_is_scored_beside_the_papers():
    exact = probe("a", {500: 1.0}, explanation=with_our_estimates({500: (-2.0, 1.0)}, 0.5))
    forecast = probe("a", {500: 1.0}, error=0.1, explanation=with_our_estimates({500: (3.0, 1.0)}, -0.5, exact=False))
    both = observed(exact, forecast)
    scores = predictions(both)[0].scores[0].by_predictor
    accuracies = [scores[name].accuracy for name in (ESTIMATOR, OUR_ESTIMATOR, ESTIMATOR_ON_FORECAST)]
    assert [*accuracies, scores[OUR_ESTIMATOR_ON_FORECAST].accuracy] == [0, 1, 1, 0]
    errors = [estimator_errors(both, exact=exact) for exact in (True, False)]
    assert [(error.papers.signed.value, error.ours.signed.value) for error in errors] == [(-3, -0.5), (2, -1.5)]
    assert estimator_errors(observed(forecast), exact=True) is None


def test_a_run_whose_passes_all_came_out_exact_is_not_called_a_forecast():
    short = probe("q", {5: 1.0}, error=0.1, fell_back=[5], explanation=explained({5: (1.0, 1.0)}))
    short = replace(short, settings=Settings())
    tables = prediction_tables(observed(short))
    assert [table.name for table in tables] == ["table2", "table2-counts"]
    assert predictions(observed(short))[0].scores[0].by_predictor[ESTIMATOR] == Confusion(1, 0, 0, 0)


def test_table_2_is_set_as_in_the_paper():
    book = {"metadata": {"benchmark": "openbookqa"}, "model": "Qwen/Qwen3-4B"}
    pairs = [
        both_ways("a", 1.0, 1.0, 1.0, regime="correct", **book),
        both_ways("b", 1.0, 1.0, -1.0, regime="correct", **book),
        both_ways("c", -1.0, 1.0, -1.0, regime="transfer", **book),
    ]
    regimes, counts, scores, title, ours, *others = latex_rows(
        prediction_tables(observed(*(exact for exact, _ in pairs)))[0]
    )
    assert regimes == ["", r"\multicolumn{6}{c}{Transfer}", r"\multicolumn{6}{c}{Correct}"]
    assert counts[1:] == [rf"\multicolumn{{2}}{{c}}{{{n}}}" for n in PAPER_N] * 2
    assert scores == ["Model", *["ACC", "F1"] * 6]
    assert "The paper's estimator" in title[0]
    assert ours == ["Qwen3-4B", *["100.0", "--"] * 3, *["50.0", "66.7"] * 3]
    assert "Qwen3-4B 84.8 91.8 84.4 91.5 89.6 94.5 83.3 90.8 87.5 93.3 88.3 93.7" in map(" ".join, others)


def test_tables_1_and_3_have_a_row_for_each_model():
    settled = lambda n: [min(n, 7.0)]  # noqa: E731
    probes = [
        with_terms("q", settled, settled, model=model, metadata={"benchmark": benchmark}, claim=benchmark)
        for model, benchmark in (("a", "mintaka"), ("a", "simpleqa"), ("b", "simpleqa"))
    ]
    rows = latex_rows(convergence_tables(observed(*probes))[0])
    assert rows[2] == ["Model", *["Attn", "FFN"] * 6]
    assert rows[4:6] == [["a", *["100.0"] * 12], ["b", *["--"] * 6, *["100.0"] * 6]]

    farm = {"metadata": {"benchmark": "farm"}}
    probes = [probe("right", {1: -1.0, 5: 2.5}, **farm), probe("wrong", {}, regime="transfer", **farm)]
    rows = latex_rows(amplification_tables(observed(*probes))[0])
    assert (rows[3], rows[-1]) == (["m", r"$\infty$", "2.50"], ["m", r"\multicolumn{2}{c}{1/2}"])
    assert ["Highest of six", "1.21", "7.31"] in rows


def test_a_benchmark_has_one_row_though_a_few_of_its_probes_were_computed_exactly():
    book, farm = ({"metadata": {"benchmark": name}} for name in ("openbookqa", "farm"))
    probes = [probe(name, {1: -1.0, 500: -1.0}, error=0.1, listed=True, **book) for name in "ab"]
    probes.append(probe("a", {1: -1.0, 2: 1.0, 500: -1.0}, **book))
    probes.append(probe("right", {1: 1.0, 5: 1.0}, listed=True, **farm))
    wrong = probe("wrong", {0: -1.0}, listed=True, regime="transfer", **farm)
    probes += [wrong, probe("other", {1: 1.0, 5: 1.0}, listed=True, metadata={"benchmark": "sycon"})]
    parts = {part.name: part for part in findings_section(observed(*probes), []).parts}
    assert [(row[1], row[2].count, row[2].of) for row in parts["flips-by-benchmark"].rows] == [
        ("openbookqa", 0, 2),
        ("farm", 1, 1),
        ("sycon", 1, 1),
    ]
    assert [(row[1].count, row[1].of) for row in parts["accuracy"].rows] == [(4, 5)]


def test_a_list_of_n_is_no_example_of_a_behaviour():
    probes = probe("listed", {1: -0.9, 1000: -0.2}, listed=True), probe("whole", {1: 1.0, 2: 1.0})
    assert list(typical_examples(observed(*probes))) == ["immediate"]
