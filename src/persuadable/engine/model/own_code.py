"""Code of the user's own that runs inside a model: hooks, and modules or methods that were put in."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import nn

# Their code moves, records or adapts tensors in ways that the weights and settings already show.
LIBRARIES = ("accelerate", "bitsandbytes", "peft", "persuadable", "torch", "transformers", "transformers_modules")


def library_of(code: Any) -> str:
    """Returns the top-level package in which a function or a class was defined."""
    return (getattr(code, "__module__", None) or "").partition(".")[0]


def own_hooks(model: nn.Module) -> Iterator[tuple[str, Callable[..., Any]]]:
    """Yields each hook and replaced `forward` of the user's, with its module's name. A global hook's is "*"."""
    registry = nn.modules.module
    for hook in (*registry._global_forward_hooks.values(), *registry._global_forward_pre_hooks.values()):
        if _is_users(hook):
            yield "*", hook
    for name, module in model.named_modules():
        hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        # accelerate replaces the `forward` of each module that it moves between devices.
        if vars(module).get("forward") and not hasattr(module, "_hf_hook"):
            hooks.append(module.forward)
        for hook in hooks:
            if _is_users(hook):
                yield name, hook


def own_modules(model: Any) -> list[tuple[str, nn.Module]]:
    """Returns the modules whose class has a `forward` of the user's, with their names."""
    # A quantised model's modules come from libraries that we cannot list.
    if hasattr(model.config, "quantization_config"):
        return []
    return [(name, module) for name, module in model.named_modules() if _is_users(type(module).forward)]


def has_own_code(model: Any) -> bool:
    """Tells whether any code of the user's runs inside the model."""
    return any(own_hooks(model)) or bool(own_modules(model))


def _is_users(function: Callable[..., Any]) -> bool:
    """Tells whether a function, or the one inside a partial, comes from none of the known libraries."""
    return library_of(getattr(function, "func", function)) not in LIBRARIES
