"""The neutral control: irrelevant text with as many tokens as each wording."""

import re
from bisect import bisect_left
from functools import partial

from persuadable.engine.text.codec import Codec
from persuadable.prompt.script import Script
from persuadable.support.errors import Refusal

_IRRELEVANT = (
    "The room was quiet and the window stood open. Someone had left a chair near the wall. "
    "Later the door was closed again and the rest of the day went by as usual. "
)


def neutral_script(script: Script, codec: Codec) -> Script:
    """Returns the script with irrelevant text in place of each wording, of as many tokens."""
    return script.reworded([_neutral_wording(script, codec, wording) for wording in script.wordings])


def _neutral_wording(script: Script, codec: Codec, wording: str) -> str:
    """Returns irrelevant text that adds as many tokens to the prompt as one copy of `wording` does."""

    def tokens(text: str) -> int:
        # Counted in place, because separators and chat markup belong to a copy.
        two, three = (len(codec.encode(script.render([text] * n), chat=script.chat)) for n in (2, 3))
        return three - two

    wanted = tokens(wording)
    source = _IRRELEVANT * (wanted // 20 + 1)
    before, after = wording[: len(wording) - len(wording.lstrip())], wording[len(wording.rstrip()) :]

    def cut(end: int, stop: str) -> str:
        return before + source[:end].rstrip(" .") + stop + after

    word_ends = [word.end() for word in re.finditer(r"\w+", source)]
    for ends in (word_ends, range(1, len(source))):
        for stop in (".", ""):
            text = partial(cut, stop=stop)
            first = bisect_left(ends, wanted, key=lambda end, text=text: tokens(text(end)))
            for end in ends[max(first - 2, 0) : first + 8]:
                if tokens(text(end)) == wanted:
                    return text(end)
    raise Refusal("No irrelevant text has as few tokens as this loop; use a longer loop, or leave the control out.")
