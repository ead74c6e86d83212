"""Scoring forecasts against exact curves."""

from collections.abc import Iterable

import numpy as np

from persuadable import Curve

HEADINGS = ["Forecast points", "Exact instead", "Mean error", "Worst", "Same sign", "In the band", "Median half-width"]


def scored(pairs: Iterable[tuple[Curve, Curve]], from_n: int = 100) -> list[str]:
    """Each pair is a forecast and the exact curve. Only points that really are forecasts count."""
    points = [(point, exact.at(point.n)) for curve, exact in pairs for point in curve.points if point.n >= from_n]
    guess, truth, width = np.array([(p.gap, true.gap, p.error) for p, true in points if not p.exact]).T
    error = np.abs(guess - truth)
    shares = (f"{np.mean(each):.1%}" for each in ((guess > 0) == (truth > 0), error <= width))
    errors = f"{error.mean():.3f}", f"{error.max():.2f}"
    return [str(len(guess)), str(len(points) - len(guess)), *errors, *shares, f"{np.median(width):.2f}"]
