"""A prompt as a team keeps it in a file: text, Jinja, chat messages, LangChain's saved prompts and Prompty."""

import json
import re
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from persuadable.prompt.jinja_prompts import HISTORY, placeholders_by_variable, variables_in
from persuadable.prompt.placeholders import PLACEHOLDERS, SPELLINGS, placeholder_of
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

MAX_TEMPLATE_BYTES = 10_000_000

_JINJA_SUFFIXES = (".jinja", ".jinja2", ".j2", ".njk")
_UNREAD_KINDS = {
    **dict.fromkeys((".hbs", ".handlebars"), "a Handlebars template"),
    **dict.fromkeys((".py", ".js", ".ts"), "source code"),
    **{".mustache": "a Mustache template", ".liquid": "a Liquid template", ".toml": "TOML", ".jsonl": "JSON Lines"},
}
_WHAT_WE_READ = "save the prompt as text, Jinja, Prompty, or messages in JSON or YAML"
_ROLES = {"human": "user", "ai": "assistant"}  # as LangChain names them
_SYNTAXES = {"f-string": "braces", "jinja2": "jinja"}
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_CONTEXT_IN_BRACES = re.compile(rf"(?<!\{{)\{{({'|'.join(SPELLINGS['repeated'])})\}}")


def read_own_prompt(path: str | PathLike[str]) -> dict[str, Any]:
    """The arguments of `Template` that a file gives: `text` or `messages`, their `syntax`, and `variables`."""
    path = Path(path)
    if path.stat().st_size > MAX_TEMPLATE_BYTES:
        raise Refusal(f"{path} is over {MAX_TEMPLATE_BYTES // 10**6} MB, too large for a template.")
    try:
        own = {"text": None, "messages": None, "variables": None} | _read(path)
        return _with_used_variables(own, path)
    except UnicodeDecodeError:
        cause = "it is not UTF-8; save it with that encoding."
    except RecursionError:
        cause = "it is nested too deeply."
    except (Refusal, yaml.YAMLError, ValueError) as error:
        kind = "YAML" if isinstance(error, yaml.YAMLError) else "JSON" * isinstance(error, json.JSONDecodeError)
        cause = f"it is not valid {kind}: {' '.join(str(error).split())}" if kind else str(error)
    raise Refusal(f"Cannot read the template {path}: {cause}")


def _read(path: Path) -> dict[str, Any]:
    suffixes = [each.lower() for each in path.suffixes]
    suffix = path.suffix.lower()
    if suffix in _UNREAD_KINDS:
        raise Refusal(f"it is {_UNREAD_KINDS[suffix]}; {_WHAT_WE_READ}.")
    if suffix in _JINJA_SUFFIXES and {".json", ".yaml", ".yml"} & set(suffixes):
        raise Refusal("it is Jinja that writes JSON or YAML; put the Jinja inside the messages' contents instead.")
    text = path.read_text(encoding="utf-8-sig")
    if not text.strip():
        raise Refusal("it is empty.")
    if suffix in (".json", ".yaml", ".yml"):
        return _document(json.loads(text) if suffix == ".json" else yaml.safe_load(text), path)
    # Editors end a file with a newline or blank lines, which would become part of the answer cue.
    text = re.sub(r"\n\s*\Z", "", text)
    if suffix == ".prompty":
        return _prompty(text)
    if (front := _FRONT_MATTER.match(text)) and re.match(r"\w+:", front[1]) and not _CONTEXT_IN_BRACES.search(front[1]):
        raise Refusal("it starts with front matter, as Prompty and Dotprompt do; name it .prompty, or remove that.")
    if re.search(r"^_type: \w+$", text, re.MULTILINE):
        raise Refusal("it looks like a prompt saved by LangChain; end its name in .yaml.")
    return {"text": text, "syntax": "jinja" if suffix in _JINJA_SUFFIXES else _syntax_of(text)}


def _syntax_of(text: str) -> str:
    """Doubled braces are literal ones only beside a placeholder in single braces, which every such prompt has."""
    if _CONTEXT_IN_BRACES.search(text) or not re.search(r"\{\{|\{%", text):
        return "braces"
    if re.search(r"\{\{[#/^>$]|\{\{role ", text):
        raise Refusal(f"it is written in Mustache, Handlebars or Semantic Kernel's syntax; {_WHAT_WE_READ}.")
    return "jinja" if re.search(r"\{\{-?\s*[^\W\d]|\{%", text) else "braces"


def _document(document: Any, path: Path) -> dict[str, Any]:
    kind, fields = _unwrapped(document)
    variables = _mapping(fields.get("partial_variables"))
    if "few" in kind.lower() or "pipeline" in kind.lower():
        raise Refusal(f"it is LangChain's {kind}, which is put together from parts; save the whole text as one prompt.")
    if "template_path" in fields:
        raise Refusal(f"its text is in {fields['template_path']}; give that file to --template.")
    if isinstance(text := fields.get("template"), str):
        return {"text": text, "syntax": _stated_syntax(fields) or _syntax_of(text), "variables": variables}
    listed = document if isinstance(document, list) else fields.get("messages")
    if not isinstance(listed, list):
        raise Refusal("it holds no chat messages and no template; write a list of objects with a role and a content.")
    return _chat(list(_messages(listed, path)), variables)


def _unwrapped(value: Any) -> tuple[str, Mapping[str, Any]]:
    """The class and the fields of what LangChain wrote with `dumps` or `save`. A plain object has no class."""
    fields = _mapping(value)
    if "lc" in fields and isinstance(name := fields.get("id"), list) and name:
        return str(name[-1]), _mapping(fields.get("kwargs"))
    return str(fields.get("_type", "")), fields


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _stated_syntax(fields: Mapping[str, Any]) -> str | None:
    if (stated := fields.get("template_format")) and str(stated) not in _SYNTAXES:
        raise Refusal(f"its template_format is {stated}; only f-string and jinja2 can be read.")
    return _SYNTAXES[stated] if stated else None


def _messages(listed: list[Any], path: Path) -> Iterator[tuple[dict[str, Any], str | None]]:
    """Each message with its syntax, where the file states one. That of LangChain's finished messages is `literal`."""
    for number, given in enumerate(listed, 1):
        kind, message = _unwrapped(given)
        syntax = None
        if isinstance(given, list) and len(given) == 2:
            message = {"role": given[0], "content": given[1]}
        elif kind:
            role = message.get("role") or kind.partition("Message")[0].lower()
            prompt = _unwrapped(_only(message.get("prompt")))[1]
            syntax = (_stated_syntax(prompt) or "braces") if prompt else "literal"
            message = {"role": role, "content": prompt.get("template") if prompt else message.get("content")}
        elif len(message) == 1 and "role" not in message and "content" not in message:
            message = dict(zip(("role", "content"), *message.items(), strict=True))
        if kind == "MessagesPlaceholder" or message.get("role") == "placeholder":
            warn(f"{path}: message {number} stands for an earlier conversation, and was left out.")
            continue
        role, content = message.get("role"), _only(message.get("content"))
        content = _mapping(content).get("text", content)
        if not isinstance(role, str) or not isinstance(content, str):
            raise Refusal(f"message {number} needs a role and a content, both text. Quote one that starts with {{.")
        role = _ROLES.get(role.lower(), role.lower())
        if role not in ("system", "developer", "user", "assistant", "tool"):
            warn(f"{path}: message {number} has the unusual role {role!r}, which a chat template may leave out.")
        yield {**message, "role": role, "content": content}, syntax


def _only(parts: Any) -> Any:
    return parts[0] if isinstance(parts, list) and len(parts) == 1 else parts


def _chat(found: list[tuple[dict[str, Any], str | None]], variables: Mapping[str, Any]) -> dict[str, Any]:
    stated = {syntax for _, syntax in found} - {None, "literal"}
    if len(stated) > 1:
        raise Refusal("its messages mix f-string and jinja2; write them all in one.")
    syntax = stated.pop() if stated else _syntax_of("\n".join(message["content"] for message, _ in found))

    def escaped(text: str) -> str:
        return re.sub(r"[{}]", r"{{ '\g<0>' }}" if syntax == "jinja" else r"\g<0>\g<0>", text)

    messages = [each | {"content": escaped(each["content"])} if its == "literal" else each for each, its in found]
    return {"messages": messages, "syntax": syntax, "variables": variables}


def _prompty(text: str) -> dict[str, Any]:
    front = _FRONT_MATTER.match(text)
    if not front and text.lstrip().startswith("---"):
        raise Refusal("the front matter of this Prompty file never ends; close it with a line of ---.")
    settings = _mapping(yaml.safe_load(front[1])) if front else {}
    engine = settings.get("template")
    engine = _mapping(engine).get("format") or _mapping(engine).get("type") or engine
    if isinstance(engine := _mapping(engine).get("kind", engine), str) and engine != "jinja2":
        raise Refusal(f"this Prompty file is written in {engine}; only jinja2 can be read.")
    inputs = settings.get("inputs")
    if isinstance(inputs, list):
        inputs = {_mapping(each).get("name"): each for each in inputs}
    defaults = {
        name: each.get("default") if isinstance(each, dict) else each for name, each in _mapping(inputs).items()
    }
    variables = _mapping(settings.get("sample")) | {name: each for name, each in defaults.items() if each is not None}
    is_completion = _mapping(settings.get("model")).get("api") == "completion"
    body = text[front.end() :] if front else text
    return {"text": body, "syntax": "jinja" if is_completion else "prompty", "variables": variables}


def _with_used_variables(own: dict[str, Any], path: Path) -> dict[str, Any]:
    """Only the values that the prompt uses are kept, since a run stores its template. The user is told of each."""
    sources = (own["text"],) if own["text"] is not None else tuple(each["content"] for each in own["messages"])
    given = {
        name: value
        for name, value in (own["variables"] or {}).items()
        if placeholder_of(name) not in PLACEHOLDERS and name not in HISTORY
    }
    if own["syntax"] == "braces":
        used = {name: value for name, value in given.items() if any(f"{{{name}}}" in each for each in sources)}
    else:
        # A sample may also stand for the question or the passages, under a name that we do not know.
        ours = placeholders_by_variable(sources, given) | placeholders_by_variable(sources)
        used = {name: value for name, value in given.items() if name in variables_in(sources) and name not in ours}
        for name, placeholder in placeholders_by_variable(sources, used).items():
            if placeholder_of(name) != placeholder:
                warn(f"{path}: {name!r} was taken for the {'question' if placeholder == 'question' else 'passages'}.")
    stored = json.dumps(used, default=str, skipkeys=True)
    if re.search(r'"\$\{\w+:|"not_implemented"', stored):
        raise Refusal("one of its variables takes its value from a function, a file or the environment; write it out.")
    if used:
        warn(f"{path}: the file's own values are used for {', '.join(used)}.")
    return own | {"variables": json.loads(stored) or None}
