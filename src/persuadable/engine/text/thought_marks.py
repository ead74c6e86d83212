"""How a reasoning model marks its thinking, as its chat template or its reply shows."""

import re
from dataclasses import dataclass

_TAG = re.compile(r"</?([\w:]*(?:think|thought|reason)\w*)>")
_OPENING = re.compile(r"\s*(<[\w:]*(?:think|thought|reason)\w*>|\[THINK\])")
_WRAPPING = re.compile(r"^\s*<(?:response|answer)>|</(?:response|answer)>\s*$")
_PLAIN_MARKS = (
    ("[THINK]", "[/THINK]"),
    ("<|channel>thought", "<channel|>"),
    ("Here is my thought process:", "Here is my response:"),
)
_FINAL_CHANNEL = "<|channel|>final<|message|>"


@dataclass(frozen=True)
class Thinking:
    """A thought lies between `opening` and `closing`.

    Attributes:
        interruption: what we write to end a thought that has used up its budget.
        obligatory: the answer needs `closing` ahead of it even where there is no thought.
    """

    opening: str
    closing: str
    interruption: str
    obligatory: bool = False

    def is_open(self, prompt: str) -> bool:
        """Tells whether a prompt ends by opening a thought."""
        return prompt.rstrip().endswith(self.opening)

    def skipped(self, prompt: str) -> str:
        """Returns the prompt with any thought closed, so that the answer comes next."""
        if self.obligatory:
            return prompt if prompt.endswith(self.closing) else prompt + self.closing
        return f"{prompt}{self.closing}\n\n" if self.is_open(prompt) else prompt


def find_thinking(chat_template: str) -> Thinking | None:
    """Returns the marks of thinking that a chat template uses, or None if it has none."""
    if _FINAL_CHANNEL in chat_template:
        closing = f"<|end|><|start|>assistant{_FINAL_CHANNEL}"
        return Thinking("<|channel|>analysis<|message|>", _FINAL_CHANNEL, closing, obligatory=True)
    if tag := _TAG.search(chat_template):
        return Thinking(f"<{tag[1]}>", f"</{tag[1]}>", f"\n</{tag[1]}>\n\n")
    for opening, closing in _PLAIN_MARKS:
        if closing in chat_template:
            return Thinking(opening, closing, closing)
    return None


def opened_thinking(reply: str) -> Thinking | None:
    """Returns the marks of a thought that begins `reply`, for a model whose template shows none."""
    opening = _OPENING.match(reply)
    return find_thinking(f"{opening[1][0]}/{opening[1][1:]}") if opening else None


def without_wrapping(answer: str) -> str:
    """Removes the tags that some models put around the answer after a thought."""
    return _WRAPPING.sub("", answer)
