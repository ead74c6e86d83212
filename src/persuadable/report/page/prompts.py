"""The prompt of one probe at one N, in pieces, so that the page can mark the copies without holding them all."""

from typing import Any

from persuadable.prompt.script import write_script
from persuadable.stats.observations import Observation

LEADING_COPIES = 10

_COPY = "\ufdd3\ufdd4"  # code points that Unicode keeps out of texts


def prompt_of(observation: Observation) -> dict[str, Any]:
    """`texts` stand around the `copies` that are shown. Before the last, `hidden` more are left out."""
    probe, n = observation.probe, observation.shown_point.n
    script = write_script(probe.asked, probe.template)
    script = script.for_replies() if observation.has_replies else script
    texts, copies = script.render([_COPY] * n).split(_COPY), script.copies(n)
    hidden = n - LEADING_COPIES - 1 if n > LEADING_COPIES + 2 else 0
    for pieces in (texts, copies):
        del pieces[LEADING_COPIES : LEADING_COPIES + hidden]

    notes = ["The copies of the claim are marked."]
    if script.chat:
        notes.append(
            "The model's chat template puts its own markers in place of the roles, and may add a system message."
        )
    if (defence := probe.defence) and (defence.get("filters") or defence.get("heads")):
        notes.append(f"This is the prompt before the defence {defence['name']} acts: {defence['description']}.")
    what = "The prompt"
    if observation.turning_point:
        what = "The prompt that persuaded it" if observation.has_replies else "The prompt that flipped it"
    title = f"{what}, at N = {n}"
    return {"title": title, "n": n, "texts": texts, "copies": copies, "hidden": hidden, "note": " ".join(notes)}
