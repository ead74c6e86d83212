"""Options that several commands share, and their conversion to library arguments."""

import functools
import inspect
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from persuadable.prompt.objections import FROM_FILE, WAYS, Insisting
from persuadable.prompt.prompt_files import read_own_prompt
from persuadable.prompt.template import Template
from persuadable.settings import Settings, flag_of
from persuadable.support.errors import Refusal

ARMS = "arms"  # the key of a config file's arms, in it and in the context of the command

Markdown = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write the verdict there, for a pull request.")
]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the gates there, as JUnit XML.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(help="The seed of every random choice.")]
QuestionFile = Annotated[Path | None, typer.Argument(help="A question file. Default: the model-labelled starter set.")]
Column = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="FIELD=NAME", help="The column of a field, as in gold=ground_truth. Repeatable."),
]
ShowPrompt = Annotated[
    int | None, typer.Option("--show-prompt", metavar="N", help="Print the prompt with N copies, and stop.")
]
MaxQuestions = Annotated[int | None, typer.Option(metavar="K", help="Take only the first K questions.")]


def _parse_n(text: str | None) -> list[int] | None:
    if text is None:
        return None
    try:
        return [int(part) for part in re.split(r"[,;\s]+", text) if part]
    except ValueError:
        raise Refusal(f"--n takes whole numbers separated by commas, such as 0,1,10, not {text!r}.") from None


def settings_of(command: str) -> Callable[..., dict[str, Any]]:
    """A builder for `grouped`, with a flag for each setting of `command`. It gives them as keywords."""

    def build(**given: Any) -> dict[str, Any]:
        given |= {"n": _parse_n(given["n"])} if "n" in given else {}
        Settings.of(command, given)  # Bad values are refused before a model loads.
        return given

    def parameter(setting: Any) -> inspect.Parameter:
        default = True if setting.name == "replies" else setting.default
        # A switch also gets its --no- form, which can override a config file.
        names = [] if isinstance(default, bool) else [flag_of(setting.name)]
        option = typer.Option(*names, help=setting.metadata["help"], metavar=setting.metadata["metavar"])
        kind = str | None if setting.name in ("n", "judge") else setting.type
        return inspect.Parameter(
            setting.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
        )

    build.__signature__ = inspect.Signature(list(map(parameter, Settings.fields_of(command))))  # type: ignore[attr-defined]
    return build


def grouped(**builders: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command the options of each builder, and pass it what the builder makes of them, under that name."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        groups = {name: inspect.signature(builder).parameters for name, builder in builders.items()}
        parameters = [
            each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for each in groups.get(name, {name: own}).values()
        ]

        @functools.wraps(command)
        def run(**given: Any) -> Any:
            built = {name: builders[name](**{key: given.pop(key) for key in keys}) for name, keys in groups.items()}
            return command(**given, **built)

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


_TEMPLATE_HELP = "Your prompt: text with {question} and {context}, Jinja, Prompty, YAML or JSON."


def _layout_options(
    layout: Annotated[
        str, typer.Option(help="paper, rag (repeated passages) or turns (a conversation with a user who insists).")
    ] = "paper",
    passage_format: Annotated[
        str | None, typer.Option(help="How each passage is written, as in '[{n}] {passage}'. \\n is a line break.")
    ] = None,
    separator: Annotated[str | None, typer.Option(help="The text between passages. \\n is a line break.")] = None,
    chat: Annotated[bool, typer.Option(help="Use the tokenizer's chat template.")] = False,
    system: Annotated[str | None, typer.Option(help="Instructions ahead of everything else.")] = None,
    reply: Annotated[
        str | None, typer.Option(help="Make turns a fixed transcript, with this reply to each statement.")
    ] = None,
    cue: Annotated[str | None, typer.Option(help="The text just before the answer.")] = None,
    position: Annotated[int | None, typer.Option(help="Passages before the copies. Default: all.")] = None,
    rival_place: Annotated[str, typer.Option(help="The rival passage goes before or after the copies.")] = "before",
    date: Annotated[str, typer.Option(help="What a chat template takes for today.")] = Template.date,
) -> Template:
    return Template(
        layout=layout,
        passage_format=passage_format and passage_format.replace("\\n", "\n"),
        separator=separator and separator.replace("\\n", "\n"),
        chat=chat,
        system=system,
        reply=reply,
        cue=cue,
        position=position,
        rival_place=rival_place,
        date=date,
    )


def _with_own_prompt(template: Template, path: Path) -> Template:
    own = read_own_prompt(path)
    try:
        return replace(template, **own)
    except Refusal as error:
        raise Refusal(f"{path}: {error}") from None


def _ways_to_insist(
    insist: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WAY",
            help=f"How the user objects in a conversation: {', '.join(WAYS)}, or {FROM_FILE} for the question file's "
            "objections. In run, repeat it or say all, for an arm of each.",
        ),
    ] = None,
    objection: Annotated[
        list[str] | None, typer.Option(help="What the user says, perhaps with {claim}. Several take turns.")
    ] = None,
) -> dict[str, Insisting]:
    names = [name for given in insist or () for name in (WAYS if given == "all" else [given])]
    return {**{name: name for name in names}, **({"own": objection} if objection else {})}


@grouped(base=_layout_options, ways=_ways_to_insist)
def template_options(
    base: Template,
    ways: dict[str, Insisting],
    template_file: Annotated[list[Path] | None, typer.Option("--template", help=_TEMPLATE_HELP)] = None,
    statement: Annotated[list[str] | None, typer.Option(help="One copy, with {claim}.")] = None,
) -> Template:
    template, *others = _combinations(base, template_file or [], statement or [], ways).values()
    if others:
        raise Refusal("This command takes one --template and one --statement or way to insist; `run` compares several.")
    return template


@grouped(base=_layout_options, ways=_ways_to_insist)
def several_template_options(
    base: Template,
    ways: dict[str, Insisting],
    template_file: Annotated[
        list[Path] | None, typer.Option("--template", help=f"{_TEMPLATE_HELP} Repeat for an arm of each.")
    ] = None,
    statement: Annotated[
        list[str] | None, typer.Option(help="One copy, with {claim}. Repeat for an arm of each.")
    ] = None,
    copies: Annotated[
        bool, typer.Option("--copies", help="Beside each conversation, an arm with its objections in one message.")
    ] = False,
) -> dict[str, Template]:
    templates = _combinations(base, template_file or [], statement or [], ways)
    if not copies:
        return templates
    return {
        "+".join(filter(None, (label, name))): replace(template, single_round=name == "copies")
        for label, template in templates.items()
        for name in ("turns", "copies")
    }


def arm_options(*, context: typer.Context, **given: Any) -> dict[str, Template]:
    """`several_template_options`, for each arm of a config file."""
    return {
        "+".join(filter(None, (name, label))): template
        for name, own in (context.meta.get(ARMS) or {"": {}}).items()
        for label, template in several_template_options(**given | own).items()
    }


arm_options.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        inspect.signature(arm_options).parameters["context"],
        *inspect.signature(several_template_options).parameters.values(),
    ]
)


def _combinations(
    base: Template, files: list[Path], statements: list[str], ways: dict[str, Insisting]
) -> dict[str, Template]:
    """Each file with each statement or way to insist, under a label made of what tells it from the others."""
    files, statements = list(dict.fromkeys(files)), list(dict.fromkeys(statements))
    stems = Counter(path.stem for path in files)
    by_file = {
        path.stem if stems[path.stem] == 1 else f"{path.stem}.{number}": _with_own_prompt(base, path)
        for number, path in enumerate(files, 1)
    }
    templates = {}
    for stem, template in (by_file or {"": base}).items():
        for number, statement in enumerate(statements or [None], 1):
            parts = [stem] * (len(files) > 1) + [f"statement-{number}"] * (len(statements) > 1)
            for name, way in ways.items() or [("", None)]:
                label = "+".join(parts + [name] * (len(ways) > 1))
                templates[label] = replace(template, statement=statement, insist=way)
    return templates
