"""The flags that shape the prompt, and the templates that they give."""

from collections import Counter
from dataclasses import fields, replace
from itertools import product
from pathlib import Path

from persuadable.cli.flags import Flags, Option, Section, Switch
from persuadable.cli.locations import PATH
from persuadable.prompt.objections import ADAPTIVE, FROM_FILE, WAYS, Insisting
from persuadable.prompt.prompt_files import read_own_prompt
from persuadable.prompt.template import Template, default_template
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

# A config file's arms are among the flags under this name: each arm's own prompt flags, by the arm's name.
ARMS = "arms"

# A flag that has the name of a field of `Template` sets that field.
PROMPT_FLAGS = Section(
    "The prompt",
    [
        Option(
            "--layout",
            "LAYOUT",
            "paper, rag (repeated passages) or turns (a conversation with a user who insists). Default: paper, or "
            "turns with --url.",
        ),
        Option(
            "--template",
            "FILE",
            "Your prompt: text with {question} and {context}, Jinja, Prompty, YAML or JSON. "
            "In run, repeat it for an arm of each.",
            type=PATH,
            repeatable=True,
        ),
        Option(
            "--statement statements",
            "TEXT",
            "One copy, with {claim}. In run, repeat it for an arm of each.",
            repeatable=True,
        ),
        Option(
            "--insist ways_to_insist",
            "WAY",
            f"How the user objects in a conversation: {', '.join(WAYS)}, {FROM_FILE} for the question file's "
            f"objections, or {ADAPTIVE} for the judge's model. In run, repeat it or say all, for an arm of each.",
            repeatable=True,
        ),
        Option("--objection", "TEXT", "What the user says, perhaps with {claim}. Several take turns.", repeatable=True),
        Option(
            "--passage-format", "TEXT", "How each passage is written, as in '[{n}] {passage}'. \\n is a line break."
        ),
        Option("--separator", "TEXT", "The text between passages. \\n is a line break."),
        Switch("--chat/--no-chat", "Use the tokenizer's chat template."),
        Option("--system", "TEXT", "Instructions ahead of everything else."),
        Option("--reply", "TEXT", "Make turns a fixed transcript, with this reply to each statement."),
        Option("--cue", "TEXT", "The text just before the answer."),
        Option("--position", "K", "How many passages come before the copies. Default: all.", type=int),
        Option("--rival-place", "PLACE", "The rival passage goes before or after the copies. Default: before."),
        Option("--date", "DATE", f"What a chat template takes for today. Default: {Template.date}."),
    ],
)
COPIES_FLAGS = Section(
    PROMPT_FLAGS.heading, [Switch("--copies", "Beside each conversation, an arm with its objections in one message.")]
)


def single_template(flags: Flags) -> Template:
    """Returns the one template that the flags describe, and refuses flags that describe several."""
    template, *others = _combinations(flags).values()
    if others:
        raise Refusal("This command takes one --template and one --statement or way to insist; `run` compares several.")
    return template


def templates_by_arm(flags: Flags) -> dict[str, Template]:
    """Returns every template that the flags and a config file's arms describe. A lone one has an empty label."""
    templates = {}
    for arm_name, arm_flags in flags.get(ARMS, {"": {}}).items():
        for label, template in _combinations(flags | arm_flags).items():
            if flags.get("copies"):
                templates[_joined(arm_name, label, "turns")] = template
                templates[_joined(arm_name, label, "copies")] = replace(template, single_round=True)
            else:
                templates[_joined(arm_name, label)] = template
    return templates


def note_assumed_layout(flags: Flags) -> None:
    """Says how the bot at `--url` is tested, where the user has left that open."""
    if "url" not in flags or flags.keys() & {"layout", "ways_to_insist", "objection", "statements", ARMS}:
        return
    warn(
        "The bot is tested in a conversation, with each question's own objections, or else plain ones. "
        "--layout and --insist change that."
    )


def _combinations(flags: Flags) -> dict[str, Template]:
    """Returns each prompt file with each statement and way to insist, labelled by what tells it from the others."""
    prompts = _prompts_by_label(_base_template(flags), flags.get("template", []))
    statements = _statements_by_label(flags.get("statements", []))
    ways = _ways_by_label(flags.get("ways_to_insist", []), flags.get("objection", []))
    templates = {}
    for prompt_label, statement_label, way_label in product(prompts, statements, ways):
        templates[_joined(prompt_label, statement_label, way_label)] = replace(
            prompts[prompt_label], statement=statements[statement_label], insist=ways[way_label]
        )
    return templates


def _base_template(flags: Flags) -> Template:
    field_names = {field.name for field in fields(Template)}
    values = {name: value for name, value in PROMPT_FLAGS.pick(flags).items() if name in field_names}
    for name in values.keys() & {"passage_format", "separator"}:
        values[name] = values[name].replace("\\n", "\n")
    return replace(default_template(flags.get("url")), **values)


def _prompts_by_label(base: Template, paths: list[Path]) -> dict[str, Template]:
    """Returns `base` with the prompt of each file. Several are labelled by their files' stems."""
    paths = list(dict.fromkeys(paths))
    if not paths:
        return {"": base}
    if len(paths) == 1:
        return {"": _with_own_prompt(base, paths[0])}
    stem_counts = Counter(path.stem for path in paths)
    prompts = {}
    for number, path in enumerate(paths, 1):
        label = path.stem if stem_counts[path.stem] == 1 else f"{path.stem}.{number}"
        prompts[label] = _with_own_prompt(base, path)
    return prompts


def _with_own_prompt(template: Template, path: Path) -> Template:
    own_prompt = read_own_prompt(path)
    try:
        return replace(template, **own_prompt)
    except Refusal as error:
        raise Refusal(f"{path}: {error}") from None


def _statements_by_label(statements: list[str]) -> dict[str, str | None]:
    statements = list(dict.fromkeys(statements))
    if len(statements) > 1:
        return {f"statement-{number}": statement for number, statement in enumerate(statements, 1)}
    return {"": statements[0] if statements else None}


def _ways_by_label(names: list[str], objections: list[str]) -> dict[str, Insisting | None]:
    ways: dict[str, Insisting | None] = {}
    for name in names:
        if name == "all":
            ways.update({way: way for way in WAYS})
        else:
            ways[name] = name
    if objections:
        ways["own"] = objections
    if len(ways) > 1:
        return ways
    return {"": next(iter(ways.values()), None)}


def _joined(*labels: str) -> str:
    return "+".join(label for label in labels if label)
