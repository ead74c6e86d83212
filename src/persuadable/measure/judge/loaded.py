"""The last judge that this process loaded. It takes gigabytes and many seconds, so later calls get the same one."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Loaded = TypeVar("Loaded")

_LOCK = threading.Lock()
_loaded: dict[Hashable, Any] = {}


def loaded_once(key: Hashable, load: Callable[[], Loaded]) -> Loaded:
    """Returns the judge that was last loaded if it has this key. Otherwise lets go of it, and loads another."""
    with _LOCK:
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = load()
        return _loaded[key]
