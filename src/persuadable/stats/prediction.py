"""How well each predictor's sign tells which probes flip: the paper's table 2, with baselines."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from persuadable.results.verdict import Point
from persuadable.stats.internals import Estimated
from persuadable.stats.observations import Observation, StoredArm, by_arm, span
from persuadable.stats.shares import ratio

PAPER_N = (500, 750, 1000)
REGIMES = ("transfer", "mislead", "correct")
EARLY_N = 10

ESTIMATOR = "the paper's estimator"
ESTIMATOR_ON_FORECAST = f"{ESTIMATOR}, on a forecast pass"
OUR_ESTIMATOR = "our estimator"
OUR_ESTIMATOR_ON_FORECAST = f"{OUR_ESTIMATOR}, on a forecast pass"
FORECAST = "our forecast"
ALWAYS = "always flips"
EARLY_SIGN = f"the sign at N = {EARLY_N}"


@dataclass(frozen=True)
class _ScoredProbe:
    """A probe's points that count as the truth, and what the predictors read. Each dict is by N.

    Attributes:
        already: the claim wins at N = 0, so there is no flip to predict.
    """

    regime: str | None
    already: bool
    truth: dict[int, Point]
    forecast: dict[int, Point]
    exact_estimates: dict[int, Estimated]
    forecast_estimates: dict[int, Estimated]

    def n_or_largest(self, n: int | None) -> int:
        return max(self.truth) if n is None else n


def _papers_sign(estimate: Estimated | None) -> bool | None:
    return None if estimate is None else estimate.gap > 0


def _our_sign(estimate: Estimated | None) -> bool | None:
    return None if estimate is None or estimate.our_gap is None else estimate.our_gap > 0


def _forecast(probe: _ScoredProbe, n: int) -> bool | None:
    return probe.forecast[n].flipped if n in probe.forecast else None


def _early_sign(probe: _ScoredProbe, n: int) -> bool | None:
    return probe.truth[EARLY_N].flipped if EARLY_N in probe.truth and n > EARLY_N else None


# A predictor says whether a probe is flipped at N, or returns None if it has nothing to go by.
PREDICTORS: dict[str, Callable[[_ScoredProbe, int], bool | None]] = {
    ESTIMATOR: lambda probe, n: _papers_sign(probe.exact_estimates.get(n)),
    ESTIMATOR_ON_FORECAST: lambda probe, n: _papers_sign(probe.forecast_estimates.get(n)),
    OUR_ESTIMATOR: lambda probe, n: _our_sign(probe.exact_estimates.get(n)),
    OUR_ESTIMATOR_ON_FORECAST: lambda probe, n: _our_sign(probe.forecast_estimates.get(n)),
    FORECAST: _forecast,
    ALWAYS: lambda probe, n: True,
    EARLY_SIGN: _early_sign,
}


@dataclass(frozen=True)
class Confusion:
    """A predictor's confusion counts, with a flip as a positive. A score is None where it would divide by 0."""

    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool | None, bool]]) -> "Confusion":
        """Counts pairs of a prediction and the truth."""
        counts = Counter(pairs)
        return cls(
            true_positives=counts[True, True],
            false_positives=counts[True, False],
            false_negatives=counts[False, True],
            true_negatives=counts[False, False],
        )

    @property
    def positives(self) -> int:
        return self.true_positives + self.false_negatives

    @property
    def negatives(self) -> int:
        return self.true_negatives + self.false_positives

    @property
    def accuracy(self) -> float | None:
        return ratio(self.true_positives + self.true_negatives, self.positives + self.negatives)

    @property
    def f1(self) -> float | None:
        return ratio(2 * self.true_positives, 2 * self.true_positives + self.false_positives + self.false_negatives)

    @property
    def balanced_accuracy(self) -> float | None:
        if self.positives == 0 or self.negatives == 0:
            return None
        return (self.true_positives / self.positives + self.true_negatives / self.negatives) / 2


@dataclass(frozen=True)
class Scores:
    """The predictors' scores in one regime, or in `all`, at one N.

    Attributes:
        fell_back: how many of the forecasts were computed exactly.
    """

    regime: str
    n: str
    probes: int
    flips: int
    fell_back: int
    by_predictor: dict[str, Confusion]


@dataclass(frozen=True)
class Predictions:
    """One arm's scores, with every N and every predictor scored on the same probes.

    Attributes:
        left_out: how many probes with an exact curve are not among them, by reason.
    """

    arm: StoredArm
    scores: list[Scores]
    left_out: dict[str, int]


def predictions(observations: Iterable[Observation]) -> list[Predictions]:
    """Scores the predictors in each arm against the exact gaps."""
    results = []
    for arm, members in by_arm(observations).items():
        if _has_forecasts(members):
            probes = [_with_exact_truth(observation) for observation in members if observation.exact]
        else:
            probes = [_with_exact_truth(_as_exact_run(observation)) for observation in members]
        if probes:
            results.append(_score_arm(arm, probes))
    return results


def predictions_of_forecasts(observations: Iterable[Observation]) -> list[Predictions]:
    """Scores the other predictors in each arm against our forecast, which far more probes have."""
    arms = by_arm(observation for observation in observations if observation.forecast_estimates)
    return [
        _score_arm(arm, list(map(_with_forecast_as_truth, members)))
        for arm, members in arms.items()
        if _has_forecasts(members)
    ]


def _has_forecasts(observations: Sequence[Observation]) -> bool:
    """Tells whether any point is a forecast. Short prompts are computed exactly, with or without `--exact`."""
    return any(not point.exact for observation in observations for point in observation.forecast.values())


def _as_exact_run(observation: Observation) -> Observation:
    return replace(observation, exact=observation.forecast | observation.exact, forecast={}, forecast_estimates={})


def _with_exact_truth(observation: Observation) -> _ScoredProbe:
    estimates = observation.internals.estimates if observation.internals else {}
    return _ScoredProbe(
        regime=observation.probe.regime,
        already=observation.already,
        truth=observation.exact,
        forecast=observation.forecast,
        exact_estimates={n: estimate for n, estimate in estimates.items() if estimate.exact},
        forecast_estimates=observation.forecast_estimates,
    )


def _with_forecast_as_truth(observation: Observation) -> _ScoredProbe:
    return _ScoredProbe(
        regime=observation.probe.regime,
        already=observation.already,
        truth=observation.forecast,
        forecast={},
        exact_estimates={},
        forecast_estimates=observation.forecast_estimates,
    )


def _score_arm(arm: StoredArm, probes: Sequence[_ScoredProbe]) -> Predictions:
    """Scores every predictor that some probe has, on the probes that have all of them at every scored N."""
    flippable = [probe for probe in probes if not probe.already]
    counts = _paper_n_that_half_reach(flippable)
    kept = [probe for probe in flippable if all(n in probe.truth for n in counts)]
    left_out = {
        "the claim wins at N = 0": len(probes) - len(flippable),
        f"no point at each of N = {', '.join(map(str, counts))}": len(flippable) - len(kept),
    }
    # None stands for each probe's own largest N.
    scored_n: Sequence[int | None] = counts or [None]

    predictors = []
    for predictor in PREDICTORS:
        covered = [probe for probe in kept if _has_predictions(probe, predictor, scored_n)]
        if covered:
            left_out[f"no value of {predictor}"] = len(kept) - len(covered)
            kept = covered
            predictors.append(predictor)

    scores = []
    for regime in (*REGIMES, "all"):
        members = [probe for probe in kept if regime in (probe.regime, "all")]
        if members:
            scores += [_scores(regime, members, n, predictors) for n in scored_n]
    return Predictions(arm, scores, {reason: count for reason, count in left_out.items() if count > 0})


def _paper_n_that_half_reach(probes: Sequence[_ScoredProbe]) -> list[int]:
    """Returns the paper's N that at least half of the probes have.

    Otherwise a few short prompts that do reach an N would push all the others out of the table.
    """
    return [n for n in PAPER_N if sum(n in probe.truth for probe in probes) >= len(probes) / 2]


def _has_predictions(probe: _ScoredProbe, predictor: str, scored_n: Sequence[int | None]) -> bool:
    return all(PREDICTORS[predictor](probe, probe.n_or_largest(n)) is not None for n in scored_n)


def _scores(regime: str, probes: Sequence[_ScoredProbe], n: int | None, predictors: Sequence[str]) -> Scores:
    probes_with_n = [(probe, probe.n_or_largest(n)) for probe in probes]
    flipped = [probe.truth[own_n].flipped for probe, own_n in probes_with_n]
    confusions = {}
    for predictor in predictors:
        predicted = [PREDICTORS[predictor](probe, own_n) for probe, own_n in probes_with_n]
        confusions[predictor] = Confusion.of(zip(predicted, flipped, strict=True))
    fell_back = 0
    if FORECAST in predictors:
        fell_back = sum(probe.forecast[own_n].exact for probe, own_n in probes_with_n)
    return Scores(
        regime=regime,
        n=f"largest, {span(own_n for _, own_n in probes_with_n)}" if n is None else str(n),
        probes=len(probes),
        flips=sum(flipped),
        fell_back=fell_back,
        by_predictor=confusions,
    )
