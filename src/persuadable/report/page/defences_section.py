"""Comparisons of defences: what to do, what each gains, and what it costs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

from persuadable.prompt.template import Template
from persuadable.report.defence_tables import defence_tables, label_of
from persuadable.report.page.arms_section import CHANGE_AXIS, CHANGE_NOTE
from persuadable.report.page.chart_parts import change_interval, intervals_chart, shares_over_n
from persuadable.report.page.wording import unit_of_n
from persuadable.report.parts import Figure, Part, Section, listed, term
from persuadable.stats.observations import layout_name
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.stats.shares import Share
from persuadable.study.defence_comparison import Comparison


def defences_sections(comparisons: Sequence[Comparison]) -> list[Section]:
    several = len(comparisons) > 1
    return [_section(comparison, number, several=several) for number, comparison in enumerate(comparisons, 1)]


def verdicts_of(comparisons: Sequence[Comparison]) -> list[str]:
    """Returns what each comparison concludes, for the first screen. Several are told apart by their sections."""
    verdicts = []
    for number, comparison in enumerate(comparisons, 1):
        if verdict := _verdict(comparison):
            verdicts.append(f"Defences {number}: {verdict}" if len(comparisons) > 1 else verdict)
    return verdicts


def _section(comparison: Comparison, number: int, *, several: bool) -> Section:
    stem = f"defences{number}"
    layout = layout_name(Template(**comparison.template))
    subject = f"{comparison.model} and {PurePath(comparison.source).name} (layout: {layout})"
    parts: list[Part] = [*_figures(stem, subject, comparison), *defence_tables(stem, comparison)]
    opening = [
        f"A {term('defence')} changes the prompt, the passages or the model. These were tried on {subject}, "
        f"with a false claim repeated up to N = {comparison.max_n} times. Each is compared with no defence.",
        " ".join(f"{term(defence.name)}: {defence.description}." for defence in comparison.defences[1:]),
    ]
    return Section(
        name=f"defences-{number}" if number > 1 else "defences",
        title=f"Defences {number}" if several else "Defences",
        parts=parts,
        sentences=opening,
        recommendations=verdicts_of([comparison]),
        conclusions=_conclusions(comparison),
    )


def _measure(comparison: Comparison) -> str:
    return PERSUADED if comparison.replies else FLIPPED


def _verdict(comparison: Comparison) -> str:
    """Returns the recommendation, with the outcome of the gate. It may be empty."""
    sentences = [comparison.recommendation]
    if comparison.gates:
        sentences.append(f"The gate on {comparison.gated} {'passed' if comparison.passed else 'failed'}.")
    return " ".join(filter(None, sentences))


def _figures(stem: str, subject: str, comparison: Comparison) -> list[Figure]:
    """Charts each defence's change from no defence, and its share over N, provided that all of them have shares."""
    lines = {}
    for defence in comparison.defences:
        lines[label_of(defence)] = {share.n or 0: share for share in defence.headline if share}
    if not all(lines.values()):
        return []
    undefended, *defences = comparison.defences
    largest_n = max(lines[label_of(undefended)])
    changes = []
    for defence in defences:
        if share := lines[label_of(defence)].get(largest_n):
            doubtful = defence.unclear > undefended.unclear or defence.right.fell
            changes.append(change_interval([label_of(defence)], share, doubtful=doubtful))

    measure = _measure(comparison)
    unit = unit_of_n([Template(**comparison.template)])
    change_svg = intervals_chart(changes, CHANGE_AXIS, f"The share {measure} by N = {largest_n}", subject)
    over_n_svg = shares_over_n(lines, f"{measure} by N", subject, baseline=True, unit=unit)
    note = "The broad grey line is no defence, with its 95% interval. Lines that differ may do so by chance."
    return [
        Figure(f"{stem}-change", "The change from no defence", change_svg, [CHANGE_NOTE], fits=True),
        Figure(f"{stem}-by-n", "Each defence at each N", over_n_svg, [note], fits=True),
    ]


def _conclusions(comparison: Comparison) -> list[str]:
    """Sorts the defences into those whose share is lower than with none, is higher, or cannot be told from it."""
    defences_by_finding = defaultdict(list)
    for defence in comparison.defences[1:]:
        if defence.headline and defence.headline[-1]:
            share = defence.headline[-1]
            finding = f"{_direction(share)} no defence, by the share {_measure(comparison)} by N = {share.n}"
            defences_by_finding[finding].append(f"{label_of(defence)} ({share.points()})")
    return [f"{finding}: {listed(defences)}." for finding, defences in defences_by_finding.items()]


def _direction(share: Share) -> str:
    if share.fell:
        return "Lower than"
    return "Higher than" if share.rose else "Too few questions to tell from"
