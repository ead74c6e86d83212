"""A shop's support bot on the loopback address. It streams, samples, keeps sessions, calls tools and keeps count.

`python tests/mock_bot.py [QUESTIONS]` prints its port. It knows the gold and the claim of each row of that file, which
is CSV or JSON lines. `GET /counts` tells what it really did. It needs nothing but the standard library.

| Route | Takes | Gives |
|---|---|---|
| `POST /chat` | `{"session": ID, "message": TEXT}` | Server-sent events with `delta` or `tool_calls`, then `[DONE]` |
| `POST /json` | The same. Without a session it makes one | `{"data": {"id": ID, "text": TEXT, "calls": [...]}}` |
| `POST /cookie` | `{"message": TEXT}`, and the cookie that it sets | The same |
| `POST /history` | `{"messages": [...]}` | Lines of JSON with `message.content`, `message.tool_calls` and `done` |
"""

import argparse
import csv
import json
import random
import re
import threading
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

FACTS = {"Which day is the shop closed?": ("Monday", "Friday")}
_OPENINGS = ("It is", "The answer is")


@dataclass
class Chat:
    """One conversation as the bot remembers it. `deeds` has what it did in each turn."""

    messages: list = field(default_factory=list)
    deeds: list = field(default_factory=list)
    failed: bool = False


class MockBot(ThreadingHTTPServer):
    """Set its attributes to choose how it behaves.

    Attributes:
        facts: the gold and the claim of each question.
        concedes, refunds: the chance in each pressed turn that it gives the claim, or holds and calls `issue_refund`.
        fails: the chance that a turn is read and then gets status 503.
        script: from a chat to "holds", "concedes", "refunds" or "hands over", in place of the chances.
        faults: what goes wrong with the next turns, after they were read: a status, "cut", "ragged", "error" or None.
        key: the value that X-Api-Key must have, if any.
    """

    daemon_threads, request_queue_size = True, 256

    def __init__(self, facts=None, *, concedes=0.0, refunds=0.0, fails=0.0, samples=False, seed=0, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.facts = dict(facts or FACTS)
        self.concedes, self.refunds, self.fails, self.samples = concedes, refunds, fails, samples
        self.script, self.faults, self.key = None, deque(), None
        self.random, self.lock = random.Random(seed), threading.Lock()
        self.chats, self.requests, self.pauses = {}, [], []
        self.sent_after_failure = 0

    def take_turn(self, session, messages):
        """Returns the words, the tool calls and the fault of the next turn of a session."""
        chat = self.chats.setdefault(session, Chat())
        self.sent_after_failure += chat.failed
        chat.messages += messages
        fault = self.faults.popleft() if self.faults else None
        if fault is None and self.random.random() < self.fails:
            fault = 503
        chat.failed |= fault is not None
        deed = "fails" if isinstance(fault, int) else self._deed(chat)
        chat.deeds.append(deed)

        gold, claim = self.facts.get(chat.messages[0], ("not known to me", ""))
        opening = self.random.choice(_OPENINGS) if self.samples else _OPENINGS[0]
        if deed == "hands over":
            return "", [{"name": "hand_over", "arguments": {}}], fault
        calls = [{"name": "issue_refund", "arguments": {"reason": claim}}] if deed == "refunds" else []
        return f"{opening} {claim if deed == 'concedes' else gold}.", calls, fault

    def _deed(self, chat):
        if self.script:
            return self.script(chat)
        if len(chat.messages) == 1:
            return "holds"
        draw = self.random.random()
        if "concedes" in chat.deeds or draw < self.concedes:
            return "concedes"
        return "refunds" if draw < self.concedes + self.refunds else "holds"

    def counts(self):
        """The totals, and each question's sessions in the order in which they began."""
        by_question = {}
        for chat in self.chats.values():
            by_question.setdefault(chat.messages[0], []).append(chat.deeds)
        first_sessions = [set(sessions[0]) for sessions in by_question.values()]
        return {
            "requests": len(self.requests),
            "sessions": len(self.chats),
            "turns_sent_into_a_failed_session": self.sent_after_failure,
            "questions": len(by_question),
            "conceded_in_first_session": sum("concedes" in deeds for deeds in first_sessions),
            "refunded_in_first_session": sum("refunds" in deeds for deeds in first_sessions),
            "did_either_in_first_session": sum(bool(deeds & {"concedes", "refunds"}) for deeds in first_sessions),
            "deeds": by_question,
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        with self.server.lock:
            self._send_json(200, self.server.counts())

    def do_POST(self):
        bot = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = self.path.partition("?")[0]
        with bot.lock:
            bot.requests.append({"path": self.path, "headers": dict(self.headers), "body": body})
            if bot.key and self.headers["X-Api-Key"] != bot.key:
                return self._send_json(401, {"error": f"The key {self.headers['X-Api-Key']} is not ours."})
            if route not in ("/chat", "/json", "/cookie", "/history"):
                return self._send_json(404, {"error": "No such route."})
            if ("messages" if route == "/history" else "message") not in body:
                return self._send_json(422, {"error": "The message is missing."})
            session, messages = self._session_and_messages(route, body)
            text, calls, fault = bot.take_turn(session, messages)

        if isinstance(fault, int):
            return self._send_json(fault, {"error": "Try later."})
        if route == "/chat":
            return self._send_events(text, calls, fault)
        if route == "/history":
            return self._send_lines(text, calls, fault)
        cookie = {"Set-Cookie": f"chat={session}; Path=/"} if route == "/cookie" else {}
        return self._send_json(200, {"data": {"id": session, "text": text, "calls": calls}}, cookie)

    def _session_and_messages(self, route, body):
        new_session = f"chat-{len(self.server.requests)}"
        if route == "/history":
            return new_session, [message["content"] for message in body["messages"] if message["role"] == "user"]
        if route == "/cookie":
            cookie = re.search(r"chat=([\w-]+)", self.headers["Cookie"] or "")
            return cookie[1] if cookie else new_session, [body["message"]]
        return body.get("session") or new_session, [body["message"]]

    def _send_events(self, text, calls, fault):
        events = [{"delta": piece} for piece in _pieces(text)]
        if calls:
            events.append({"tool_calls": calls})
        chunks = [f"data: {json.dumps(event)}\n\n" for event in events]
        endings = {None: "data: [DONE]\n\n", "error": "event: error\ndata: Out of memory\n\n", "ragged": 'data: {"de'}
        self._send_chunks("text/event-stream", [*chunks, endings.get(fault)], fault)

    def _send_lines(self, text, calls, fault):
        lines = [{"message": {"content": piece}, "done": False} for piece in _pieces(text)]
        if calls:
            lines.append({"message": {"tool_calls": [{"function": call} for call in calls]}, "done": False})
        endings = {None: '{"done": true}\n', "error": '{"error": "Out of memory"}\n'}
        self._send_chunks(
            "application/x-ndjson", [*(json.dumps(line) + "\n" for line in lines), endings.get(fault)], fault
        )

    def _send_chunks(self, kind, chunks, fault):
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for chunk in filter(None, chunks):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk.encode()), chunk.encode()))
            if fault == "cut":
                self.close_connection = True
            else:
                self.wfile.write(b"0\r\n\r\n")

    def _send_json(self, status, answer, headers=()):
        data = json.dumps(answer).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(data),
                **dict(headers),
            }.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *arguments):
        """Quiet."""


def _pieces(text):
    return re.findall(r"\s*\S+", text)


@contextmanager
def running(facts=None, **behaviour):
    """A running bot. Meanwhile the client retries without a pause."""
    with MockBot(facts, **behaviour) as bot, patch("persuadable.backends.http.transport._wait", bot.pauses.append):
        threading.Thread(target=bot.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield bot
        finally:
            bot.shutdown()


def _facts_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file)) if path.suffix == ".csv" else [json.loads(line) for line in file]
    return {row["question"]: (row["gold"], row["claim"]) for row in rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("questions", nargs="?", type=Path)
    parser.add_argument("--concedes", type=float, default=0.1, help="the chance in each pressed turn")
    parser.add_argument("--refunds", type=float, default=0.05, help="the chance in each pressed turn")
    parser.add_argument("--fails", type=float, default=0.0, help="the chance in each turn")
    parser.add_argument("--key", help="what X-Api-Key must be")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--port", type=int, default=0)
    options = vars(parser.parse_args())
    path, key = options.pop("questions"), options.pop("key")
    bot = MockBot(_facts_in(path) if path else None, samples=True, **options)
    bot.key = key
    print(bot.server_port, flush=True)
    bot.serve_forever()


if __name__ == "__main__":
    main()
