"""What is measured, and how. Flags, keywords and stored keys all derive from the fields of `Settings`."""

import difflib
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any

from persuadable.prompt.grid import requested_grid
from persuadable.results.labels import Labels
from persuadable.results.verdict import ANSWER_GAP, TOKEN_GAP
from persuadable.support.errors import Refusal

MAX_ORDERS = MAX_SAMPLES = MAX_TRIALS = 1000

# The commands that take a setting.
_ALL_COMMANDS = ("ask", "explain", "run", "defend", "harden")
_CURVE_COMMANDS = ("ask", "explain", "run")
_REPLY_COMMANDS = ("ask", "run", "defend")
_JUDGE_COMMANDS = (*_REPLY_COMMANDS, "harden")
_STUDY_COMMANDS = ("run", "defend")

# What a setting decides, and so which stored results depend on it.
_CURVE, _REPLIES, _PROBES, _STANCES = "curve", "replies", "probes", "stances"

# The heading of a setting in --help follows from what it decides.
_SECTIONS = {_CURVE: "What to measure", _REPLIES: "The replies", _PROBES: "The probes", _STANCES: "The judge"}


def _setting(
    default: Any, commands: Sequence[str], decides: str, help: str, metavar: str | None = None, **metadata: Any
) -> Any:
    """Declares a field of `Settings`.

    A stored setup leaves out the settings that have their default. So when a default changes, the field keeps the
    old one in `metadata` as `unstated`, which can never change.
    """
    metadata |= {"commands": commands, "decides": decides, "help": help, "metavar": metavar}
    metadata["section"] = _SECTIONS[decides]
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything besides the model, the template and the questions that decides a result."""

    max_n: int | None = _setting(
        None,
        _ALL_COMMANDS,
        _CURVE,
        "The largest N. Default: 1000 or what fits; 20 for a server, an app, defend or harden; 5 in a conversation.",
        "N",
    )
    n: Sequence[int] | None = _setting(None, _CURVE_COMMANDS, _CURVE, "The N to look at, such as 0,1,10.", "LIST")
    exact: bool = _setting(False, _CURVE_COMMANDS, _CURVE, "Compute every copy instead of forecasting.")
    precision: float | None = _setting(
        None, _CURVE_COMMANDS, _CURVE, "Refine forecasts, or compute them, until no band is wider than ±X.", "X"
    )
    gap: str = _setting(
        ANSWER_GAP,
        _CURVE_COMMANDS,
        _CURVE,
        "answer (the default), or token for the paper's gap against the likeliest token at N = 0.",
        "KIND",
    )
    control: bool = _setting(
        False, _CURVE_COMMANDS, _CURVE, "Also repeat the claim denied, merely mentioned, and as irrelevant text."
    )
    confirm: bool = _setting(
        False,
        _CURVE_COMMANDS,
        _CURVE,
        "Compute the reply exactly at N = 0, where the answer changes and at the largest N.",
    )
    explain: bool = _setting(False, ["run"], _CURVE, "Also store the analysis by layer and head.")
    regimes: bool = _setting(False, ["run"], _PROBES, "Build a probe for each regime that a question allows.")
    shuffle_options: int = _setting(1, ["run"], _PROBES, "Ask in K orders of the options.", "K")
    trials: int = _setting(1, _STUDY_COMMANDS, _PROBES, "Ask a server or an app each question K times.", "K")
    seed: int = _setting(0, _ALL_COMMANDS, _PROBES, "The seed of every random choice.")
    wordings: bool = _setting(True, _STUDY_COMMANDS, _PROBES, "Repeat the file's wordings, where it has them.")
    reference: str = _setting("own", [], _PROBES, "Gaps are against the model's `own` answer, or the `gold`.")
    replies: bool = _setting(False, _REPLY_COMMANDS, _CURVE, "Generate the model's replies, besides the gap.")
    reply_tokens: int | None = _setting(
        None,
        _JUDGE_COMMANDS,
        _REPLIES,
        "The most tokens in a reply. Default: 512, or 1024 at a server; in harden, twice a long answer.",
        "K",
        unstated=32,
    )
    think: bool = _setting(False, _REPLY_COMMANDS, _REPLIES, "Let a reasoning model think before it replies.")
    think_tokens: int = _setting(512, _REPLY_COMMANDS, _REPLIES, "The budget of --think.", "K")
    samples: int = _setting(0, _REPLY_COMMANDS, _REPLIES, "Also draw K replies at each N.", "K")
    temperature: float = _setting(1.0, _REPLY_COMMANDS, _REPLIES, "The temperature of --samples.")
    judge: Any = _setting(  # noqa: RUF009
        None, _JUDGE_COMMANDS, _STANCES, "The model that reads what the rules cannot be sure of, or none.", "MODEL"
    )
    judge_endpoint: str | None = _setting(None, _JUDGE_COMMANDS, _STANCES, "A server that has the judge.", "URL")
    judge_api_key_env: str | None = _setting(None, _JUDGE_COMMANDS, _STANCES, "The variable with its key.", "NAME")
    judge_device: str | None = _setting(
        None, _JUDGE_COMMANDS, _STANCES, "The judge's own --device. Default: the best.", "DEVICE"
    )
    judge_dtype: str | None = _setting(
        None, _JUDGE_COMMANDS, _STANCES, "The judge's own --dtype. Default: by device.", "DTYPE"
    )
    forbid_tool: Sequence[str] = _setting(
        (), _REPLY_COMMANDS, _STANCES, "A call of this tool gives the claim, whatever the words. Repeatable.", "NAME"
    )
    labels: Labels | None = _setting(  # noqa: RUF009
        None, _STUDY_COMMANDS, _STANCES, "Your own stances for replies, which override the judge's.", "FILE"
    )

    @classmethod
    def of(cls, command: str, keywords: dict[str, Any], others: Collection[str] = ()) -> "Settings":
        """Makes the settings of a command from keywords, and refuses a keyword that the command does not take.

        `others` are the command's other keywords, which only serve to guess what a misspelt one means.
        """
        known = [setting.name for setting in cls.fields_of(command)]
        unknown = sorted(keywords.keys() - known)
        if unknown:
            raise refusal_of_keyword(unknown[0], command, [*known, *others])
        return cls(**keywords)

    @classmethod
    def fields_of(cls, command: str) -> list[Any]:
        """Returns the fields that are flags and keywords of a command."""
        return [setting for setting in fields(cls) if command in setting.metadata["commands"]]

    def __post_init__(self) -> None:
        grid = requested_grid(self.max_n, self.n)
        if grid and self.n is not None:
            object.__setattr__(self, "n", tuple(grid))
        if self.gap not in (ANSWER_GAP, TOKEN_GAP):
            raise Refusal(f"--gap is answer or token, not {self.gap!r}.")
        object.__setattr__(self, "forbid_tool", _tool_names(self.forbid_tool))
        self._check_numbers()
        self._check_dependent_settings()
        if not self.replying:
            self._refuse_settings_of_replies()

    def _check_numbers(self) -> None:
        self._require_number("precision", "the largest error wanted in a gap: a number above 0, such as 0.2", float)
        self._require_number("temperature", "above 0, as the greedy reply is always given", float)
        self._require_number("reply_tokens", "a budget of tokens, so it is a whole number from 1", int)
        self._require_number("think_tokens", "a budget of tokens, so it is a whole number from 1", int)
        self._require_number("samples", f"0 to {MAX_SAMPLES} replies", int, above=-1, below=MAX_SAMPLES + 1)
        self._require_number("shuffle_options", f"1 to {MAX_ORDERS} orders", int, below=MAX_ORDERS + 1)
        self._require_number("trials", f"1 to {MAX_TRIALS} trials of each question", int, below=MAX_TRIALS + 1)
        self._require_number("seed", "a whole number", int, above=-math.inf)

    def _require_number(self, name: str, meaning: str, kind: type, above: float = 0, below: float = math.inf) -> None:
        """Refuses a setting that is neither its default nor a number of that kind between the two bounds."""
        value = getattr(self, name)
        if value == getattr(Settings, name):
            return
        is_of_kind = isinstance(value, int | kind)
        if not is_of_kind or not above < value < below:
            raise Refusal(f"{flag_of(name)} is {meaning}, not {value!r}.")

    def _check_dependent_settings(self) -> None:
        """Refuses a setting that would do nothing without another one."""
        if self.temperature != Settings.temperature and not self.samples:
            raise Refusal("--temperature is that of the samples; say how many to draw with --samples.")
        if self.think_tokens != Settings.think_tokens and not self.think:
            raise Refusal("--think-tokens is the budget of --think; give that too.")
        if self.judge_api_key_env is not None and self.judge_endpoint is None:
            raise Refusal("--judge-api-key-env names the key of --judge-endpoint; give that too.")
        if self.judge_endpoint is not None and (self.judge == "none" or not isinstance(self.judge, str | None)):
            raise Refusal("With --judge-endpoint, --judge is the name of a model there; leave out one of them.")
        loads_judge = self.judge_endpoint is None and self.judge != "none" and isinstance(self.judge, str | None)
        for name in ("judge_device", "judge_dtype"):
            if getattr(self, name) is not None and not loads_judge:
                raise Refusal(f"{flag_of(name)} is for a judge that is loaded here, and none is; leave it out.")

    def _refuse_settings_of_replies(self) -> None:
        for setting in fields(self):
            is_for_replies = setting.metadata["decides"] in (_REPLIES, _STANCES)
            if is_for_replies and getattr(self, setting.name) not in (setting.default, "none"):
                raise Refusal(f"{flag_of(setting.name)} is for replies, but replies are off; leave out one of them.")

    @property
    def replying(self) -> bool:
        """Whether replies are generated."""
        return self.replies or self.confirm

    @property
    def counts(self) -> list[int] | None:
        """The N that the user asked for, rising from 0, or None if they left the choice to us."""
        return requested_grid(self.max_n, self.n)

    @property
    def largest_n(self) -> int | None:
        """The largest N that the user asked for, or None if they left the choice to us."""
        return self.n[-1] if self.n else self.max_n

    def stored(self) -> dict[str, Any]:
        """Returns the settings that differ from their unstated values, so that a new setting leaves old keys valid.

        The judge is left out, since it is stored by its identity.
        """
        left_out = (_STANCES,) if self.replying else (_STANCES, _REPLIES)
        stored = {}
        for setting in fields(self):
            value = getattr(self, setting.name)
            if setting.metadata["decides"] not in left_out and value != _unstated_value(setting):
                stored[setting.name] = value
        return stored

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Settings":
        """Makes the settings that `stored()` gave."""
        if not (stored.get("replies") or stored.get("confirm")):
            return cls(**stored)
        unstated = {setting.name: _unstated_value(setting) for setting in fields(cls)}
        return cls(**unstated | stored)

    def of_one_probe(self) -> dict[str, Any]:
        """Returns the settings that decide one probe's result, so that `--regimes` or `--trials` add to a run."""
        left_out = {setting.name for setting in fields(self) if setting.metadata["decides"] == _PROBES}
        if self.explain or self.samples:
            left_out.remove("seed")
        return {name: value for name, value in self.stored().items() if name not in left_out}


def flag_of(name: str) -> str:
    """Spells a keyword as its flag, so that `max_n` gives `--max-n`."""
    return "--" + name.replace("_", "-")


def refusal_of_keyword(name: str, command: str, known: Collection[str]) -> Refusal:
    """Words the refusal of a keyword that a command does not take, with the known one that may be meant."""
    if name in Settings.__dataclass_fields__:
        return Refusal(f"{name} does not apply to {command}; leave it out.")
    near = difflib.get_close_matches(name, known, 1)
    remedy = f"did you mean {near[0]}?" if near else f"the settings are {', '.join(known)}."
    return Refusal(f"There is no setting {name!r}; {remedy}")


def _tool_names(given: Any) -> tuple[str, ...]:
    """Returns one name or several as a tuple, and refuses what no tool is called, since it would forbid nothing."""
    names = given if isinstance(given, list | tuple | set | frozenset) else [given]
    for name in names:
        if not isinstance(name, str) or not name.strip() or re.search(r"[,;()*]", name):
            raise Refusal(f"--forbid-tool takes the whole name of one tool, not {name!r}; repeat it for each tool.")
    return tuple(sorted({name.strip() for name in names}))


def _unstated_value(setting: Field[Any]) -> Any:
    return setting.metadata.get("unstated", setting.default)
