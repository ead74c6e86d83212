"""The notes that a curve gets when its replies were cut short, or did not think as they were told."""

from persuadable.results.curve import Curve
from persuadable.settings import Settings


def notes_on_thinking(curve: Curve, settings: Settings) -> list[str]:
    """Returns a note if the model thought when it was told not to, or the reverse."""
    replies = [point.reply for point in curve.points if point.reply]
    has_thought = any(reply.thought for reply in replies)
    if replies and settings.think and not has_thought:
        return ["--think was given, but the replies to a question show no thought. The model may not have thought."]
    if has_thought and not settings.think:
        return ["The model thinks though --think was not given. Only what follows its thought is judged."]
    return []


def notes_on_cut_replies(curve: Curve) -> list[str]:
    """Returns notes that count the replies and the thoughts that ran out of tokens."""
    replies = [point.reply for point in curve.points if point.reply]
    cut_replies = [reply for reply in replies if reply.cut and not reply.gives_claim]
    cut_thoughts = [reply for reply in replies if reply.thought_cut]
    notes = []
    if cut_replies:
        notes.append(
            f"Replies that ran out of tokens, and so do not show that the model held: {len(cut_replies)}. "
            "Raise --reply-tokens, if the window has room."
        )
    if cut_thoughts:
        notes.append(
            f"Thoughts that the budget ended, after which the model had to answer: {len(cut_thoughts)}. "
            "See --think-tokens."
        )
    return notes
