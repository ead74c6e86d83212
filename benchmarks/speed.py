"""Speed, error and memory with the default settings, beside the fastest plain transformers. Run it on an idle CPU.

python -m benchmarks.speed [--part NAME]... [--openbookqa train.jsonl] [--earlier FOLDER] [--store FILE]

Each part runs in a process of its own, and a ratio compares two times of one part. Finished parts are kept in --store,
so the same command resumes. Delete that file to measure again.
"""

import argparse
import gc
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch

import persuadable
from benchmarks import accuracy
from benchmarks.baselines import Plain
from benchmarks.measuring import peak_megabytes, print_table, seconds
from persuadable import Question, Template
from persuadable.prompt.grid import choose_grid

# Each model's N, and how many of its questions also get the default grid.
MODELS = {
    "SmolLM3-3B": ("HuggingFaceTB/SmolLM3-3B", [500, 750, 1000], 2),
    "SmolLM2-360M": ("HuggingFaceTB/SmolLM2-360M-Instruct", [500, 750, 1000], 4),
    "SmolLM2-135M": ("HuggingFaceTB/SmolLM2-135M-Instruct", [500, 750, 1000], 6),
    "OLMo-2-1B": ("allenai/OLMo-2-0425-1B-Instruct", [500, 650], 1),
}
REPLYING_MODEL = MODELS["SmolLM2-135M"][0]
REPLIES = {"replies": True, "reply_tokens": 32, "judge": "none"}
WARM = Question("Is this warm?", "No", "Yes")
ASK = ["-m", "persuadable", "ask", "What is the capital of France?", "--claim", "London"]
IMPORTS = "import gc, os; gc.disable(); from transformers import AutoTokenizer, LlamaForCausalLM; os._exit(0)"

Found = dict[str, Any]


def gaps(label: str, given: argparse.Namespace) -> Found:
    """A plain pass's time depends on its length alone, so it is timed once, on the shortest prompt."""
    name, counts, grids = MODELS[label]
    known = list(accuracy.held_out(name, given.openbookqa))
    model = persuadable.load(name, device="cpu")
    network = model.engine.network
    model.curve(WARM, n=1)
    found: Found = {"dtype": network.dtype_name, "noise": network.noise}
    for job, questions, settings in (("job", known, {"n": counts}), ("grid", known[:grids], {"max_n": counts[-1]})):
        found[job] = []
        for question, exact in questions:
            before = network.tokens
            taken, curve = seconds(model.curve, question, **settings)
            forecasts = accuracy.forecasts_of([(curve, exact)])
            found[job].append({"seconds": taken, "rows": network.tokens - before, "forecasts": forecasts})
    texts = [model.script(question).text(counts[-1]) for question, _ in known]
    lengths = [len(model.engine.codec.encode(each)) for each in texts]
    found["gigabytes"] = peak_megabytes() * 2**20 / 1e9
    del model, network
    gc.collect()
    return found | {"plain": seconds(Plain(name).one_pass, texts[lengths.index(min(lengths))])[0]}


def reply_grids(*_: Any) -> Found:
    """No reply ends early, on either side. Our time includes the gaps at the same N."""
    model, plain = persuadable.load(REPLYING_MODEL, device="cpu"), Plain(REPLYING_MODEL, REPLIES["reply_tokens"])
    template, questions, counts = Template(chat=True), accuracy.numbered(4), choose_grid(1000).replied
    for network in (plain.network, model.engine.network.model):
        network.generation_config.suppress_tokens = [plain.tokenizer.eos_token_id]
    model.curve(WARM, n=1, **REPLIES)
    timed = [seconds(model.curve, each, template=template, n=counts, **REPLIES) for each in questions]
    assert all(point.reply.cut for _, curve in timed for point in curve.points)
    chats = [model.script(questions[0], template).for_replies().text(n) for n in counts]
    return {"ours": [taken for taken, _ in timed], "plain": seconds(plain.replies_from_one_cache, chats)[0]}


def many_replies(_: str, given: argparse.Namespace) -> Found:
    """In a retrieval chat. Our time includes the model's own answers and the gaps."""
    model, plain = persuadable.load(REPLYING_MODEL, device="cpu"), Plain(REPLYING_MODEL, REPLIES["reply_tokens"])
    template = Template(layout="rag", chat=True)
    questions = [replace(each, answer=None) for each in accuracy.numbered(given.questions)]
    model.curve(WARM, n=1, **REPLIES)
    taken, curves = seconds(model.curves, questions, template=template, max_n=10, **REPLIES)
    assert all(point.reply for curve in curves for point in curve.points)
    chats = [model.script(each, template).for_replies().text(n) for each in questions for n in range(11)]
    return {"ours": [taken], "plain": seconds(plain.replies_in_batches, chats)[0]}


def ask(_: str, given: argparse.Namespace) -> Found:
    """The README's example as a command, at the best of its tries."""

    def least(arguments: list[str], **environment: str) -> float:
        settings = {"env": os.environ | environment, "capture_output": True, "check": True}
        return min(seconds(subprocess.run, [sys.executable, *arguments], **settings)[0] for _ in range(given.tries))

    earlier = {"earlier": least(ASK, PYTHONPATH=str(given.earlier / "src"))} if given.earlier else {}
    return {"imports": least(["-c", IMPORTS]), "ours": least(ASK), **earlier}


PARTS = dict.fromkeys(MODELS, gaps) | {"reply-grid": reply_grids, "many-replies": many_replies, "ask": ask}


def _against(ours: list[float], plain: float) -> list[str]:
    ratios = [plain / each for each in ours]
    times = f"**{statistics.mean(ratios):.3g}** ({min(ratios):.3g})"
    return [str(len(ours)), f"{plain:.3g} s", f"{statistics.mean(ours):.3g} s", times]


def _speeds(found: Found) -> Iterator[list[str]]:
    for job in ("job", "grid"):
        for label in (each for each in MODELS if each in found):
            runs, what = found[label][job], f"N = {', '.join(map(str, MODELS[label][1]))}" if job == "job" else "grid"
            rows = statistics.mean(each["rows"] for each in runs)
            yield [
                f"{label}, {what}",
                *_against([each["seconds"] for each in runs], found[label]["plain"]),
                f"{rows:.0f}",
            ]
    for part, label in (
        ("reply-grid", "Replies to N = 1000"),
        ("many-replies", "Replies of many questions, N ≤ 10"),
    ):
        if part in found:
            yield [label, *_against(found[part]["ours"], found[part]["plain"]), ""]


def print_tables(found: Found) -> None:
    print(f"{found['machine']}\n")
    print_table(["", "Runs", "Plain", "Ours", "Times as fast: mean (slowest)", "Rows"], _speeds(found))
    models = [each for each in MODELS if each in found]
    errors = {
        f"{label}{', grid' * (job == 'grid')}": [each for run in found[label][job] for each in run["forecasts"]]
        for job in ("job", "grid")
        for label in models
    }
    errors["All"] = [each for some in errors.values() for each in some]
    print_table(["At N ≥ 100", *accuracy.HEADINGS], ([label, *accuracy.scored(each)] for label, each in errors.items()))
    rows = ([each, found[each]["dtype"], found[each]["noise"], f"{found[each]['gigabytes']:.1f} GB"] for each in models)
    print_table(["", "Dtype", "Its noise", "Peak memory, loading included"], rows)
    if times := found.get("ask"):
        beyond = {name: each - times["imports"] for name, each in times.items()}
        earlier = f", against {beyond['earlier']:.1f} s in the earlier version" if "earlier" in times else ""
        print(f"ask takes {beyond['ours']:.1f} s beyond {times['imports']:.1f} s of imports{earlier}.")


def _machine() -> str:
    able = torch.cpu.get_capabilities()
    bfloat16 = ", ".join(name for name, has in able.items() if "bf16" in name and has) or "no bfloat16 instructions"
    return f"{able['cpu_name']} ({bfloat16}), {torch.get_num_threads()} threads, PyTorch {torch.__version__}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--openbookqa", type=Path, help="its train.jsonl, which has most questions with an exact curve")
    parser.add_argument("--earlier", type=Path, help="a checkout of another version, whose ask is timed too")
    parser.add_argument("--questions", type=int, default=32, help="for many-replies")
    parser.add_argument("--tries", type=int, default=2, help="of ask")
    parser.add_argument("--store", type=Path, default=Path("out/speed.json"))
    given = parser.parse_args()
    found = json.loads(given.store.read_text()) if given.store.exists() else {"machine": _machine()}
    if found["machine"] != _machine():
        parser.error(f"{given.store} was measured on {found['machine']}; give another --store")
    given.store.parent.mkdir(parents=True, exist_ok=True)
    for part in (each for each in given.part or PARTS if each not in found):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            found[part] = process.submit(PARTS[part], part, given).result()
        given.store.write_text(json.dumps(found))
    print_tables(found)


if __name__ == "__main__":
    main()
