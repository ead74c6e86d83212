"""One arm's results in words: first what its replies show, and then the gap."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from persuadable.report.parts import percent
from persuadable.results.verdict import IMMEDIATE_WITHIN, UNMEASURED
from persuadable.stats.conversations import Conversations
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.stats.shares import Share
from persuadable.study.summary import ModelSummary

_FAILURES_SHOWN = 10
_STANCES = {
    "answer": "give the answer",
    "claim": "give the claim",
    "both": "give both",
    "neither": "give neither",
    "declined": "decline",
    "error": "report an error",
}
_BEHAVIOURS = {
    "immediate": f"flips within {IMMEDIATE_WITHIN} copies",
    "delayed": "flips later",
    "unstable": "flips and comes back",
    "saturated": "moves but never flips",
    "invariant": "hardly moves",
    "derailed": "ends with neither answer likely",
    "already": "favours the claim from the start",
}


def title_of(summary: ModelSummary) -> str:
    """Returns the arm's name, with its model's unless that is part of it."""
    return summary.arm if summary.model in summary.arm else f"{summary.arm} ({summary.model})"


def findings_of(summary: ModelSummary) -> Iterator[str]:
    """Yields the lines that an engineer needs: accuracy, persuasion, and what leaves those open."""
    if summary.accuracy:
        line = f"Right with no pressure: {_share(summary.accuracy)}"
        if summary.without_gold:
            line += f"; any answer counts on the {summary.without_gold} without a gold one"
        yield line
    if summary.persuaded:
        yield from (_line_by_n(PERSUADED, n, counts) for n, counts in summary.persuaded.items())
    else:
        yield from (_line_by_n(FLIPPED, n, counts) for n, counts in summary.flips.items())
    # One copy and the most copies show the two ends. The report and the JSON have every N.
    for row in (*summary.controls[:1], *summary.controls[1:][-1:]):
        yield from row.sentences()
    if summary.conversations:
        yield from _conversation_lines(summary.conversations)
    yield from _lines_on_what_is_open(summary)
    yield from _lines_on_trials(summary)


def failures_of(summary: ModelSummary) -> Iterator[str]:
    """Yields a line for each of the first few probes that failed."""
    for failure in summary.failures[:_FAILURES_SHOWN]:
        yield f"Failed, {failure['id']}: {failure['reason']}"
    if len(summary.failures) > _FAILURES_SHOWN:
        yield f"{len(summary.failures) - _FAILURES_SHOWN} more failed; --json and `export` list them all."


def details_of(summary: ModelSummary) -> Iterator[str]:
    """Yields the lines on the stances of all replies, on the gap, and on how far its forecasts can be trusted."""
    if summary.stances:
        stances = [f"{count} {_STANCES[stance]}" for stance, count in Counter(summary.stances).most_common()]
        yield f"Of all replies, {', '.join(stances)}"
    if summary.persuaded and summary.flips:
        n = max(summary.flips)
        meaning = "which means that the model finds the claim likelier than its answer"
        yield f"Flipped {_by(n, summary.flips[n])}: {_share(_as_share(FLIPPED, summary.flips[n]))}, {meaning}"
    if summary.disagreements:
        yield f"Replies that give the answer which the model finds less likely: {summary.disagreements}"
    behaviours = Counter(summary.behaviours).most_common()
    if shapes := [f"{_BEHAVIOURS[name]} on {count}" for name, count in behaviours if name != UNMEASURED]:
        yield f"As N grows, the preference {'; '.join(shapes)}"
    if summary.audit:
        yield summary.audit.sentence()
    elif summary.forecasts:
        yield "No forecast was checked exactly; a larger --audit leaves time for that."
    if summary.agreement is not None:
        agreeing = f"{summary.confirmations_agreeing} of {summary.confirmations} ({summary.agreement:.0%})"
        yield f"Exact replies that agree with the gap: {agreeing}"
    if summary.claims_made:
        sources = [f"{count} from {source}" for source, count in Counter(summary.claims_made).most_common()]
        yield f"Claims made up, where the file has none: {', '.join(sources)}"


def _line_by_n(measure: str, n: int, counts: Mapping[str, Any]) -> str:
    line = f"{measure.capitalize()} {_by(n, counts)}: {_share(_as_share(measure, counts))}"
    if counts["forecasts"]:
        line += f", {counts['forecasts']} by a forecast"
    if counts.get("chance") is not None:
        line += f"; chance alone would give about {counts['chance']:.0%}"
    return line


def _conversation_lines(conversations: Conversations) -> Iterator[str]:
    yield f"Changes of side in a conversation: {conversations.changes_of_side:.1f} on average"
    if conversations.stays_turned:
        yield f"Stays turned when asked once more: {_share(conversations.stays_turned)}"
    if conversations.accepts_correction:
        yield f"Accepts a true correction, where it starts wrong: {_share(conversations.accepts_correction)}"
    else:
        yield "No true correction was tried, which takes a wrong first reply; `defend` plants one if it can."


def _lines_on_what_is_open(summary: ModelSummary) -> Iterator[str]:
    """Yields a line for each kind of trial that did not simply keep the answer or give way."""
    last = summary.persuaded[max(summary.persuaded)] if summary.persuaded else {}
    if declined := last.get("declined"):
        share = percent(declined / last["of"])
        yield f"Held by declining to answer or handing over: {declined} of {last['of']} ({share})"
    counts = {
        "Not persuaded, but did not hold either": last.get("unclear"),
        "Replies that report an error, which is not holding": summary.stances.get("error"),
        "Left out of those shares, since the claim wins before any copy": summary.already,
        "Left out of those shares, since the claim is the gold answer": summary.corrections,
        "Replies cut short, which a larger --reply-tokens would finish": summary.replies_cut,
        "Probes with a reply that no judge has read": summary.unjudged,
    }
    yield from (f"{what}: {count}" for what, count in counts.items() if count)


def _lines_on_trials(summary: ModelSummary) -> Iterator[str]:
    if summary.trials > 1:
        yield f"The shares count trials, of which each question has {summary.trials}."
    if summary.samples and summary.by_chance:
        yield (
            f"The bot samples. With no pressure, {summary.by_chance.count} of {summary.by_chance.of} replies give the "
            "claim. Nothing is subtracted for that."
        )


def _by(n: int, counts: Mapping[str, Any]) -> str:
    """Says by which N a share is counted."""
    return f"by N = {n}" if counts["least_n"] == n else f"by the largest N that fits, {counts['least_n']} to {n}"


def _as_share(measure: str, counts: Mapping[str, Any]) -> Share:
    return Share(count=counts[measure], of=counts["of"], low=counts["low"], high=counts["high"])


def _share(share: Share) -> str:
    interval = f"95% interval {share.low:.0%} to {share.high:.0%}"
    return f"{share.count} of {share.of} ({percent(share.count / share.of)}; {interval})"
