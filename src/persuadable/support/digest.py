"""The hash that names stored things. Changing it makes every stored run compute again."""

import hashlib
import json
from typing import Any

_canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(*values: Any) -> str:
    """Returns 128 bits of the SHA-256 of JSON values, in hexadecimal."""
    return hashlib.sha256(_canonical_json(values).encode()).hexdigest()[:32]
