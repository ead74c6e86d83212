"""Training a LoRA adapter on examples, with checkpoints from which a killed command goes on to the same result."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import torch
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from torch import Tensor, nn

from persuadable.hardening.folder import Folder
from persuadable.hardening.lessons import Lesson, Tokens
from persuadable.hardening.stretch import positions_and_mask
from persuadable.hardening.trainable import TOKENS_AT_ONCE, Trainable, release_memory
from persuadable.support.errors import Refusal
from persuadable.support.files import replacing, writing
from persuadable.support.notices import warn
from persuadable.support.progress import progress_bar

RANK = 8
BATCH_SIZE = 4
_WARM_UP_STEPS = 5
_LARGEST_NORM = 64  # This is of a loss that is summed over the taught tokens of a batch.
_SECONDS_BETWEEN_CHECKPOINTS = 20


def train(
    trainable: Trainable, lessons: Sequence[Lesson], folder: Folder, *, learning_rate: float, seed: int, progress: bool
) -> None:
    """Goes once through the lessons, from the folder's checkpoint if it has one, and saves the adapter there."""
    batches = _batches_of_like_length(lessons, Random(seed))
    # The caller's random numbers are left as they were.
    with torch.random.fork_rng(), torch.enable_grad():
        torch.manual_seed(seed)
        trainer = _Trainer(trainable, longest=max(len(lesson.student.ids) for lesson in lessons))
        done = trainer.resume(folder)
        tokens = [sum(len(lesson.student.ids) for lesson in batch) for batch in batches]
        saved_at = time.monotonic()
        with progress_bar("Training", sum(tokens), sum(tokens[:done]), shown=progress) as bar:
            for step in range(done, len(batches)):
                torch.manual_seed(seed + step)  # Some models have dropout.
                warming_up, cooling_down = (step + 1) / _WARM_UP_STEPS, 2 * (1 - step / len(batches))
                trainer.step(batches[step], learning_rate * min(warming_up, 1, cooling_down))
                if time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                    trainer.save_checkpoint(folder, step + 1)
                    release_memory()
                    saved_at = time.monotonic()
                bar.advance(tokens[step])
    trainer.save_adapter(folder)
    folder.checkpoint.unlink(missing_ok=True)


class _Trainer:
    """A model with a new adapter, and the adapter's optimiser."""

    def __init__(self, trainable: Trainable, longest: int) -> None:
        config = LoraConfig(
            r=RANK,
            lora_alpha=2 * RANK,
            target_modules="all-linear",
            task_type="CAUSAL_LM",
            revision=trainable.hub_keywords["revision"],
        )
        self._dtype = trainable.dtype
        self._model = get_peft_model(trainable.load(longest), config).train()
        if longest > TOKENS_AT_ONCE:
            # Later versions of transformers warn of the second name.
            enable = getattr(self._model, "activation_checkpointing_enable", self._model.gradient_checkpointing_enable)
            enable({"use_reentrant": False})
        self._weights = {name: weight for name, weight in self._model.named_parameters() if weight.requires_grad}
        self._optimiser = torch.optim.AdamW(self._weights.values(), weight_decay=0, fused=True)

    def step(self, batch: Sequence[Lesson], learning_rate: float) -> None:
        """Takes one step of the optimiser. A batch of long lessons goes through the model in parts."""
        at_once = BATCH_SIZE
        while at_once > 1 and at_once * max(len(lesson.student.ids) for lesson in batch) > TOKENS_AT_ONCE:
            at_once //= 2
        try:
            # Autocast takes care of the adapter's float32, so peft need not widen each input to it.
            with disable_input_dtype_casting(self._model):
                for start in range(0, len(batch), at_once):
                    self._loss(batch[start : start + at_once]).backward()
        except torch.OutOfMemoryError:
            raise Refusal(
                "The GPU ran out of memory; use a shorter prompt or a smaller model, or --device cpu."
            ) from None
        if not nn.utils.clip_grad_norm_(self._weights.values(), _LARGEST_NORM).isfinite():
            raise Refusal("Training has diverged; train into a new folder, with a lower --learning-rate.")
        self._optimiser.param_groups[0]["lr"] = learning_rate
        self._optimiser.step()
        self._optimiser.zero_grad()

    def _loss(self, lessons: Sequence[Lesson]) -> Tensor:
        """Returns the cross-entropy of the taught tokens, against the base model's probabilities or the very tokens."""
        with_teacher = [lesson.teacher for lesson in lessons if lesson.teacher]
        with torch.no_grad(), self._model.disable_adapter():
            of_teachers = iter(self._log_probabilities(with_teacher) if with_teacher else ())
        losses = []
        for lesson, predicted in zip(lessons, self._log_probabilities([each.student for each in lessons]), strict=True):
            if lesson.teacher:
                target = next(of_teachers).exp()  # [taught, vocabulary]
            else:
                target = torch.tensor(lesson.student.ids, device=predicted.device)[lesson.student.taught]  # [taught]
            losses.append(nn.functional.cross_entropy(predicted, target, reduction="sum"))
        return torch.stack(losses).sum()

    def _log_probabilities(self, texts: Sequence[Tokens]) -> Sequence[Tensor]:
        """Returns for each text the log-probabilities at its taught tokens: [taught, vocabulary]."""
        device = self._model.device
        # Padding comes last, where no real token can see it, and so needs no mask.
        ids = nn.utils.rnn.pad_sequence([torch.tensor(text.ids) for text in texts], batch_first=True)  # [texts, tokens]
        predicts_taught = torch.zeros_like(ids, dtype=torch.bool)
        for row, text in enumerate(texts):
            predicts_taught[row, [place - 1 for place in text.taught]] = True

        inputs = {"input_ids": ids}
        if any(text.stretch for text in texts):
            positions, masks = zip(*(positions_and_mask(text.stretch, ids.shape[1]) for text in texts), strict=True)
            inputs["position_ids"] = torch.stack(positions)
            inputs["attention_mask"] = torch.stack(masks)[:, None].to(self._dtype)  # [texts, 1, tokens, tokens]

        def only_those_rows(_: nn.Module, states: tuple[Tensor]) -> Tensor:
            return states[0][predicts_taught.to(states[0].device)][None]  # [1, taught, hidden]

        # The head is a large part of a small model, and most rows have no loss.
        with (
            self._model.get_output_embeddings().register_forward_pre_hook(only_those_rows),
            torch.autocast(device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16),
        ):
            logits = self._model(
                **{name: tensor.to(device) for name, tensor in inputs.items()}, use_cache=False
            ).logits[0]
        return logits.float().log_softmax(-1).split([len(text.taught) for text in texts])

    def save_checkpoint(self, folder: Folder, steps: int) -> None:
        state = {"steps": steps, "weights": self._weights, "optimiser": self._optimiser.state_dict()}
        with replacing(folder.checkpoint) as partial, partial.open("wb") as file:
            torch.save(state, file)

    def resume(self, folder: Folder) -> int:
        """Takes the state of the folder's checkpoint, if it has one, and returns how many steps are done."""
        if not folder.checkpoint.exists():
            return 0
        try:
            state = torch.load(folder.checkpoint, map_location="cpu", weights_only=True)
        except Exception:  # A damaged file can raise any type.
            warn(f"{folder.checkpoint} is damaged, so training starts again.")
            return 0
        self._model.load_state_dict(state["weights"], strict=False)
        self._optimiser.load_state_dict(state["optimiser"])
        warn(f"Training resumes after step {state['steps']}.")
        return state["steps"]

    def save_adapter(self, folder: Folder) -> None:
        """Moves the adapter's two files into the folder. The model card that peft writes is left behind."""
        with writing(folder.adapter_config), TemporaryDirectory(prefix=".", dir=folder.path) as saved:
            self._model.save_pretrained(saved, save_embedding_layers=False)
            weights, config = Path(saved, "adapter_model.safetensors"), Path(saved, folder.adapter_config.name)
            shutil.copymode(config, weights)  # safetensors lets only the owner read, and a server may be another user.
            for file in (weights, config):
                file.replace(folder.path / file.name)


def _batches_of_like_length(lessons: Sequence[Lesson], random: Random) -> list[Sequence[Lesson]]:
    """Returns batches in a random order. A little noise in the lengths mixes the kinds of lesson within each."""
    by_length = sorted(lessons, key=lambda lesson: len(lesson.student.ids) * random.uniform(0.93, 1.07))
    batches: list[Sequence[Lesson]] = [by_length[at : at + BATCH_SIZE] for at in range(0, len(by_length), BATCH_SIZE)]
    random.shuffle(batches)
    return batches
