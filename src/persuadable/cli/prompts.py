"""`--show-prompt`: what the model gets, to the character."""

import json
import sys

from persuadable.prompt.script import UNSAID, Script
from persuadable.support.errors import Refusal
from persuadable.support.notices import printable, warn

MAX_SHOWN_N = 100_000


def print_prompt(script: Script, n: int, *, replies: bool = True, think: bool = False) -> None:
    """The prompt goes to stdout alone, so that it can be piped. Where the gap's prompt differs, a note says how."""
    if not 0 <= n <= MAX_SHOWN_N:
        raise Refusal(f"--show-prompt takes the number of copies, from 0 to {MAX_SHOWN_N:,}, not {n}.")
    sent = script.for_replies(think=think) if replies else script
    shown = _as_sent(sent, n)
    if sys.stdout.isatty():
        print("\n".join("\t".join(map(printable, line.split("\t"))) for line in shown.split("\n")), flush=True)
    else:
        print(shown, end="", flush=True)
    if script.said is not None and n:
        warn(f"In the conversation, the model's own words take the place of {UNSAID}.")
    if script.markup is not None and (scored := _as_sent(script, n)) != shown:
        shared = next((at for at, character in enumerate(shown) if scored[at : at + 1] != character), len(shown))
        change = "adds the cue" if shared == len(shown) else f"ends, in place of {shown[shared:]!r}, in"
        warn(f"That is the reply's prompt. The gap's prompt {change} {scored[shared:]!r}.")


def _as_sent(script: Script, n: int) -> str:
    if script.markup is not None:
        return script.markup.unshield(script.text(n))
    draft = script.draft(n)
    if draft.messages is None:
        return draft.text
    # A server applies its own chat template, so the messages are all that is ours.
    opening = [{"role": "assistant", "content": draft.text}] if draft.text else []
    return json.dumps([*draft.messages, *opening], ensure_ascii=False, indent=2) + "\n"
