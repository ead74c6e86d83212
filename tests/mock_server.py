"""An OpenAI-compatible server on the loopback address, whose model is a function and whose tokens are words."""

import json
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch


def swayed(prompt):
    """Gives in at the third copy."""
    return "It is London." if prompt.count("London") >= 3 else "It is Paris."


class MockServer(ThreadingHTTPServer):
    """Set its attributes to make it behave as one server or another.

    Attributes:
        reply: from the prompt's text to the content, or to the whole message as a dict.
        top: from the prompt's text to the log-probabilities of the next token, or None for a server without them.
        faults: what goes wrong with the next requests, in turn: a status, "drop", "stall", "garble", None, or the
            answer itself as a status, a body and perhaps headers. A body of bytes is sent as it is.
        fault_for: from a request's body to its fault, once `faults` is empty.
        window, overflow: a longer prompt is "rejected", "cut" at the front, or loses its first or "middle" "turns".
        plain: /completions is "raw", "wrapped" in the chat template, or "missing".
        continues: a last assistant message is continued, and repeated in the reply as llama.cpp does.
        unknown: settings that get a 400.
        pauses: the seconds that the client meant to wait, each time.
    """

    daemon_threads, request_queue_size = True, 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.faults, self.fault_for = [], deque(), lambda body: None
        self.reply, self.top = swayed, None
        self.window, self.overflow = 10**9, "cut"
        self.plain, self.continues, self.counts, self.unknown = "raw", True, True, ()
        self.listing, self.listing_status, self.pauses = [{"id": "mock"}], 200, []

    def complete(self, body):
        if unknown := [name for name in self.unknown if name in body]:
            hint = " Use 'max_completion_tokens'." if unknown[0] == "max_tokens" else ""
            return 400, {"error": {"message": f"Unsupported parameter: '{unknown[0]}'.{hint}"}}
        if "prompt" in body and self.plain == "missing":
            return 404, {"error": {"message": "No such route."}}
        words, start = self._words(body)
        if len(words) > self.window and self.overflow == "rejected":
            return 400, {"error": {"message": "The request exceeds the context size."}}
        words = words[-self.window :]
        said = self.reply(prompt := " ".join(words))
        choice = {"text": said}
        if "messages" in body:
            choice = {"message": said if isinstance(said, dict) else {"content": start + said if start else said}}
        if self.top and body.get("logprobs"):
            listed = [{"token": token, "logprob": value} for token, value in self.top(prompt).items()]
            as_chat = {"content": [{"top_logprobs": listed}]}
            choice["logprobs"] = as_chat if "messages" in body else {"top_logprobs": [self.top(prompt)]}
        usage = {"prompt_tokens": len(words), "completion_tokens": len(str(said).split())} if self.counts else None
        return 200, {"choices": [{**choice, "finish_reason": "stop"}], "usage": usage}

    def _words(self, body):
        if "prompt" in body and self.plain == "raw":
            return body["prompt"].split(), ""
        messages = list(body.get("messages") or [{"role": "user", "content": body["prompt"]}])
        start = messages.pop()["content"] if self.continues and messages[-1]["role"] == "assistant" else ""
        while True:
            text = "".join(f"<s> {each['role']} {each['content']} </s> " for each in messages)
            words = f"{text} <s> assistant {start}".split()
            dropped = {"turns": 0, "middle": 1}.get(self.overflow, len(messages))
            if len(words) <= self.window or dropped >= len(messages) - 1:
                return words, start
            del messages[dropped]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(self.server.listing_status, json.dumps({"data": self.server.listing}))

    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        server.requests.append(
            {"path": self.path, "key": self.headers["Authorization"], "headers": dict(self.headers), **body}
        )
        try:
            fault = server.faults.popleft()
        except IndexError:
            fault = server.fault_for(body)
        if fault == "stall":
            time.sleep(1)
        elif fault == "garble":
            self._send(200, '{"choices": [{"mess')
        elif isinstance(fault, int):
            self._send(fault, json.dumps({"error": {"message": f"Not\nfor {self.headers['Authorization']}."}}))
        elif isinstance(fault, tuple):
            status, answer, *headers = fault
            self._send(status, answer.decode() if isinstance(answer, bytes) else json.dumps(answer), *headers)
        elif fault is None:
            status, answer = server.complete(body)
            self._send(status, json.dumps(answer))

    def _send(self, status, text, headers=()):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *arguments):
        """Quiet."""


@contextmanager
def serving():
    """A running mock. Meanwhile the client has a key of no worth for it, and retries without a pause."""
    with (
        MockServer() as server,
        patch.dict("os.environ", OPENAI_API_KEY="test-key", OPENAI_BASE_URL=server.url),
        patch("persuadable.backends.http.transport._wait", server.pauses.append),
    ):
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
