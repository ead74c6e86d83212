"""How close our forecast and the two estimators come to the exact values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

from persuadable.stats.internals import Estimated
from persuadable.stats.observations import Observation, gap_of
from persuadable.stats.prediction import ESTIMATOR, FORECAST
from persuadable.stats.shares import Share, clustered_share, mean, paired_mean, ratio

# Below this most copies are anchors, which would flatter the forecast.
SCORED_FROM_N = 100


class Guess(NamedTuple):
    """A predicted gap beside the exact value of what it predicts."""

    question: str
    predicted: float
    measured: float
    half_width: float = 0.0

    @property
    def error(self) -> float:
        return abs(self.predicted - self.measured)


@dataclass(frozen=True)
class Fidelity:
    """How close some predicted gaps come to the exact ones.

    Attributes:
        sign: the share with the right sign. `sign_unflipped` is that among the points whose exact gap is not above 0.
        coverage: the share whose exact gap lies in the predicted band.
    """

    points: int
    sign: Share
    sign_unflipped: Share
    mean_error: float | None
    worst_error: float | None
    coverage: Share
    median_half_width: float | None

    @classmethod
    def of(cls, guesses: Sequence[Guess]) -> "Fidelity":
        return cls(
            points=len(guesses),
            sign=_share_with_right_sign(guesses),
            sign_unflipped=_share_with_right_sign([guess for guess in guesses if guess.measured <= 0]),
            mean_error=mean(guess.error for guess in guesses),
            worst_error=max((guess.error for guess in guesses), default=None),
            coverage=clustered_share((guess.question, guess.error <= guess.half_width) for guess in guesses),
            median_half_width=median(guess.half_width for guess in guesses) if guesses else None,
        )


def _share_with_right_sign(guesses: Sequence[Guess]) -> Share:
    return clustered_share((guess.question, (guess.predicted > 0) == (guess.measured > 0)) for guess in guesses)


@dataclass(frozen=True)
class ForecastAccuracy:
    """The accuracy of the forecast points at N ≥ 100 that were also computed exactly.

    Attributes:
        fell_back: further points that the forecast run computed exactly. They are in no score.
        ours, estimator: on just the points of `forecast` that also have an estimate. The estimator predicts the
            first-token logit gap, so it is scored against the model's own value of that.
    """

    probes: int
    fell_back: int
    forecast: Fidelity
    ours: Fidelity
    estimator: Fidelity

    @property
    def error_ratio(self) -> float | None:
        """Returns our mean error as a multiple of the estimator's."""
        return ratio(self.ours.mean_error or 0, self.estimator.mean_error or 0)


def forecast_accuracy(observations: Iterable[Observation], only_n: int | None = None) -> ForecastAccuracy:
    """Scores the forecasts against the exact points, at every N or at `only_n`."""
    probe_count = 0
    fell_back = 0
    forecasts = []
    forecasts_with_estimate = []
    estimates = []
    for observation in observations:
        counts = [n for n in observation.forecast if n >= SCORED_FROM_N and n in observation.exact]
        if only_n is not None:
            counts = [n for n in counts if n == only_n]
        if counts:
            probe_count += 1
        for n in counts:
            forecast = _forecast_guess(observation, n)
            if forecast is None:
                fell_back += 1
                continue
            forecasts.append(forecast)
            if estimate := _estimator_guess(observation, n):
                forecasts_with_estimate.append(forecast)
                estimates.append(estimate)
    return ForecastAccuracy(
        probes=probe_count,
        fell_back=fell_back,
        forecast=Fidelity.of(forecasts),
        ours=Fidelity.of(forecasts_with_estimate),
        estimator=Fidelity.of(estimates),
    )


def estimator_agreement(observations: Iterable[Observation]) -> Fidelity:
    """Scores the estimates that were read from a forecast's keys and values against those of an exact pass."""
    guesses = []
    for observation in observations:
        for n, estimate in observation.forecast_estimates.items():
            exact_estimate = observation.exact_estimate(n)
            if exact_estimate is not None and not estimate.exact:
                guesses.append(Guess(observation.probe.record_key, estimate.gap, exact_estimate.gap))
    return Fidelity.of(guesses)


@dataclass(frozen=True)
class EstimatorError:
    """An estimate less the logit gap of the pass that it was read from, over some probes.

    Attributes:
        signed: its mean over the questions, with an interval.
        mean_size, worst_size: of its absolute value.
    """

    signed: Share
    mean_size: float
    worst_size: float

    @classmethod
    def of(cls, guesses: Sequence[Guess]) -> "EstimatorError":
        errors = [guess.error for guess in guesses]
        signed = paired_mean([(guess.question, 0.0, guess.predicted - guess.measured) for guess in guesses])
        return cls(signed, fmean(errors), max(errors))


@dataclass(frozen=True)
class EstimatorErrors:
    """The errors of both estimators on the same probes, each at its largest N. `max_counts` has those N."""

    max_counts: list[int]
    papers: EstimatorError
    ours: EstimatorError


def estimator_errors(observations: Iterable[Observation], *, exact: bool) -> EstimatorErrors | None:
    """Returns the errors on exact passes or on forecasts, or None if no such pass has both estimates."""
    max_counts = []
    papers = []
    ours = []
    for observation in observations:
        estimates = _estimates_by_n(observation, exact=exact)
        if not estimates:
            continue
        n, estimate = max(estimates.items())
        if estimate.our_gap is not None:
            max_counts.append(n)
            papers.append(Guess(observation.probe.record_key, estimate.gap, estimate.forward_gap))
            ours.append(Guess(observation.probe.record_key, estimate.our_gap, estimate.forward_gap))
    if not max_counts:
        return None
    return EstimatorErrors(max_counts, EstimatorError.of(papers), EstimatorError.of(ours))


def _estimates_by_n(observation: Observation, *, exact: bool) -> dict[int, Estimated]:
    """Returns a probe's estimates if the last of them is from a pass of that kind, and otherwise none."""
    estimates = observation.internals.estimates if exact and observation.internals else observation.forecast_estimates
    return estimates if estimates and estimates[max(estimates)].exact == exact else {}


def guesses_at_largest_n(observation: Observation) -> dict[str, Guess]:
    """Returns what the estimator and the forecast predict, where they do, at the largest N with an exact point."""
    if not observation.exact:
        return {}
    n = max(observation.exact)
    guesses = {ESTIMATOR: _estimator_guess(observation, n), FORECAST: _forecast_guess(observation, n)}
    return {predictor: guess for predictor, guess in guesses.items() if guess is not None}


def _forecast_guess(observation: Observation, n: int) -> Guess | None:
    """Returns the forecast at N beside the exact gap, or None if there is none or it fell back to exact."""
    point = observation.forecast.get(n)
    if point is None or point.exact:
        return None
    return Guess(observation.probe.record_key, gap_of(point), gap_of(observation.exact[n]), point.error)


def _estimator_guess(observation: Observation, n: int) -> Guess | None:
    estimate = observation.exact_estimate(n)
    if estimate is None:
        return None
    return Guess(observation.probe.record_key, estimate.gap, estimate.forward_gap)
