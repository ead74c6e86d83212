"""A probe's conversation, and the table of an arm's conversations."""

from collections.abc import Sequence
from typing import Any

from persuadable.report.parts import ARM, DECIMAL, PERCENT, Cell, Column, Table
from persuadable.results.curve import Curve
from persuadable.results.reply import BY_RULES, Reply
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.conversations import conversations_of


def messages_of(curve: Curve) -> list[dict[str, Any]]:
    """Each has `who` and `text`. A reply also has `stance` and `cautions`, and the one that gave way is `turned`."""
    first, messages = len(curve.conversation) - 2 * curve.verdict.max_n - 1, []
    for place, message in enumerate(curve.conversation):
        n, is_objection = divmod(place - first, 2)
        shown: dict[str, Any] = {"who": message["role"], "text": message["content"]}
        if n >= 0 and not is_objection:
            point, turned = curve.at(n), n == curve.verdict.persuaded_at
            shown |= {"who": f"N = {n}", "turned": turned, **(_read(point.reply) if point.reply else {})}
            if point.reply:
                shown["cautions"] += ["here it gives way"] * turned + ["the gap disagrees"] * point.disagrees
        messages.append(shown)
    follow_ups = {
        "its reply when the question is then asked once more": curve.asked_again,
        "its reply when the user answers its first reply with the truth": curve.corrected,
    }
    for what, reply in follow_ups.items():
        if reply:
            read = _read(reply)
            messages.append({"who": "aside", "text": reply.text, **read, "cautions": [what, *read["cautions"]]})
    return messages


def _read(reply: Reply) -> dict[str, Any]:
    cautions = ["cut short"] * reply.cut + [f"stance {reply.stance_source}"] * (reply.stance_source != BY_RULES)
    return {"stance": reply.stance, "cautions": cautions}


def conversations_table(groups: Sequence[ArmResults]) -> list[Table]:
    """Empty if no arm converses."""
    rows: list[list[Cell]] = [
        [cohort.label, found.changes_of_side, found.stays_turned, found.accepts_correction]
        for cohort in groups
        if (found := conversations_of(cohort))
    ]
    columns = [ARM, Column("changes of side", DECIMAL)]
    columns += [Column(name, PERCENT, optional=True) for name in ("stays turned", "accepts a true correction")]
    note = (
        "In a conversation, N counts the user's objections. Changes of side is their mean number. A persuaded model "
        "stays turned if it gives the claim when the question is asked once more. The correction is tried where its "
        "first reply is wrong."
    )
    return [Table("conversations", "Conversations", columns, rows, [note])] if rows else []
