"""Connecting to a server that speaks OpenAI's API: its address, and which key it is sent in which header."""

import os
from dataclasses import replace
from functools import partial

from persuadable.backends.http.address import Address, encode_login
from persuadable.backends.http.faults import Remedies
from persuadable.backends.http.keys import header_value_in, key_in, require_encryption, required_key_in
from persuadable.backends.http.transport import Transport
from persuadable.backends.openai.faults import ADDRESS_REMEDY, find_fault
from persuadable.support.errors import Refusal, attempt

OPENAI_KEY = "OPENAI_API_KEY"

_ACCOUNT_VARIABLES = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_AZURE_DOMAINS = (".azure.com", ".azure.us", ".azure.cn")
_AZURE_OPENAI_SERVICES = (".openai", ".cognitiveservices", ".services.ai")
_AZURE_GATEWAY = ".azure-api.net"


def connect(endpoint: str, key_variable: str | None, allow_http: bool, timeout: float) -> Transport:
    """Returns the transport to an endpoint. Nothing is sent yet."""
    address = Address.parse(endpoint)
    # Users paste the whole address of a route just as often as the API's root.
    root = address.base.rstrip("/").removesuffix("/completions").removesuffix("/chat")
    address = replace(address, base=root)
    remedies = Remedies(key=_key_remedy(address, key_variable), address=ADDRESS_REMEDY)
    return Transport(
        address,
        credentials(address, key_variable, allow_http),
        timeout,
        find_fault=partial(find_fault, remedies=remedies),
        malformed_remedy="check the address, which usually ends in /v1",
    )


def credentials(address: Address, key_variable: str | None, allow_http: bool) -> dict[str, str]:
    """Returns the headers that tell the server who we are."""
    if key_variable is not None and address.login:
        raise Refusal("The endpoint has a password in it, and a variable is named for its key too; give one of them.")
    if address.login:
        headers = {"Authorization": f"Basic {encode_login(address.login)}"}
    else:
        headers = _key_headers(address, key_variable)
    if (headers or address.has_secret) and not allow_http:
        require_encryption(address)
    return headers


def _key_headers(address: Address, key_variable: str | None) -> dict[str, str]:
    """Returns the headers with the key in the named variable, or else with OpenAI's if that is for this server."""
    if key_variable is not None:
        key = required_key_in(key_variable)
    elif _gets_openai_key(address):
        key = key_in(OPENAI_KEY)
    else:
        key = ""
    if not key:
        return {}
    # Azure OpenAI takes a key in a header of its own, and only a token from Entra, which is a JWT, as a bearer's.
    if _is_azure_openai(address) and not key.startswith("eyJ"):
        headers = {"api-key": key}
    else:
        headers = {"Authorization": f"Bearer {key}"}
    if _gets_openai_key(address) and key_variable in (None, OPENAI_KEY):
        for header, variable in _ACCOUNT_VARIABLES.items():
            if value := header_value_in(variable):
                headers[header] = value
    return headers


def _gets_openai_key(address: Address) -> bool:
    """Tells whether the variables of OpenAI's own clients are meant for this server."""
    if (address.scheme, address.port) == ("https", 443) and f".{address.host}".endswith(".api.openai.com"):
        return True
    named = attempt(Address.parse, os.environ.get("OPENAI_BASE_URL", ""))
    return isinstance(named, Address) and named.origin == address.origin


def _is_azure_openai(address: Address) -> bool:
    """Tells Azure OpenAI, or a gateway to it, from other servers. Azure ML and a rented machine are others."""
    for domain in _AZURE_DOMAINS:
        if address.host.endswith(domain):
            return address.host.removesuffix(domain).endswith(_AZURE_OPENAI_SERVICES)
    return address.host.endswith(_AZURE_GATEWAY) or "api-version=" in address.query


def _key_remedy(address: Address, key_variable: str | None) -> str:
    """Returns what the user can do if the server does not accept who we say we are."""
    if address.login:
        return "check the user and the password in the address"
    if key_variable or _gets_openai_key(address):
        return f"check the key in {key_variable or OPENAI_KEY}, and that it may use this model"
    return "it was sent no key, so name the variable that holds one with --api-key-env"
