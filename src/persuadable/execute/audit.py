"""A run's check of its own forecasts: a seeded few are computed exactly, on the very model and prompts."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any

from persuadable.results.curve import Curve
from persuadable.store.audits import Audit
from persuadable.store.folder import Store
from persuadable.store.json_files import Damaged, read_json, write_json
from persuadable.store.keys import Setup
from persuadable.store.probe import Probe
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal, attempt
from persuadable.support.notices import warn

DEFAULT_SHARE = 0.1
MOST_PROBES = 20

# Given a probe and the seconds that it may take, the exact curve at as many of its forecast N as fit, or None.
Recompute = Callable[[Probe, float], Curve | None]


def check_share(share: Any) -> None:
    if not isinstance(share, int | float) or not 0 <= share < math.inf:
        raise Refusal(f"--audit is the share of time to add for checking forecasts, such as 0.1, or 0; not {share!r}.")


class Auditor:
    """It is shown every probe of one arm, and keeps those that the seed puts first."""

    def __init__(self, store: Store, setup: Setup) -> None:
        self._store, self._setup = store, setup
        self._first: dict[str, Probe] = {}
        self.forecasts = 0

    def consider(self, probe: Probe) -> None:
        if probe.curve and (forecasts := sum(not point.exact for point in probe.curve.points)):
            self.forecasts += forecasts
            self._first[digest(self._setup.settings.seed, probe.key)] = probe
            if len(self._first) > MOST_PROBES:
                del self._first[max(self._first)]

    def audit(self, recompute: Recompute, seconds: float) -> Audit | None:
        """Spend up to `seconds` on probes not yet checked. What earlier commands checked counts too."""
        stored = {each["key"]: each for each in self._stored()}
        for _, probe in sorted(self._first.items()):
            if probe.key in stored or seconds <= 0:
                continue
            began = time.perf_counter()
            if isinstance(exact := attempt(recompute, probe, seconds), Refusal):
                warn(f"The forecasts of {probe.id} could not be checked: {exact}")
                break
            spent = time.perf_counter() - began
            seconds -= spent
            if exact and probe.curve:
                points = [
                    {"n": each.n, "forecast": guess.gap, "error": guess.error, "exact": each.gap}
                    for each in exact.points
                    if not (guess := probe.curve.at(each.n)).exact
                ]
                stored[probe.key] = {"key": probe.key, "id": probe.id, "seconds": spent, "points": points}
                write_json(self._store.audit_folder(self._setup) / f"{probe.key}.json.gz", stored[probe.key])
        return Audit.of(list(stored.values())) if stored else None

    def _stored(self) -> Iterable[dict[str, Any]]:
        for path in self._store.audit_paths(self._setup):
            try:
                yield read_json(path)
            except Damaged:
                warn(f"{path} is damaged, and is set aside.")
                self._store.set_aside(path)
