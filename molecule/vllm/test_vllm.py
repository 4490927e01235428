import json
import re
import shlex

import openai
import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint import counters

from lab import dashboard, engine, engines, recipes, weights
from lab.clients import ask, client
from lab.common import REGISTRY, SOURCE
from lab.user import UNIT

NEWER = "lab/vllm:newer"


def test_real_vllm_answers_offline_from_the_pinned_weights(node):
    assert "Paris" in node.answer()
    assert weights.SMOL in node.container()["Args"]
    assert "HF_HUB_OFFLINE=1" in node.container()["Config"]["Env"]


def test_it_streams_through_the_gateway_on_each_kind_of_route(lab):
    through, question = client(lab.named["lab-gw"].address), "What is the capital of France?"
    answer = ask(through, user="x" * (8 << 20))
    assert ("Paris" in answer.text, answer.pieces > 3, answer.trouble) == (True, True, "")
    assert (
        "Paris"
        in through.responses.create(model="smol", input=question, temperature=0, max_output_tokens=20).output_text
    )
    body = {"max_tokens": 20, "temperature": 0, "messages": [{"role": "user", "content": question}], "model": "smol"}
    assert "Paris" in through.post("/messages", body=body, cast_to=object)["content"][0]["text"]


def test_none_of_its_routes_answers_another_host_without_a_key(lab, node):
    routes = set(re.findall(r"Route: (\S+), Methods: (\w+)", node.sh(f"journalctl -u {UNIT}")))
    assert ("/invocations", "POST") in routes
    assert len(routes) > 15
    # A gateway has a /health of its own, for load balancers. It never reaches the engine.
    routes = {(path, method) for path, method in routes if path != "/health"}
    gateway = lab.named["lab-gw"]
    entrances = {f"http://{host.address}:4000": "401" for host in (node, gateway)}
    entrances |= {f"https://{node.address}:4001": "000", f"http://{node.address}:8000": "000"}
    for base, status in entrances.items():
        curl = """curl -sk -m 5 -o /dev/null -w '%{http_code} ' -d '{"model": "smol", "prompt": "a"}'"""
        calls = [
            f"{curl} -X {method.replace('HEAD', 'GET')} {base}{re.sub('{.*?}', 'x', path)}" for path, method in routes
        ]
        assert gateway.sh(f"{'; '.join(calls)}; true").split() == [status] * len(routes), base
    with pytest.raises(openai.NotFoundError):
        client(node.address).post(f"http://{node.address}:4000/invocations", body={"model": "smol"}, cast_to=object)


def test_its_parser_accepts_every_recipe(node):
    commands = recipes.commands("vllm") | {"a wrong one": ["vllm", "serve", "m", "--moe-backend", "none-such"]}
    commands["a misspelt one"] = ["vllm", "serve", "m", "--reasoning-parser", "qwen"]
    node.write("/tmp/commands", json.dumps([recipes.vllm_parse(), commands]))
    run = f"docker run --rm -i --network none --entrypoint python3 {node.container()['Image']}"
    result = node.infra.run(f"{run} -c {shlex.quote((SOURCE / 'parse_each.py').read_text())} < /tmp/commands")
    assert result.rc == 0, result.stderr[-3000:]
    failed = {name: status for name, (status, _) in json.loads(result.stdout.splitlines()[-1]).items() if status}
    assert failed == {"a wrong one": 2, "a misspelt one": 1}, result.stdout[-3000:]


def test_the_metrics_that_the_dashboard_and_the_watchdog_use_exist(node):
    text = node.sh("curl -sf 127.0.0.1:8000/metrics")
    names = set(re.findall(r"vllm:\w+", " ".join(dashboard.queries())))
    assert len(names) == 2
    assert names <= set(re.findall(r"(?m)^vllm:\w+", text))
    assert counters.read(text)["generated"] > 0 < counters.read(text)["prompted"]


def test_a_removed_flag_never_stops_the_old_server(lab):
    before = lab.containers()
    lab.override(args={"disable-log-requests": True})
    assert "vLLM has removed the flag --disable-log-requests" in lab.site(ok=False)
    assert lab.containers() == before


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        # The running vLLM has this flag, and sparkfleet's own list of removed ones does not.
        ({"disable-cascade-attn": True}, "unrecognized arguments: --disable-cascade-attn"),
        ({"reasoning-parser": "qwen"}, "invalid reasoning parser: qwen"),
    ],
    ids=["a removed flag", "a misspelt reasoning parser"],
)
def test_a_newer_parser_refuses_while_the_old_server_serves(lab, node, args, cause):
    engines.publish_newer_parser(engine.start(), NEWER)
    before = lab.containers(), node.process_of(UNIT)
    lab.override(image=f"{REGISTRY}/{NEWER}", args=args)
    text = " ".join(lab.site(ok=False).split())
    assert "the new image refused the arguments" in text
    assert cause in text
    assert (lab.containers(), node.process_of(UNIT)) == before
    assert "Paris" in node.answer()


@pytest.mark.full
def test_it_passes_twenty_times_of_twenty(lab):
    for _ in range(20):
        assert "5 passed" in lab.verify("lab-01")


@pytest.mark.full
def test_a_release_that_cannot_start_is_undone_and_the_cause_is_named(lab, node):
    lab.override(args={"max-model-len": 100_000})
    text = lab.site(ok=False)
    assert "Cause: The context is longer than the model was made for." in text
    assert "Lower max-model-len to 8192" in text
    assert "is back, and verified" in text
    assert "Paris" in node.answer()


@pytest.mark.full
def test_the_embedding_recipe_answers(lab):
    weights.publish_small(weights.EMBEDDER)
    lab.set(models={"embed": {"recipe": "all-minilm-l6-v2", "image": lab.entry["image"], "env": lab.entry["env"]}})
    lab.site()
    reply = client(lab.named["lab-gw"].address).embeddings.create(model="embed", input="Hello")
    assert len(reply.data[0].embedding) == 384
