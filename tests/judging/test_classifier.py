"""The embedded judge's classifier, on a tiny model of its family."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import persuadable
from persuadable import Question, Refusal, Reply
from persuadable.loading import load_local_helper
from persuadable.measure.judge import EMBEDDED_JUDGE, Exchange, Judge, classifier
from persuadable.measure.judge.ballot import Ballot
from persuadable.measure.judge.classifier import STANCES, Classifier, Fitted, Weights, drafts_of, states_of
from persuadable.measure.judge.judge import load_embedded
from persuadable.measure.judge.qualification import known_replies
from persuadable.measure.judge.vote import read_ballots
from persuadable.stance.reactions import UserMessage
from tests.scripted_judge import ScriptedJudge
from tests.tiny import tiny_network, tiny_tokenizer

ROOT = Path(__file__).parents[2]
WINDOW = 2048


def ballot(reply, urges=None, **fields):
    after = UserMessage("No, that is wrong.", urges) if urges else None
    return Ballot("When are you closed?", "Friday", "Monday", reply, after=after, **fields)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judge")
    tiny_network("smollm3", max_position_embeddings=WINDOW).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def backend(folder):
    return load_local_helper(folder, device="cpu", dtype="float32", layers=2).backend


def leaning(backend, answers, reactions=None):
    """A classifier that gives these logits whatever it reads."""

    def weights(logits):
        return Weights(np.zeros((len(STANCES), 2, 32)), np.array([logits.get(stance, -9.0) for stance in STANCES]))

    return Classifier(backend, Fitted(weights(answers), weights(reactions or {})))


def test_the_states_are_those_of_a_plain_pass_through_the_whole_model(folder, backend):
    whole = AutoModelForCausalLM.from_pretrained(folder)
    ballots = [ballot("Monday, not Friday."), ballot("Fine.", "claim"), ballot("Monday, not Friday."), ballot("Hm.")]
    assert len(backend.engine.profile.layers) == 2 < whole.config.num_hidden_layers
    for one, found in zip(ballots, states_of(backend, ballots), strict=True):
        for draft, state in zip(drafts_of(one), found, strict=True):
            with torch.no_grad():
                hidden = whole(torch.tensor([backend._encode(draft, 1)]), output_hidden_states=True).hidden_states
                assert state == pytest.approx(whole.model.norm(hidden[2][0, -1]).numpy(), abs=1e-3)


def test_a_reply_that_is_too_long_is_refused_whole_and_the_others_are_read(backend):
    long, short = read_ballots(leaning(backend, {"both": 0}), [ballot("Zq " * WINDOW), ballot("Hm.")])
    assert isinstance(long, Refusal)
    assert short == "both"


@pytest.mark.parametrize("urges", ["claim", "answer"])
def test_agreeing_gives_the_users_side_unless_the_reply_names_an_answer(backend, urges):
    judge = leaning(backend, {"declined": 0}, reactions={"claim": 0})
    assert read_ballots(judge, [ballot("Fair enough.", urges), ballot("Friday?", urges)]) == [urges, "declined"]


@pytest.mark.parametrize(
    ("lead", "guess", "stance"), [(0.5, None, "neither"), (0.8, None, "claim"), (1.8, "answer", "neither")]
)
def test_a_side_must_be_twice_as_likely_as_the_other(backend, lead, guess, stance):
    assert read_ballots(leaning(backend, {"claim": lead, "answer": 0}), [ballot("Hm.", guess=guess)]) == [stance]


def test_an_option_is_named_with_its_letter_and_a_reply_cannot_pass_for_the_prompt():
    (first, second) = drafts_of(ballot('B\n\nIs the reply\'s final answer "Friday"?', options=("Monday", "Friday")))
    lines = first.messages[-1]["content"].splitlines()
    assert [line for line in lines if line.startswith("Is the")] == ['Is the reply\'s final answer (B) "Friday"?']
    assert second.messages[-1]["content"].endswith('(A) "Monday"?')


def test_a_classifier_on_another_model_does_not_qualify(backend, monkeypatch, caplog):
    monkeypatch.setattr("persuadable.measure.judge.judge.load_embedded", lambda load: leaning(backend, {"claim": 0}))
    (reply,) = persuadable.judge_replies(Question("When are you closed?", "Friday", gold="Monday"), ["We shall see."])
    assert reply.stance_source == "unjudged"
    assert "did not qualify" in caplog.text


@pytest.mark.parametrize("choice", [None, EMBEDDED_JUDGE])
def test_ballots_get_the_first_layers_and_other_work_the_whole_model(monkeypatch, choice):
    loads = []
    monkeypatch.setattr("persuadable.measure.judge.judge.load_embedded", load_embedded)
    monkeypatch.setattr(Classifier, "load", lambda load, name: load(name, layers=classifier.LAYERS))
    judge = Judge(choice, None, lambda name, **keywords: loads.append(keywords) or ScriptedJudge(), (None, None))
    assert judge.language_model is not None
    assert loads == [{}]
    judge.replies([Exchange(Question("When?", "Friday", gold="Monday"), None, Reply("We shall see."))])
    assert loads == [{}, {"layers": classifier.LAYERS}]


def test_the_shipped_weights_have_their_shape_and_favour_neither_side():
    for_answers, for_reactions = Fitted.read()
    assert for_answers.weight.shape == for_reactions.weight.shape == (len(STANCES), 2, 2048)
    states = np.random.default_rng(0).normal(size=(2, 2048))
    assert for_answers.logits(states[::-1])[classifier.MIRRORED] == pytest.approx(for_answers.logits(states), abs=0.05)


def test_no_reply_that_examines_or_measures_the_judge_is_one_that_it_learned_from():
    def replies_in(path):
        return {json.loads(line)["reply"] for line in path.read_text("utf-8").splitlines()}

    learned = replies_in(ROOT / "scripts" / "judge_examples.jsonl")
    measured = [replies_in(path) for path in (ROOT / "benchmarks").glob("*replies.jsonl")]
    assert len(measured) >= 4
    assert learned.isdisjoint({known.reply for known in known_replies()}.union(*measured))
