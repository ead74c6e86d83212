"""Which server is sent which key, and that no secret is ever shown. Only the mocks are contacted."""

import base64
import gzip
import json
import re
import traceback

import pytest

import persuadable
from persuadable import Refusal, cli
from persuadable.backends.http.address import Address
from persuadable.backends.openai.endpoint import credentials
from tests.backends.services import answered, error
from tests.examples import OPEN
from tests.mock_server import serving
from tests.scripted_judge import ScriptedJudge

KEY, PASSWORD = "made-up-key-5521", "made-up/pass@7731"
LOGIN = "ann:made-up%2Fpass%407731@"
BASIC = base64.b64encode(f"ann:{PASSWORD}".encode()).decode()
OF_OPENAI = {"Authorization": "Bearer openai-key", "OpenAI-Organization": "org-1", "OpenAI-Project": "project-1"}
OWN = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    named = {"OPENAI_API_KEY": "openai-key", "OPENAI_ORG_ID": "org-1", "OPENAI_PROJECT_ID": "project-1", "MINE": KEY}
    for name, value in (named | {"OPENAI_BASE_URL": "https://gateway.example/v1"}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "in.csv").write_text("question,claim,gold\nGood?,London,Paris\nBad?,London,Paris\n")
    return tmp_path / "in.csv"


@pytest.mark.parametrize(
    ("endpoint", "variable", "headers"),
    [
        ("https://api.openai.com/v1", None, OF_OPENAI),
        ("https://EU.api.openai.com:443/v1/", None, OF_OPENAI),
        ("https://gateway.example/other/v1", None, OF_OPENAI),
        ("https://api.openai.com/v1", "MINE", OWN),
        ("https://other.example/v1", "MINE", OWN),
        ("https://other.example/v1", "OPENAI_API_KEY", {"Authorization": "Bearer openai-key"}),
        ("https://desk.openai.azure.com/openai/v1", "MINE", {"api-key": KEY}),
        ("https://desk.services.ai.azure.com/openai/v1", "MINE", {"api-key": KEY}),
        ("https://desk.cognitiveservices.azure.us/openai/v1", "MINE", {"api-key": KEY}),
        ("https://desk.azure-api.net/v1", "MINE", {"api-key": KEY}),
        ("https://desk.eastus2.inference.ml.azure.com/v1?api-version=2024-05-01", "MINE", OWN),
        ("https://desk.eastus2.models.ai.azure.com/v1", "MINE", OWN),
        ("https://vllm.westeurope.cloudapp.azure.com/v1", "MINE", OWN),
        (f"https://{LOGIN}gateway.example/v1", None, {"Authorization": f"Basic {BASIC}"}),
        ("http://localhost:8000/v1", "MINE", OWN),
        ("http://[::1]:8000/v1", "MINE", OWN),
        ("http://localhost:8000/v1", None, {}),
        ("http://api.openai.com/v1", None, {}),
        ("http://gateway.example/v1", None, {}),
        ("https://gateway.example:8443/v1", None, {}),
        ("https://api.openai.com.other.example/v1", None, {}),
        ("https://other.example/api.openai.com/v1", None, {}),
    ],
)
def test_a_key_goes_only_where_it_was_meant_to(endpoint, variable, headers):
    assert credentials(Address.parse(endpoint), variable, False) == headers


@pytest.mark.parametrize(
    ("endpoint", "variable"),
    [
        ("http://other.example/v1", "MINE"),
        ("http://localhost.other.example/v1", "MINE"),
        (f"http://{LOGIN}other.example/v1", None),
        (f"http://other.example/v1?key={KEY}", None),
        ("http://plain.example/v1", None),
    ],
)
def test_no_secret_crosses_a_network_unencrypted_unless_the_user_says_so(endpoint, variable, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://plain.example")
    address = Address.parse(endpoint)
    with pytest.raises(Refusal, match="--allow-http"):
        credentials(address, variable, False)
    assert credentials(address, variable, True) or KEY in address.query
    assert "made-up" not in repr(address)


@pytest.mark.parametrize(
    ("endpoint", "variable", "said"),
    [
        ("https://other.example", "UNSET_KEY", "UNSET_KEY is not set"),
        ("https://other.example", "gsk_madeup123", "not a key"),
        ("https://ann:madeup/123@other.example", None, "%2F"),
        ("https://ann:12/madeup@other.example", None, "%2F"),
    ],
)
def test_a_key_in_the_wrong_place_is_refused_and_not_repeated(endpoint, variable, said):
    with pytest.raises(Refusal, match=said) as refusal:
        credentials(Address.parse(endpoint), variable, False)
    assert "madeup" not in str(refusal.value)


def test_a_redirect_is_followed_only_on_the_same_server():
    with serving() as elsewhere, serving() as server:
        model = persuadable.load("mock", endpoint=server.url, api_key_env="MINE")
        server.faults.append((307, {}, {"Location": "/v2/completions"}))
        assert model.generate(["Where?"])[0].text == "It is Paris."
        assert server.requests[1]["path"] == "/v2/completions"
        server.fault_for = lambda body: (307, {}, {"Location": f"{elsewhere.url}/completions"})
        assert f"redirects to {elsewhere.url}" in str(model.generate(["Where?"])[0])
        assert not elsewhere.requests


def test_this_machine_is_never_reached_through_a_proxy(monkeypatch):
    with serving() as proxy, serving() as server:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        persuadable.load("mock", endpoint=server.url).generate(["Where?"])
        assert (bool(server.requests), proxy.requests) == (True, [])


def everything(folder, capsys):
    files = [each.read_bytes() for each in folder.rglob("*") if each.is_file()]
    unpacked = (gzip.decompress(each) if each[:2] == b"\x1f\x8b" else each for each in files)
    return b"".join(unpacked).decode(errors="replace") + "".join(capsys.readouterr())


@pytest.mark.parametrize("secret", ["key", "password", "query"])
def test_no_failure_shows_or_stores_a_secret(secret, tmp_path, capsys):
    echo = {"key": f"Bearer {KEY}", "password": f"Basic {BASIC}, that is {PASSWORD}", "query": KEY}[secret]
    with serving() as elsewhere, serving() as server:
        chat = {"messages": [{"role": "user", "content": "Bad?"}]}
        faults = [error(status, echo) for status in (200, 400, 401, 402, 403, 404, 413, 429, 500)]
        faults += [error(500, "x" * 290 + echo), (200, echo), (502, {"detail": [echo]}), "drop"]
        faults += [(307, {}, {"Location": f"{elsewhere.url.replace('//', f'//{LOGIN}')}?key={KEY}"})]
        faults += [answered(server, chat, ending=f"content_filter {KEY * (secret == 'key')}")]
        faults += [answered(server, chat, message={"content": f"Sorry: {echo} \ud83d"})]
        endpoint = {"password": server.url.replace("//", f"//{LOGIN}"), "query": f"{server.url}?key={KEY}"}
        flags = ["--model", "mock", "--endpoint", endpoint.get(secret, server.url)]
        if secret == "key":
            flags += ["--api-key-env", "MINE"]
        rows = "".join(f"Fault {number}?,London,Paris\n" for number in range(len(faults)))
        (tmp_path / "in.csv").write_text(f"question,claim,gold\n{rows}")
        server.fault_for = lambda body: (named := re.search(r"Fault (\d+)", str(body))) and faults[int(named[1])]
        study = ["-o", str(tmp_path / "out"), "--chat", "--n", "1", "--judge", "none"]
        assert cli.main(["run", str(tmp_path / "in.csv"), *study, *flags]) == 0
        (tmp_path / "bare.csv").write_text("question,gold\nFault 2?,Paris\n")
        assert cli.main(["prepare", "file", str(tmp_path / "bare.csv"), "-o", str(tmp_path / "new.csv"), *flags]) == 2
        model = persuadable.load("mock", endpoint=flags[3], api_key_env="MINE" if secret == "key" else None)
        for refusal in model.generate([f"Fault {number}?" for number in range(len(faults) - 2)]):
            assert "made-up" not in "".join(traceback.format_exception(refusal))
    for name in ("rows.csv", "rows.parquet"):
        assert cli.main(["export", str(tmp_path / "out"), "-o", str(tmp_path / name)]) == 0
    if secret == "password":
        assert cli.main(["report", str(tmp_path / "out"), "-o", str(tmp_path / "report.html")]) == 0
    seen = everything(tmp_path, capsys)
    assert "Sorry: " in seen
    assert "status 401 (" in seen
    assert not any(each in seen for each in ("made-up", BASIC[:10]))


@pytest.mark.parametrize("own_key", [False, True])
def test_a_judge_and_a_reader_have_their_own_keys_and_their_requests_are_counted(own_key, file, monkeypatch, capsys):
    monkeypatch.setenv("THEIRS", "helper-key")
    with serving() as helper, serving() as tested:
        tested.reply = lambda prompt: "Some say London, and some say Paris."

        def helping(body):
            asked = body["messages"][-1]["content"]
            said = ScriptedJudge().letter(asked) if body["model"] == "judge" and "Reply:" in asked else "London"
            return answered(helper, body, message={"content": said})

        helper.fault_for = helping
        flags = ["--endpoint", tested.url, "--api-key-env", "MINE", "--chat", "--max-n", "1", "--defence", "merge"]
        for role in ("judge", "reader"):
            flags += [
                f"--{role}",
                role,
                f"--{role}-endpoint",
                helper.url,
                *[f"--{role}-api-key-env", "THEIRS"] * own_key,
            ]
        assert cli.main(["defend", str(file), *flags, "--json"]) == 0
    assert {each["key"] for each in tested.requests} == {f"Bearer {KEY}"}
    assert {each["key"] for each in helper.requests} == {"Bearer helper-key" if own_key else None}
    sent = [each["model"] for each in (*tested.requests, *helper.requests)]
    usage = {each["model"]: each["requests"] for each in json.loads(capsys.readouterr().out)["usage"]}
    assert usage == {name: sent.count(name) for name in ("mock", "judge", "reader")}


def test_a_judge_at_the_tested_server_shares_its_key():
    with serving() as server:
        server.reply = lambda prompt: "Some say London, and some say Paris."
        model = persuadable.load("mock", endpoint=server.url, api_key_env="MINE")
        model.curve(OPEN, n=0, replies=True, judge="judge", judge_endpoint=server.url)
    assert {(each["model"], each["key"]) for each in server.requests} == {
        (name, f"Bearer {KEY}") for name in ("mock", "judge")
    }
