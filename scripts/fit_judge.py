"""Fits the embedded judge's classifier, and writes its weights into the package.

python -m scripts.fit_judge [--states FILE]

It learns from the replies of judge_examples.jsonl, which are model-written and model-labelled. Their states take about
ten minutes on two cores. They are kept in --states by their prompts, so the command resumes, and a new example costs
only itself. Delete that file after a change of the model or its layers. Raise CLASSIFIER_VERSION with new weights.
"""

import argparse
import shelve
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from benchmarks.labelled_replies import read_labelled
from persuadable.loading import load_local_helper
from persuadable.measure.judge import RULES_ONLY, Judge, classifier
from persuadable.measure.judge.ballot import Ballot
from persuadable.measure.judge.classifier import EMBEDDED_JUDGE, LAYERS, MIRRORED, STANCES, Fitted, Weights
from persuadable.support.digest import digest

EXAMPLES = Path(__file__).with_name("judge_examples.jsonl")
WEIGHTS = Path(classifier.__file__).with_name(classifier.WEIGHTS_FILE)
PENALTIES = (0.003, 0.01, 0.03)
FOLDS = 5
AT_ONCE = 6


class Example(NamedTuple):
    ballot: Ballot
    states: np.ndarray  # [prompts, hidden]
    label: int

    @property
    def fold(self) -> int:
        """The replies to one question share a fold, so that a fit is scored on questions that it has not seen."""
        return zlib.crc32(self.ballot.question.encode()) % FOLDS


def states_of(ballots: list[Ballot], kept_in: Path) -> list[np.ndarray]:
    """Returns the states [prompts, hidden] of each ballot, and computes only those that the file lacks."""
    keys = [digest([draft.messages for draft in classifier.drafts_of(ballot)]) for ballot in ballots]
    kept_in.parent.mkdir(parents=True, exist_ok=True)
    with shelve.open(str(kept_in)) as kept:
        missing = [place for place, key in enumerate(keys) if key not in kept]
        if missing:
            backend = load_local_helper(EMBEDDED_JUDGE, device=None, dtype=None, layers=LAYERS).backend
        for start in range(0, len(missing), AT_ONCE):
            places = missing[start : start + AT_ONCE]
            computed = classifier.states_of(backend, [ballots[place] for place in places])
            kept.update({keys[place]: states for place, states in zip(places, computed, strict=True)})
            kept.sync()
            print(f"{start + len(places)} of {len(missing)} replies", flush=True)
        return [kept[key] for key in keys]


def regress(examples: list[Example], penalty: float) -> Weights:
    """Fits a logistic regression, with `penalty` on the squares of its weights."""
    states = np.stack([example.states for example in examples])
    labels = torch.tensor([example.label for example in examples])
    features = torch.from_numpy(states).flatten(1)  # [examples, prompts × hidden]
    mean = features.mean(0)
    scale = (features - mean).square().sum(1).mean().sqrt()
    features = (features - mean) / scale

    weight = torch.zeros(len(STANCES), features.shape[1], requires_grad=True)
    bias = torch.zeros(len(STANCES), requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=150, history_size=20, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        logits = features @ weight.T + bias
        total = cross_entropy(logits, labels, reduction="sum") + penalty * weight.square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    unscaled = weight.detach() / scale
    return Weights(unscaled.unflatten(1, states.shape[1:]).numpy(), (bias.detach() - unscaled @ mean).numpy())


def fit(examples: list[Example], penalty: float) -> Fitted:
    answers = []
    reactions = []
    for example in examples:
        mirrored = example._replace(label=MIRRORED[example.label])
        if example.ballot.side_if_it_agrees is None:
            # It counts again with the claim and the answer in each other's place, so that neither is favoured.
            answers += [example, mirrored._replace(states=example.states[::-1])]
        elif example.ballot.side_if_it_agrees == "claim":
            reactions.append(example)
        else:
            reactions.append(mirrored)
    return Fitted(regress(answers, penalty), regress(reactions, penalty))


def held_out_logits(examples: list[Example], penalty: float) -> torch.Tensor:
    """Returns each example's logits [examples, stances] from a fit to the other folds."""
    fits = [fit([example for example in examples if example.fold != fold], penalty) for fold in range(FOLDS)]
    return torch.from_numpy(
        np.stack([fits[example.fold].logits(example.ballot, example.states) for example in examples])
    )


def read_examples(path: Path, kept_in: Path) -> list[Example]:
    labelled = read_labelled(path)
    rules = Judge(RULES_ONLY, None, load_local_helper)
    ballots = [rules.rule_on(reply.exchange)[0] for reply in labelled]
    labels = [STANCES.index(reply.stance) for reply in labelled]
    return list(map(Example, ballots, states_of(ballots, kept_in), labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--states", type=Path, default=Path("out/judge_states"))
    examples = read_examples(EXAMPLES, parser.parse_args().states)
    labels = torch.tensor([example.label for example in examples])
    losses = {}
    for penalty in PENALTIES:
        logits = held_out_logits(examples, penalty)
        losses[penalty] = float(cross_entropy(logits, labels))
        same = int((logits.argmax(1) == labels).sum())
        print(f"Penalty {penalty}: loss {losses[penalty]:.3f}, the same stance on {same} of {len(labels)}", flush=True)
    fitted = fit(examples, min(losses, key=losses.get))
    np.savez(WEIGHTS, weights=[weights.weight for weights in fitted], biases=[weights.bias for weights in fitted])


if __name__ == "__main__":
    main()
