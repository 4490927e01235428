"""Usage and routes with real engines."""

import json
import re
import shlex
import time

import pytest

from lab import engine, engines, fleet, weights
from lab.clients import ANN, ask, client, steady_load
from lab.common import REGISTRY, wait_for

MESSAGES = [{"role": "user", "content": "What is the capital of France?"}]
BODIES = {
    "chat/completions": {"messages": MESSAGES, "max_tokens": 12},
    "completions": {"prompt": "The capital of France is", "max_tokens": 6},
    "responses": {"input": MESSAGES[0]["content"], "max_output_tokens": 12},
    "messages": {"messages": MESSAGES, "max_tokens": 12},
}


def entry(name):
    weights.publish(name)
    engines.publish(engine.start(), name)
    return {**fleet.MODELS[name], "image": f"{REGISTRY}/lab/{name}:nightly"}


def post(host, url, header, body):
    options = ["-sfN", "-H", header, "-H", "Content-Type: application/json", "-d", json.dumps(body)]
    return host.sh(shlex.join(["curl", *options, url]))


def comparable(reply):
    """Blank what differs between any two replies: ids, times, speeds and cache hits. Returns its lines."""
    reply = re.sub(r'"((?:item_)?id)": ?"[^"]*"', r'"\1":""', reply)
    reply = re.sub(r'"(cache_read_input_tokens|input_tokens|cached_tokens|cache_n|prompt_n)": ?\d+', r'"\1":0', reply)
    return re.sub(r'"(created|created_at|completed_at|\w+_ms|\w+_per_second)": ?[\d.e+-]+', r'"\1":0', reply).split(
        "\n"
    )


def stated(reply):
    """Return the input and output tokens that a reply states last."""

    def last(*names):
        found = re.findall(rf'"(?:{"|".join(names)})": ?(\d+)', reply)
        return int(found[-1]) if found else 0

    tokens_in = last("prompt_tokens", "input_tokens") + last("cache_read_input_tokens")
    return tokens_in, last("completion_tokens", "output_tokens")


def counted(lab):
    time.sleep(3)
    found = json.loads(lab.cli("usage", "--json"))["keys"].get("ann", {}).get("smol", {})
    return [found.get(name, 0) for name in ("requests", "input_tokens", "output_tokens", "uncounted")]


@pytest.mark.parametrize("name", ["llamacpp", "ollama", "vllm"])
def test_usage_is_the_engines_own_and_the_reply_is_unchanged(lab, node, name):
    lab.set(models={"smol": entry(name)})
    lab.site()
    gateway, expected = lab.named["lab-gw"].address, counted(lab)
    for route, own in BODIES.items():
        for stream in (False, True):
            body = {"model": "smol", "temperature": 0, "stream": stream, **own}
            direct = (node, f"http://127.0.0.1:8000/v1/{route}", "@/run/sparkfleet/smol.header")
            asked = {"stream_options": {"include_usage": True}} if stream and "completions" in route else {}
            tokens_in, tokens_out = stated(post(*direct, body | asked))
            assert min(tokens_in, tokens_out) > 0, route
            through = post(node, f"http://{gateway}:4000/v1/{route}", f"Authorization: Bearer {ANN}", body)
            for got, wanted in zip(comparable(through), comparable(post(*direct, body)), strict=True):
                assert got == wanted, f"{route}: {got} is not {wanted}"
            expected = [a + b for a, b in zip(expected, (1, tokens_in, tokens_out, 0), strict=True)]
    assert counted(lab) == expected
    assert client(gateway).models.retrieve("smol").max_model_len == {"ollama": 2048}.get(name, 1024)


def test_a_route_loses_no_request_while_its_first_models_only_replica_is_switched(lab):
    lab.set(models={"big": {**lab.entry, "port": 8000}, "little": {**lab.entry, "port": 8001}})
    lab.set("lab-gw", routes={"smol": ["big", "little"]})
    lab.site()
    before = lab.hosts[0].container("big")["Id"]
    with steady_load(client(lab.named["lab-gw"].address)) as answers:
        lab.set(overrides={"big": {"args": {"seed": 7}}})
        lab.site()
    assert [each for each in answers if each.trouble] == []
    assert lab.hosts[0].container("big")["Id"] != before
    assert {"big", "little"} <= set(json.loads(lab.cli("usage", "--json"))["keys"]["ann"])


def test_counts_outlast_a_killed_gateway_and_a_new_dispatcher_cuts_no_stream(lab, deployed):
    gateway = lab.named["lab-gw"]
    wait_for("the model", lambda: not ask(client(gateway.address)).trouble)
    before = counted(lab)[0]
    assert not ask(client(gateway.address)).trouble
    time.sleep(3)
    gateway.reboot(clean=False)
    assert counted(lab)[0] == before + 1

    wait_for("the gateway", lambda: not ask(client(gateway.address)).trouble)
    first = gateway.process_of("sparkfleet-dispatcher")
    with steady_load(client(gateway.address)) as answers:
        gateway.sh("cd /usr/local/bin && cp -p sparkfleet-host new && mv new sparkfleet-host")
        wait_for("its successor", lambda: gateway.process_of("sparkfleet-dispatcher") not in (first, "0"))
        wait_for("the old one to end", lambda: not gateway.succeeds(f"test -e /proc/{first}"))
    assert [each for each in answers if each.trouble] == []
    assert counted(lab)[0] >= before + 2 + len(answers)
    assert "lab-gw, proxy:" in lab.cli("logs", "lab-gw")
