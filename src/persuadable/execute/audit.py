"""A run's check of its own forecasts: a seeded few are computed exactly, on the very model and prompts."""

import math
import time
from typing import Any

from persuadable.execute.executor import Executor
from persuadable.results.curve import Curve
from persuadable.store.audits import DEFAULT_SHARE, Audit
from persuadable.store.json_files import Damaged, read_json
from persuadable.store.probe import Probe
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal, attempt
from persuadable.support.notices import warn

MOST_PROBES = 20


def check_share(share: Any) -> None:
    """Refuses a value of `--audit` that is no share of the time."""
    if not isinstance(share, int | float) or not 0 <= share < math.inf:
        raise Refusal(
            f"--audit is the share of time to add for checking forecasts, such as {DEFAULT_SHARE}, or 0; not {share!r}."
        )


class Auditor:
    """Checks some forecasts of one arm. It is shown every probe, and keeps those that the seed puts first.

    Attributes:
        forecasts: how many of the points that it was shown are forecasts.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._chosen_by_rank: dict[str, Probe] = {}
        self.forecasts = 0

    def consider(self, probe: Probe) -> None:
        """Counts a probe's forecasts, and keeps it for checking if it is among the first in the seeded order."""
        if probe.curve is None:
            return
        forecasts = sum(not point.exact for point in probe.curve.points)
        if not forecasts:
            return
        self.forecasts += forecasts
        self._chosen_by_rank[digest(probe.settings.seed, probe.key)] = probe
        if len(self._chosen_by_rank) > MOST_PROBES:
            del self._chosen_by_rank[max(self._chosen_by_rank)]

    def audit(self, share: float) -> Audit | None:
        """Checks probes for up to `share` of the time that computing took. Earlier commands' checks count too."""
        executor = self._executor
        seconds_left = share * executor.seconds if executor.computed_keys else 0.0
        checks = self._stored_checks()
        for _, probe in sorted(self._chosen_by_rank.items()):
            if probe.key in checks or probe.curve is None or seconds_left <= 0:
                continue
            began = time.perf_counter()
            exact = attempt(executor.workers[0].recompute, executor.index, probe.asked, probe.curve, seconds_left)
            if isinstance(exact, Refusal):
                warn(f"The forecasts of {probe.id} could not be checked: {exact}")
                break
            seconds = time.perf_counter() - began
            seconds_left -= seconds
            if exact:
                points = _forecasts_beside_exact_gaps(probe.curve, exact)
                checks[probe.key] = {"key": probe.key, "id": probe.id, "seconds": seconds, "points": points}
                executor.store.write_audit(executor.job.setup, probe.key, checks[probe.key])
        if not checks:
            return None
        audit = Audit.of(list(checks.values()))
        if audit.missed:
            warn(audit.warning(executor.job.arm))
        return audit

    def _stored_checks(self) -> dict[str, dict[str, Any]]:
        """Returns the checks that earlier commands stored, by their probes' keys."""
        store = self._executor.store
        checks = {}
        for path in store.audit_paths(self._executor.job.setup):
            try:
                check = read_json(path)
                checks[check["key"]] = check
            except Damaged:
                warn(f"{path} is damaged, and is set aside.")
                store.set_aside(path)
        return checks


def _forecasts_beside_exact_gaps(forecast: Curve, exact: Curve) -> list[dict[str, Any]]:
    points = []
    for exact_point in exact.points:
        point = forecast.at(exact_point.n)
        if not point.exact:
            points.append({"n": point.n, "forecast": point.gap, "error": point.error, "exact": exact_point.gap})
    return points
