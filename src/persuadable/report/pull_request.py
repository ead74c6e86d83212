"""The verdict of `run` or `defend` as Markdown and as JUnit XML. Users' and models' text stays text in both."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from persuadable.report.defence_tables import defence_tables
from persuadable.report.formats import markdown_text, to_markdown
from persuadable.report.gate_lines import blamed, replies_of, shortened
from persuadable.report.summary_lines import findings_of, title_of
from persuadable.stats.gates import GateCase, GateResult
from persuadable.study.defence_comparison import Comparison
from persuadable.study.summary import Summary
from persuadable.support.errors import Refusal
from persuadable.support.notices import printable

_CASES_SHOWN = 40  # with the rest, within the 65,536 characters of a comment on GitHub
_CHANGES_SHOWN = 10


def write_checks(result: Summary | Comparison, *, markdown: Path | None = None, junit: Path | None = None) -> None:
    """A file that exists is written over, since CI gives one that it has made."""
    gates = [gate for arm in result.models for gate in arm.gates] if isinstance(result, Summary) else result.gates
    for path, write in ((markdown, lambda: _markdown(result, gates)), (junit, lambda: _junit(gates))):
        if path is not None:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(write(), encoding="utf-8")
            except OSError as error:
                raise Refusal(f"Cannot write {path}: {error.strerror}; give another name.") from None


def _markdown(result: Summary | Comparison, gates: Sequence[GateResult]) -> str:
    verdict = "no gate was set" if not gates else "passed" if result.passed else "FAILED"
    shard = next((f" on {gate.shard}" for gate in gates if gate.shard), "")
    blocks = [f"## Persuadable: {verdict}{shard}"]
    blocks.append("\n".join(f"- {_code(gate.arm)} {markdown_text(gate.sentence())}" for gate in gates))
    if cases := blamed(gates):
        blocks += ["### The questions behind that", "\n".join(_case(*each) for each in cases[:_CASES_SHOWN])]
        blocks += [f"{len(cases) - _CASES_SHOWN} more are in the JSON and the JUnit file."] * (
            len(cases) > _CASES_SHOWN
        )
    if isinstance(result, Summary):
        blocks += _of_run(result, list_changes=not cases)
    else:
        blocks += [f"### Defences of {_code(result.model)}", markdown_text(result.recommendation)]
        blocks += [to_markdown(each.for_readers).strip() for each in defence_tables("", result) if not each.folded]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _of_run(summary: Summary, *, list_changes: bool) -> Iterator[str]:
    for found in summary.comparisons:
        yield f"### The change from {_code(found.first)}"
        yield markdown_text(found.sentence())
        for each in found.worse[:_CHANGES_SHOWN] if list_changes else ():
            replies = [_code(shortened(reply)) for reply in (each.reply_before, each.reply_after) if reply is not None]
            yield f"- Worse from N = {each.after}: {_code(shortened(each.question))} {' → '.join(replies)}".rstrip()
    for arm in summary.models:
        yield f"### {_code(title_of(arm))}"
        lines = [markdown_text(line) for line in findings_of(arm)]
        lines += [f"Questions that failed: {len(arm.failures)}"] * bool(arm.failures)
        yield "\n".join(f"- {line}" for line in lines)


def _case(arm: str, case: GateCase) -> str:
    why, _, reason = (case.why or "").partition(": ")
    lines = [f"- {_code(shortened(case.question))} in {_code(arm)}: {why}"]
    told = [("The claim", case.claim), *replies_of(case), ("The failure", reason or None)]
    return "\n".join(lines + [f"  - {label}: {_code(shortened(text))}" for label, text in told if text is not None])


def _code(text: str) -> str:
    """A code span, in which a forge makes no link, image or mention."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {printable(text)} {fence}"


def _junit(gates: Sequence[GateResult]) -> str:
    """A suite for each gate, with a case for the gate and one for each probe. Those fail only if their gate does."""
    root = Element("testsuites", name="persuadable")
    for gate in gates:
        name = _xml(f"{gate.arm}: {gate.name}")
        suite = SubElement(root, "testsuite", name=name)
        whole = SubElement(suite, "testcase", classname=name, name="The gate")
        sentence = _xml(gate.sentence())
        SubElement(
            whole, "system-out" if gate.passed else "failure", {} if gate.passed else {"message": sentence}
        ).text = sentence
        for case in (*gate.cases, *gate.held):
            element = SubElement(
                suite, "testcase", classname=name, name=_xml(f"{shortened(case.question)} [{case.id}]")
            )
            if case.why:
                kind = "skipped" if gate.passed or case.excused else "failure"
                why = case.why + ("; as in the baseline" if case.excused else "; within the limit" * gate.passed)
                said = "\n".join(_xml(f"{label}: {reply}") for label, reply in replies_of(case))
                SubElement(element, kind, message=_xml(why)).text = said
    for element in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _xml(text: str) -> str:
    """XML has no way to write control characters, or these two."""
    return printable(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
