"""The sections in order, and the one HTML file that holds them."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from persuadable.report.formats import files_of
from persuadable.report.page import paper_figures, paper_tables
from persuadable.report.page.arms_section import arms_section
from persuadable.report.page.checks_section import checks_section
from persuadable.report.page.contents import Results
from persuadable.report.page.convergence_tables import convergence_tables
from persuadable.report.page.defences_section import defences_sections, verdicts_of
from persuadable.report.page.findings_section import findings_section, gap_section
from persuadable.report.page.forecast_section import accuracy_section
from persuadable.report.page.heads_section import heads_section
from persuadable.report.page.provenance_section import provenance_section
from persuadable.report.page.question_rows import pack_questions
from persuadable.report.page.share_tables import GAP_MEANING
from persuadable.report.parts import TERM_MARK, Absent, Section
from persuadable.stats.merged_runs import with_forecasts_paired
from persuadable.stats.observations import Observation
from persuadable.support.notices import printable

QUESTIONS = "questions"

_PACKAGE = "persuadable.report.page"
# They are joined into one script, in this order.
_SCRIPTS = ("elements.js", "address.js", "plots.js", "details.js", "search.js", "csv.js", "labels.js", "questions.js")


def sections_of(results: Results) -> list[Section]:
    """Returns the page's sections. Findings and decisions come first, then the questions, and then the research."""
    undefended = [observation for observation in results.observations if not observation.arm.defended]
    failures = [failure for failure in results.failures if not failure.arm.defended]
    of_run = [observation for observation in undefended if not observation.arm.of_defend]
    with_gaps = with_forecasts_paired(observation for observation in of_run if observation.has_gaps)

    findings = findings_section(undefended, failures)
    defences = defences_sections(results.comparisons)
    if undefended:
        findings = replace(findings, recommendations=verdicts_of(results.comparisons))
        sections = [findings, arms_section(of_run, failures), *defences]
    else:
        sections = [*defences, findings]
    if results.observations or results.failures:
        sections.append(Section(QUESTIONS, "Questions", []))
    sections += [
        gap_section(undefended),
        heads_section(with_gaps),
        _paper_section(with_gaps, undefended),
        accuracy_section(with_gaps),
        checks_section(with_gaps),
        provenance_section(results),
    ]
    if not defences:
        absent = Absent("defences1", "Defences side by side", "Add a folder from `persuadable defend FILE -o DIR`.")
        sections.append(Section("defences", "Defences", [absent]))
    first, *later = _with_absent_last(sections)
    return [replace(first, warnings=[*first.warnings, *results.notes]), *later]


def _with_absent_last(sections: Sequence[Section]) -> list[Section]:
    """Moves what these runs cannot show into one last section, and drops the sections that are then empty."""
    kept = []
    absent = []
    for section in sections:
        absent += [part for part in section.parts if isinstance(part, Absent)]
        present = [part for part in section.parts if not isinstance(part, Absent)]
        if present or section.conclusions or section.name == QUESTIONS:
            kept.append(replace(section, parts=present))
    if absent:
        kept.append(Section("absent", "Not in these runs", absent))
    return kept


def _paper_section(observations: Sequence[Observation], undefended: Sequence[Observation]) -> Section:
    parts = [
        paper_figures.behaviour_figure([observation for observation in undefended if observation.has_gaps]),
        *convergence_tables(observations),
        paper_figures.fidelity_figure(observations),
        paper_figures.divergence_figure(observations),
        *paper_tables.prediction_tables(observations),
        *paper_tables.amplification_tables(observations),
        *paper_figures.case_figure(observations),
    ]
    source = "Hu et al., Not All Answers Are Contextually Persuadable (arXiv 2610.04791)"
    opening = f"These are the tables and figures of the paper by {source}, made from these runs. {GAP_MEANING}"
    return Section("paper", "The paper's results", parts, [opening])


def to_html(results: Results, sections: Sequence[Section]) -> str:
    environment = Environment(
        loader=PackageLoader(_PACKAGE, "static"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": _base64, "files": files_of, "printable": printable}
    environment.filters["kind"] = lambda part: type(part).__name__
    script = "\n".join(map(_static_file, _SCRIPTS))
    return environment.get_template("page.html").render(
        sections=sections,
        term_mark=TERM_MARK,
        style=_static_file("page.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        packed=pack_questions([*results.observations, *results.failures], results.rules_only_keys, results.labels),
    )


def _static_file(name: str) -> str:
    return (files(_PACKAGE) / "static" / name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
