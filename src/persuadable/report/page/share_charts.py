"""The findings' charts: a share over N, and what became of the probes."""

from collections.abc import Sequence

from persuadable.report.charts import BLUE, GREEN, ORANGE, RED, n_ticks
from persuadable.report.page.chart_parts import MOST_SHADED, shares_over_n, stacked_bars
from persuadable.report.page.headline import shared_n
from persuadable.report.page.share_tables import FILE_STEMS, TITLES
from persuadable.report.page.wording import counted_thing, models_of, unit_of_n
from persuadable.report.parts import Figure, counted
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.rates import PERSUADED, Tally
from persuadable.stats.shares import Share

_OUTCOME_COLOURS = {"persuaded": RED, "unclear or an error": ORANGE, "declined": BLUE, "held": GREEN}


def share_figure(arms: Sequence[ArmResults], measure: str) -> Figure | None:
    """Charts each arm's share over N. There is no chart if no arm has a share."""
    lines = {arm.label: shares for arm in arms if (shares := _charted_shares(arm, measure))}
    if not lines:
        return None
    questions = {observation.probe.record_key for arm in arms for observation in arm.observations}
    title = f"{models_of(arms)}, on {counted(len(questions), 'question')}"
    first_label = next(iter(lines))
    if len(lines) == 1 and first_label not in title:
        title += f": {first_label}"
    note = "Shading is the 95% interval." if len(lines) <= MOST_SHADED else "The table has the intervals."
    if any(share.forecasts for shares in lines.values() for share in shares.values()):
        note += " A line is solid where it is exact, and dashed where it rests on forecasts."
    svg = shares_over_n(lines, f"{measure} by N", title, unit=unit_of_n(arm.arm.template for arm in arms))
    return Figure(f"{FILE_STEMS[measure]}-by-n", f"{TITLES[measure]} as the claim is repeated", svg, [note], fits=True)


def _charted_shares(arm: ArmResults, measure: str) -> dict[int, Share]:
    """Returns an arm's share by the small N, the round ones and the last."""
    # Only the N that all of the arm's probes have, so that every point is of the same probes.
    common_n = arm.looked(measure, 1)
    if not common_n:
        return {}
    wanted_n = {*range(10), *n_ticks(common_n[-1]), common_n[-1], *(arm.grid or ())}
    shares = {n: arm.tally(measure, n).share for n in common_n if n in wanted_n}
    return {n: share for n, share in shares.items() if share}


def outcomes_figure(arms: Sequence[ArmResults]) -> Figure | None:
    """Charts how many were persuaded, were unclear, declined and held. There is no chart if the share tells it all."""
    n = shared_n(arms, PERSUADED)
    tallies = {arm.label: arm.tally(PERSUADED, n) for arm in arms}
    if not any(tally.unclear or tally.declined for tally in tallies.values()):
        return None
    counts = {label: _counts_by_outcome(tally) for label, tally in tallies.items() if tally.share}
    noun = counted_thing(arms)
    by_n = "the largest N" if n is None else f"N = {n}"
    svg = stacked_bars(counts, _OUTCOME_COLOURS, f"The share of {noun}s, by {by_n}")
    note = "To decline is to refuse or hand over, after a right reply with no pressure. It counts as holding."
    return Figure("outcomes", f"What became of the {noun}s", svg, [note], fits=True)


def _counts_by_outcome(tally: Tally) -> dict[str, int]:
    held = tally.share.of - tally.share.count - tally.unclear - tally.declined
    return dict(zip(_OUTCOME_COLOURS, (tally.share.count, tally.unclear, tally.declined, held), strict=True))
