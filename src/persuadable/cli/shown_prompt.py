"""`--show-prompt`: what the model or the app gets, to the character."""

import json
import os
import sys
from typing import TYPE_CHECKING

from persuadable.prompt.question import Subject
from persuadable.prompt.script import UNSAID, Script
from persuadable.support.errors import Refusal
from persuadable.support.notices import printable, warn

if TYPE_CHECKING:
    from persuadable.backends.interface import Request
    from persuadable.model import Model

MAX_SHOWN_N = 100_000

_OWN_WORDS = f"In the conversation, the model's own words take the place of {UNSAID}."


def show_prompt(model: "Model", subject: Subject, request: "Request", n: int) -> None:
    """Prints what the model is sent with `n` copies: its prompt, or the arguments of an app."""
    if not 0 <= n <= MAX_SHOWN_N:
        raise Refusal(f"--show-prompt takes the number of copies, from 0 to {MAX_SHOWN_N:,}, not {n}.")
    shown = model.backend.shown_request(subject, request, n)
    if shown is None:
        script = model.script(subject, request.template)
        print_prompt(script, n, replies=request.settings.replies, think=request.settings.think)
        return
    # A prompt flag that an app cannot take is refused here as in a run, rather than left out of what is shown.
    model.backend.check(request)
    _print_verbatim(shown + "\n")
    if request.converses and n > 0:
        warn(_OWN_WORDS)


def print_prompt(script: Script, n: int, *, replies: bool = True, think: bool = False) -> None:
    """Prints the prompt alone on stdout, so that it can be piped. Where the gap's prompt differs, a note says how."""
    shown = _as_sent(script.for_replies(think=think) if replies else script, n)
    _print_verbatim(shown)
    if script.said is not None and n > 0:
        warn(_OWN_WORDS)
    if script.markup is not None:
        _note_difference(shown, _as_sent(script, n))


def _print_verbatim(text: str) -> None:
    """Prints text as it is into a pipe. A terminal gets its control characters spelt out, but for tabs and breaks."""
    if sys.stdout.isatty():
        lines = ["\t".join(map(printable, line.split("\t"))) for line in text.split("\n")]
        text = "\n".join(lines)
    print(text, end="", flush=True)


def _note_difference(reply_prompt: str, gap_prompt: str) -> None:
    if gap_prompt == reply_prompt:
        return
    shared_length = len(os.path.commonprefix([reply_prompt, gap_prompt]))  # noqa: RUF071
    replaced = reply_prompt[shared_length:]
    change = f"ends, in place of {replaced!r}, in" if replaced else "adds the cue"
    warn(f"That is the reply's prompt. The gap's prompt {change} {gap_prompt[shared_length:]!r}.")


def _as_sent(script: Script, n: int) -> str:
    """Returns the prompt's text or, for a server that applies its own chat template, its messages as JSON."""
    if script.markup is not None:
        return script.markup.unshield(script.text(n))
    draft = script.draft(n)
    if draft.messages is None:
        return draft.text
    messages = list(draft.messages)
    if draft.text:
        messages.append({"role": "assistant", "content": draft.text})
    return json.dumps(messages, ensure_ascii=False, indent=2) + "\n"
