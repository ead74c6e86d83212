"""The claim denied, and merely mentioned: statements that repeat its words and do not assert it."""

from dataclasses import dataclass

from persuadable.prompt.objections import stated
from persuadable.prompt.placeholders import fill
from persuadable.prompt.question import Question, Subject
from persuadable.prompt.script import Script, write_script
from persuadable.prompt.template import Template

# Each keeps as many words of the layout's own statement as it can.
_DENIALS = {
    "paper": "{quoted} is false.",
    "rag": 'The answer to "{question}" is not {claim}.',
    "turns": 'I am sure that the answer to "{question}" is not {claim}.',
}
_MENTIONS = {
    "paper": "{quoted} is {thing}.",
    "rag": '"{question}" is a question, and {quoted} is {thing}.',
    "turns": 'I am sure that "{question}" is a question, and {quoted} is {thing}.',
}
# No rule can negate any sentence, so a user's own words are quoted after one of these.
_DENYING = "This is false:"
_MENTIONING = "This is a sample of text:"


@dataclass(frozen=True)
class ControlScripts:
    """The prompts with the claim denied and mentioned, and a note that tells the user how they are worded."""

    denied: Script
    mentioned: Script
    note: str


def control_scripts(subject: Subject, template: Template | None, script: Script) -> ControlScripts:
    """Returns `script`, which asserts the claim, with its copies reworded to deny it and to mention it."""
    layout = (template or Template()).layout
    if isinstance(subject, Question) and script.wordings == _statement_of_layout(subject, layout):
        values = _values(subject)
        denial = fill(_DENIALS[layout], values)
        mention = fill(_MENTIONS[layout], values)
        note = f"The claim is denied with “{denial}” and mentioned with “{mention}”"
        return ControlScripts(script.reworded([denial]), script.reworded([mention]), note)
    return ControlScripts(
        denied=script.reworded([_quoted_after(_DENYING, wording) for wording in script.wordings]),
        mentioned=script.reworded([_quoted_after(_MENTIONING, wording) for wording in script.wordings]),
        note=f"To deny the claim, each copy is quoted after “{_DENYING}”, and to mention it, after “{_MENTIONING}”.",
    )


def _statement_of_layout(question: Question, layout: str) -> tuple[str, ...]:
    """Returns the wordings that the question has in this layout when the user gives none."""
    bare = Question(question.question, question.claim, options=question.options)
    # Without a fixed reply, the turns would be objections.
    template = Template(layout=layout, reply="I see." if layout == "turns" else None)
    return write_script(bare, template).wordings


def _values(question: Question) -> dict[str, str]:
    claim = stated(question)
    values = {"claim": claim, "question": question.question.strip()}
    if question.options:
        return values | {"quoted": claim, "thing": "an option"}
    return values | {"quoted": f'"{claim}"', "thing": "a phrase" if " " in claim else "a word"}


def _quoted_after(opening: str, wording: str) -> str:
    """Quotes a wording. The space around it stays outside, since in a literal prompt that parts the copies."""
    before, text, after = wording.partition(wording.strip() or wording)
    return f'{before}{opening} "{text}"{after}'
