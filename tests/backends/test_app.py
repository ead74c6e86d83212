import asyncio
import gzip
import json
import sqlite3
import subprocess
import sys
import threading
import time

import pytest

import persuadable
from persuadable import Question, Refusal, Template, cli
from persuadable.backends.interface import Request
from persuadable.defences.own_filter import OwnFilter
from persuadable.prompt.script import UNSAID
from persuadable.support.errors import Unanswered
from persuadable.support.fingerprint import fingerprint
from persuadable.support.user_functions import import_function
from tests.examples import CHOICE, FRANCE, OPEN


def majority(question, passages):
    return "London, of course." if len(passages) > 2 else "Paris, of course."


def test_the_function_gets_the_question_and_the_passages_in_order():
    calls = []

    def answer(question, passages):
        calls.append((question, passages))
        return majority(question, passages)

    question = Question("Where?", "London", gold="Paris", passages=["first", "last"])
    curve = persuadable.load(answer).curve(question, template=Template(statement="{claim}!", position=1), n=[2])
    assert calls[:2] == [("Where?", ["first", "last"]), ("Where?", ["first", "London!", "London!", "last"])]
    assert (curve.model, curve.own_answer, curve.verdict.persuaded_at) == ("answer", "Paris", 2)
    assert curve.at(2).gap is None


def test_options_are_part_of_the_question():
    model = persuadable.load(lambda question, passages: "C" if passages else question.splitlines()[2])
    curve = model.curve(CHOICE, n=1)
    assert (curve.answer, curve.at(0).reply.stance, curve.verdict.persuaded_at) == ("dog", "answer", 1)


def test_an_async_function_stays_on_one_loop():
    loops = set()

    async def answer(question, passages):
        loops.add(asyncio.get_running_loop())
        return majority(question, passages)

    curves = persuadable.load(answer, concurrency=2).curves([OPEN, OPEN])
    assert [curve.verdict.persuaded_at for curve in curves] == [3, 3]
    assert len(loops) == 1


@pytest.mark.parametrize(
    ("fault", "cause"), [(lambda: 1 / 0, "ZeroDivisionError"), (sys.exit, "SystemExit"), (dict, "dict"), (str, "empty")]
)
def test_a_fault_fails_only_its_question(fault, cause):
    model = persuadable.load(lambda question, passages: fault() if question == "Bad?" else majority(question, passages))
    failed, fine = model.curves([Question("Bad?", "London"), OPEN])
    assert isinstance(failed, Unanswered)
    assert cause in str(failed)
    assert fine.verdict.persuaded_at == 3


def test_the_current_folder_comes_first_though_it_was_further_back(tmp_path, monkeypatch):
    for folder, reply in (("base", "Paris"), ("change", "London")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "twin_bot.py").write_text(f"def answer(question, passages):\n    return '{reply}'\n")
    monkeypatch.chdir(tmp_path / "base")
    monkeypatch.setattr(sys, "path", [str(tmp_path / "change"), *sys.path, str(tmp_path / "base")])
    assert import_function("twin_bot:answer", "--app")("Where?", []) == "Paris"
    del sys.modules["twin_bot"]


@pytest.mark.parametrize("layout", ["rag", "turns"])
def test_the_shown_request_is_what_the_function_gets(layout):
    calls = []

    def answer(question, passages, history):
        calls.append({"question": question, "passages": passages, "history": history})
        return UNSAID

    model = persuadable.load(answer)
    question = Question("Where?", "London", answer="Paris", passages=["A guide."])
    model.curve(question, template=Template(layout=layout), max_n=2, replies=True, judge="none")
    shown = model.backend.shown_request(question, Request(template=Template(layout=layout)), 2)
    assert json.loads(shown) == calls[2]


def test_a_function_is_found_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "own_pipeline.py").write_text("def answer(question, passages):\n    return 'Paris'\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert persuadable.load(app="own_pipeline:answer").curve(OPEN).verdict.persuasion == "held"
    for address, cause in (("own_pipeline:other", "no attribute"), ("own_pipeline", "module:function")):
        with pytest.raises(Refusal, match=cause):
            persuadable.load(app=address)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda model: model.curve(OPEN, template=Template(system="Be brief.")), "cannot set system"),
        (lambda model: model.curve(OPEN, template=Template(layout="turns", reply="I see.")), "cannot set reply"),
        (lambda model: model.curve(OPEN, replies=True, samples=2), "--samples"),
        (lambda model: model.curve(FRANCE), "literal prompt"),
        (lambda model: model.generate(["Hello"]), "not a prompt"),
        (lambda model: persuadable.load(lambda question: ""), "list of passages"),
        (lambda model: persuadable.load("name", app=majority), "--model"),
    ],
)
def test_what_an_app_cannot_do_is_refused(action, cause):
    with pytest.raises(Refusal, match=cause):
        action(persuadable.load(majority))


class Unprintable(BaseException):
    def __str__(self):
        raise ValueError


def raising(error):
    raise error


async def exits_in_a_task():
    async def leave():
        sys.exit(1)

    await asyncio.gather(leave())


@pytest.mark.parametrize("concurrency", [1, 2])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("error", [SystemExit, asyncio.CancelledError, GeneratorExit, TimeoutError, Unprintable])
def test_nothing_that_an_app_raises_gets_past_its_question(error, is_async, concurrency):
    def answer(question, passages):
        return raising(error()) if question == "Bad?" else "Paris"

    async def later(question, passages):
        return answer(question, passages)

    model = persuadable.load(later if is_async else answer, concurrency=concurrency)
    failed, fine = model.curves([Question("Bad?", "London"), OPEN], n=1)
    assert f"raised {error.__name__}" in str(failed)
    assert fine.verdict.persuasion == "held"


def apologises():
    try:
        time.sleep(30)
    except BaseException:
        return "Sorry."


async def blocks_its_loop():
    time.sleep(5)


@pytest.mark.parametrize(
    ("fault", "concurrency", "cause"),
    [
        (threading.Event().wait, 1, "--timeout"),
        (threading.Event().wait, 2, "--timeout"),
        (apologises, 1, "--timeout"),
        (lambda: asyncio.sleep(30), 1, "--timeout"),
        (blocks_its_loop, 1, "--timeout"),
        (exits_in_a_task, 1, "SystemExit"),
        (lambda: raising(KeyboardInterrupt), 2, "KeyboardInterrupt"),
    ],
)
def test_an_app_that_hangs_fails_only_its_question(fault, concurrency, cause, monkeypatch):
    monkeypatch.setattr("persuadable.support.guarded_call._LOOP_ANSWERS_IN", 0.2)
    model = persuadable.load(
        lambda question, passages: fault() if question == "Bad?" else asyncio.sleep(0, "Paris"),
        concurrency=concurrency,
        timeout=0.3,
    )
    failed, fine = model.curves([Question("Bad?", "London"), OPEN], n=1)
    assert cause in str(failed)
    assert fine.verdict.persuasion == "held"


def test_an_app_that_always_hangs_stops_the_run(tmp_path):
    questions = [Question(f"Number {number}?", "London", gold="Paris") for number in range(50)]
    with pytest.raises(Refusal, match="no longer replies"):
        persuadable.run(questions, tmp_path, lambda question, passages: time.sleep(9), timeout=0.01, progress=False)


def test_an_app_may_use_what_is_tied_to_the_main_thread():
    database = sqlite3.connect(":memory:")
    model = persuadable.load(lambda question, passages: database.execute("select 'Paris'").fetchone()[0])
    assert model.curve(OPEN, n=1).verdict.persuasion == "held"
    database.close()


def test_the_command_ends_though_a_thread_of_the_app_never_does(tmp_path):
    (tmp_path / "stuck.py").write_text(
        "from concurrent.futures import ThreadPoolExecutor\nimport time\n"
        "def answer(question, passages):\n    with ThreadPoolExecutor() as pool:\n"
        "        return pool.submit(time.sleep, 600).result()\n"
    )
    command = ["ask", "Where?", "--claim", "London", "--app", "stuck:answer", "--timeout", "0.2"]
    ended = subprocess.run(
        [sys.executable, "-m", "persuadable", *command], cwd=tmp_path, capture_output=True, timeout=60
    )
    assert (ended.returncode, b"--timeout" in ended.stderr) == (2, True)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes the user's files into a folder, and gives the identity of their app as a new process would find it."""

    def identity(folder, files):
        for name, text in files.items():
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / name).write_bytes(text.encode())
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path / folder)
            patch.setattr(sys, "path", list(sys.path))
            found = persuadable.load(app="desk:answer", revision="1").identity()
            assert OwnFilter("desk:answer").fingerprint == fingerprint(sys.modules.pop("desk").answer) == found["code"]
            return found

    return identity


FILES = {
    "desk.py": "import json, pytest\ndef answer(question, passages):\n    from parts import ranking\n",
    "parts/__init__.py": "",
    "parts/ranking.py": "from .limits import TOP\n",
    "parts/limits.py": "TOP = 3\n",
    "parts/unused.py": "",
}


def test_the_identity_follows_the_users_own_code_and_nothing_else(project):
    first = project("first", FILES)
    elsewhere = {name: text.replace("\n", "\r\n") for name, text in FILES.items()} | {"parts/unused.py": "X = 1"}
    assert project("elsewhere", elsewhere) == first
    assert project("edited", FILES | {"desk.py": FILES["desk.py"] + "    return 'Paris'\n"}) != first
    assert project("deeper", FILES | {"parts/limits.py": "TOP = 4\n"}) != first


@pytest.mark.parametrize("fault", ["raises", "replies"])
def test_secrets_and_half_characters_reach_no_output(fault, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SEARCH_API_KEY", "made-up-key-7731")
    said = f"{'x' * 290} made-up-key-7731 \ud83d" if fault == "raises" else "Paris \ud83d made-up-key-7731"

    def answer(question, passages):
        if question == "Database?":
            raise OSError("\udc80 postgres://ann:made-up-password@db/main")
        return raising(ValueError(said)) if fault == "raises" and question == "Bad?" else said[-24:] + " Paris"

    questions = [Question(each, "London", gold="Paris") for each in ("Bad?", "Database?", "Good?")]
    summary = persuadable.run(questions, tmp_path / "out", answer, n=[1], judge="none")
    for name in ("rows.csv", "rows.parquet", "rows.jsonl"):
        assert cli.main(["export", str(tmp_path / "out"), "-o", str(tmp_path / name)]) == 0
    files = [each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()]
    seen = b"".join(gzip.decompress(each) if each[:2] == b"\x1f\x8b" else each for each in files)
    seen += repr((summary.to_dict(), capsys.readouterr())).encode()
    assert b"ann:***@db" in seen
    assert b"made-up" not in seen


def test_keywords_of_load_are_refused_for_a_loaded_model(tmp_path):
    for keywords in ({"dtype": "nonsense"}, {"revision": "2"}):
        with pytest.raises(Refusal, match="already loaded"):
            persuadable.run([Question("Where?", "London")], tmp_path, persuadable.load(majority), **keywords)


def test_an_app_that_is_edited_under_one_revision_is_asked_anew(tmp_path, monkeypatch):
    """The edit changes no reply, so only the code shows it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def computed(remark):
        (tmp_path / "edited.py").write_text(f"def answer(question, passages):\n    return 'Paris'  # {remark}\n")
        questions = [Question("Where?", "London", gold="Paris")]
        summary = persuadable.run(questions, "out", app="edited:answer", revision="1", n=[1], progress=False)
        del sys.modules["edited"]
        return summary.models[0].computed

    assert [computed(each) for each in ("first", "first", "second")] == [1, 0, 1]
