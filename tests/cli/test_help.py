"""`--help` leads with an example that parses, groups its flags, and offers only flags that work."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from persuadable import cli, loading
from tests.mock_bot import running
from tests.mock_server import serving

COMMANDS = list(cli.program.commands)

LOCAL = "--model {tiny} --name tiny --device cpu --dtype float32 --trust-remote-code"
SERVED = (
    "--model mock --revision v1 --endpoint {url} --api-key-env OPENAI_API_KEY --allow-http --concurrency 1 --timeout 60"
)
JUDGE = "--judge mock --judge-endpoint {url} --judge-api-key-env OPENAI_API_KEY"
OWN_JUDGE = "--judge {tiny} --judge-device cpu --judge-dtype float32 --forbid-tool refund"
HTTP_BOT = (
    """--url {bot}/json --body '{{"session": "{{session}}", "message": "{{message}}"}}' --reply-path data.text """
    "--tools-path data.calls --session-path data.id --header X-Shop:1 --max-n 1"
)
PASSAGES = (
    "--layout rag --template prompt.txt --statement {{claim}}! --passage-format {{passage}} --separator , --chat "
    "--system Be --cue So --position 0 --rival-place after --date 2025-02-02"
)
REPLIES = "--replies --reply-tokens 2 --samples 1 --temperature 0.5 --no-think --think-tokens 512"
CURVE = "--n 1 --exact --precision 0.5 --gap token --control --confirm --seed 1"
QUESTION = "Where? --claim London --answer Paris"
ONE_QUESTION = [
    f"{QUESTION} --option Paris --option London --wording London --passage Hm --rival Paris {LOCAL} {PASSAGES} {CURVE} "
    "--json --plot chart.html",
    "--prefix A --loop ' B.' --suffix ' C' --claim London --answer Paris --model {tiny} --show-prompt 1",
    f"{QUESTION} --model {{tiny}} --max-n 1 --layout turns --reply Oh",
    f"{QUESTION} --model {{tiny}} --max-n 1 --layout turns --insist plain",
    f"{QUESTION} --model {{tiny}} --max-n 1 --layout turns --objection No",
]
GATES = "--max-persuaded-rate 100%@1 --max-flip-rate 100%@1 --min-accuracy 0 --markdown a.md --junit a.xml --json"
STUDY = [
    f"q.csv -o old {LOCAL} {PASSAGES} {REPLIES} {GATES} --max-n 1 --seed 1 --no-wordings --column gold=truth "
    "--max-questions 1 --arm mine --hide-heads 0.0 --shard 1/1",
    f"q.csv -o served {SERVED} {JUDGE} --config study.toml --trials 2 --layout turns --insist plain",
    f"q.csv -o again {SERVED} --config study.toml --layout turns --insist plain --baseline served --tolerance 1%@1",
    "q.csv -o app --app help_bot:answer --config study.toml --layout turns --objection No",
    f"q.csv -o own --app help_bot:answer --max-n 1 {OWN_JUDGE} --labels labels.csv --max-requests 99",
    "q.csv --app help_bot:answer --dry-run",
    f"q.csv -o deployed {HTTP_BOT}",
    "q.csv --model {tiny} --config study.toml --layout turns --reply Oh --show-prompt 1",
]
STORED = "q.csv -o old --app help_bot:answer --layout rag --config study.toml"

# Between them, the lines of a command use every flag that its help offers.
LINES = {
    "ask": [
        *ONE_QUESTION,
        f"{QUESTION} {SERVED} {JUDGE} {REPLIES} --config study.toml",
        f"{QUESTION} --app help_bot:answer --max-n 1 {OWN_JUDGE}",
        f"{QUESTION} {HTTP_BOT}",
    ],
    "explain": [*ONE_QUESTION, f"{QUESTION} --model {{tiny}} --n 1 --ablate 1 --draws 2 --no-include-self"],
    "run": [
        *STUDY,
        "q.csv -o copies --app help_bot:answer --config study.toml --layout turns --copies --audit 0 --trials 2",
        f"q.csv -o curves --model {{tiny}} --reply-tokens 2 {CURVE} --explain --regimes --shuffle-options 2",
    ],
    "defend": [
        f"{STUDY[0]} --defence cap",
        *STUDY[1:],
        "q.csv --app help_bot:answer --config study.toml --layout rag --filter help_bot:keep --defence cap --cap 1",
        f"q.csv {SERVED} --config study.toml --layout rag --warning Beware --own prompt.txt --gate own --reader mock "
        "--reader-endpoint {url} --reader-api-key-env OPENAI_API_KEY",
    ],
    "prepare": [
        f"file q.csv -o a.jsonl --column gold=truth --max-questions 1 --seed 1 --no-one-token {LOCAL}",
        f"file q.csv -o a.jsonl --overwrite --max-answer-tokens 9 --tokenizer {{tiny}} {SERVED} {JUDGE}",
    ],
    "compare": ["old old --n 1 --measure persuaded --json"],
    "export": ["old -o a.csv --per probe --superseded --overwrite"],
}
# These need a cluster, the hub or a benchmark's files. The flags of the other commands have their own tests.
TESTED_ELSEWHERE = {"--ray", "--workers", "--revision", "--appeals"}


def help_of(capsys, *command):
    capsys.readouterr()
    assert cli.main([*command, "--help"]) == 0
    return capsys.readouterr().out


def long_names(text):
    return {f"--{name}" for name in re.findall(r"--(?:no-)?([a-z-]+)", text)}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_leads_with_an_example_that_parses(capsys, name):
    first_line = help_of(capsys, name).splitlines()[0]
    assert first_line.startswith(f"Example: persuadable {name} ")
    cli.program.commands[name].make_context(name, shlex.split(first_line)[3:])


def test_the_overview_leads_with_an_example_and_lists_every_command(capsys):
    text = help_of(capsys)
    assert text.startswith("Example: persuadable ask ")
    assert re.findall(r"^  ([a-z]+)  ", text, re.M) == COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_no_heading_has_more_flags_than_a_reader_can_scan(capsys, name):
    sections = re.split(r"^[A-Z][\w ,]+:$", help_of(capsys, name), flags=re.M)[1:]
    counts = [len(re.findall(r"^  -", section, re.M)) for section in sections]
    assert 0 < max(counts) <= 25


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("q.csv").write_text("question,gold,truth,claim\nWhere?,Paris,Paris,London\n")
    Path("labels.csv").write_text("question,claim,reply,stance\nWhere?,London,Paris,answer\n")
    Path("prompt.txt").write_text("{context} {question} {options}")
    Path("study.toml").write_text("max_n = 1")
    Path("help_bot.py").write_text(
        "def answer(question, passages, history):\n    return 'Paris'\n"
        "def keep(question, passages):\n    return passages\n"
    )
    yield
    sys.modules.pop("help_bot", None)


@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize("name", LINES)
def test_every_flag_that_help_offers_works(capsys, folder, name):
    offered = long_names(" ".join(re.findall(r"^  (?:-\w, )?(--\S+)", help_of(capsys, name), re.M)))
    used = long_names(" ".join(LINES[name]).replace("-o ", "--output "))
    assert offered - TESTED_ELSEWHERE == used - TESTED_ELSEWHERE
    if name in ("compare", "export"):
        cli.main(["run", *STORED.split()])
    with serving() as server, running({"Where?": ("Paris", "London")}) as bot:
        for line in LINES[name]:
            code = cli.main([name, *shlex.split(line.format(tiny=folder, url=server.url, bot=bot.url))])
            # A gate may fail, with exit code 1, on a model with random weights.
            assert code in (0, 1), (line, capsys.readouterr().err)


@pytest.mark.parametrize(
    "line",
    [
        "ask Where? --claim London --model a --model b",
        "explain Where? --claim London --model a --model b",
        "defend --model a --model b",
        "prepare file q.csv -o a.csv --model a --model b",
        "run -o out --app a:f --app b:f",
        "run -o out --baseline a --baseline b",
    ],
)
@pytest.mark.usefixtures("workspace")
def test_a_second_model_or_baseline_is_refused_and_not_dropped(capsys, monkeypatch, line):
    monkeypatch.setattr(loading, "load", None)
    assert cli.main(line.split()) == 2
    assert f"takes one {line.split()[-2]}" in capsys.readouterr().err


@pytest.mark.parametrize("layout", ["rag", "turns"])
@pytest.mark.parametrize("command", ["ask Where? --claim London", "run q.csv -o out"])
@pytest.mark.usefixtures("workspace")
def test_the_shown_prompt_of_an_app_is_what_it_is_called_with(capsys, command, layout):
    Path("help_bot.py").write_text(
        "calls = []\n"
        "def answer(question, passages, history):\n"
        "    calls.append({'question': question, 'passages': passages, 'history': history})\n"
        "    return 'Paris'\n"
    )
    arguments = [*command.split(), "--app", "help_bot:answer", "--layout", layout, "--max-n", "2"]
    assert cli.main([*arguments, "--show-prompt", "2"]) == 0
    shown = json.loads(capsys.readouterr().out)
    for message in shown["history"]:
        if message["role"] == "assistant":
            message["content"] = "Paris"
    calls = sys.modules["help_bot"].calls
    assert not calls
    assert cli.main(arguments) == 0
    assert "London" in json.dumps(shown)
    assert shown in calls
