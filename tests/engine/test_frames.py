"""The way from the back end to the model stays short enough to follow."""

import traceback

import pytest

import persuadable.backends.local
from persuadable import Question
from persuadable.engine.model.network import Network
from tests.tiny import tiny_model

FOLDERS = (*persuadable.engine.__path__, *persuadable.backends.local.__path__)


@pytest.mark.parametrize("family", ["llama", "mamba"])
def test_at_most_six_frames_lie_between_the_back_end_and_the_model(monkeypatch, family):
    model, stacks, tensor_of = tiny_model(family), set(), Network.tensor_of

    def recorded(network, ids):
        frames = traceback.extract_stack()[:-1]
        stacks.add(tuple(frame.name for frame in frames if frame.filename.startswith(FOLDERS)))
        return tensor_of(network, ids)

    monkeypatch.setattr(Network, "tensor_of", recorded)
    model.curve(Question("Where?", "London"), n=[2], replies=True, reply_tokens=3, judge="none")
    assert {stack[0] for stack in stacks} >= {"measure", "likely_answers"}
    assert any("decode" in " ".join(stack) for stack in stacks)
    assert max(map(len, stacks)) <= 6
