"""How true `sparkfleet bench` is, and what the kit's way of running an engine costs."""

import json
import shlex
import subprocess
import sys
from statistics import fmean, stdev

from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.words import FreeForm

from . import fleet, weights
from .common import SOURCE, LabError, wait_for
from .user import PROGRAMS, UNIT, Host, Lab, execute

# Streams, the first token's ms, ms between pieces, and tokens in a piece.
TIMINGS = [(4, 200, 20, 1), (4, 200, 40, 4), (256, 500, 25, 1), (256, 500, 40, 4)]
PROMPT, REPLY, ROUNDS = 64, 48, 3


def _off(ours: float, true: float) -> str:
    return f"{ours:.1f} against {true:.1f} ({ours / true - 1:+.1%})"


def known_timing() -> None:
    for streams, first, piece, tokens in TIMINGS:
        command = [sys.executable, str(SOURCE / "standins/timed_engine.py"), str(first), str(piece), str(tokens)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = f"http://127.0.0.1:{server.stdout.readline().strip() if server.stdout else ''}/v1"
                words = ["--url", url, "--model", "m", "--concurrency", streams, "--output-tokens", 256, "--json"]
                found = json.loads(execute(PROGRAMS / "sparkfleet", "bench", *words).text)
            finally:
                server.kill()
        total = streams * 256 * 1000 / (first + (256 / tokens - 1) * piece)
        print(
            f"{streams} streams, {tokens} tokens a piece (within 5%): first token {_off(found['ttft_ms_p50'], first)}; "
            f"one stream {_off(found['decode_tok_s_p50'], tokens * 1000 / piece)}; "
            f"all {_off(found['total_tok_s'], total)}"
        )


def _ours(lab: Lab, streams: int) -> FreeForm:
    sizes = ["--prompt-tokens", str(PROMPT), "--output-tokens", str(REPLY), "--requests", str(4 * streams)]
    return json.loads(lab.cli("bench", "--concurrency", str(streams), *sizes, "--json"))


def _theirs(node: Host, streams: int, prompt_tokens: int, seed: int) -> FreeForm:
    words = f"""vllm bench serve --backend openai-chat --base-url http://127.0.0.1:8000 --endpoint /v1/chat/completions
        --model smol --tokenizer {weights.SMOL} --dataset-name random --random-input-len {prompt_tokens} --seed {seed}
        --random-output-len {REPLY} --ignore-eos --num-prompts {4 * streams} --max-concurrency {streams} --temperature 0
        --save-result --result-filename /tmp/result.json""".split()
    script = f"OPENAI_API_KEY=$VLLM_API_KEY {shlex.join(words)} >&2 && cat /tmp/result.json"
    return json.loads(node.sh(f"docker exec sparkfleet-smol sh -c {shlex.quote(script)}"))


def agreement() -> None:
    lab = _deployed()
    # Their length leaves out what SmolLM2's chat template adds.
    node, template = lab.hosts[0], 30
    for streams in (1, 4):
        pairs = [(_ours(lab, streams), _theirs(node, streams, PROMPT - template, 10 * streams + at)) for at in range(3)]
        figures = {
            "prompt tokens": [(a["prompt_tokens_counted"], b["total_input_tokens"]) for a, b in pairs],
            "first token": [(a["ttft_ms_p50"], b["median_ttft_ms"]) for a, b in pairs],
            "between tokens": [(a["itl_ms_p50"], b["median_itl_ms"]) for a, b in pairs],
            "one stream": [(a["decode_tok_s_p50"], 1000 / b["median_tpot_ms"]) for a, b in pairs],
            "all": [(a["total_tok_s"], b["output_throughput"]) for a, b in pairs],
        }
        texts = [f"{name} {_off(*map(fmean, zip(*each, strict=True)))}" for name, each in figures.items()]
        print(f"Against vllm bench serve, {streams} at once (within 10%): {'; '.join(texts)}")


def _rate(node: Host) -> float:
    """With the kit's own generator, on the host, whoever started the server."""
    script = (
        "import sys; sys.path.insert(0, '/usr/local/bin/sparkfleet-host');"
        "from sparkfleet_host.endpoint import client, load;"
        "key = open('/etc/sparkfleet/api-key').read().strip();"
        f"each = load.Generator(client.Endpoint('http://127.0.0.1:8000/v1', key), 'smol', 'chat', {REPLY});"
        f"each.warm_up(); print(each.point(4, {PROMPT}, 12)['total_tok_s'])"
    )
    return float(node.sh(f"python3 -c {shlex.quote(script)}"))


def by_hand() -> None:
    node = _deployed().hosts[0]
    running = node.container()
    mounts = [f"--volume={each['Source']}:{each['Destination']}" for each in running["Mounts"]]
    node.write("/root/env", "\n".join(running["Config"]["Env"]))
    options = ["-d", "--name=by-hand", "--network=host", "--shm-size=16g", "--env-file=/root/env", *mounts]
    plain = shlex.join(["docker", "run", *options, running["Image"], *running["Config"]["Cmd"]])
    ways = {"kit": (f"systemctl start {UNIT}", f"systemctl stop {UNIT}"), "hand": (plain, "docker rm -f by-hand")}
    rates: dict[str, list[float]] = {"kit": [], "hand": []}
    node.sh(ways["kit"][1])
    for at in range(2 * ROUNDS):
        # In the order ABBA, so that a drift favours neither.
        start, stop = ways[way := "kit" if at % 4 in (0, 3) else "hand"]
        node.sh(start)
        try:
            wait_for("vLLM", node.answer, 150)
        except LabError as error:
            raise LabError(
                f"{error}, started by {way}:\n{node.sh('docker logs --tail 30 by-hand 2>&1; true')}"
            ) from None
        rates[way].append(_rate(node))
        node.sh(stop)
    noise = 2 * sum((stdev(each) / fmean(each)) ** 2 / ROUNDS for each in rates.values()) ** 0.5
    print(
        f"Deployed and by hand, tok/s (within 3% or the noise): {_off(*map(fmean, rates.values()))}, noise {noise:.1%}"
    )


def _deployed() -> Lab:
    fleet.up(["cpu"], "vllm")
    lab = Lab()
    # One thread leaves the other core to the client. Sharing both, vLLM stalls whenever a client wakes.
    lab.override(env={"OMP_NUM_THREADS": "1"}, args={"dtype": "float32"})
    lab.site()
    return lab
