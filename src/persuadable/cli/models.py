"""The flags that choose a model, for every command that needs one."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from persuadable.support.errors import Refusal

if TYPE_CHECKING:
    from persuadable.model import Model


def _flag(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="The model")


@dataclass(frozen=True)
class ModelChoice:
    """A builder for `options.grouped`. Its fields are the arguments of `load`."""

    model: Annotated[
        list[str] | None,
        _flag(help="A hub name, a folder, a .gguf file, or a name at --endpoint. `run` takes several."),
    ] = None
    endpoint: Annotated[str | None, _flag(metavar="URL", help="An OpenAI-compatible server.")] = None
    api_key_env: Annotated[
        str | None, _flag(metavar="NAME", help="The variable with the endpoint's key. For OpenAI: OPENAI_API_KEY.")
    ] = None
    allow_http: Annotated[bool, _flag("--allow-http", help="Let a key go to another machine unencrypted.")] = False
    app: Annotated[
        str | None, _flag(metavar="MODULE:FUNCTION", help="Your own function of a question and its passages.")
    ] = None
    name: Annotated[str | None, _flag(help="What the results call the model.")] = None
    revision: Annotated[
        str | None, _flag(help="The version: a hub model's branch, tag or commit, or your label for a server or app.")
    ] = None
    device: Annotated[str | None, _flag(help="cpu, cuda, cuda:1, or auto to spread over GPUs. Default: the best.")] = (
        None
    )
    dtype: Annotated[str | None, _flag(help="float32, mixed, int16, bfloat16 or float16. Default: by device.")] = None
    trust_remote_code: Annotated[bool, _flag("--trust-remote-code", help="Run code that comes with the model.")] = False
    concurrency: Annotated[
        int | None, _flag(metavar="K", help="Questions asked at once. Default: 4 of a server, 1 of an app.")
    ] = None
    timeout: Annotated[
        float | None, _flag(metavar="SECONDS", help="How long to wait for a server or an app. Default: 300.")
    ] = None

    def __post_init__(self) -> None:
        for flag, value in (("--name", self.name), ("--revision", self.revision)):
            if value is not None and len(self.model or ()) > 1:
                raise Refusal(f"{flag} belongs to one model; run the models into the same folder in turn.")

    @property
    def keywords(self) -> dict[str, Any]:
        """Those of `load` that the user gave, but for the model itself."""
        given = {name: value for name, value in asdict(self).items() if value is not None and value is not False}
        return {name: value for name, value in given.items() if name != "model"}

    @property
    def single(self) -> str | None:
        """The model of a command that takes only one: as with any flag, the last. None leaves the choice to `load`."""
        return self.model[-1] if self.model else None

    def load(self) -> "Model":
        from persuadable import loading

        return loading.load(self.single, **self.keywords)
