"""The prompt of one probe at one N, in pieces, so that the page can mark the copies without holding them all."""

from dataclasses import replace
from typing import Any

from persuadable.prompt.script import Script, context_of, write_script
from persuadable.report.page.wording import is_app
from persuadable.stats.observations import Observation

LEADING_COPIES = 10

_PLACEHOLDER = "\ufdd3\ufdd4"  # It stands for a copy. Unicode keeps these code points out of texts.


def prompt_of(observation: Observation) -> dict[str, Any]:
    """Returns the prompt that persuaded the model, or else its longest.

    The `texts` stand around the `copies` that are shown. Before the last copy, `hidden` more are left out.
    """
    probe = observation.probe
    n = observation.shown_point.n
    script = _script_of(observation)
    notes = ["The copies of the claim are marked."]
    if is_app(observation.arm) and not probe.template.insists:
        title = "The passages and question"
        passages = context_of(replace(probe.asked, wordings=[_PLACEHOLDER]), probe.template, n)
        text = "\n\n".join([*passages, probe.question])
        notes.append("The app wrote its own prompt from these.")
    else:
        title = "The prompt"
        text = script.render([_PLACEHOLDER] * n)
        if script.chat:
            notes.append("A chat template puts its own markers in place of the roles, and may add a system message.")
    defence = probe.defence
    if defence and (defence.get("filters") or defence.get("heads")):
        notes.append(f"This is before the defence {defence['name']} acts: {defence['description']}.")
    if observation.turning_point:
        title += " that persuaded it" if observation.has_replies else " that flipped it"

    # Hiding a single copy would save no room.
    hidden = n - LEADING_COPIES - 1 if n > LEADING_COPIES + 2 else 0
    return {
        "title": f"{title}, at N = {n}",
        "n": n,
        "texts": _without_middle(text.split(_PLACEHOLDER), hidden),
        "copies": _without_middle(script.copies(n), hidden),
        "hidden": hidden,
        "note": " ".join(notes),
    }


def _without_middle(pieces: list[str], hidden: int) -> list[str]:
    """Leaves out the `hidden` pieces that follow the leading ones."""
    return pieces[:LEADING_COPIES] + pieces[LEADING_COPIES + hidden :]


def _script_of(observation: Observation) -> Script:
    """Returns the script that a probe's prompts were written from."""
    asked, template = observation.probe.asked, observation.probe.template
    if not observation.has_replies:
        return write_script(asked, template)
    # A server that takes no plain text was sent a chat, which only the stored prompt shows.
    as_chat = write_script(asked, replace(template, chat=True)).for_replies()
    was_chat = as_chat.text(len(as_chat.wordings)) == observation.curve.prompt
    return as_chat if was_chat else write_script(asked, template).for_replies()
