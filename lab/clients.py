"""People who call a lab's models with the official client."""

import itertools
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import openai

from .common import wait_for

ANN = "sk-labOnlyKeyOfAnn0123456789"


def client(address: str, key: str = ANN, port: int = 4000, ca: Any = None) -> openai.OpenAI:
    """It never tries again, so that every failure shows."""
    transport = openai.DefaultHttpxClient(trust_env=False, verify=ca or True)
    url = f"{'https' if ca else 'http'}://{address}:{port}/v1"
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=120, http_client=transport)


@dataclass
class Answer:
    text: str = ""
    pieces: int = 0
    replica: str = ""
    # Empty if the stream was whole.
    trouble: str = "the stream was cut"


def ask(through: openai.OpenAI, question: str = "What is the capital of France?", **more: Any) -> Answer:
    answer, options = Answer(), {"model": "smol", "max_tokens": 20, "temperature": 0, **more}
    try:
        messages: Any = [{"role": "user", "content": question}]
        with through.chat.completions.create(messages=messages, stream=True, **options) as stream:
            answer.replica = stream.response.headers["x-sparkfleet-replica"]
            for choice in (choice for chunk in stream for choice in chunk.choices):
                answer.text, answer.pieces = answer.text + (choice.delta.content or ""), answer.pieces + 1
                answer.trouble = "" if choice.finish_reason else answer.trouble
    except openai.APIStatusError as error:
        answer.replica, answer.trouble = error.response.headers.get("x-sparkfleet-replica", ""), repr(error)
    except Exception as error:  # the client lets its transport's errors through in a stream
        answer.trouble = repr(error)
    return answer


@contextmanager
def steady_load(through: openai.OpenAI) -> Iterator[list[Answer]]:
    """Three clients that stream without a pause. One sends bodies that are larger than the gateway's buffer."""
    answers: list[Answer] = []
    done, numbers = threading.Event(), itertools.count()

    def keep_asking(padding: int) -> None:
        while not done.is_set():
            answers.append(ask(through, f"Tell story number {next(numbers)}.", max_tokens=60, user="x" * padding))
            time.sleep(0.1 if answers[-1].trouble else 0)

    with ThreadPoolExecutor() as pool:
        for padding in (0, 0, 200_000):
            pool.submit(keep_asking, padding)
        try:
            wait_for("the load to begin", lambda: len(answers) > 3)
            yield answers
            count = len(answers)
            wait_for("some more answers", lambda: len(answers) > count + 6)
        finally:
            done.set()
