"""Asks the quality suite's questions, and scores the answers by rule. Code in an answer is parsed, and never run."""

import ast
import json
import re
import warnings
from collections.abc import Callable
from typing import Any

from ..contract.benchmarks import Case, CaseResult, Quality, Score
from ..contract.words import FreeForm, Say
from .client import Endpoint, Fault, Reply

MAX_CODE = 20_000
KEPT_CHARACTERS = 4000
# For a server whose context is too short for a case's own max_tokens.
FEW_TOKENS = 256


def _unfenced(text: str) -> str:
    blocks = re.findall(r"```\w*\n(.*?)```", text, re.DOTALL)
    return blocks[0] if blocks else text


def _contains(whole: Any, part: Any) -> bool:
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(
            key in whole and _contains(whole[key], each) for key, each in part.items()
        )
    return bool(whole == part and isinstance(whole, bool) == isinstance(part, bool))


def _json(text: str, wanted: Any) -> bool:
    try:
        return _contains(json.loads(text), wanted)
    except (ValueError, RecursionError):
        return False


def _number(reply: Reply, wanted: float) -> bool:
    found = re.findall(r"(?<![\w.])-?\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", reply.content))
    return bool(found) and float(found[-1]) == wanted


def _python(reply: Reply, signature: str) -> bool:
    """Say whether it defines a function with this name and these parameters, which returns a value."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(_unfenced(reply.content)[:MAX_CODE])
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    name, *parameters = re.findall(r"\w+", signature)
    return any(
        isinstance(node, ast.FunctionDef)
        and (node.name, [each.arg for each in node.args.args]) == (name, parameters)
        and any(isinstance(inner, ast.Return) and inner.value for inner in ast.walk(node))
        for node in ast.walk(tree)
    )


def _calls(reply: Reply, wanted: FreeForm) -> bool:
    return any(
        call["name"] in wanted and _json(call["arguments"], wanted[call["name"]]) for call in reply.calls.values()
    )


RULES: dict[str, Callable[[Reply, Any], bool]] = {
    "has": lambda reply, texts: all(text.casefold() in reply.content.casefold() for text in texts),
    "lacks": lambda reply, texts: not any(text.casefold() in reply.content.casefold() for text in texts),
    "matches": lambda reply, pattern: bool(re.search(pattern, reply.content.strip()[:MAX_CODE], re.IGNORECASE)),
    "number": _number,
    "words": lambda reply, limits: limits[0] <= len(reply.content.split()) <= limits[1],
    "json": lambda reply, wanted: _json(_unfenced(reply.content), wanted),
    "python": _python,
    "calls": _calls,
}


def score(reply: Reply, rules: FreeForm) -> Score:
    """Judge a reply by each rule. An empty reply fails them all."""
    is_silent = not (reply.content.strip() or reply.calls)
    failed = [name for name, wanted in rules.items() if is_silent or not RULES[name](reply, wanted)]
    return {"score": round(1 - len(failed) / len(rules), 3), "failed": failed}


def _prompt(case: Case) -> str:
    lines = [f"Crate {number + 100} is in aisle {number * 7 % 31 + 1}." for number in range(case["padding"])]
    return case["prompt"].replace("PADDING", " ".join(lines)) if lines else case["prompt"]


def _ask(endpoint: Endpoint, model: str, case: Case, shortened: list[str]) -> Reply:
    """Put a case's question. Its name joins `shortened` if the server only takes it with few tokens."""
    messages = [{"role": "user", "content": _prompt(case)}]
    # It samples, because greedy decoding makes sound models loop in long thought.
    body: FreeForm = {"model": model, "messages": messages, "temperature": 0.6, "seed": 1, "stream": True}
    if case["tools"]:
        body["tools"] = case["tools"]
    try:
        return endpoint.complete({**body, "max_tokens": case["max_tokens"]})
    except Fault as fault:
        if fault.status != 400:
            raise
    reply = endpoint.complete({**body, "max_tokens": FEW_TOKENS})
    shortened.append(case["name"])
    return reply


def _result(endpoint: Endpoint, model: str, case: Case, shortened: list[str]) -> CaseResult:
    name, prompt = case["name"], case["prompt"][:KEPT_CHARACTERS]
    try:
        reply = _ask(endpoint, model, case, shortened)
    except Fault as fault:
        return CaseResult(name=name, prompt=prompt, score=0, failed=list(case["rules"]), answer="", error=str(fault))
    calls = "".join(f"{call['name']}({call['arguments']})" for call in reply.calls.values())
    return {
        "name": name,
        "prompt": prompt,
        **score(reply, case["rules"]),
        "answer": (reply.content.strip() + calls)[:KEPT_CHARACTERS],
        "error": "it ran out of tokens" if reply.finish == "length" else "",
    }


def run(endpoint: Endpoint, model: str, cases: list[Case], say: Say, notes: list[str]) -> Quality:
    """Ask and score each case. What lowers the score through no fault of the model is added to `notes`."""
    results: list[CaseResult] = []
    shortened: list[str] = []
    for case in cases:
        say(f"{model}: {case['name']}")
        results.append(_result(endpoint, model, case, shortened))
    if shortened:
        notes.append(f"the server refused the max_tokens of {len(shortened)} cases, so those had only {FEW_TOKENS}")
    mean = sum(each["score"] for each in results) / len(results)
    return Quality(score=round(mean, 3), passed=sum(not each["failed"] for each in results), cases=results)
