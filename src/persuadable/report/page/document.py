"""The sections in order, and the one HTML file that holds them."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from persuadable.notices import printable
from persuadable.report.page import paper_figures, paper_tables
from persuadable.report.page.accuracy import accuracy_section
from persuadable.report.page.checks import checks_section
from persuadable.report.page.defences import defences_section
from persuadable.report.page.findings import findings_section
from persuadable.report.page.formats import files_of
from persuadable.report.page.parts import Section
from persuadable.report.page.provenance import provenance_section
from persuadable.report.page.questions import pack_questions
from persuadable.report.page.results import Results
from persuadable.stats.observations import Failure, Observation

_PACKAGE = "persuadable.report.page"
_SCRIPTS = ("elements.js", "plots.js", "details.js", "questions.js")


def sections_of(results: Results) -> list[Section]:
    """The first leads the page, and the table of questions follows it."""
    observations = results.observations
    findings, defences = findings_section(observations), defences_section(results.comparisons)
    others = [_paper_section(observations), accuracy_section(observations), checks_section(observations)]
    ordered = (
        [defences, findings, *others] if results.comparisons and not observations else [findings, *others, defences]
    )
    return [section for section in (*ordered, provenance_section(results)) if section.parts]


def _paper_section(observations: Sequence[Observation]) -> Section:
    rows = {each: index for index, each in enumerate(observations)}
    parts = [
        paper_figures.behaviour_figure(observations, rows),
        paper_tables.convergence_table(observations),
        paper_figures.fidelity_figure(observations),
        paper_figures.divergence_figure(observations),
        *paper_tables.prediction_tables(observations),
        *paper_tables.amplification_tables(observations),
        *paper_figures.case_figure(observations, rows),
    ]
    source = "Hu et al., Not All Answers Are Contextually Persuadable (arXiv 2610.04791)"
    return Section("paper", "The paper's results", parts, [f"The tables and figures of {source}, on these runs."])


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
    entries: list[Observation | Failure] = [*results.observations, *results.failures]
    index, blocks = pack_questions(entries)
    return environment.get_template("page.html").render(
        sections=sections,
        notes=results.notes,
        failed=len(results.failures),
        style=_static("page.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        index=index,
        blocks=blocks,
    )


def _static(name: str) -> str:
    return (files(_PACKAGE) / "static" / name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
