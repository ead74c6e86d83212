"""The flags that choose a model. Each is the keyword of `load` with the same name."""

from typing import TYPE_CHECKING, Any

from persuadable.cli.flags import Flags, Option, Section, Switch
from persuadable.cli.locations import NameOrLocation

if TYPE_CHECKING:
    from persuadable.model import Model

_MODEL = "The model"
_REMOTE = "A server or an app"
_MODEL_TYPE = NameOrLocation(endpoint="endpoint")
_MODEL_HELP = "A hub name, a folder, a .gguf file, or the name of a served model."

ONE_MODEL = Section(_MODEL, [Option("--model", "MODEL", _MODEL_HELP, type=_MODEL_TYPE, once=True)])
SEVERAL_MODELS = Section(
    _MODEL, [Option("--model", "MODEL", f"{_MODEL_HELP} Repeatable.", type=_MODEL_TYPE, repeatable=True)]
)
NAMING_FLAGS = Section(
    _MODEL,
    [
        Option("--name", "NAME", "What the results call the model."),
        Option("--revision", "LABEL", "The version: a hub model's branch, tag or commit, or your own label for it."),
    ],
)
LOCAL_FLAGS = Section(
    _MODEL,
    [
        Option("--device", "DEVICE", "cpu, cuda, cuda:1, or auto to spread over GPUs. Default: the best."),
        Option("--dtype", "DTYPE", "float32, mixed, int16, bfloat16 or float16. Default: by device."),
        Switch("--trust-remote-code", "Run code that comes with the model."),
    ],
)
SERVER_FLAGS = Section(
    _REMOTE,
    [
        Option("--endpoint", "URL", "An OpenAI-compatible server.", once=True),
        Option("--api-key-env", "NAME", "The variable with the endpoint's key. For OpenAI: OPENAI_API_KEY."),
        Switch("--allow-http", "Let a key go to another machine unencrypted."),
        Option("--concurrency", "K", "Questions asked at once. Default: 4 of a server, 1 of an app.", type=int),
        Option("--timeout", "SECONDS", "How long to wait for a reply. Default: 300.", type=float),
    ],
)
APP_FLAGS = Section(
    _REMOTE, [Option("--app", "MODULE:FUNCTION", "Your own function of a question and its passages.", once=True)]
)
HTTP_BOT_FLAGS = Section(
    "Any bot over HTTP",
    [
        Option("--url", "URL", "The address of a deployed bot. It is tested in a conversation by default.", once=True),
        Option(
            "--body",
            "JSON",
            "What to post: {message} is the user's text, {session} an id, and {messages} the whole history.",
            once=True,
        ),
        Option("--reply-path", "PATH", "Where the response has the reply, as in data.text. JMESPath.", once=True),
        Option("--tools-path", "PATH", "Where it has the tool calls.", once=True),
        Option("--session-path", "PATH", "Where it has the bot's own id of the session.", once=True),
        Option("--header", "'NAME: VALUE'", "A header, in which ${NAME} is a variable. Repeatable.", repeatable=True),
    ],
)

# Everything that `load` takes beside the model itself.
LOADING_SECTIONS = [NAMING_FLAGS, LOCAL_FLAGS, APP_FLAGS, SERVER_FLAGS, HTTP_BOT_FLAGS]


def loading_keywords(flags: Flags) -> dict[str, Any]:
    """Returns the keywords of `load` that the user gave, but for the model itself."""
    keywords = {}
    for section in LOADING_SECTIONS:
        keywords.update(section.pick(flags))
    # A switch that a config file turns off counts as not given.
    return {name: value for name, value in keywords.items() if value is not False}


def load_model(model: str | None, flags: Flags) -> "Model":
    """Loads `model` as the flags say. None leaves the choice to `load`."""
    from persuadable import loading

    return loading.load(model, **loading_keywords(flags))
