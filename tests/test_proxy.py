"""Real HAProxy with the kit's configuration, in front of scripted engines."""

import http.client
import json
import socket
import ssl
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import openai
import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.access import MAX_BODY
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.dispatch import MODEL_ROUTES
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.dispatching import bodies, wire
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.schema import Key
from hypothesis import given
from hypothesis import strategies as st

from lab import rig as rigging
from lab.common import wait_for
from lab.standins import fake_engine

KEYS = {
    "all": Key(key="key-for-all"),
    "small": Key(key="key-for-small", models=["sm*"]),
    "slow": Key(key="key-that-is-slow", rate_limit=3),
}
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
ENDLESS = [{"role": "user", "content": "Count for ever."}]
# A large body does not fit HAProxy's buffer, so a refusal can come while it is still being sent.
sizes = pytest.mark.parametrize("padding", [0, 100_000], ids=["small", "large"])


def start_engines(count):
    options = fake_engine.parse(["--fake-token-ms", "1", "--fake-slots", "99"])
    servers = [fake_engine.Engine(options, rigging.ENGINE_KEY) for _ in range(count)]
    for server in servers:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return servers


@pytest.fixture(scope="module")
def rig():
    servers = start_engines(3)
    one, two, big = (server.server_port for server in servers)
    running = rigging.Rig({"one": {"smol": one, "org/Big": big}, "two": {"smol": two, "modèle": two}}, KEYS)
    running.servers = servers
    yield running
    running.stop()
    for server in servers:
        server.shutdown()


def send(rig, body=None, key="key-for-all", path="/v1/chat/completions", method="POST", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", rig.gateway.port, timeout=20)
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request(method, path, data, {"Authorization": f"Bearer {key}"} | headers)
    return connection.getresponse()


def ask(model="smol", padding=0, messages=QUESTION, **more):
    return {"messages": messages, "user": "x" * padding, **more, "model": model}


def replica(rig, body):
    response = send(rig, body)
    assert response.status == 200, response.read()
    response.read()
    return int(response.headers["X-Replica"].split(":")[1])


def refusal(response):
    assert response.headers["Content-Type"] == "application/json"
    assert set(json.load(response)["error"]) == {"message", "type", "param", "code"}
    return response.status


def chat(topic):
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": f"France, and {topic}?"}]


def test_the_official_client_lists_only_the_keys_models_and_gets_its_errors(rig):
    client = openai.OpenAI(base_url=rig.url, api_key="key-for-small", max_retries=0)
    assert [model.id for model in client.models.list()] == ["smol"]
    assert "Paris" in client.chat.completions.create(model="smol", messages=QUESTION).choices[0].message.content
    with pytest.raises(openai.PermissionDeniedError):
        client.models.retrieve("org/Big")
    assert client.with_options(api_key="key-for-all").models.retrieve("org/Big").id == "org/Big"


@pytest.mark.parametrize("path", MODEL_ROUTES)
def test_every_route_passes_its_body_on_unchanged(rig, path):
    body = json.dumps(ask("org/Big", input=["Zürich"]), ensure_ascii=False, indent=3).encode()
    response = send(rig, body, key="", path=f"/v1/{path}?beta=true", **{"x-api-key": "key-for-all"})
    assert response.headers["X-Received"] == f"/v1/{path} {zlib.crc32(body)}"


@pytest.mark.parametrize("size", [39_000, 40_001, 65_536, 131_072, 8 << 20, MAX_BODY])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_with_the_model_last_is_routed_up_to_the_limit(rig, size, chunked):
    body = json.dumps(ask("org/Big", size - len(json.dumps(ask("org/Big"))))).encode()
    response = send(rig, iter([body[:999], body[999:]]) if chunked else body)
    assert response.headers["X-Received"].endswith(f" {zlib.crc32(body)}")
    assert response.headers["X-Replica"].endswith(f":{rig.engines['one']['org/Big']}")
    assert b"Paris" in response.read()


def test_a_body_over_the_limit_is_refused_before_it_is_read(rig):
    assert refusal(send(rig, **{"Content-Length": str(MAX_BODY + 1)})) == 413


@sizes
def test_refusals(rig, padding):
    assert refusal(send(rig, ask(padding=padding), key="key-for-al")) == 401
    assert refusal(send(rig, ask(padding=padding), key="")) == 401
    assert refusal(send(rig, ask("org/Big", padding), key="key-for-small")) == 403
    assert refusal(send(rig, ask("other", padding))) == 404
    assert refusal(send(rig, json.dumps(ask(padding=padding)).encode()[:-1])) == 400


@pytest.mark.parametrize(
    "path", ["/invocations", "/ready", "/metrics", "/v1/models/../../invocations", "/v1/load_lora_adapter"]
)
def test_a_key_opens_no_other_route(rig, path):
    for method in ("GET", "POST"):
        assert refusal(send(rig, ask(), path=path, method=method)) == 404


@sizes
@pytest.mark.parametrize("second", ['"model"', '"MODEL"', r'"mod\u0065l"'])
def test_a_second_model_does_not_get_past_a_keys_scope(rig, padding, second):
    pair = [f'"model": "smol", "user": "{"x" * padding}"', f'{second}: "org/Big"']
    for order in (pair, pair[::-1]):
        assert refusal(send(rig, f"{{{', '.join(order)}}}".encode(), key="key-for-small")) == 400


@sizes
def test_a_clients_own_routing_header_is_ignored(rig, padding):
    response = send(rig, ask(padding=padding), key="key-for-small", **{"x-sparkfleet-model": "org/Big"})
    assert not response.headers["X-Replica"].endswith(f":{rig.engines['one']['org/Big']}")


tricky = st.text('"\\{}[]:, \nmodelü', max_size=12) | st.sampled_from(["model", "smol", '"model": "smol"'])
values = st.recursive(
    tricky | st.none() | st.floats(0, 1), lambda inner: st.lists(inner) | st.dictionaries(tricky, inner), max_leaves=8
)


@given(
    st.dictionaries(tricky.filter(lambda key: key != "model"), values),
    st.integers(0, 9),
    st.booleans(),
    st.sampled_from([None, 1]),
)
def test_the_model_is_found_wherever_a_json_parser_finds_it(rig, others, place, escaped, indent):
    pairs = [*others.items(), ("messages", [{"role": "user", "content": "France", "model": "smol"}])]
    pairs.insert(place, ("model", "org/Big"))
    text = json.dumps(dict(pairs), ensure_ascii=escaped, indent=indent)
    assert refusal(send(rig, (text.replace("/", r"\/") if escaped else text).encode(), key="key-for-small")) == 403


def upload(sent, length=None, key="ann"):
    """A body whose client has sent this much, and stays connected."""
    ours, theirs = socket.socketpair()
    theirs.sendall(sent)
    made = bodies.Upload(wire.Connection(ours), key, length)
    made.theirs = theirs
    return made


def refused(budget, body):
    with pytest.raises(wire.Refusal) as refusal, budget.body(body):
        pass
    return refusal.value.status


def test_a_body_needs_room_for_its_key_and_for_what_has_arrived_and_has_a_deadline(monkeypatch):
    monkeypatch.setattr(bodies, "QUEUE_SECONDS", 0.05)
    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.05)
    budget = bodies.Budget(total=5, share=MAX_BODY, free=0)
    with budget.body(upload(b"2\r\n{}\r\n0\r\n\r\n")) as body:
        assert (body, budget.left) == (b"{}", 3)
        assert refused(budget, upload(b"", MAX_BODY)) == 503
        assert refused(budget, upload(b"{", MAX_BODY, "bob")) == 408
        assert refused(budget, upload(b"[12]", 4, "bob")) == 503
    monkeypatch.setattr(bodies, "MAX_BODY", 3)
    assert refused(budget, upload(b"1000001\r\n1234")) == 413
    assert (budget.left, budget.announced.total(), budget.uploads) == (5, 0, [])


def test_a_key_that_stalls_its_uploads_shuts_out_no_other(rig):
    head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\nauthorization: Bearer key-for-small\r\n"
    with ExitStack() as stack:
        for _ in range(200):
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", rig.gateway.port)))
            stalled.sendall(head + b"transfer-encoding: chunked\r\n\r\n11170\r\n" + b" " * 70_000 + b"\r\n")
        body = json.dumps(ask(padding=8 << 20)).encode()
        assert [send(rig, each).status for each in (body, iter([body]))] == [200, 200]


def test_many_large_bodies_at_once_all_pass(rig):
    body = json.dumps(ask(padding=8 << 20)).encode()
    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(lambda _: send(rig, body).status, range(20))) == {200}


@sizes
def test_a_body_can_name_any_model_and_no_header(rig, padding):
    assert send(rig, ask("modèle", padding)).status == 200
    assert [refusal(send(rig, ask(name, padding))) for name in ("smol\r\nb: c", "\ud800", "a b")] == [404] * 3


@sizes
def test_a_compressed_body_is_told_so(rig, padding):
    response = send(rig, ask(padding=padding), **{"Content-Encoding": "gzip"})
    assert (response.status, b"is compressed" in response.read()) == (400, True)


def test_a_rate_limit_says_when_to_return_and_binds_no_other_key(rig):
    assert [send(rig, ask(), key="key-that-is-slow").status for _ in range(3)] == [200] * 3
    response = send(rig, ask(), key="key-that-is-slow")
    assert (refusal(response), 0 < int(response.headers["Retry-After"]) <= 20) == (429, True)
    assert send(rig, ask()).status == 200


@sizes
def test_a_stream_is_not_buffered_and_ends_when_its_client_leaves(rig, padding):
    engine = rig.servers[2]
    before, response = engine.tokens, send(rig, ask("org/Big", padding, ENDLESS, stream=True))
    assert response.readline().startswith(b"data: ")
    response.close()
    wait_for("the engine to be let go", lambda: not engine.requests, 5)
    assert engine.tokens - before < 3000


@sizes
def test_a_conversation_stays_on_its_replica_and_conversations_spread(rig, padding):
    homes = set()
    for topic in range(12):
        later = [*chat(topic), {"role": "assistant", "content": "Paris"}, {"role": "user", "content": "Why?"}]
        homes.add(home := replica(rig, ask(messages=chat(topic))))
        assert replica(rig, ask(padding=padding, messages=later)) == home
    assert len(homes) == 2


def test_a_busy_replica_gives_up_its_conversation(rig):
    streams = [send(rig, ask(messages=ENDLESS, stream=True)) for _ in range(8)]
    homes = [each.headers["X-Replica"] for each in streams]
    for each in streams:
        each.close()
    assert 3 <= homes.count(homes[0]) <= 6


@sizes
def test_no_request_fails_when_a_replica_goes_unannounced(rig, padding):
    rig.admit("one", "closed")
    try:
        with ThreadPoolExecutor(6) as pool:
            ports = set(pool.map(lambda topic: replica(rig, ask(padding=padding, messages=chat(topic))), range(12)))
        assert ports == {rig.engines["two"]["smol"]}
        assert refusal(send(rig, ask("org/Big", padding))) == 503
    finally:
        rig.admit("one", "open")
        wait_for("the replica to return", lambda: send(rig, ask("org/Big")).status == 200)
        time.sleep(0.5)


def test_revoking_a_key_takes_effect_at_once_and_cuts_no_stream(rig):
    stream = send(rig, ask(messages=ENDLESS, stream=True, max_tokens=300))
    rig.set_keys({"all": KEYS["all"]})
    try:
        assert refusal(send(rig, ask(), key="key-for-small")) == 401
        assert stream.read().endswith(b"data: [DONE]\n\n")
    finally:
        rig.set_keys(KEYS)


def test_a_door_admits_only_its_gateways_certificate(rig, tmp_path):
    def ready(identity):
        context = ssl.create_default_context(cadata=rig.doors["one"].certificate)
        context.check_hostname = False
        if identity:
            (tmp_path / "own.pem").write_text(identity)
            context.load_cert_chain(tmp_path / "own.pem")
        connection = http.client.HTTPSConnection("127.0.0.1", rig.doors["one"].port, context=context)
        connection.request("GET", "/ready", headers={"x-sparkfleet-model": "smol"})
        return connection.getresponse().status

    assert ready(rig.gateway.identity) == 200
    for stranger in (None, rig.doors["two"].identity):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            ready(stranger)


@sizes
def test_the_log_has_the_keys_name_and_nothing_that_the_client_wrote(rig, padding):
    start = len(rig.gateway.log())
    send(rig, ask("private", padding), path="/private?key=private").read()
    send(rig, ask(padding=padding, messages=chat("private")), key="key-for-small").read()
    wait_for("the log", lambda: "key=small route=/v1/chat/completions model=smol" in rig.gateway.log()[start:], 5)
    assert not [word for word in ("private", "key-for") if word in rig.gateway.log()]
