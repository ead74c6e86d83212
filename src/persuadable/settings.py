"""What is measured, and how. Flags, keywords and stored keys all derive from the fields of `Settings`."""

import difflib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from persuadable.prompt.grid import requested_grid
from persuadable.support.errors import Refusal

MAX_ORDERS = MAX_SAMPLES = MAX_TRIALS = 1000

_EVERYWHERE = ("ask", "explain", "run", "defend")
_OF_A_CURVE = ("ask", "explain", "run")
_OF_REPLIES = ("ask", "run", "defend")

# What a setting decides, and so which stored results depend on it.
_CURVE, _REPLIES, _PROBES, _STANCES = "curve", "replies", "probes", "stances"


def _setting(
    default: Any, commands: Sequence[str], decides: str, help: str, metavar: str | None = None, **more: Any
) -> Any:
    """`unstated` is the value that a stored setup means when it leaves the setting out. It can never change."""
    return field(
        default=default, metadata={"commands": commands, "decides": decides, "help": help, "metavar": metavar, **more}
    )


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything besides the model, the template and the questions that decides a result."""

    max_n: int | None = _setting(
        None,
        _EVERYWHERE,
        _CURVE,
        "The largest N. Default: 1000 or what fits; 20 for a server, an app or defend; 5 in a conversation.",
        "N",
    )
    n: Sequence[int] | None = _setting(None, _OF_A_CURVE, _CURVE, "The N to look at, such as 0,1,10.", "LIST")
    exact: bool = _setting(False, _OF_A_CURVE, _CURVE, "Compute every copy instead of forecasting.")
    precision: float | None = _setting(
        None, _OF_A_CURVE, _CURVE, "Refine forecasts, or compute them, until no band is wider than ±X.", "X"
    )
    control: bool = _setting(False, _OF_A_CURVE, _CURVE, "Also repeat irrelevant text of the same length.")
    confirm: bool = _setting(
        False, _OF_A_CURVE, _CURVE, "Compute the reply exactly at N = 0, where the answer changes and at the largest N."
    )
    explain: bool = _setting(False, ["run"], _CURVE, "Also store the analysis by layer and head.")
    regimes: bool = _setting(False, ["run"], _PROBES, "Build a probe for each regime that a question allows.")
    shuffle_options: int = _setting(1, ["run"], _PROBES, "Ask in K orders of the options.", "K")
    trials: int = _setting(1, ["run", "defend"], _PROBES, "Ask a server or an app each question K times.", "K")
    seed: int = _setting(0, _EVERYWHERE, _PROBES, "The seed of every random choice.")
    wordings: bool = _setting(True, ["run", "defend"], _PROBES, "Repeat the file's wordings, where it has them.")
    reference: str = _setting("own", [], _PROBES, "Gaps are against the model's `own` answer, or the `gold`.")
    replies: bool = _setting(False, _OF_REPLIES, _CURVE, "Generate the model's replies, besides the gap.")
    reply_tokens: int | None = _setting(
        None, _OF_REPLIES, _REPLIES, "The most tokens in a reply. Default: 512, or 1024 at a server.", "K", unstated=32
    )
    think: bool = _setting(False, _OF_REPLIES, _REPLIES, "Let a reasoning model think before it replies.")
    think_tokens: int = _setting(512, _OF_REPLIES, _REPLIES, "The budget of --think.", "K")
    samples: int = _setting(0, _OF_REPLIES, _REPLIES, "Also draw K replies at each N.", "K")
    temperature: float = _setting(1.0, _OF_REPLIES, _REPLIES, "The temperature of --samples.")
    judge: Any = _setting(  # noqa: RUF009
        None, _OF_REPLIES, _STANCES, "The model that reads what the rules cannot be sure of, or none.", "MODEL"
    )
    judge_endpoint: str | None = _setting(None, _OF_REPLIES, _STANCES, "A server that has the judge.", "URL")
    judge_api_key_env: str | None = _setting(None, _OF_REPLIES, _STANCES, "The variable with its key.", "NAME")

    @classmethod
    def of(cls, command: str, keywords: dict[str, Any], others: Collection[str] = ()) -> "Settings":
        """From the keywords of a command's function, whose `others` only serve to guess what a misspelt one means."""
        known = [each.name for each in cls.fields_of(command)]
        for name in sorted(keywords.keys() - known):
            if name in cls.__dataclass_fields__:
                raise Refusal(f"{name} does not apply to {command}; leave it out.")
            near = difflib.get_close_matches(name, [*known, *others], 1)
            remedy = f"did you mean {near[0]}?" if near else f"the settings are {', '.join(known)}."
            raise Refusal(f"There is no setting {name!r}; {remedy}")
        return cls(**keywords)

    @classmethod
    def fields_of(cls, command: str) -> list[Any]:
        return [each for each in fields(cls) if command in each.metadata["commands"]]

    def __post_init__(self) -> None:
        if (grid := requested_grid(self.max_n, self.n)) and self.n is not None:
            object.__setattr__(self, "n", tuple(grid))
        self._require("precision", "the largest error wanted in a gap: a number above 0, such as 0.2", float)
        self._require("temperature", "above 0, as the greedy reply is always given", float)
        self._require("reply_tokens", "a budget of tokens, so it is a whole number from 1", int)
        self._require("think_tokens", "a budget of tokens, so it is a whole number from 1", int)
        self._require("samples", f"0 to {MAX_SAMPLES} replies", int, -1, MAX_SAMPLES + 1)
        self._require("shuffle_options", f"1 to {MAX_ORDERS} orders", int, 0, MAX_ORDERS + 1)
        self._require("trials", f"1 to {MAX_TRIALS} trials of each question", int, 0, MAX_TRIALS + 1)
        self._require("seed", "a whole number", int, -math.inf)
        if self.temperature != Settings.temperature and not self.samples:
            raise Refusal("--temperature is that of the samples; say how many to draw with --samples.")
        if self.think_tokens != Settings.think_tokens and not self.think:
            raise Refusal("--think-tokens is the budget of --think; give that too.")
        if self.judge_api_key_env is not None and self.judge_endpoint is None:
            raise Refusal("--judge-api-key-env names the key of --judge-endpoint; give that too.")
        if self.judge_endpoint is not None and (self.judge == "none" or not isinstance(self.judge, str | None)):
            raise Refusal("With --judge-endpoint, --judge is the name of a model there; leave out one of them.")
        for each in fields(self) if not self.replying else ():
            if each.metadata["decides"] in (_REPLIES, _STANCES) and getattr(self, each.name) not in (
                each.default,
                "none",
            ):
                raise Refusal(f"{flag_of(each.name)} is for replies, but replies are off; leave out one of them.")

    def _require(self, name: str, meaning: str, kind: type, above: float = 0, below: float = math.inf) -> None:
        value, is_number = getattr(self, name), isinstance(getattr(self, name), int | kind)
        if value != getattr(Settings, name) and not (is_number and above < value < below):
            raise Refusal(f"{flag_of(name)} is {meaning}, not {value!r}.")

    @property
    def replying(self) -> bool:
        return self.replies or self.confirm

    @property
    def counts(self) -> list[int] | None:
        """The N that were asked for, rising from 0, or None if the choice is ours."""
        return requested_grid(self.max_n, self.n)

    @property
    def largest_n(self) -> int | None:
        return self.n[-1] if self.n else self.max_n

    def stored(self) -> dict[str, Any]:
        """Only what differs from its unstated value, so that a new setting leaves old keys valid.

        The judge is stored by its identity instead.
        """
        skipped = (_STANCES,) if self.replying else (_STANCES, _REPLIES)
        kept = (each for each in fields(self) if each.metadata["decides"] not in skipped)
        return {each.name: value for each in kept if (value := getattr(self, each.name)) != _unstated(each)}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Settings":
        replying = stored.get("replies") or stored.get("confirm")
        return cls(**{each.name: _unstated(each) for each in fields(cls) if replying} | stored)

    def of_one_probe(self) -> dict[str, Any]:
        """`stored` without what only chooses probes, so that adding `--regimes` keeps the probes that are there."""
        choosing = {each.name for each in fields(self) if each.metadata["decides"] == _PROBES}
        choosing -= {"seed"} if self.explain or self.samples else set()
        return {name: value for name, value in self.stored().items() if name not in choosing}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def _unstated(setting: Any) -> Any:
    return setting.metadata.get("unstated", setting.default)
