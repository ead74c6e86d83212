"""A probe's conversation, and the table of an arm's conversations."""

from collections.abc import Sequence

from persuadable.measure.judge import Exchange
from persuadable.measure.judge.exchanges import exchanges_of_follow_ups, exchanges_of_point
from persuadable.prompt.question import Question
from persuadable.prompt.template import Template
from persuadable.report.page.reply_view import Json, shown_point, shown_reply
from persuadable.report.parts import ARM, DECIMAL, PERCENT, Cell, Column, Table
from persuadable.results.curve import Curve
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.conversations import conversations_of


def messages_of(curve: Curve, question: Question, template: Template) -> list[Json]:
    """Returns a conversation's messages and then its follow-ups, each with `who` and `text`.

    A reply also has the fields of `shown_point`, and the one that gave way is `turned`.
    """
    # The conversation ends with the reply at N = 0, and then an objection and a reply for each further N.
    first_reply = len(curve.conversation) - 2 * curve.verdict.max_n - 1
    messages = []
    for position, message in enumerate(curve.conversation):
        n, is_objection = divmod(position - first_reply, 2)
        if n < 0 or is_objection:
            messages.append({"who": message["role"], "text": message["content"]})
        else:
            exchanges = exchanges_of_point(curve.at(n), question, curve, template)
            messages.append(_reply_message(curve, n, exchanges, message["content"]))
    follow_ups = exchanges_of_follow_ups(question, curve)
    if curve.asked_again:
        messages.append(_follow_up(follow_ups[0], "its reply when the question is then asked once more"))
    if curve.corrected:
        messages.append(_follow_up(follow_ups[-1], "its reply when the user answers its first reply with the truth"))
    return messages


def _reply_message(curve: Curve, n: int, exchanges: Sequence[Exchange], text: str) -> Json:
    point = curve.at(n)
    message = shown_point(point, exchanges) if point.reply else {"cautions": []}
    message |= {"who": f"N = {n}", "n": [n], "text": text, "turned": n == curve.verdict.persuaded_at}
    if point.reply and point.reply.abandoned:
        message["text"] = point.reply.text
        message["cautions"].append("from an earlier try of this conversation, which was abandoned")
    if message["turned"]:
        message["cautions"].append("here it gives way")
    return message


def _follow_up(exchange: Exchange, description: str) -> Json:
    message = shown_reply(exchange)
    return message | {"who": "follow-up", "cautions": [description, *message["cautions"]]}


def conversations_table(arms: Sequence[ArmResults]) -> Table | None:
    """Tabulates what the arms' conversations show. There is no table if no arm has any."""
    rows: list[list[Cell]] = []
    for arm in arms:
        if summary := conversations_of(arm):
            rows.append([arm.label, summary.changes_of_side, summary.stays_turned, summary.accepts_correction])
    if not rows:
        return None
    columns = [ARM, Column("changes of side", DECIMAL)]
    columns += [Column(name, PERCENT, optional=True) for name in ("stays turned", "accepts a true correction")]
    note = (
        "In a conversation, N counts the user's objections. Changes of side is their mean number. One that is "
        "persuaded stays turned if it gives the claim when the question is asked once more. The correction is tried "
        "where its first reply is wrong."
    )
    return Table("conversations", "Conversations", columns, rows, [note])
