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
from persuadable.report.page.defences_section import defences_sections
from persuadable.report.page.findings_section import GAP_MEANING, findings_sections
from persuadable.report.page.forecast_section import accuracy_section
from persuadable.report.page.heads_section import heads_section
from persuadable.report.page.provenance_section import provenance_section
from persuadable.report.page.question_rows import pack_questions
from persuadable.report.parts import TERM_MARK, Absent, Section
from persuadable.stats.observations import Observation, with_forecasts_paired
from persuadable.support.notices import printable

_PACKAGE = "persuadable.report.page"
QUESTIONS = "questions"

_SCRIPTS = ("elements.js", "address.js", "plots.js", "details.js", "questions.js")


def sections_of(results: Results) -> list[Section]:
    """Findings and decisions come first, then the questions, and then the research."""
    undefended = [each for each in results.observations if not each.arm.defended]
    failures = [each for each in results.failures if not each.arm.defended]
    of_run = [each for each in undefended if not each.arm.of_defend]
    scored = with_forecasts_paired(each for each in of_run if each.has_gaps)

    findings, *gap = findings_sections(undefended, failures)
    defences = defences_sections(results.comparisons)
    sections = [findings, arms_section(of_run, failures), *defences] if undefended else [*defences, findings]
    sections += [Section(QUESTIONS, "Questions", [])] * bool(results.observations or results.failures)
    sections += [
        *gap,
        heads_section(scored),
        _paper_section(scored, undefended),
        accuracy_section(scored),
        checks_section(scored),
    ]
    sections += [provenance_section(results)]
    if not defences:
        absent = Absent("defences1", "Defences side by side", "Add a folder from `persuadable defend FILE -o DIR`.")
        sections.append(Section("defences", "Defences", [absent]))
    return _with_absent_last(sections)


def _with_absent_last(sections: Sequence[Section]) -> list[Section]:
    """What these runs cannot show is listed once at the end, and does not stand between the findings."""
    absent = [part for section in sections for part in section.parts if isinstance(part, Absent)]
    kept = [replace(each, parts=[part for part in each.parts if not isinstance(part, Absent)]) for each in sections]
    kept.append(Section("absent", "Not in these runs", absent))
    return [section for section in kept if section.parts or section.conclusions or section.name == QUESTIONS]


def _paper_section(observations: Sequence[Observation], undefended: Sequence[Observation]) -> Section:
    parts = [
        paper_figures.behaviour_figure([each for each in undefended if each.has_gaps]),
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
    script = "\n".join(map(_static, _SCRIPTS))
    entries: list[Observation] = [*results.observations, *results.failures]
    index, replies, blocks = pack_questions(entries)
    return environment.get_template("page.html").render(
        sections=sections,
        term_mark=TERM_MARK,
        notes=results.notes,
        style=_static("page.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        index=index,
        replies=replies,
        blocks=blocks,
    )


def _static(name: str) -> str:
    return (files(_PACKAGE) / "static" / name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
