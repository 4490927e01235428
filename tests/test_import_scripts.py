from random import Random

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.command import convert
from hypothesis import given
from hypothesis import strategies as st

from lab.imports import fuzz, real_bash
from lab.imports.comparison import our_calls
from lab.imports.scripts import Generator
from tests.test_import import one

SERVE = "vllm serve org/m --max-model-len"
PLAIN = {"engine": "vllm", "model": "org/m", "args": {"max-model-len": 4096}}


@given(st.integers(0, 10**9))
def test_a_generated_script_is_read_as_real_bash_runs_it(seed):
    script = Generator(Random(seed)).script()
    real = real_bash.calls(script)
    assert real
    assert our_calls(script) == real


def test_damaged_files_give_entries_or_a_message():
    assert {fuzz.outcome(fuzz.sample(seed)) for seed in range(100)} == {"imported", "refused"}


@pytest.mark.parametrize(
    "text",
    [
        f'case "${{1:-b}}" in a) N=1;; b|c) N=4096;; *) exit 2;; esac\n{SERVE} $N',
        f"K=4\n{SERVE} $((K * 2**10))",
        f'main() {{ local n=$1; shift; {SERVE} "$n" "$@"; }}\nmain 4096 "$@"',
        f"N=4096\nwhile [[ $# -gt 0 ]]; do N=$2; shift 2; done\nwhile getopts n: o; do N=1; done\n{SERVE} $N",
        f'read -rp "Length? " N\n{SERVE} ${{N:-4096}}',
        "A=org B=m\nvllm serve $A/$B --max-model-len 4096",
        f"command -v vllm >/dev/null || {{ echo no >&2; exit 1; }}\nif ! {{ true && false; }}; then {SERVE} 4096; fi",
        f"while true; do {SERVE} 4096; ((tries++)); sleep 5; done",
        f"{SERVE} 4096 &\nfor i in $(seq 1 600); do curl -s x && exit 0; done\nexit 1",
        f"$SUDO nice -n 5 taskset -c 0-3 timeout -k 5 1h conda run -n e {SERVE} 4096",
        f"tmux new -d -s m '{SERVE} 4096'",
        f"ssh -p 22 spark bash -s <<'END'\nN=4096\n{SERVE} $N\nEND",
        f"cat > go.sh <<'END'\n{SERVE} $1\nEND\nchmod +x go.sh\n./go.sh 4096",
        f"echo N=4096 > settings\n. ./settings\nsource .venv/bin/activate\n{SERVE} $N",
        f'if [[ "${{BASH_SOURCE[0]}}" == "$0" ]]; then {SERVE} 4096; else {SERVE} 1; fi',
        "exec > >(tee log) 2>&1\nM=$(echo ORG/M | tr A-Z a-z)\nvllm serve $M --max-model-len 4096",
        f"Here's what I run (it's quick):\n{SERVE} 4096\nif you want more, that's fine.",
        f"```sh\nN=4096\n```\n```python\nc = C(\n'a)\n```\n```\n{SERVE} $N\n```\n```\n| a | it's (\n```",
        f"#!/bin/sh\ncat > notes <<END\nmodel: x\nEND\n{SERVE} 4096",
    ],
)
def test_a_script_is_followed_as_its_defaults_run_with_no_warning(text):
    assert one(text) == (PLAIN, "")


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (f"{SERVE} 4096 $EXTRA", "does not settle $EXTRA"),
        (f'A=()\n[ -f t ] && A+=(--chat-template t)\n{SERVE} 4096 "${{A[@]}}"', "what line 2 decides"),
        (f'A="4096"\nif curl x; then A="$A --eager"; fi\n{SERVE} $A', "what line 2 decides"),
        (f"f() {{ if [ -d a ]; then S=1; return; fi; S=2; }}\nf\n{SERVE} 4096 --seed $S", "--seed is left out"),
        (f"for S in 1 2; do nc -z x $S && break; done\n{SERVE} 4096 --seed $S", "--seed is left out"),
        (f"{SERVE} 4096 --seed $((GB * 1024))", "$GB"),
        (f"{SERVE} 4096 --seed <your seed>", "$your_seed"),
        (f'[ -z "$TOKEN" ] && exit 1\n{SERVE} 4096', "gives up on line 1"),
        (f"source settings.sh\n{SERVE} ${{N:-4096}}", "settings.sh, which is not read"),
        ("vllm serve org/m\n  --max-model-len 4096", "backslash after line 1"),
        (f"{SERVE} 4096 if it fits", "--max-model-len takes one value"),
        (f"sudo swapoff -a\n{SERVE} 4096", "swapoff"),
    ],
)
def test_what_is_unknown_or_mended_gets_one_warning(text, warning):
    entries, notes = convert(text)
    assert list(entries.values()) == [PLAIN]
    assert [warning in note for note in notes] == [True], notes


def test_both_sides_of_a_choice_that_the_host_makes_are_imported():
    entries, notes = convert("if nvidia-smi | grep -q GB10; then vllm serve org/big; else vllm serve org/small; fi")
    assert list(entries) == ["org/big", "org/small"]
    assert "alternatives" in notes[0]


def test_a_command_for_another_engine_leaves_the_rest():
    entry, notes = one(f"trtllm-serve org/m\n{SERVE} 4096")
    assert (entry, "it starts trtllm" in notes) == (PLAIN, True)


def test_an_unset_variable_is_taken_for_neither_the_image_nor_the_model():
    entry, notes = one("docker run $OPTIONS --rm vllm/vllm-openai $FLAGS --model org/m --enforce-eager $MORE")
    assert (entry["image"], entry["model"], entry["args"]) == ("vllm/vllm-openai", "org/m", {"enforce-eager": True})
    assert all(name in notes for name in ("$OPTIONS", "$FLAGS", "$MORE"))


def test_relative_paths_start_from_the_working_folder():
    entry, notes = one("cd /srv/llm && llama-server -m q/a.gguf --chat-template-file ./t.jinja")
    assert (entry["model"], entry["mounts"], notes) == ("/srv/llm/q/a.gguf", ["/srv/llm/t.jinja"], "")
    entry, notes = one('HERE=$(cd "$(dirname "$0")" && pwd)\nllama-server -m /a.gguf --grammar-file "$HERE/g.gbnf"')
    assert entry["args"] == {"grammar-file": "/CHANGE-ME/g.gbnf"}
    assert "g.gbnf" in notes


def test_what_an_entry_needs_beyond_its_command_is_said():
    assert one("vllm serve intfloat/multilingual-e5-large")[0]["task"] == "embedding"
    assert one("vllm serve BAAI/bge-reranker-v2-m3")[0]["task"] == "rerank"
    assert one("vllm serve openai/whisper-large-v3")[0]["task"] == "transcription"
    assert "task" not in one("vllm serve embed-lab/Embedded-Chat-8B")[0]
    built_here = one("docker build -t me/x .\ndocker run me/x vllm serve org/m")[1]
    assert "Set image_from" in built_here
    assert "push it to a registry" in built_here
    assert "INCOMPLETE: the container also runs /p.sh" in one("docker run a/b sh -c 'sh /p.sh; vllm serve org/m'")[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('vllm serve "" --seed 1', "names no model"),
        ("if [ -d a ]; then M=org/a; else M=org/b; fi\nvllm serve $M", "what line 1 decides"),
        ("llama-server -m /models/*.gguf", "is a pattern"),
        ("llama-server --models-preset a.ini", "router"),
        ('case "$1" in start) vllm serve org/m;; esac', "set -- ARGUMENTS"),
        ("exit 0\nvllm serve org/m", "ends on line 1"),
        ("A=1\nif true; then\nvllm serve org/m", "starts on line 2 is never closed"),
        ("if true; then\n  a && && b\nfi\nvllm serve org/m", "is not valid shell"),
        ("trtllm-serve org/m", "^it starts trtllm"),
        ("docker run a/b --model org/m", "does not tell which engine"),
        ("echo " + "$(" * 40 + ")" * 40, "deeper than 32"),
        ("{ " * 100_000, "deeper than 32"),
        ("f() { f; }; f", "deeper than 32"),
        ("A='eval $A'; eval $A", "deeper than 32"),
        ("A=A; echo $((A))", "deeper than 32"),
        ("echo {1..999999999}", "10,000 items"),
        ("a | " * 100_000, "100 pipes"),
        ("for a in {1..600}; do vllm serve org/m$a; done", "500 servers"),
        ("A=({1..9000}); while :; do B=(${A[@]} $((i++))); done", "limit of steps"),
    ],
    ids=lambda value: value[:24],
)
def test_a_refusal_gives_its_reason(text, message):
    with pytest.raises(BadInput, match=message):
        convert(text)


def test_a_regular_expression_that_could_take_for_ever_is_unknown():
    _, notes = one(f"[[ {'a' * 50}! =~ ^(a+)+$ ]] && S=1\nvllm serve org/m --seed $S")
    assert "what line 1 decides" in notes
