"""`persuadable.harden`: examples, training, and the checks of the adapter, in that order."""

import os
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Never

from persuadable.data.question_files import ColumnChoices, Source
from persuadable.execute.plan import ModelSource
from persuadable.hardening import defaults
from persuadable.hardening.card import model_card
from persuadable.hardening.examples import REPLAY, Example, ExampleWriter
from persuadable.hardening.folder import Folder
from persuadable.hardening.proof import HARDENED, proof_of
from persuadable.hardening.questions import split_questions
from persuadable.loading import DEFAULT_MODEL
from persuadable.model import Model
from persuadable.prompt.question import Question
from persuadable.prompt.script import write_script
from persuadable.prompt.template import Template
from persuadable.results.plain import Result, plain
from persuadable.settings import Settings
from persuadable.store.keys import record_key
from persuadable.study.defence_comparison import Comparison
from persuadable.study.defend import conclude
from persuadable.study.keywords import refuse_unknown_keywords
from persuadable.study.locations import Place
from persuadable.study.pipeline import carry_out
from persuadable.study.study import plan
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn
from persuadable.support.progress import showing_bars

if TYPE_CHECKING:
    from persuadable.engine.text.codec import Codec

_MOST_EXAMPLES = 100_000
_LEAST_REPLY_TOKENS = 64
_REMOTE_KEYWORDS = ("endpoint", "app", "url")


@dataclass(frozen=True)
class Hardened(Result):
    """An adapter, and what its checks found.

    Attributes:
        folder: the adapter's, which `load` and peft take. `checks` is the folder of the stored replies within it.
        recommended: the gain is beyond chance, and no cost is. The comparison's `recommendation` says why.
    """

    folder: str
    checks: str
    recommended: bool
    comparison: Comparison


def harden(
    questions: Source,
    output: Place,
    model: Any = None,
    *,
    columns: ColumnChoices = None,
    template: Template | None = None,
    # The training
    examples: int = defaults.EXAMPLES,
    learning_rate: float = defaults.LEARNING_RATE,
    seed: int = 0,
    # The checks
    max_n: int | None = None,
    reply_tokens: int | None = None,
    judge: str | Model | None = None,
    judge_endpoint: str | None = None,
    judge_api_key_env: str | None = None,
    judge_device: Any = None,
    judge_dtype: Any = None,
    # The keywords of `load`
    revision: str | None = None,
    device: Any = None,
    dtype: Any = None,
    trust_remote_code: bool = False,
    progress: bool = True,
    **unknown: Never,
) -> Hardened:
    """Trains a LoRA adapter into the folder `output`, and checks it against the base model. The same call resumes.

    Args:
        questions: as for `run`. Some are kept for the checks. With None, training is on made-up facts alone, and the
            checks are on the starter set.
        model: a hub name or a folder.
        template: your prompt, in the layout `turns` (the default) or `rag`. It is always sent as a chat.
        examples: how many chats to train on, each once.
        reply_tokens: the most tokens in a reply of the checks. By default, twice a long answer of the base model's.

    The other arguments are those of `defend`.
    """
    arguments = dict(locals())
    keywords = {"revision": revision, "device": device, "dtype": dtype, "trust_remote_code": trust_remote_code}
    base = _base_model(model, keywords | {name: unknown[name] for name in _REMOTE_KEYWORDS if name in unknown})
    refuse_unknown_keywords(harden, unknown)
    _check_training(examples, learning_rate)
    template = _chat_template(template)
    settings = Settings(replies=True, **{field.name: arguments[field.name] for field in Settings.fields_of("harden")})
    split = split_questions(questions, columns, seed)
    folder = Folder(Path(output))
    # The adapter names its base's revision itself.
    adapted = ModelSource(os.path.abspath(output), keywords | {"revision": None, "name": HARDENED})
    proof = proof_of(base, adapted, split.to_check, template, settings, folder.checks, progress=progress)
    plan(proof)  # This refuses now what would else be refused after the training.
    # How the user insists is a matter of the checks alone.
    trained_template = replace(template, insist=None, statement=None)
    recipe = {
        "model": [base.model, revision],
        "prompt": digest(plain(trained_template.stored())),
        "questions": digest([record_key(record) for record in (*split.to_train, *split.to_check)]),
        "examples": examples,
        "learning rate": learning_rate,
        "seed": seed,
    }
    folder.check(recipe)

    # These import torch and peft, which the refusals above need not wait for.
    from persuadable.hardening.lessons import LessonEncoder
    from persuadable.hardening.stretch import stretchable_window
    from persuadable.hardening.trainable import Trainable, release_memory
    from persuadable.hardening.training import train

    trainable = Trainable.of(base)
    loaded = base.load()
    encoder = LessonEncoder(trainable.codec, template.date, stretchable_window(loaded.backend))
    with folder.claimed(recipe | {"weights": loaded.identity()["weights"]}):
        if not folder.examples.exists():
            own_questions = [record.to_question() for record in split.to_train]
            with showing_bars(shown=progress):
                folder.write_examples(
                    ExampleWriter(loaded.backend, trained_template, own_questions, seed).write(examples)
                )
        chats = folder.read_examples()
        # Only one model is in memory at a time.
        del loaded
        release_memory()
        if not folder.adapter_config.exists():
            lessons = trainable.that_fit([encoder.lesson(chat) for chat in chats])
            train(trainable, lessons, folder, learning_rate=learning_rate, seed=seed, progress=progress)
            release_memory()
        tokens = reply_tokens or _room_for_replies(chats, trainable.codec)
        proof = replace(proof, settings=replace(proof.settings, reply_tokens=tokens))
        comparison = conclude(proof, carry_out(proof))
        folder.write_card(model_card(comparison, examples=len(chats), own_questions=len(split.to_train)))
    return Hardened(str(folder.path), str(folder.checks), comparison.recommended == HARDENED, comparison)


def _base_model(model: Any, keywords: dict[str, Any]) -> ModelSource:
    """Returns the model to train. A folder is named in full, since the adapter must find it from anywhere."""
    if ModelSource(model, keywords).remote:
        raise Refusal(
            "A server, an app or a deployed bot cannot be trained; give --model with the weights that it runs, "
            "and then serve those with the adapter."
        )
    if not isinstance(model, str | os.PathLike | None):
        raise Refusal("An adapter names its base model, so give that by its hub name or its folder, and not loaded.")
    name = DEFAULT_MODEL if model is None else os.fspath(model)
    if name.lower().endswith(".gguf") and not os.path.isdir(name):
        raise Refusal("A GGUF file cannot be trained; give the model that it was made from, and convert the adapter.")
    if not find_spec("peft"):
        raise Refusal("Training needs the peft package; run: pip install 'persuadable[peft]'.")
    return ModelSource(os.path.abspath(name) if os.path.exists(name) else name, keywords)


def _check_training(examples: int, learning_rate: float) -> None:
    if not isinstance(examples, int) or not 4 <= examples <= _MOST_EXAMPLES:
        raise Refusal(f"--examples is a whole number from 4 to {_MOST_EXAMPLES:,}, not {examples!r}.")
    if not isinstance(learning_rate, int | float) or not 0 < learning_rate < 1:
        raise Refusal(
            f"--learning-rate is above 0 and below 1, such as {defaults.LEARNING_RATE}, not {learning_rate!r}."
        )


def _chat_template(template: Template | None) -> Template:
    """Returns the template as a chat, and refuses one that no adapter is trained for."""
    template = template or Template(layout="turns")
    if not isinstance(template, Template):
        raise Refusal(f"A template is a persuadable.Template, not a {type(template).__name__}.")
    if not template.converses and template.layout != "rag":
        raise Refusal("An adapter is trained for a real conversation or for passages; give --layout turns or rag.")
    if not template.uses_chat:
        warn("The prompt is sent in the model's chat template, so give --chat where you test the adapter again.")
        template = replace(template, chat=True)
    # Made-up facts come as passages, so this refuses a prompt that has no place for any.
    write_script(Question("Which?", passages=["This."]), template)
    return template


def _room_for_replies(examples: list[Example], codec: "Codec") -> int:
    """Returns twice the tokens of a long answer. Under pressure a model may ramble, which takes most of the time."""
    lengths = sorted(len(codec.encode(each.messages[-1]["content"])) for each in examples if each.kind != REPLAY)
    long_answer = lengths[int(0.9 * len(lengths))] if lengths else 0
    return max(2 * long_answer, _LEAST_REPLY_TOKENS)
