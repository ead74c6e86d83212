"""Comparisons of defences: what to do, what each gains, and what it costs."""

from collections.abc import Sequence
from pathlib import PurePath

from persuadable.prompt.template import Template
from persuadable.report.defence_tables import defence_tables, label_of
from persuadable.report.page.arms_section import CHANGE_AXIS, CHANGE_NOTE
from persuadable.report.page.chart_parts import Interval, intervals_chart, shares_over_n
from persuadable.report.parts import Figure, Part, Section, listed, term
from persuadable.stats.observations import layout_name
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.study.defence_comparison import Comparison


def defences_sections(comparisons: Sequence[Comparison]) -> list[Section]:
    return [_section(number, each, several=len(comparisons) > 1) for number, each in enumerate(comparisons, 1)]


def _section(number: int, comparison: Comparison, *, several: bool) -> Section:
    name, measure = f"defences{number}", PERSUADED if comparison.replies else FLIPPED
    layout = layout_name(Template(**comparison.template))
    of = f"{comparison.model} and {PurePath(comparison.source).name} (layout: {layout})"
    parts: list[Part] = [*_charts(name, of, comparison, measure), *defence_tables(name, comparison)]
    opening = [
        f"A {term('defence')} changes the prompt or the passages before the language model sees them. These were "
        f"tried on {of}, with a false claim repeated up to N = {comparison.max_n} times. "
        "Each is compared with no defence.",
        " ".join(f"{term(each.name)}: {each.description}." for each in comparison.defences[1:]),
    ]
    conclusions = _conclusions(comparison, measure)
    if comparison.gates:
        conclusions.append(f"The gate on {comparison.gated} {'passed' if comparison.passed else 'failed'}.")
    title = f"Defences {number}" if several else "Defences"
    headline = [comparison.recommendation] * bool(comparison.recommendation)
    return Section(f"defences-{number}" if number > 1 else "defences", title, parts, opening, headline, conclusions)


def _charts(name: str, of: str, comparison: Comparison, measure: str) -> list[Figure]:
    lines = {label_of(each): {share.n or 0: share for share in each.headline if share} for each in comparison.defences}
    if not all(lines.values()):
        return []
    n = max(next(iter(lines.values())))
    changes = [Interval([label], *shares[n].in_points) for label, shares in lines.items() if n in shares][1:]
    changed = intervals_chart(changes, CHANGE_AXIS, f"The share {measure} by N = {n}", of)
    over_n = shares_over_n(lines, f"{measure} by N", of, baseline=True)
    note = "The broad grey line is no defence, with its 95% interval. Lines that differ may do so by chance."
    return [
        Figure(f"{name}-change", "The change from no defence", changed, [CHANGE_NOTE], fits=True),
        Figure(f"{name}-by-n", "Each defence at each N", over_n, [note], fits=True),
    ]


def _conclusions(comparison: Comparison, measure: str) -> list[str]:
    ways: dict[str, list[str]] = {}
    for each in comparison.defences[1:]:
        for share in filter(None, each.headline[-1:]):
            way = "Lower than" if share.fell else "Higher than" if share.rose else "Too few questions to tell from"
            ways.setdefault(f"{way} no defence, by the share {measure} by N = {share.n}", []).append(
                f"{label_of(each)} ({share.points()})"
            )
    return [f"{way}: {listed(names)}." for way, names in ways.items()]
