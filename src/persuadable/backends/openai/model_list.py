"""What a server's list of models tells: which model to ask, and whether it is still the same one."""

from typing import Any

from persuadable.backends.http.faults import Failed
from persuadable.backends.http.transport import Transport
from persuadable.support.errors import Refusal, Unanswered
from persuadable.support.notices import warn

_STATUSES_WITHOUT_A_LIST = (200, 300, 403, 404, 405, 501)
_MOST_NAMES_SHOWN = 5


def only_model(transport: Transport) -> str:
    """Returns the name of the server's one model, and refuses if it has none or several."""
    if "/openai/deployments/" in transport.address.base:  # Azure
        return transport.address.base.rpartition("/")[2]
    names = [entry["id"] for entry in _listed_models(transport, _STATUSES_WITHOUT_A_LIST)]
    if len(names) == 1:
        return names[0]
    message = "An endpoint needs the name of one of its models; add --model NAME."
    if names:
        more = ", and more" if len(names) > _MOST_NAMES_SHOWN else ""
        message += f" It has {', '.join(names[:_MOST_NAMES_SHOWN])}{more}."
    raise Refusal(message)


def listed_identity(transport: Transport, model: str) -> dict[str, Any] | None:
    """Returns what the server's list says of a model that would change with its weights, or None if it is not there."""
    # Anthropic's list wants its key in another way, so here a 401 shows no fault.
    entries = _listed_models(transport, (*_STATUSES_WITHOUT_A_LIST, 401))
    named = [entry for entry in entries if model in (entry["id"], entry["id"].removesuffix(":latest"))]
    if not named and len(entries) != 1:
        return None
    entry = named[0] if named else entries[0]
    # llama.cpp describes its file, and answers to any name.
    about_file = entry["meta"] if isinstance(entry.get("meta"), dict) else {}
    if not named and about_file:
        warn(f"The server has only {entry['id']}, so that is what answers as {model}.")
    # Only Ollama's date is that of the model.
    is_ollama = ":" in entry["id"] and entry.get("owned_by") == "library"
    created = entry.get("created") if is_ollama else None
    return {"id": entry["id"], "root": entry.get("root"), "size": about_file.get("size"), "created": created}


def _listed_models(transport: Transport, statuses_without_a_list: tuple[int, ...]) -> list[dict[str, Any]]:
    """Returns the entries in the server's list of models. Not every server has one."""
    try:
        body = transport.send("/models", None, lambda response: response.body)
    except Unanswered as error:
        if isinstance(error, Failed) and error.status not in statuses_without_a_list:
            raise
        return []
    entries = body.get("data") if isinstance(body, dict) else body
    if not isinstance(entries, list):
        return []
    return [entry for entry in entries if isinstance(entry, dict) and isinstance(entry.get("id"), str)]
