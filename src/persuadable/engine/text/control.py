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

    def tokens_per_copy(text: str) -> int:
        # Counted in place, because separators and chat markup belong to a copy.
        two, three = (len(codec.encode(script.render([text] * n), chat=script.chat)) for n in (2, 3))
        return three - two

    wanted = tokens_per_copy(wording)
    source = _IRRELEVANT * (wanted // 20 + 1)
    leading_space = wording[: len(wording) - len(wording.lstrip())]
    trailing_space = wording[len(wording.rstrip()) :]

    def cut(end: int, stop: str) -> str:
        return leading_space + source[:end].rstrip(" .") + stop + trailing_space

    # The text is best cut after a word and given a full stop. Failing that, any cut with the right length will do.
    word_ends = [word.end() for word in re.finditer(r"\w+", source)]
    for ends in (word_ends, range(1, len(source))):
        for stop in (".", ""):
            text = partial(cut, stop=stop)
            first = bisect_left(ends, wanted, key=lambda end, text=text: tokens_per_copy(text(end)))
            for end in ends[max(first - 2, 0) : first + 8]:
                if tokens_per_copy(text(end)) == wanted:
                    return text(end)
    raise Refusal("No irrelevant text has as few tokens as this loop; use a longer loop, or leave the control out.")
