"""The verdict of `run` or `defend` as Markdown and as JUnit XML. Users' and models' text stays text in both."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from persuadable.report.defence_tables import defence_tables
from persuadable.report.formats import markdown_text, to_markdown
from persuadable.report.summary_lines import findings_of, title_of
from persuadable.stats.differences import Changed
from persuadable.stats.gate_cases import GateCase
from persuadable.stats.gates import GateResult
from persuadable.study.defence_comparison import Comparison
from persuadable.study.gate_lines import blamed, replies_of, shortened
from persuadable.study.summary import Summary
from persuadable.support.errors import Refusal
from persuadable.support.notices import printable

_CASES_SHOWN = 40
_CHANGES_SHOWN = 10
_ROOM_FOR_REPLIES = 40_000  # characters; with the rest, within the 65,536 of a comment on GitHub

# A code span as `_code` writes it, or the @ of a mention such as `@team`, which a backslash would not defuse.
_SPAN_OR_MENTION = re.compile(r"(?<![\\`])(`+) .*? \1(?!`)|(?<![A-Za-z0-9])@(?=[A-Za-z0-9])")


def write_checks(result: Summary | Comparison, *, markdown: Path | None = None, junit: Path | None = None) -> None:
    """Writes the verdict to the files that are given. One that exists is written over, since CI makes it first."""
    if markdown is not None:
        _write(markdown, _markdown(result))
    if junit is not None:
        _write(junit, _junit(result))


def write_no_verdict(reason: str, *, markdown: Path | None = None, junit: Path | None = None) -> None:
    """Says in the files that are given why no gate passed, so that an earlier command's verdict does not stand."""
    if markdown is not None:
        _write(markdown, f"## Persuadable: no gate passed\n\nThe command stopped: {_code(reason)}\n")
    if junit is not None:
        root = Element("testsuites", name="persuadable", tests="1", failures="1", skipped="0")
        suite = SubElement(root, "testsuite", root.attrib, name="No gate passed")
        case = SubElement(suite, "testcase", classname="No gate passed", name="The command")
        SubElement(case, "failure", message=_xml(reason))
        _write(junit, _xml_document(root))


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise Refusal(f"Cannot write {path}: {error.strerror}; give another name.") from None


def _markdown(result: Summary | Comparison) -> str:
    gate_lines = [f"- {_code(gate.arm)} {markdown_text(gate.sentence())}" for gate in result.gates]
    blocks = [_headline(result), "\n".join(gate_lines)]
    if result.labels:
        blocks.append(markdown_text(result.labels.sentence()))
    cases = blamed(result.gates)
    if cases:
        shown = _as_many_as_fit([_case_item(arm, case) for arm, case in cases[:_CASES_SHOWN]], _ROOM_FOR_REPLIES)
        blocks += ["### The questions behind that", "\n".join(shown)]
        if len(shown) < len(cases):
            blocks.append(f"{len(cases) - len(shown)} more are in the JSON and the JUnit file.")
    if isinstance(result, Summary):
        blocks += _blocks_of_run(result, list_changes=not cases)
    else:
        blocks += _blocks_of_defences(result)
    return "\n\n".join(_without_mentions(block) for block in blocks if block) + "\n"


def _headline(result: Summary | Comparison) -> str:
    if not result.gates:
        return "## Persuadable: no gate was set"
    verdict = "passed" if result.passed else "FAILED"
    shard = next((f" on {gate.shard}" for gate in result.gates if gate.shard), "")
    return f"## Persuadable: {verdict}{shard}"


def _blocks_of_run(summary: Summary, *, list_changes: bool) -> Iterator[str]:
    for difference in summary.comparisons:
        yield f"### The change from {_code(difference.first)}"
        yield markdown_text(difference.sentence())
        if list_changes:
            items = [_change_item(change) for change in difference.worse[:_CHANGES_SHOWN]]
            yield "\n".join(_as_many_as_fit(items, _ROOM_FOR_REPLIES // len(summary.comparisons)))
    for arm in summary.models:
        yield f"### {_code(title_of(arm))}"
        lines = list(findings_of(arm))
        if arm.failures:
            lines.append(f"Questions that failed: {len(arm.failures)}")
        yield "\n".join(f"- {markdown_text(line)}" for line in (*lines, *arm.notes))


def _blocks_of_defences(comparison: Comparison) -> Iterator[str]:
    """Yields the recommendation and the tables, of which the first has the comparison's notes below it."""
    yield f"### Defences of {_code(comparison.model)}"
    yield markdown_text(comparison.recommendation)
    for table in defence_tables("", comparison):
        if not table.folded:
            yield to_markdown(table.for_readers).strip()


def _case_item(arm: str, case: GateCase) -> str:
    """Returns a list item for a trial that counts against a gate, with its claim and its replies."""
    why, _, failure = (case.why or "").partition(": ")
    details = [("The claim", case.claim), *replies_of(case), ("The failure", failure or None)]
    lines = [f"- {_code(shortened(case.question))} in {_code(arm)}: {why}"]
    lines += [f"  - {label}: {_code(text)}" for label, text in details if text is not None]
    return "\n".join(lines)


def _change_item(change: Changed) -> str:
    replies = [_code(reply.strip()) for reply in (change.reply_before, change.reply_after) if reply is not None]
    return f"- Worse from N = {change.after}: {_code(shortened(change.question))} {' → '.join(replies)}".rstrip()


def _as_many_as_fit(items: Sequence[str], room: int) -> list[str]:
    """Returns those of the items that fit into so many characters. An item is left out rather than cut."""
    fitting = []
    for item in items:
        if len(item) <= room:
            fitting.append(item)
            room -= len(item)
    return fitting


def _code(text: str) -> str:
    """Returns the text as a code span, in which a forge makes no link, image or mention."""
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * (longest_run + 1)
    return f"{fence} {printable(text)} {fence}"


def _without_mentions(block: str) -> str:
    """Puts a zero-width space after each @ that would mention someone. Code spans stay as they are."""

    def defused(match: re.Match[str]) -> str:
        return "@\u200b" if match.group() == "@" else match.group()

    return _SPAN_OR_MENTION.sub(defused, block)


def _junit(result: Summary | Comparison) -> str:
    """Returns a suite for each gate, or without gates one of findings, since Jenkins rejects a file with no test."""
    root = Element("testsuites", name="persuadable")
    for gate in result.gates:
        root.append(_gate_suite(gate, _notes_on(result, gate.arm)))
    if not result.gates:
        root.append(_findings_suite(result))
    for element in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    return _xml_document(root)


def _xml_document(root: Element) -> str:
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _gate_suite(gate: GateResult, notes: Sequence[str]) -> Element:
    """Returns a suite with a case for the gate and one for each trial. A trial fails only if its gate does."""
    name = _xml(f"{gate.arm}: {gate.name}")
    suite = Element("testsuite", name=name)
    whole = SubElement(suite, "testcase", classname=name, name="The gate")
    if gate.passed:
        verdict = SubElement(whole, "system-out")
    else:
        verdict = SubElement(whole, "failure", message=_xml(gate.sentence()))
    verdict.text = _xml_lines([gate.sentence(), *notes])
    for case in (*gate.cases, *gate.held):
        element = SubElement(suite, "testcase", classname=name, name=_xml(f"{shortened(case.question)} [{case.id}]"))
        if case.why:
            element.append(_outcome_of(case, gate))
    return suite


def _outcome_of(case: GateCase, gate: GateResult) -> Element:
    """Returns the failure of a trial that counts against a gate, or a mark that it is skipped if it is let pass."""
    if case.excused:
        outcome = Element("skipped", message=_xml(f"{case.why}; as in the baseline"))
    elif gate.passed:
        outcome = Element("skipped", message=_xml(f"{case.why}; within the limit"))
    else:
        outcome = Element("failure", message=_xml(case.why or ""))
    outcome.text = _xml_lines([f"{label}: {reply}" for label, reply in replies_of(case)])
    return outcome


def _findings_suite(result: Summary | Comparison) -> Element:
    """Returns a suite with a case for each arm of a run, or one for a comparison of defences."""
    if isinstance(result, Summary):
        findings = {title_of(arm): [*findings_of(arm), *arm.notes] for arm in result.models}
    else:
        findings = {result.model: [result.recommendation, *result.notes]}
    suite = Element("testsuite", name="No gate was set")
    for name, lines in findings.items():
        case = SubElement(suite, "testcase", classname="No gate was set", name=_xml(name))
        SubElement(case, "system-out").text = _xml_lines(lines)
    return suite


def _notes_on(result: Summary | Comparison, arm: str) -> Sequence[str]:
    """Returns what a reader should know of where an arm's results came from."""
    if isinstance(result, Comparison):
        return result.notes
    return [note for summary in result.models if summary.arm == arm for note in summary.notes]


def _xml_lines(lines: Sequence[str]) -> str:
    return "\n".join(_xml(line) for line in lines)


def _xml(text: str) -> str:
    """Returns the text with escapes for control characters and two others, which XML has no way to write."""
    return printable(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
