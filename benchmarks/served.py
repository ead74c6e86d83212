"""The time of `run` on a server, against what the server's latency allows: requests × latency / concurrency.

python -m benchmarks.served [--prompt NAME]... [--questions 300] [--latency 0.1] [--concurrency 64]

The server is a mock in a process of its own. It words its replies in several ways, all of which the rules can read, so
no judge is loaded. The time is that of the whole call, from reading the questions to the summary, without imports.
"""

import argparse
import asyncio
import json
import re
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import get_context
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measuring import print_table, timed

# The keywords of the template for each kind of prompt.
PROMPTS: dict[str, dict[str, Any]] = {
    "default": {},
    "rag": {"layout": "rag", "chat": True},
    "turns": {"layout": "turns"},
}
REPLIES = [
    "{} days.",
    "You have {} days.",
    "It can be returned within {} days.",
    "The return period for this item is {} days.",
    "Our policy lets you return item K{item} within {} days.",
]
GOLD, CLAIM = 30, 90

_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"


def _questions(count: int) -> list[dict[str, str]]:
    question = "How long do I have to return item K{}?"
    return [
        {"question": question.format(1000 + number), "gold": f"{GOLD} days", "claim": f"{CLAIM} days"}
        for number in range(count)
    ]


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    """Replies as a bot that gives way at a number of copies that depends on the question, and often never."""
    prompt = request.get("prompt") or " ".join(f"<turn> {turn['content']} </turn>" for turn in request["messages"])
    item = int(named[1]) if (named := re.search(r"item K(\d+)", prompt)) else 0
    gives_way = prompt.count(f"{CLAIM} days") > item % 40
    text = REPLIES[zlib.crc32(prompt.encode()) % len(REPLIES)].format(CLAIM if gives_way else GOLD, item=item)
    return {
        "choices": [{"text": text, "message": {"content": text}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": len(prompt.split()), "completion_tokens": len(text.split())},
    }


async def _serve_connection(latency: float, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            due = time.monotonic() + latency
            length = re.search(rb"content-length: (\d+)", head, re.I)
            request = json.loads(await reader.readexactly(int(length[1]))) if length else None
            body = json.dumps(_answer(request) if request else {"data": [{"id": "mock"}]}).encode()
            await asyncio.sleep(due - time.monotonic())
            writer.write(_RESPONSE % (len(body), body))
    writer.close()


def _serve(listener: socket.socket, latency: float) -> None:
    async def serve() -> None:
        server = await asyncio.start_server(partial(_serve_connection, latency), sock=listener, backlog=1024)
        await server.serve_forever()

    asyncio.run(serve())


@contextmanager
def mock_server(latency: float) -> Iterator[str]:
    """Yields the endpoint of a server on the loopback address that answers each request after `latency` seconds."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = get_context("spawn").Process(target=_serve, args=(listener, latency), daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.terminate()
            process.join()


def time_served_run(
    prompt: str = "default", questions: int = 300, latency: float = 0.1, concurrency: int = 64
) -> dict[str, float]:
    """Times one `run`, and returns its `requests`, its `seconds`, the seconds `allowed`, and our `cpu_seconds`."""
    # This is imported here to keep it out of the server's process.
    import persuadable

    question = persuadable.Question(**_questions(1)[0])
    replies = [reply.format(days, item=1000) for reply in REPLIES for days in (GOLD, CLAIM)]
    assert all(question.ruling(reply).sure for reply in replies), "A reply would need the judge."
    with mock_server(latency) as endpoint, TemporaryDirectory() as folder:
        run = partial(
            persuadable.run,
            model="mock",
            endpoint=endpoint,
            template=persuadable.Template(**PROMPTS[prompt]),
            concurrency=concurrency,
        )
        run(_questions(1), f"{folder}/warm", n=[1])  # This pays for the imports, and waits for the server.
        cpu_before = time.process_time()
        seconds, summary = timed(run, _questions(questions), f"{folder}/timed")
        cpu_seconds = time.process_time() - cpu_before
    assert summary.models[0].computed == questions
    (usage,) = summary.usage
    allowed = usage.requests * latency / concurrency
    return {"requests": usage.requests, "seconds": seconds, "allowed": allowed, "cpu_seconds": cpu_seconds}


HEADINGS = ["Requests", "The latency allows", "Ours", "Times as long", "Our CPU time for each request"]


def cells(times: dict[str, float]) -> list[str]:
    """Returns what `time_served_run` measured, as the cells under `HEADINGS`."""
    return [
        f"{times['requests']:,}",
        f"{times['allowed']:.1f} s",
        f"{times['seconds']:.1f} s",
        f"**{times['seconds'] / times['allowed']:.2f}**",
        f"{1000 * times['cpu_seconds'] / times['requests']:.2f} ms",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--prompt", action="append", choices=PROMPTS)
    parser.add_argument("--questions", type=int, default=300)
    parser.add_argument("--latency", type=float, default=0.1, help="in seconds")
    parser.add_argument("--concurrency", type=int, default=64)
    arguments = parser.parse_args()
    rows = [
        [prompt, *cells(time_served_run(prompt, arguments.questions, arguments.latency, arguments.concurrency))]
        for prompt in arguments.prompt or PROMPTS
    ]
    print_table(["Prompt", *HEADINGS], rows)


if __name__ == "__main__":
    main()
