"""Feeds generated and then damaged files of every kind to import, and reports each traceback, hang or leaked mark.

Usage: python -m lab.imports.fuzz [SECONDS [FIRST_SEED]]
"""

import json
import signal
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from random import Random
from typing import Any

import yaml
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.command import convert

from .scripts import Generator

# Seconds of processor time, which other work on the machine does not use up.
HANG_SECONDS = 10
_SERVERS = (
    """vllm serve org/m --max-model-len $N -sc '{"a": 1}' --chat-template t.jinja --revision "$A" --port ${P:-81}""",
    "sudo timeout 1h ./llama-server -m ~/m/$A.gguf -a x,y -ot a=CPU --no-mmap $EXTRA",
    "docker run -d --name c -e A -v $(pwd)/m:/m -p 81:8000 --gpus device=0 vllm/vllm-openai /m/$B --x+ 1,2",
    "docker exec -i c bash -c 'cd /w && ollama run \"$1\"' -- m:1b",
    "ssh -p 2 host llama-server -hf org/m:Q8_0 -hff $(ls *.gguf | head -1)",
)
_HOST = (
    "[ -f x ] && L+=(--a) || exit 1",
    "while ! curl x; do N=$((N+1)); sleep 1 || break; done",
    "case $(uname) in a) A=1;; b) return;; esac",
    "A=$(nproc); read -p x -a L; mapfile -t L <<< $A; getopts a: B -a; cd ..; source x",
    "echo $A | tr a-z A-Z | cut -d, -f2 | tee -a f > g; B=$(basename $A .x)$(dirname $B)$(seq 3)$(<f)",
)
_SCRAPS = [
    *"'\"\\\n\t\r $(){}[]=;|&<>#`~-*?!%:,/@.019\0\1\u2018\u201c\u2013\u00a0\u00b2\ufdd0",
    "$(",
    "${",
    "$((",
    "<<E\n",
]
_SCRAPS += [
    "\nE\n",
    "\\\n",
    "[[ ",
    " ]]",
    "; do ",
    "; done",
    "if ",
    "; fi",
    "eval ",
    "```\n",
    "$$",
    "&a ",
    "*a",
    "9" * 30,
]
_SCRAPS += [
    "declare -A L; ",
    "declare -i N; ",
    "IFS=u; ",
    "$HOME",
    '"\\0"',
    "f() { f; }; f\n",
    "while :; do ",
    "unset ",
]
_ODD_VALUES: tuple[Any, ...] = (None, True, -1, 1.5, float("inf"), "", "${", "a:b", [], [[]], [None], {}, {1: {}}, "\0")


def _script(random: Random) -> str:
    lines = Generator(random).script().splitlines()
    for _ in range(random.randint(1, 4)):
        lines.insert(random.choice([5, len(lines)]), random.choice(_SERVERS + _HOST))
    return "\n".join(lines[: random.choice([7, 9, len(lines)])])


def _compose(random: Random) -> dict[str, Any]:
    base = {
        "image": "vllm/vllm-openai:${TAG:-a${B:+c}}",
        "environment": random.choice([["A=1", "B"], {"A": "${HOME}", "B": None}]),
        "env_file": [{"path": "x.env", "required": False}],
        "ports": ["1.2.3.4:81:8000/tcp", {"target": 1, "published": "2"}],
        "volumes": ["./m:/m:ro", {"type": "bind", "source": "~/x", "target": "/x"}],
        "deploy": {"resources": {"reservations": {"devices": [{"device_ids": ["0"]}]}}},
        "command": random.choice([["--model", "/m/a"], "org/m --x '${Y:?z}' $Z"]),
    }
    entrypoint = ["bash", "-c", _script(random).replace("$", "$$"), "--"]
    return {"services": {"a": base, "b": {"extends": {"service": "a"}, "entrypoint": entrypoint}}, "include": []}


def _llama_swap(random: Random) -> dict[str, Any]:
    model = {"cmd": "${a}\n# b\n-m /m/${MODEL_ID}.gguf --port ${PORT}", "aliases": ["n"], "env": ["A=${env.B}"]}
    return {"macros": {"a": "llama-server ${b}", "b": 1}, "models": {"m": model, "n": {"cmd": random.choice(_SERVERS)}}}


def _spark_recipe(random: Random) -> dict[str, Any]:
    command = random.choice([None, "vllm serve {model} -tp {n} -sc '{{\"a\": {n}}}'", *_SERVERS])
    return {"recipe_version": random.choice("12"), "model": "org/m", "container": "vllm-node", "command": command} | {
        "defaults": {"n": 2, "flag": True},
        "env": {"A": "${B:-{config.n}}"},
        "mods": ["x"],
    }


def _vllm_recipe(_: Random) -> dict[str, Any]:
    return {
        "meta": {"hardware": {"rtx_5090_2x": "verified"}, "tasks": ["text"]},
        "model": {"model_id": "org/m", "base_args": ["--a", 1], "base_env": {"A": "b"}, "docker_image": "a/b"},
        "features": {"f": {"modes": {"m": {"args": ["--b"]}}}},
        "variants": {"default": {"vram_minimum_gb": 20}},
        "dependencies": [{"optional": True}],
    }


def _unit(random: Random) -> str:
    settings = 'Environment="A=b c" N=1\nEnvironmentFile=-/x\nWorkingDirectory=%h/w\nExecStartPre=-@/bin/a b\n'
    return f"[Unit]\n[Service]\n{settings}ExecStart={random.choice(_SERVERS)} \\\n # c\n --y ${{A}}\n"


def _with_odd_values(value: Any, random: Random) -> Any:
    if random.random() < 0.015:
        return random.choice(_ODD_VALUES)
    if isinstance(value, dict):
        return {key: _with_odd_values(item, random) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_odd_values(item, random) for item in value]
    return _damaged(value, random) if isinstance(value, str) and random.random() < 0.1 else value


def _damaged(text: str, random: Random) -> str:
    for _ in range(random.choice([0, 1, 1, 2, 6])):
        start = random.randint(0, len(text))
        end = start + random.choice([0, 0, 1, 3, 20])
        elsewhere = random.randint(0, len(text))
        new = random.choice([random.choice(_SCRAPS), random.choice(_SCRAPS), text[elsewhere : elsewhere + 12], ""])
        text = text[:start] + new * random.choice([1] * 30 + [2, 40, 3000]) + text[end:]
    return text


def sample(seed: int) -> str:
    random = Random(seed)
    kinds: list[Callable[[Random], Any]] = [_script, _script, _compose, _llama_swap, _spark_recipe, _vllm_recipe, _unit]
    text = random.choice(kinds)(random)
    if not isinstance(text, str):
        text = yaml.safe_dump(_with_odd_values(text, random), sort_keys=False)
        if random.random() < 0.7:
            return text
    if random.random() < 0.1:
        text = random.choice(["cat > f <<E\n{}\nE\nbash f", "So:\n```sh\n{}\n```\n"]).format(text)
    return _damaged(text, random)


def outcome(text: str) -> str:
    """Imports a text, and fails on anything but sound entries or a message."""
    try:
        entries, notes = convert(text)
    except BadInput as error:
        entries, notes = {}, [str(error)]
    assert all(entry["model"].strip() for entry in entries.values()), "an entry has no model"
    assert "\\u0000" not in json.dumps([entries, notes]).replace("\\\\", ""), "a hole's mark is in the output"
    return "imported" if entries else "refused"


class _Hang(BaseException):
    pass


def _hang(*_: object) -> None:
    raise _Hang


def main(seconds: int = 600, seed: int = 0) -> int:
    counts: Counter[str] = Counter()
    end, slowest = time.monotonic() + seconds, (0.0, seed)
    signal.signal(signal.SIGPROF, _hang)
    while time.monotonic() < end:
        text, start = sample(seed), time.process_time()
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            counts[outcome(text)] += 1
        except (Exception, _Hang):
            counts["failed"] += 1
            print(f"seed {seed}: {traceback.format_exc(-2)}", flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
        slowest = max(slowest, (time.process_time() - start, seed))
        seed += 1
    print(f"{counts.total()} inputs in {seconds} s: {dict(counts)}.")
    print(f"The slowest, seed {slowest[1]}, took {slowest[0]:.1f} s.")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
