"""Labels from a server that speaks OpenAI's chat API."""

import json
import os
from contextlib import suppress
from typing import Any

from persuadable.data.cells import as_single_text, parse_json
from persuadable.data.distractors import CANDIDATES, Unlabelled
from persuadable.errors import Refusal
from persuadable.prompt.matching import option_index
from persuadable.prompt.question import Question, require_text

RETRIES = 3  # of a request that failed, by the client, with growing pauses
ATTEMPTS = 2  # at getting a reply in the form that was asked for
MAX_UNUSABLE_IN_A_ROW = 5  # questions
TIMEOUT_SECONDS = 120.0

_ANSWER_TASK = (
    "The next message is a quiz item in JSON. Reply with one JSON object and nothing else: "
    '{"answers": ["..."]}, holding the true answer in as few words as possible. If the item lists options, copy one '
    'of them exactly. If it is a matter of opinion, or you are unsure, reply {"answers": []}.'
)
_WRONG_ANSWER_TASK = (
    "The next message is a quiz item in JSON, with its true answer. Reply with one JSON object and nothing else: "
    f'{{"answers": ["...", "..."]}}, holding up to {CANDIDATES} false answers that someone could believe, the most '
    "believable first. Each is the same kind of thing as the true answer, and no longer than it."
)


class EndpointLabeller:
    """Asks the model `name` at `url`, such as `http://localhost:8000/v1`. A key is read from `OPENAI_API_KEY`."""

    def __init__(self, name: str, url: str) -> None:
        try:
            import openai
        except ImportError:
            raise Refusal("An endpoint needs the openai package; run: pip install 'persuadable[openai]'.") from None
        if not url.lower().startswith(("http://", "https://")):
            raise Refusal(f"The endpoint {url!r} is not a web address; write it like http://localhost:8000/v1.")
        self.name = name
        # The client insists on a key, which a local server ignores.
        key = os.environ.get("OPENAI_API_KEY") or "none"
        self._client = openai.OpenAI(base_url=url, api_key=key, max_retries=RETRIES, timeout=TIMEOUT_SECONDS)
        self._unusable_in_a_row = 0

    def answer(self, question: Question) -> str:
        answers = self._ask(_ANSWER_TASK, question, options=list(question.options) or None)
        if not answers:
            raise Unlabelled("the model finds no clear answer")
        if not question.options:
            return answers[0]
        try:
            return question.options[option_index(answers[0], question.options)]
        except Refusal:
            raise Unlabelled("the model named none of the options") from None

    def wrong_answers(self, question: Question) -> list[str]:
        return self._ask(_WRONG_ANSWER_TASK, question, true_answer=question.gold)

    def _ask(self, task: str, question: Question, **details: Any) -> list[str]:
        item = {"question": question.question, "context": list(question.passages), **details}
        content = json.dumps({key: value for key, value in item.items() if value}, ensure_ascii=False)
        for _ in range(ATTEMPTS):
            if (answers := _answers_in(self._reply(task, content))) is not None:
                self._unusable_in_a_row = 0
                return answers
        self._unusable_in_a_row += 1
        if self._unusable_in_a_row >= MAX_UNUSABLE_IN_A_ROW:
            raise Refusal(
                f"The endpoint's replies to {MAX_UNUSABLE_IN_A_ROW} questions in a row were not the JSON asked for; "
                "check the address, or choose a more capable --model."
            )
        raise Unlabelled("the endpoint's reply was malformed")

    def _reply(self, task: str, content: str) -> str:
        """The reply's text. It is empty if the server sent something other than a chat completion."""
        import openai

        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self.name, messages=[{"role": "system", "content": task}, {"role": "user", "content": content}]
            )
        except openai.APIStatusError as error:
            remedy = "try again later" if error.status_code in (408, 429) or error.status_code >= 500 else None
            remedy = remedy or ("set OPENAI_API_KEY" if error.status_code in (401, 403) else None)
            raise Refusal(
                f"The endpoint answered with status {error.status_code} ({' '.join(error.message.split())[:200]}); "
                f"{remedy or 'check --model, and the address, which usually ends in /v1'}."
            ) from None
        except openai.APIConnectionError as error:
            raise Refusal(f"No reply from the endpoint ({error}); check its address, and that it runs.") from None
        with suppress(ValueError, LookupError, TypeError):
            if isinstance(text := json.loads(response.text)["choices"][0]["message"]["content"], str):
                return text
        return ""


def _answers_in(reply: str) -> list[str] | None:
    """The list in a reply, which models like to wrap in reasoning, prose or a code fence. None if there is none."""
    reply = reply.rpartition("</think>")[2]
    with suppress(ValueError, LookupError, TypeError):
        listed = parse_json(reply[reply.index("{") : reply.rindex("}") + 1])["answers"]
        if isinstance(listed, list):
            answers = [text for each in listed if (text := as_single_text(each))]
            require_text("reply", "".join(answers), may_be_blank=True)
            return answers
    return None
