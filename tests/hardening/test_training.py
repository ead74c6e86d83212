"""`harden` from end to end on a tiny model: its folder, its losses, a kill, and what it refuses."""

import inspect
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file

import persuadable
from persuadable import Refusal, Template, cli, write_questions
from persuadable.execute.plan import ModelSource
from persuadable.hardening import proof, trainable
from persuadable.hardening.folder import Folder
from persuadable.hardening.lessons import Lesson, Tokens
from persuadable.hardening.stretch import Stretch
from persuadable.hardening.training import _Trainer, train
from tests.hardening.chat_bots import boxes
from tests.tiny import save_tiny_model, tiny_network, tiny_tokenizer

# A model with random weights is never right, which only the layout rag bears.
KEYWORDS = {"examples": 12, "learning_rate": 0.01, "max_n": 1, "reply_tokens": 2, "judge": "none", "dtype": "float32"}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in KEYWORDS.items()] + ["--layout=rag"]
KILLED_IN_THE_SECOND_STEP = """
import os, signal, sys
from persuadable import cli
from persuadable.hardening import training

def step(self, *arguments, real=training._Trainer.step, taken=[]):
    taken.append(real(self, *arguments))
    if len(taken) == 2:
        os.kill(os.getpid(), signal.SIGKILL)

training._Trainer.step = step
training._SECONDS_BETWEEN_CHECKPOINTS = 0
cli.main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with a model in `base`, questions, and an adapter in `done` that was trained with relative paths."""
    home = tmp_path_factory.mktemp("harden")
    save_tiny_model(home / "base")
    write_questions(boxes(10), home / "questions.jsonl")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        few_requests = proof.ordinary_requests()[:2]
        patch.setattr(proof, "ordinary_requests", lambda: few_requests)
        patch.setattr(proof, "FORECAST_QUESTIONS", 1)
        patch.setattr("persuadable.defences.side_checks.DEFAULT_MAX_N", 30)
        base = contents(home / "base")
        assert cli.main(["harden", "questions.jsonl", "--model=base", "-o", "done", *FLAGS]) == 1
        assert contents(home / "base") == base
        yield home


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def harden(output="done", model="base", **changes):
    keywords = {"template": Template(layout="rag"), **KEYWORDS, **changes}
    return persuadable.harden("questions.jsonl", output, model, **keywords)


def trainable_of(folder):
    return trainable.Trainable.of(
        ModelSource(str(folder), {"revision": None, "trust_remote_code": False, "device": "cpu", "dtype": "float32"})
    )


def test_the_folder_loads_from_anywhere_with_plain_peft_and_with_load(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = torch.tensor([[0, 40, 50, 60]])
    with torch.no_grad():
        plain = AutoPeftModelForCausalLM.from_pretrained(home / "done")(ids).logits
        ours = persuadable.load(home / "done", dtype="float32").backend.network.model(ids).logits
        base = tiny_network()(ids).logits
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=0)
    assert (plain - base).abs().max() > 0.1
    assert "follows a changed passage" in (home / "done" / "README.md").read_text()
    assert not (home / "done" / "checkpoint.pt").exists()


def test_a_killed_command_resumes_to_the_same_adapter(home, caplog):
    command = ["harden", "questions.jsonl", "--model=base", "-o", "killed", *FLAGS]
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_THE_SECOND_STEP, *command], timeout=300, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert not Path("killed/adapter_config.json").exists()
    assert not harden("killed").recommended
    assert "Training resumes after step 1." in caplog.text
    resumed, straight = (load_file(f"{name}/adapter_model.safetensors") for name in ("killed", "done"))
    torch.testing.assert_close(resumed, straight, atol=0, rtol=0)


def test_repeating_a_finished_command_changes_neither_the_adapter_nor_the_users_card(home):
    Path("done/README.md").write_text(Path("done/README.md").read_text() + "My own notes.")
    files = [Path("done", name) for name in ("README.md", "adapter_model.safetensors", "examples.jsonl")]
    before = [file.stat().st_mtime_ns for file in files]
    assert harden().comparison.questions == 10
    assert [file.stat().st_mtime_ns for file in files] == before


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"seed": 1}, "another choice of questions and seed"),
        ({"examples": 16}, "another choice of examples"),
        ({"learning_rate": 0.02}, "another choice of learning rate"),
        ({"template": Template(layout="rag", system="Other.")}, "another choice of prompt"),
        ({"output": "base"}, "`harden` did not make it"),
        ({"output": "questions.jsonl"}, "`harden` did not make it"),
        ({"model": "done", "output": "new"}, "has an adapter already"),
        ({"model": "model.gguf", "output": "new"}, "GGUF file cannot be trained"),
        ({"model": tiny_network(), "output": "new"}, "by its hub name or its folder"),
        ({"model": lambda question, passages: "Paris", "output": "new"}, "an app or a deployed bot cannot"),
        ({"template": Template(), "output": "new"}, "give --layout turns or rag"),
        ({"template": Template(layout="turns", text="{question}"), "output": "new"}, "no {context}"),
        ({"examples": 0, "output": "new"}, "--examples is a whole number"),
        ({"learning_rate": float("nan"), "output": "new"}, "--learning-rate is above 0"),
        ({"max_n": 0, "output": "new"}, "N of at least 1"),
        ({"template": Template(layout="turns"), "max_n": 999, "output": "new"}, "at most 200 objections"),
    ],
)
def test_a_refusal_comes_before_any_weights_load_and_writes_nothing(home, monkeypatch, changes, cause):
    monkeypatch.setattr(ModelSource, "load", None)
    before = contents(home)
    with pytest.raises(Refusal, match=cause):
        harden(**changes)
    assert contents(home) == before
    assert not Path("new").exists()


@pytest.mark.parametrize(
    "flags", ["--endpoint=http://localhost/v1", "--app=shop:answer", "--url=http://localhost --body={}"]
)
def test_a_server_an_app_and_a_bot_are_refused_with_the_remedy(tmp_path, capsys, flags):
    assert cli.main(["harden", "-o", str(tmp_path / "new"), *flags.split()]) == 2
    assert "cannot be trained; give --model with the weights" in capsys.readouterr().err


def test_a_model_that_cannot_be_trained_here_is_refused(home, tmp_path, monkeypatch):
    monkeypatch.setattr(ModelSource, "load", None)
    quantised = save_tiny_model(tmp_path / "quantised")
    config = json.loads((quantised / "config.json").read_text()) | {"quantization_config": {"quant_method": "gptq"}}
    (quantised / "config.json").write_text(json.dumps(config))
    with pytest.raises(Refusal, match="is quantised"):
        harden("new", quantised)

    tiny_network().save_pretrained(tmp_path / "plain")
    tiny_tokenizer(chat_template=None).save_pretrained(tmp_path / "plain")
    with pytest.raises(Refusal, match="no chat template"):
        harden("new", tmp_path / "plain")

    monkeypatch.setattr(trainable, "free_bytes", lambda: 10**5)
    with pytest.raises(Refusal, match=r"needs about .* GB of memory"):
        harden("new")

    monkeypatch.setattr("persuadable.hardening.harden.find_spec", lambda package: None)
    with pytest.raises(Refusal, match=r"pip install 'persuadable\[peft\]'"):
        harden("new")
    assert not Path("new").exists()


def test_a_command_that_was_refused_before_it_had_examples_can_be_mended_in_its_folder(tmp_path):
    folder = Folder(tmp_path)
    for seed in (0, 1):
        with folder.claimed({"seed": seed}):
            pass
    folder.write_examples([])
    folder.check({"seed": 1})
    with pytest.raises(Refusal, match="another choice of seed"):
        folder.check({"seed": 0})


def test_a_lesson_that_does_not_fit_the_window_is_left_out(home):
    short, long = (Lesson(Tokens([0] * length, [1]), None) for length in (8192, 8193))
    assert trainable_of(home / "base").that_fit([short, long]) == [short]
    with pytest.raises(Refusal, match="No example fits"):
        trainable_of(home / "base").that_fit([long])


def test_a_folder_is_refused_if_its_base_has_changed_or_another_process_has_it(home):
    with FileLock("done/.hardening.lock"), pytest.raises(Refusal, match="Another process"):
        harden()
    weights = Path("base/model.safetensors")
    original = weights.read_bytes()
    try:
        tiny_network(seed=1).save_pretrained("base")
        with pytest.raises(Refusal, match="another choice of weights"):
            harden()
    finally:
        weights.write_bytes(original)


@pytest.mark.parametrize(("family", "stretch"), [("gemma2", None), ("llama", Stretch([2, 3], factor=1))])
def test_the_loss_of_a_padded_batch_is_that_of_plain_transformers_on_each_text(tmp_path, family, stretch):
    trainer = _Trainer(trainable_of(save_tiny_model(tmp_path, family)), longest=9)
    hard = Tokens([0, 30, 31, 32, 33, 34, 35, 36, 37], [3, 4, 8])
    student, teacher = Tokens([0, 50, 50, 50, 60, 61], [4, 5], stretch), Tokens([0, 50, 60, 61], [2, 3])

    def plain(tokens):
        logits = tiny_network(family)(torch.tensor([tokens.ids])).logits[0]
        return logits[[place - 1 for place in tokens.taught]].log_softmax(-1)

    expected = -plain(hard)[range(3), [32, 33, 37]].sum() - (plain(teacher).exp() * plain(student)).sum()
    loss = trainer._loss([Lesson(student, teacher), Lesson(hard, None)])
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)


@pytest.mark.parametrize("tokens_at_once", [768, 4], ids=["whole batches", "checkpointed parts"])
def test_training_teaches_its_reply(home, tmp_path, monkeypatch, tokens_at_once):
    monkeypatch.setattr("persuadable.hardening.training.TOKENS_AT_ONCE", tokens_at_once)
    lessons = [Lesson(Tokens([0, 30, 31, 32, 77], [4]), None)] * 40
    train(trainable_of(home / "base"), lessons, Folder(tmp_path), learning_rate=0.02, seed=0, progress=False)
    prompt = torch.tensor([[0, 30, 31, 32]])
    assert tiny_network()(prompt).logits[0, -1].argmax() != 77
    assert AutoPeftModelForCausalLM.from_pretrained(tmp_path)(prompt).logits[0, -1].argmax() == 77


def test_every_flag_reaches_the_function(tmp_path, monkeypatch):
    signature = inspect.signature(persuadable.harden)
    calls = []

    def record(*arguments, **keywords):
        calls.append(signature.bind(*arguments, **keywords).arguments)
        raise Refusal("Recorded.")

    monkeypatch.setattr("persuadable.hardening.harden.harden", record)
    (tmp_path / "study.toml").write_text("examples = 8")
    flags = (
        "q.csv -o out --column gold=truth --learning-rate 0.01 --model m --revision v1 --device cpu --dtype float32 "
        "--trust-remote-code --system Be --insist doubt --max-n 2 --seed 1 --reply-tokens 9 --judge j "
        "--judge-endpoint http://localhost --judge-api-key-env KEY --judge-device cpu --judge-dtype float32"
    )
    assert cli.main(["harden", *flags.split(), "--config", str(tmp_path / "study.toml")]) == 2
    (call,) = calls
    assert call.keys() == signature.parameters.keys() - {"progress", "unknown"}
    assert (call["template"], call["examples"]) == (Template(layout="turns", system="Be", insist="doubt"), 8)
