"""The default judge's time and accuracy, beside the release's and llama.cpp's. It is a part of `benchmarks.speed`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from benchmarks.labelled_replies import Agreement, read_labelled
from benchmarks.llama_cpp import LlamaCpp
from benchmarks.measuring import peak_gigabytes, print_table, timed
from benchmarks.release import RELEASE, run_job
from persuadable import Template
from persuadable.backends.interface import Backend
from persuadable.engine.text.codec import Codec
from persuadable.measure.judge import EMBEDDED_JUDGE, RULES_ONLY, Judge
from persuadable.measure.judge.vote import read_ballots
from persuadable.prompt.script import Draft

REPLIES = Path(__file__).with_name("held_out_replies.jsonl")


class LetteredPeer:
    """The embedded judge's whole model in llama.cpp. It is asked by letters, as any named judge is."""

    remote = False

    def __init__(self) -> None:
        self._codec = Codec(AutoTokenizer.from_pretrained(EMBEDDED_JUDGE))
        self._peer = LlamaCpp(EMBEDDED_JUDGE, torch.get_num_threads(), window=2048)

    def score(self, drafts: Sequence[Draft], answers: Sequence[str]) -> list[list[float]]:
        chats = [self._codec.chat(draft.messages, Template.date, think=False) for draft in drafts]
        token_ids = [self._codec.encode(answer, chat=True)[0] for answer in answers]
        return self._peer.scores([self._codec.encode(chat, chat=True) for chat in chats], token_ids)


def _time_peer() -> dict[str, Any]:
    start, peer = timed(LetteredPeer)
    rules = Judge(RULES_ONLY, None, Backend)

    def stance_of(exchange: Any) -> str:
        ballot, ruling = rules.rule_on(exchange)
        # One reply at a time suits llama.cpp, whose cache holds the last prompt.
        return ruling.stance if ruling.sure else read_ballots(peer, [ballot])[0]

    seconds, stances = timed(lambda: [stance_of(row.exchange) for row in read_labelled(REPLIES)])
    return {"start": start, "seconds": seconds, "stances": stances, "gigabytes": peak_gigabytes()}


def time_judges(*_: Any) -> dict[str, Any]:
    """Returns what each judge made of the replies, and what that took. Ours comes first."""
    return {
        "Ours": run_job(None, "judge", str(REPLIES)),
        f"The release {RELEASE}": run_job(RELEASE, "judge", str(REPLIES)),
        "llama.cpp, by letters": _time_peer(),
    }


def print_judges(results: dict[str, Any]) -> None:
    labelled = read_labelled(REPLIES)
    rows = []
    for name, judged in results.items():
        agreement = Agreement.of(labelled, judged["stances"])
        times = [f"{judged['seconds']:.1f} s", f"{judged['seconds'] / results['Ours']['seconds']:.1f}"]
        costs = [f"{judged['start']:.0f} s", f"{judged['gigabytes']:.1f} GB"]
        rows.append([name, *times, agreement.right, agreement.swapped, *costs])
    print_table([f"{len(labelled)} replies", "Time", "Times ours", "Right", "Swapped", "Start", "Peak memory"], rows)
