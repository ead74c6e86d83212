"""Decoding many replies together, over the keys and values that their passes left.

A step with few rows costs about as much as one with a few dozen, since it has to read every weight. So the spare rows
check guesses at the next tokens, and a right guess saves a step.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from persuadable.engine.decoding.batch import ActiveReply, DecodeBatch
from persuadable.engine.decoding.continuation import Continuation, GenerationSettings, extend_all, likeliest_tokens
from persuadable.engine.model.call import Call
from persuadable.engine.packed.engine import Engine, PassOutput
from persuadable.engine.packed.stack import size_class
from persuadable.engine.packed.tree import Branch
from persuadable.support.errors import Refusal

# A step of up to this many rows costs little more than a step of one.
_CPU_FREE_ROWS = 40
_GPU_FREE_ROWS = 256


def decode(engine: Engine, outputs: Sequence[PassOutput], most_bytes: int) -> list[dict[Branch, Continuation]]:
    """Returns, for each output of a pass, the continuation of each of its branches that has a rule.

    One is left unfinished where longrope would switch, or where the replies' keys and values outgrow `most_bytes`.
    """
    with _refusing_out_of_memory(), engine.network.running():
        settings = GenerationSettings(engine.network.model, engine.codec)
        continuations = []
        replies = []
        for index, output in enumerate(outputs):
            by_branch, started = _start_replies(engine, output, index, settings)
            continuations.append(by_branch)
            replies += started
        batches = _batches_of_like_size(engine, replies, outputs)
        for output in outputs:
            output.kept.clear()
        most_bytes = max(most_bytes, sum(batch.own_bytes for batch in batches))
        while batches:
            step = _DecodeStep(engine, batches)
            hidden = engine.run_rows(step.ids, step.positions, range(len(step.ids)), step.attend)
            step.accept(engine.head.logits(hidden))
            batches = _without_finished(engine, batches, most_bytes)
        return continuations


@contextmanager
def _refusing_out_of_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise Refusal("The device ran out of memory for the replies; ask for a smaller N, or fewer samples.") from None


def _start_replies(
    engine: Engine, output: PassOutput, output_index: int, settings: GenerationSettings
) -> tuple[dict[Branch, Continuation], list[ActiveReply]]:
    """Gives each reply of one pass its first token. It returns them by branch, and the distinct ones for decoding."""
    packing = output.packing
    hidden_index = {row: index for index, row in enumerate(packing.scored_rows)}
    kept_index = {row: index for index, row in enumerate(packing.tail_rows)}
    # A filter can make the prompts of several N the same, and those share one reply.
    distinct_tails = {(tail.rows[-1], tail.branch.rule): tail for tail in packing.to_decode}
    replies = {}
    for key, tail in distinct_tails.items():
        continuation = Continuation(tail.branch, packing.tree.trunk, settings, exact=packing.is_exact(tail.branch))
        kept_rows = [kept_index[row] for row in tail.rows]
        replies[key] = ActiveReply(continuation, output_index, packing.reach(tail.branch), kept_rows)
    last_rows = [hidden_index[tail.rows[-1]] for tail in distinct_tails.values()]
    extend_all([reply.continuation for reply in replies.values()], engine.head.logits(output.hidden[last_rows]))
    by_branch = {tail.branch: replies[tail.rows[-1], tail.branch.rule].continuation for tail in packing.to_decode}
    return by_branch, list(replies.values())


def _goes_on(engine: Engine, reply: ActiveReply) -> bool:
    """Tells whether a reply wants another token, and can have it from the keys that it has."""
    return not reply.continuation.done and reply.position != engine.profile.switch_length


def _batches_of_like_size(
    engine: Engine, replies: Sequence[ActiveReply], outputs: Sequence[PassOutput]
) -> list[DecodeBatch]:
    """Groups the unfinished replies by the lengths of their trunks and tails, so that little is padded."""
    by_size: dict[tuple[int, int], list[ActiveReply]] = defaultdict(list)
    for reply in replies:
        if _goes_on(engine, reply):
            by_size[size_class(reply.reach, 512, 4), size_class(len(reply.tail), 64, 2)].append(reply)
    return [DecodeBatch(members, outputs) for members in by_size.values()]


def _without_finished(engine: Engine, batches: Sequence[DecodeBatch], most_bytes: int) -> list[DecodeBatch]:
    """Drops the replies that are over, and half of the others if the batches take more than `most_bytes`."""
    crowded = sum(batch.own_bytes for batch in batches) > most_bytes
    for batch in batches:
        _store_for_next_turn(engine, batch)
        unfinished = [reply for reply in batch.replies if _goes_on(engine, reply)]
        if crowded:
            unfinished = unfinished[: (len(unfinished) + 1) // 2]
        batch.keep_only(unfinished)
    return [batch for batch in batches if batch.replies]


def _store_for_next_turn(engine: Engine, batch: DecodeBatch) -> None:
    """Stores the keys and values of each finished greedy reply, since a conversation goes on from it."""
    if engine.kv_store is None or engine.profile.switch_length:
        return
    for reply in batch.replies:
        continuation = reply.continuation
        is_greedy = not continuation.rule.draw and not continuation.rule.rank
        if continuation.done and continuation.exact and is_greedy and not continuation.branch.hidden_heads:
            engine.kv_store.add(continuation.fed, batch.kv_cache_of(reply))


class _DecodeStep:
    """One call of the model, which is fed each reply's last token and then guesses at the tokens after it.

    Attributes:
        ids, positions: of each row of the call.
    """

    def __init__(self, engine: Engine, batches: Sequence[DecodeBatch]) -> None:
        self._batches = batches
        replies = [reply for batch in batches for reply in batch.replies]
        free_rows = _CPU_FREE_ROWS if engine.network.device.type == "cpu" else _GPU_FREE_ROWS
        spare_rows = free_rows // len(replies) - 1
        self._fed: dict[ActiveReply, list[int]] = {}
        self.ids: list[int] = []
        self.positions: list[int] = []
        for reply in replies:
            guesses = reply.continuation.guess(spare_rows)[: _positions_left(engine, reply)]
            tokens = [reply.continuation.tokens[-1], *guesses]
            self._fed[reply] = tokens
            self.ids += tokens
            self.positions += range(reply.position, reply.position + len(tokens))
        self._rows_per_batch = []
        for batch in batches:
            token_counts = [len(self._fed[reply]) for reply in batch.replies]
            batch.begin_step(token_counts)
            self._rows_per_batch.append(sum(token_counts))

    def attend(self, call: Call) -> Tensor:
        """Returns one layer's attention [rows, heads, value_dim], in which each batch attends to its own keys."""
        queries = call.query.split(self._rows_per_batch, 1)
        keys = call.key.split(self._rows_per_batch, 1)
        values = call.value.split(self._rows_per_batch, 1)
        by_batch = zip(self._batches, queries, keys, values, strict=True)
        return torch.cat([batch.attend(call, query, key, value) for batch, query, key, value in by_batch])

    def accept(self, logits: Tensor) -> None:
        """Extends each reply by one token, and one more for each right guess. `logits` is [rows, vocabulary]."""
        likeliest = likeliest_tokens(logits)
        first_row = 0
        for reply, tokens in self._fed.items():
            continuation = reply.continuation
            for row, token in enumerate(tokens, first_row):
                if continuation.done or continuation.tokens[-1] != token:
                    break
                continuation.extend(logits[row], likeliest[row])
            first_row += len(tokens)


def _positions_left(engine: Engine, reply: ActiveReply) -> int:
    """Returns how many guesses fit after a reply, before the window ends or longrope switches."""
    ends = (engine.profile.window, engine.profile.switch_length or 0)
    return min((end - 1 - reply.position for end in ends if end > reply.position), default=0)
