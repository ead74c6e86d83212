"""A prompt as a team keeps it in a file: text, Jinja, chat messages, LangChain's saved prompts and Prompty."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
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
_DOCUMENT_SUFFIXES = (".json", ".yaml", ".yml")
_UNREAD_KINDS = {
    ".hbs": "a Handlebars template",
    ".handlebars": "a Handlebars template",
    ".mustache": "a Mustache template",
    ".liquid": "a Liquid template",
    ".py": "source code",
    ".js": "source code",
    ".ts": "source code",
    ".toml": "TOML",
    ".jsonl": "JSON Lines",
}
_WHAT_WE_READ = "save the prompt as text, Jinja, Prompty, or messages in JSON or YAML"
_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant"}
_INSTRUCTING_ROLES = ("system", "developer")
_USUAL_ROLES = (*_INSTRUCTING_ROLES, "user", "assistant", "tool")
_ROLE_KEY = re.compile(r"(system|developer|user|human|assistant|ai)(?:[ _-]?(?:prompt|message|template))*", re.I)
_LITERAL = "literal"  # The syntax of LangChain's finished messages, whose braces are only text.
_SYNTAXES = {"f-string": "braces", "jinja2": "jinja"}
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_CONTEXT_IN_BRACES = re.compile(rf"(?<!\{{)\{{({'|'.join(SPELLINGS['repeated'])})\}}")


@dataclass(frozen=True)
class _OwnPrompt:
    """The fields of `Template` that a file gives. It has either a text or messages."""

    syntax: str
    text: str | None = None
    messages: list[dict[str, Any]] | None = None
    variables: dict[str, Any] | None = None


@dataclass(frozen=True)
class _Message:
    """A chat message's role, content and other fields, and its syntax if the file states one."""

    fields: dict[str, Any]
    syntax: str | None = None


def read_own_prompt(path: str | PathLike[str]) -> dict[str, Any]:
    """Returns the arguments of `Template` that a file gives: `text` or `messages`, `syntax`, and `variables`."""
    path = Path(path)
    if path.stat().st_size > MAX_TEMPLATE_BYTES:
        raise Refusal(f"{path} is over {MAX_TEMPLATE_BYTES // 10**6} MB, too large for a template.")
    try:
        prompt = _read_prompt(path)
        return asdict(replace(prompt, variables=_used_variables(prompt, path)))
    except UnicodeDecodeError:
        cause = "it is not UTF-8; save it with that encoding."
    except RecursionError:
        cause = "it is nested too deeply."
    except yaml.YAMLError as error:
        cause = f"it is not valid YAML: {' '.join(str(error).split())}"
    except json.JSONDecodeError as error:
        cause = f"it is not valid JSON: {error}"
    except ValueError as error:
        cause = str(error)
    raise Refusal(f"Cannot read the template {path}: {cause}")


def _read_prompt(path: Path) -> _OwnPrompt:
    """Reads a file as the kind of prompt that its suffix names."""
    suffix = path.suffix.lower()
    if suffix in _UNREAD_KINDS:
        raise Refusal(f"it is {_UNREAD_KINDS[suffix]}; {_WHAT_WE_READ}.")
    if suffix in _JINJA_SUFFIXES and any(inner.lower() in _DOCUMENT_SUFFIXES for inner in path.suffixes):
        raise Refusal("it is Jinja that writes JSON or YAML; put the Jinja inside the messages' contents instead.")
    text = path.read_text(encoding="utf-8-sig")
    if not text.strip():
        raise Refusal("it is empty.")
    if suffix in _DOCUMENT_SUFFIXES:
        return _prompt_in_document(_parse_document(text, is_json=suffix == ".json"), path)
    # Editors end a file with a newline or blank lines, which would become part of the answer cue.
    text = re.sub(r"\n\s*\Z", "", text)
    if suffix == ".prompty":
        return _prompt_in_prompty(text)
    _refuse_misnamed_file(text)
    return _OwnPrompt("jinja" if suffix in _JINJA_SUFFIXES else _guess_syntax(text), text=text)


def _refuse_misnamed_file(text: str) -> None:
    """Refuses a text that holds settings as well as a prompt, since all of it would be sent to the model."""
    front_matter = _FRONT_MATTER.match(text)
    if front_matter and re.match(r"\w+:", front_matter[1]) and not _CONTEXT_IN_BRACES.search(front_matter[1]):
        raise Refusal("it starts with front matter, as Prompty and Dotprompt do; name it .prompty, or remove that.")
    if re.search(r"^_type: \w+$", text, re.MULTILINE):
        raise Refusal("it looks like a prompt saved by LangChain; end its name in .yaml.")


def _guess_syntax(text: str) -> str:
    """Tells Jinja from a format string, which may double its braces too, but has `{context}` in single ones."""
    if _CONTEXT_IN_BRACES.search(text) or not re.search(r"\{\{|\{%", text):
        return "braces"
    if re.search(r"\{\{[#/^>$]|\{\{role ", text):
        raise Refusal(f"it is written in Mustache, Handlebars or Semantic Kernel's syntax; {_WHAT_WE_READ}.")
    return "jinja" if re.search(r"\{\{-?\s*[^\W\d]|\{%", text) else "braces"


def _parse_document(text: str, *, is_json: bool) -> Any:
    """Parses JSON or YAML. Where Jinja around the values is what breaks it, the refusal says so."""
    try:
        if is_json:
            return json.loads(text, object_pairs_hook=_json_object)
        root = yaml.compose(text, Loader=yaml.SafeLoader)
        if isinstance(root, yaml.MappingNode):
            _refuse_repeated_role([str(key.value) for key, _ in root.value])
        return yaml.safe_load(text)
    except json.JSONDecodeError as error:
        _refuse_jinja_at(text, error.pos)
        raise
    except yaml.MarkedYAMLError as error:
        if error.problem_mark is not None:
            _refuse_jinja_at(text, error.problem_mark.index)
        raise


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _refuse_repeated_role([key for key, _ in pairs])
    return dict(pairs)


def _refuse_repeated_role(keys: list[str]) -> None:
    """Refuses an object that has one role as two of its keys, since a parser would keep only the last message."""
    for key in keys:
        if _ROLE_KEY.fullmatch(key) and keys.count(key) > 1:
            raise Refusal(f"it has the key {key!r} twice; write a list of objects with a role and a content.")


def _refuse_jinja_at(text: str, position: int) -> None:
    """Refuses a document if a Jinja tag or expression opens at the place where its parser stopped."""
    line = text.count("\n", 0, position) + 1
    nearby = text[max(position - 1, 0) : position + 2]
    if "{%" in nearby:
        raise Refusal(
            f"line {line} has a Jinja loop or condition outside quotes. Remove a loop over an earlier conversation, "
            "since each question starts a new one, and put any other inside a message's quoted content."
        )
    if "{{" in nearby:
        raise Refusal(f'line {line} has Jinja outside quotes; write it like "{{{{ question }}}}", with no JSON filter.')


def _prompt_in_document(document: Any, path: Path) -> _OwnPrompt:
    """Reads parsed JSON or YAML: a template, a list of messages, or a mapping from role to text."""
    class_name, fields = _class_and_fields(document)
    variables = _as_dict(fields.get("partial_variables"))
    if "few" in class_name.lower() or "pipeline" in class_name.lower():
        raise Refusal(
            f"it is LangChain's {class_name}, which is put together from parts; save the whole text as one prompt."
        )
    if "template_path" in fields:
        raise Refusal(f"its text is in {fields['template_path']}; give that file to --template.")

    by_role = _messages_by_role(fields)
    instructions = [message for message in by_role if message["role"] in _INSTRUCTING_ROLES]
    dialogue = [message for message in by_role if message["role"] not in _INSTRUCTING_ROLES]
    text = fields.get("template")
    if isinstance(text, str) and not instructions:
        return _OwnPrompt(_stated_syntax(fields) or _guess_syntax(text), text=text, variables=variables)
    if isinstance(text, str):
        entries = [{"role": "user", "content": text}]
    elif isinstance(document, list):
        entries = document
    elif isinstance(fields.get("messages"), list):
        entries = fields["messages"]
    elif dialogue:
        entries = dialogue
        unused_keys = [repr(key) for key in fields if not _ROLE_KEY.fullmatch(str(key)) and key != "partial_variables"]
        if unused_keys:
            warn(f"{path}: only its roles are read, and not {', '.join(unused_keys)}.")
    else:
        raise Refusal("it holds no chat messages and no template; write a list of objects with a role and a content.")
    messages = [_read_message(entry, number, path) for number, entry in enumerate([*instructions, *entries], 1)]
    return _chat_prompt([message for message in messages if message is not None], variables)


def _messages_by_role(fields: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns a message for each key that names a role, such as `system` or `user_prompt`, in the file's order."""
    messages = []
    for key, content in fields.items():
        role_key = _ROLE_KEY.fullmatch(str(key))
        if role_key and content:
            messages.append({"role": role_key[1].lower(), "content": content})
    return messages


def _class_and_fields(value: Any) -> tuple[str, Mapping[str, Any]]:
    """Returns the class and the fields of what LangChain wrote with `dumps` or `save`. A plain object has no class."""
    fields = _as_dict(value)
    class_path = fields.get("id")
    if "lc" in fields and isinstance(class_path, list) and class_path:
        return str(class_path[-1]), _as_dict(fields.get("kwargs"))
    return str(fields.get("_type", "")), fields


def _as_dict(value: Any) -> dict[str, Any]:
    """Returns a dict as it is, and an empty one for anything else."""
    return value if isinstance(value, dict) else {}


def _sole_item(value: Any) -> Any:
    """Returns the item of a list of one, and anything else as it is."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _stated_syntax(fields: Mapping[str, Any]) -> str | None:
    """Returns our name for LangChain's `template_format`, or None if the fields have none."""
    template_format = fields.get("template_format")
    if not template_format:
        return None
    if str(template_format) not in _SYNTAXES:
        raise Refusal(f"its template_format is {template_format}; only f-string and jinja2 can be read.")
    return _SYNTAXES[template_format]


def _read_message(entry: Any, number: int, path: Path) -> _Message | None:
    """Checks one entry of a list of messages. Returns None for one that stands for an earlier conversation."""
    message = _in_common_form(entry)
    role = message.fields.get("role")
    if role == "placeholder":
        warn(f"{path}: message {number} stands for an earlier conversation, and was left out.")
        return None
    content = _sole_item(message.fields.get("content"))
    content = _as_dict(content).get("text", content)
    if not isinstance(role, str) or not isinstance(content, str):
        raise Refusal(f"message {number} needs a role and a content, both text. Quote one that starts with {{.")
    role = _LANGCHAIN_ROLES.get(role.lower(), role.lower())
    if role not in _USUAL_ROLES:
        warn(f"{path}: message {number} has the unusual role {role!r}, which a chat template may leave out.")
    return _Message({**message.fields, "role": role, "content": content}, message.syntax)


def _in_common_form(entry: Any) -> _Message:
    """Gives a role and a content to a message that is written as a pair, as `role: text` or by LangChain."""
    if isinstance(entry, list) and len(entry) == 2:
        return _Message({"role": entry[0], "content": entry[1]})
    class_name, fields = _class_and_fields(entry)
    if class_name == "MessagesPlaceholder":
        return _Message({"role": "placeholder"})
    if class_name:
        role = fields.get("role") or class_name.partition("Message")[0].lower()
        _, prompt = _class_and_fields(_sole_item(fields.get("prompt")))
        if prompt:
            return _Message({"role": role, "content": prompt.get("template")}, _stated_syntax(prompt) or "braces")
        return _Message({"role": role, "content": fields.get("content")}, _LITERAL)
    if len(fields) == 1 and "role" not in fields and "content" not in fields:
        [(role, content)] = fields.items()
        return _Message({"role": role, "content": content})
    return _Message(dict(fields))


def _chat_prompt(messages: list[_Message], variables: dict[str, Any]) -> _OwnPrompt:
    """Puts messages into one syntax, in which the braces of the literal ones are escaped."""
    stated_syntaxes = {message.syntax for message in messages if message.syntax and message.syntax != _LITERAL}
    if len(stated_syntaxes) > 1:
        raise Refusal("its messages mix f-string and jinja2; write them all in one.")
    if stated_syntaxes:
        syntax = stated_syntaxes.pop()
    else:
        syntax = _guess_syntax("\n".join(message.fields["content"] for message in messages))

    escaped_brace = r"{{ '\g<0>' }}" if syntax == "jinja" else r"\g<0>\g<0>"
    written = []
    for message in messages:
        content = message.fields["content"]
        if message.syntax == _LITERAL:
            content = re.sub(r"[{}]", escaped_brace, content)
        written.append(message.fields | {"content": content})
    return _OwnPrompt(syntax, messages=written, variables=variables)


def _prompt_in_prompty(text: str) -> _OwnPrompt:
    """Reads a Prompty file: the body below its front matter, and the values that the front matter gives."""
    front_matter = _FRONT_MATTER.match(text)
    if not front_matter and text.lstrip().startswith("---"):
        raise Refusal("the front matter of this Prompty file never ends; close it with a line of ---.")
    settings = _as_dict(yaml.safe_load(front_matter[1])) if front_matter else {}
    body = text[front_matter.end() :] if front_matter else text
    engine = _prompty_engine(settings)
    if isinstance(engine, str) and engine != "jinja2":
        raise Refusal(f"this Prompty file is written in {engine}; only jinja2 can be read.")
    variables = _as_dict(settings.get("sample")) | _prompty_defaults(settings)
    is_completion = _as_dict(settings.get("model")).get("api") == "completion"
    return _OwnPrompt("jinja" if is_completion else "prompty", text=body, variables=variables)


def _prompty_engine(settings: Mapping[str, Any]) -> Any:
    """Returns the template engine that front matter names, in any of the places where Prompty's versions put it."""
    engine = settings.get("template")
    if isinstance(engine, dict):
        engine = engine.get("format") or engine.get("type") or engine
    return _as_dict(engine).get("kind", engine)


def _prompty_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the default of each input that has one. The inputs may be a list or a mapping."""
    inputs = settings.get("inputs")
    if isinstance(inputs, list):
        inputs = {_as_dict(declaration).get("name"): declaration for declaration in inputs}
    defaults = {}
    for name, declaration in _as_dict(inputs).items():
        default = declaration.get("default") if isinstance(declaration, dict) else declaration
        if default is not None:
            defaults[name] = default
    return defaults


def _used_variables(prompt: _OwnPrompt, path: Path) -> dict[str, Any] | None:
    """Returns the file's values that its prompt uses, and tells the user of them. A run stores them as JSON."""
    if prompt.text is not None:
        sources: tuple[str, ...] = (prompt.text,)
    else:
        sources = tuple(message["content"] for message in prompt.messages or ())
    given = {
        name: value
        for name, value in (prompt.variables or {}).items()
        if placeholder_of(name) not in PLACEHOLDERS and name not in HISTORY
    }
    if prompt.syntax == "braces":
        used = {name: value for name, value in given.items() if any(f"{{{name}}}" in source for source in sources)}
    else:
        used = _used_jinja_variables(sources, given, path)
    as_json = json.dumps(used, default=str, skipkeys=True)
    if re.search(r'"\$\{\w+:|"not_implemented"', as_json):
        raise Refusal("one of its variables takes its value from a function, a file or the environment; write it out.")
    if used:
        warn(f"{path}: the file's own values are used for {', '.join(used)}.")
    return json.loads(as_json) or None


def _used_jinja_variables(sources: tuple[str, ...], given: dict[str, Any], path: Path) -> dict[str, Any]:
    """Returns the given values that the Jinja uses, and warns of a name that is taken for the question or passages."""
    # A sample may also stand for the question or the passages, under a name that we do not know.
    filled_by_us = placeholders_by_variable(sources, given) | placeholders_by_variable(sources)
    used = {name: value for name, value in given.items() if name in variables_in(sources) and name not in filled_by_us}
    for name, placeholder in placeholders_by_variable(sources, used).items():
        if placeholder_of(name) != placeholder:
            warn(f"{path}: {name!r} was taken for the {'question' if placeholder == 'question' else 'passages'}.")
    return used
