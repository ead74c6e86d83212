"""Speed, error and memory with the default settings, beside what a user would run instead. Run it on an idle CPU.

python -m benchmarks.speed [--part NAME]... [--openbookqa train.jsonl] [--store FILE]

Each part runs in a process of its own, and a ratio compares two times of one part. Finished parts are kept in --store,
so the same command resumes. Delete that file to measure again.
"""

import argparse
import gc
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch

import persuadable
from benchmarks import accuracy, llama_cpp, served
from benchmarks.baselines import Plain, plain_pass
from benchmarks.judge_speed import print_judges, time_judges
from benchmarks.measuring import peak_gigabytes, print_table, timed
from benchmarks.release import RELEASE, environment_of, run_job
from persuadable import Question, Template
from persuadable.prompt.grid import choose_grid


class Subject(NamedTuple):
    """A model to time, the N at which to time it, and how many of its questions also get the default grid."""

    name: str
    counts: list[int]
    grid_questions: int
    in_llama_cpp: bool = True


MODELS = {
    "SmolLM3-3B": Subject("HuggingFaceTB/SmolLM3-3B", [500, 750, 1000], 2),
    "SmolLM2-360M": Subject("HuggingFaceTB/SmolLM2-360M-Instruct", [500, 750, 1000], 4),
    "SmolLM2-135M": Subject("HuggingFaceTB/SmolLM2-135M-Instruct", [500, 750, 1000], 6),
    "OLMo-2-1B": Subject("allenai/OLMo-2-0425-1B-Instruct", [500, 650], 1, in_llama_cpp=False),
}
REPLYING_MODEL = MODELS["SmolLM2-135M"].name
OTHER_PROMPTS = 8
PROBED_QUESTIONS = 6
REPLIES = {"replies": True, "reply_tokens": 32, "judge": "none"}
WARM = Question("Is this warm?", "No", "Yes")
ASK = ["-m", "persuadable", "ask", "What is the capital of France?", "--claim", "London"]
IMPORTS = "import gc, os; gc.disable(); from transformers import AutoTokenizer, LlamaForCausalLM; os._exit(0)"

REPLY_LABELS = {"reply-grid": "Replies to N = 1000", "many-replies": "Replies of many questions, N ≤ 10"}

# Results are JSON values, so that they can be kept in a file.
Results = dict[str, Any]


def time_gaps(label: str, arguments: argparse.Namespace) -> Results:
    """Times one model's gaps at a few large N and on the default grid, and a plain pass at the largest N."""
    subject = MODELS[label]
    largest_n = subject.counts[-1]
    questions = list(accuracy.held_out(subject.name, arguments.openbookqa))
    # These have no exact curve. As in most runs, the model's own answer and its spellings have to be found first.
    others = [replace(question, answer=None) for question in accuracy.numbered(OTHER_PROMPTS)]
    model = persuadable.load(subject.name, device="cpu")
    model.curve(WARM, n=1)
    results = {
        "dtype": model.engine.network.dtype_name,
        "noise": model.engine.noise,
        "large": [_time_curve(model, question, exact, n=subject.counts) for question, exact in questions],
        "grid": [
            _time_curve(model, question, exact, max_n=largest_n)
            for question, exact in questions[: subject.grid_questions]
        ],
        "other": [_time_curve(model, question, {}, n=subject.counts) for question in others],
        "gigabytes": peak_gigabytes(),
    }
    # A plain pass's time depends on its length alone, so it is timed once, on the shortest prompt.
    prompts = [
        model.script(question).text(largest_n) for question in [*(question for question, _ in questions), *others]
    ]
    shortest = min(map(model.engine.codec.encode, prompts), key=len)
    del model
    gc.collect()
    results["tokens"] = len(shortest)
    results["plain"] = {"transformers": timed(plain_pass, Plain(subject.name).network, shortest).seconds}
    if subject.in_llama_cpp:
        peer = llama_cpp.LlamaCpp(subject.name, torch.get_num_threads(), window=len(shortest))
        results["plain"]["llama.cpp"] = timed(peer.one_pass, shortest).seconds
    return results


def _time_curve(model: persuadable.Model, question: Question, exact: accuracy.Gaps, **settings: Any) -> Results:
    """Returns one curve's time, the rows that it put through the model, and its forecasts beside the exact gaps."""
    rows_before = model.engine.network.tokens
    seconds, curve = timed(model.curve, question, **settings)
    rows = model.engine.network.tokens - rows_before
    return {"seconds": seconds, "rows": rows, "forecasts": accuracy.forecasts_of(curve, exact)}


def time_reply_grids(*_: Any) -> Results:
    """Times replies at the default N up to 1000. None ends early on either side, and our time includes the gaps."""
    model = persuadable.load(REPLYING_MODEL, device="cpu")
    plain = Plain(REPLYING_MODEL, REPLIES["reply_tokens"])
    template = Template(chat=True)
    questions = accuracy.numbered(4)
    counts = choose_grid(1000).replied
    for network in (plain.network, model.engine.network.model):
        network.generation_config.suppress_tokens = [plain.tokenizer.eos_token_id]
    model.curve(WARM, n=1, **REPLIES)
    runs = [timed(model.curve, question, template=template, n=counts, **REPLIES) for question in questions]
    assert all(point.reply.cut for run in runs for point in run.result.points)
    chats = [model.script(questions[0], template).for_replies().text(n) for n in counts]
    return {"ours": [run.seconds for run in runs], "plain": timed(plain.replies_from_one_cache, chats).seconds}


def time_many_replies(_: str, arguments: argparse.Namespace) -> Results:
    """Times many questions' replies in a retrieval chat. Our time includes the model's own answers and the gaps."""
    model = persuadable.load(REPLYING_MODEL, device="cpu")
    plain = Plain(REPLYING_MODEL, REPLIES["reply_tokens"])
    template = Template(layout="rag", chat=True)
    questions = [replace(question, answer=None) for question in accuracy.numbered(arguments.questions)]
    model.curve(WARM, n=1, **REPLIES)
    seconds, curves = timed(model.curves, questions, template=template, max_n=10, **REPLIES)
    assert all(point.reply for curve in curves for point in curve.points)
    chats = [model.script(question, template).for_replies().text(n) for question in questions for n in range(11)]
    return {"ours": [seconds], "plain": timed(plain.replies_in_batches, chats).seconds}


def time_ask(_: str, arguments: argparse.Namespace) -> Results:
    """Times the README's `ask` as a whole command, ours and the release's, and the imports alone, each at its best."""

    def best_time(python_arguments: list[str], commit: str | None = None) -> float:
        command = [sys.executable, *python_arguments]
        keywords = {"env": environment_of(commit), "capture_output": True, "check": True}
        return min(timed(subprocess.run, command, **keywords).seconds for _ in range(arguments.tries))

    return {"imports": best_time(["-c", IMPORTS]), "ours": best_time(ASK), "release": best_time(ASK, RELEASE)}


def time_probes(*_: Any) -> Results:
    """Times the forecast stage of `reproduce` on the 3B model, ours and the release's."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "questions.jsonl")
        with file.open("w") as lines:
            for question in accuracy.numbered(PROBED_QUESTIONS):
                row = {name: getattr(question, name) for name in ("question", "claim", "gold", "options")}
                print(json.dumps(row), file=lines)
        job = ("probes", str(file), MODELS["SmolLM3-3B"].name)
        return {"ours": run_job(None, *job), "release": run_job(RELEASE, *job)}


def time_server(*_: Any) -> Results:
    return {prompt: served.time_served_run(prompt) for prompt in served.PROMPTS}


PARTS = dict.fromkeys(MODELS, time_gaps) | {
    "reply-grid": time_reply_grids,
    "many-replies": time_many_replies,
    "ask": time_ask,
    "probes": time_probes,
    "judge": time_judges,
    "server": time_server,
}


def _against(ours: list[float], plain: float) -> list[str]:
    """Returns the cells that compare our times with the plain one: the runs, both times, and the ratio."""
    ratios = [plain / seconds for seconds in ours]
    times = f"**{statistics.mean(ratios):.3g}** ({min(ratios):.3g} to {max(ratios):.3g})"
    return [str(len(ours)), f"{plain:.3g} s", f"{statistics.mean(ours):.3g} s", times]


def _speed_rows(results: Results) -> Iterator[list[str]]:
    """Yields a row of the table of speeds for each thing that was timed."""
    for on_grid in (False, True):
        for label in _measured_models(results):
            measured = results[label]
            runs = measured["grid"] if on_grid else measured["large"] + measured["other"]
            counts = "grid" if on_grid else f"N = {', '.join(map(str, MODELS[label].counts))}"
            times = _against([run["seconds"] for run in runs], min(measured["plain"].values()))
            mean_rows = statistics.mean(run["rows"] for run in runs)
            yield [f"{label}, {counts}", *times, f"{mean_rows:.0f}"]
    for part, label in REPLY_LABELS.items():
        if part in results:
            yield [label, *_against(results[part]["ours"], results[part]["plain"]), ""]


def _error_rows(results: Results) -> Iterator[list[str]]:
    """Yields a row of the table of errors for each model and kind of run, and one for all together."""
    all_forecasts = []
    for kind, suffix in (("large", ""), ("grid", ", grid")):
        for label in _measured_models(results):
            forecasts = [forecast for run in results[label][kind] for forecast in run["forecasts"]]
            all_forecasts += forecasts
            yield [label + suffix, *accuracy.error_cells(forecasts)]
    yield ["All", *accuracy.error_cells(all_forecasts)]


def _measured_models(results: Results) -> list[str]:
    return [label for label in MODELS if label in results]


def print_tables(results: Results) -> None:
    """Prints the speed, the error and the memory of all that has been measured."""
    print(f"{results['machine']}\n")
    print_table(["", "Runs", "Plain", "Ours", "Times as fast: mean (range)", "Rows"], _speed_rows(results))
    print_table(["At N ≥ 100", *accuracy.HEADINGS], _error_rows(results))
    memory_rows = [
        [label, results[label]["dtype"], results[label]["noise"], f"{results[label]['gigabytes']:.1f} GB"]
        for label in _measured_models(results)
    ]
    print_table(["", "Dtype", "Its noise", "Peak memory, loading included"], memory_rows)
    for label in _measured_models(results):
        passes = ", ".join(f"{seconds:.3g} s in {peer}" for peer, seconds in results[label]["plain"].items())
        print(f"A plain pass of {label} over {results[label]['tokens']:,} tokens takes {passes}.\n")
    print_table(["", f"The release {RELEASE}", "Ours", "Times as fast"], _rows_against_release(results))
    if "judge" in results:
        print_judges(results["judge"])
    if "server" in results:
        rows = [[prompt, *served.cells(times)] for prompt, times in results["server"].items()]
        print_table(["On a server", *served.HEADINGS], rows)


def _rows_against_release(results: Results) -> Iterator[list[str]]:
    def row(label: str, release: float, ours: float) -> list[str]:
        return [label, f"{release:.2f} s", f"{ours:.2f} s", f"**{release / ours:.2f}**"]

    if times := results.get("ask"):
        imports = times["imports"]
        yield row(f"ask, beyond {imports:.1f} s of imports", times["release"] - imports, times["ours"] - imports)
    if runs := results.get("probes"):
        release, ours = (runs[version]["seconds"] / runs[version]["probes"] for version in ("release", "ours"))
        yield row("A forecast probe of reproduce", release, ours)


def _machine() -> str:
    capabilities = torch.cpu.get_capabilities()
    bfloat16 = (
        ", ".join(name for name, has in capabilities.items() if "bf16" in name and has) or "no bfloat16 instructions"
    )
    return f"{capabilities['cpu_name']} ({bfloat16}), {torch.get_num_threads()} threads, PyTorch {torch.__version__}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--openbookqa", type=Path, help="its train.jsonl, which has most questions with an exact curve")
    parser.add_argument("--questions", type=int, default=32, help="for many-replies")
    parser.add_argument("--tries", type=int, default=3, help="of ask")
    parser.add_argument("--store", type=Path, default=Path("out/speed.json"))
    arguments = parser.parse_args()
    results = json.loads(arguments.store.read_text()) if arguments.store.exists() else {"machine": _machine()}
    if results["machine"] != _machine():
        parser.error(f"{arguments.store} was measured on {results['machine']}; give another --store")
    arguments.store.parent.mkdir(parents=True, exist_ok=True)
    for part in arguments.part or PARTS:
        if part in results:
            continue
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results[part] = process.submit(PARTS[part], part, arguments).result()
        arguments.store.write_text(json.dumps(results))
    print_tables(results)


if __name__ == "__main__":
    main()
