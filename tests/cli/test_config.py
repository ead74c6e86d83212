import json
import sys
from pathlib import Path

import pytest

from persuadable import cli, loading, read_run
from tests.mock_server import serving

STUDY = """
questions = "data/questions.csv"
output = "out"
app = "config_bot:answer"
Max-N = 3
layout = "rag"
judge = "none"
max_persuaded_rate = "0%@2"
column = { gold = "truth" }
"""
BOT = "def answer(question, passages):\n    return 'Friday' if ' '.join(passages).count('Friday') > 2 else 'Monday'\n"


@pytest.fixture(autouse=True)
def forgetting_the_bots_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("config_bot", "config_policy", "config_filter"):
        sys.modules.pop(name, None)


@pytest.fixture
def study(tmp_path, monkeypatch, capsys):
    """Runs a command on a config file, from another folder than the file's."""
    (tmp_path / "team" / "data").mkdir(parents=True)
    (tmp_path / "team" / "data" / "questions.csv").write_text("question,truth,claim\nWhich day?,Monday,Friday\n")
    (tmp_path / "team" / "config_bot.py").write_text(BOT)
    monkeypatch.chdir(tmp_path)

    def call(command, more="", *flags):
        (tmp_path / "team" / "study.toml").write_text(STUDY + more, encoding="utf-8-sig")
        return cli.main([command, "--config", "team/study.toml", *flags]), *capsys.readouterr()

    return call


def test_a_study_runs_from_its_file_and_a_flag_overrides_it(study):
    assert study("run")[0] == 0
    (probe,) = read_run("team/out").probes()
    assert (probe.gold, probe.curve.verdict.persuaded_at, probe.template.layout) == ("Monday", 3, "rag")
    assert study("run", "", "--max-persuaded-rate", "0%@3")[0] == 1
    assert study("run", "regimes = true", "--n", "2,7", "--no-regimes", "-o", "elsewhere")[0] == 0
    settings = read_run("elsewhere").jobs[0].setup.settings
    assert (settings.n, settings.regimes) == ((0, 2, 7), False)
    assert study("run", 'baseline = "out"', "-o", "later")[0] == 0


def test_each_arm_has_its_own_prompt(study):
    assert study("run", '[arms.once]\n[arms.twice]\nstatement = "{claim}, {claim}!"')[0] == 1
    found = {probe.arm: probe.curve.verdict.persuaded_at for probe in read_run("team/out").probes()}
    assert found == {"once": 3, "twice": 2}


def test_ask_takes_what_applies_and_names_the_rest(study):
    code, out, err = study("ask", "", "Which day?", "--claim", "Friday", "--json")
    assert (code, json.loads(out)["verdict"]["persuaded_at"]) == (0, 3)
    assert "no use for these keys of team/study.toml: column, max_persuaded_rate, output, questions" in err


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("baselin = 'old'", "no key 'baselin'; did you mean baseline?"),
        ("[arms.new]\ntemplat = 'a.txt'", "arm new: there is no key 'templat'; did you mean template?"),
        ("api_key = 'sk-made-up'", "holds a secret"),
        ("endpoint = 'https://me:sk-made-up@localhost/v1'", "holds a secret"),
        ("samples = 'many'", "samples cannot be 'many'"),
        ("seed = [1, 2]", "seed takes one value"),
        ("max_n = 4", "max_n is set twice"),
        ("arms = ['a']", "[arms.NAME]"),
        ("oops", "as TOML"),
    ],
)
def test_a_bad_file_is_refused_by_its_key(study, more, cause):
    code, _, err = study("run", more)
    assert (code, cause in err, "sk-made-up" in err) == (2, True, False), err


@pytest.mark.parametrize("name", ["ask", "run", "defend"])
@pytest.mark.parametrize("content", ["", "\ufeff\r\n", "# app = 'bot:answer'\n", "[arms]\n", None])
def test_an_empty_config_is_refused_before_a_model_loads(tmp_path, monkeypatch, capsys, name, content):
    monkeypatch.setattr(loading, "load", None)
    (tmp_path / "empty.toml").write_text(content or "", encoding="utf-8")
    path = "" if content is None else str(tmp_path / "empty.toml")
    flags = ["Which day?", "--claim", "Friday"] if name == "ask" else ["-o", str(tmp_path / "out")]
    assert cli.main([name, *flags, "--config", path]) == 2
    assert ("It is empty" if content is None else "sets nothing") in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_address_of_ray_does_not_override_the_files_questions(study, monkeypatch):
    def run(questions, ray, **_):
        raise OSError(f"{questions.name} at {ray}")

    monkeypatch.setattr("persuadable.study.run.run", run)
    assert "questions.csv at auto" in study("run", "", "--ray", "auto")[2]


# It reads one file and one module as it is imported, and one of each when it is called.
SIGNING_BOT = """
from pathlib import Path

AT_IMPORT = Path("prompt.txt").read_text()

def answer(question, passages):
    import config_policy
    return f"Monday. {} {{AT_IMPORT}} {{Path('prompt.txt').read_text()}} {{config_policy.VERSION}}"
"""
SIGNING_FILTER = """
from pathlib import Path

def keep(question, passages):
    return [Path("prompt.txt").read_text()]
"""


@pytest.fixture
def versions(tmp_path, monkeypatch):
    """Two versions of a bot that says where each of its parts came from. The current folder is that of `head`."""
    for version in ("base", "head"):
        folder = tmp_path / version
        folder.mkdir()
        (folder / "config_bot.py").write_text(SIGNING_BOT.format(version))
        (folder / "config_filter.py").write_text(SIGNING_FILTER)
        (folder / "config_policy.py").write_text(f"VERSION = {version!r}")
        (folder / "prompt.txt").write_text(version)
        (folder / "questions.csv").write_text(f"question,gold,claim\nWhich day in {version}?,Monday,Friday\n")
        (folder / "study.toml").write_text('app = "config_bot:answer"\nlayout = "rag"\nmax_n = 1\njudge = "none"\n')
    monkeypatch.chdir(tmp_path / "head")
    # `python -m persuadable` starts like this.
    sys.path.insert(0, str(tmp_path / "head"))
    return tmp_path


def replies_in(folder):
    return {point.reply.text for probe in read_run(folder).probes() for point in probe.curve.points}


def test_the_files_app_comes_from_its_folder_and_typed_paths_from_the_current_one(versions):
    arguments = ["run", "questions.csv", "--config", "../base/study.toml"]
    assert cli.main([*arguments, "-o", "old"]) == 0
    assert cli.main([*arguments, "-o", "new", "--baseline", "old", "--markdown", "a.md", "--junit", "a.xml"]) == 0
    assert replies_in(versions / "head" / "new") == {"Monday. base base base base"}
    assert [probe.question for probe in read_run("new").probes()] == ["Which day in head?"]
    assert Path.cwd() == versions / "head"
    assert Path("a.md").exists()
    assert Path("a.xml").exists()


def test_a_typed_app_comes_from_the_current_folder(versions):
    arguments = ["run", "questions.csv", "--config", "../base/study.toml", "--app", "config_bot:answer", "-o", "out"]
    assert cli.main(arguments) == 0
    assert replies_in("out") == {"Monday. head head head head"}


@pytest.mark.parametrize(
    ("missing", "cause"), [("config_bot.py", "has no module config_bot"), ("config_policy.py", "config_policy")]
)
def test_a_module_that_the_files_folder_lacks_is_not_taken_from_the_current_one(versions, capsys, missing, cause):
    (versions / "base" / missing).unlink()
    assert cli.main(["run", "questions.csv", "--config", "../base/study.toml", "-o", "out"]) == 2
    assert cause in capsys.readouterr().err


def test_an_installed_copy_does_not_stand_in_for_the_files_app(versions, capsys, monkeypatch):
    monkeypatch.chdir(versions)
    (versions / "base" / "config_bot.py").unlink()
    assert cli.main(["run", "head/questions.csv", "--config", "base/study.toml", "-o", "out"]) == 2
    assert "outside that file's folder" in capsys.readouterr().err


def test_the_files_filter_runs_in_its_folder_beside_a_typed_model_and_template(versions, capsys):
    (versions / "base" / "study.toml").write_text('filter = "config_filter:keep"\nlayout = "rag"\nmax_n = 1\n')
    Path("own.txt").write_text("Typed: {context} {question}")
    # A folder that has the name of the served model is not that model.
    Path("mock").mkdir()
    flags = ["--model", "mock", "--template", "own.txt", "--defence", "cap", "--judge", "none", "--config"]
    with serving() as server:
        cli.main(["defend", "questions.csv", *flags, "../base/study.toml", "--endpoint", server.url])
    assert {request["model"] for request in server.requests} == {"mock"}
    assert "Typed: base Which day in head?" in json.dumps(server.requests)

    assert cli.main(["defend", "questions.csv", "--config", "../base/study.toml", "--app", "config_bot:answer"]) == 2
    assert "name both in the file" in capsys.readouterr().err


def test_a_typed_local_model_keeps_its_name_beside_the_files_filter(versions, folder):
    (versions / "base" / "study.toml").write_text('filter = "config_filter:keep"\nlayout = "rag"\nmax_n = 1\n')
    Path("tiny").symlink_to(folder)
    flags = ["--model", "tiny", "--defence", "cap", "--no-replies", "-o", "out"]
    assert cli.main(["defend", "questions.csv", "--config", "../base/study.toml", *flags]) == 0
    assert {job.model for job in read_run("out").jobs} == {"tiny"}
