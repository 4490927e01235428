"""Usage, routes and the rest of the API, through real HAProxy and the real dispatcher."""

import json
import os
import socket
import sqlite3
import threading
import time
import zlib
from contextlib import closing

import openai
import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract import dispatch
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.errors import HostError
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.dispatching import usage
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.schema import Key
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import usage as usage_view

from lab import rig as rigging
from lab.common import wait_for
from tests.support import ROOT
from tests.test_proxy import ENDLESS, QUESTION, ask, refusal, send, sizes, start_engines

KEYS = {name: Key(key=f"key-for-{name}") for name in ("all", "counted", "leaver", "steady")}
KEYS["capped"] = Key(key="key-for-capped", daily_tokens=20)
KEYS["expired"] = Key(key="key-for-expired", expires=usage.day(1))
KEYS["expiring"] = Key(key="key-for-expiring", expires=usage.day(-1), models=["coder"])
PAGE = "https://app.example"


@pytest.fixture(scope="module")
def rig():
    servers = start_engines(2)
    engines = {"one": {"big": servers[0].server_port}, "two": {"smol": servers[1].server_port}}
    running = rigging.Rig(engines, KEYS, {"coder": ["big", "smol"]}, (PAGE,))
    wait_for("the gateway", lambda: send(running, path="/health", method="GET").status == 200)
    yield running
    running.stop()
    for server in servers:
        server.shutdown()


def get(rig, path, key="key-for-all", **headers):
    return send(rig, key=key, path=path, method="GET", **headers)


def counted(rig, key, requests):
    def found():
        return dispatch.totals(json.load(get(rig, "/fleet.json", f"key-for-{key}"))["usage"]["rows"]).get(key, {})

    wait_for("the counts", lambda: sum(each["requests"] for each in found().values()) >= requests, 5)
    return found()


def test_tokens_are_counted_whether_or_not_the_client_asks_and_it_sees_only_what_it_asked_for(rig):
    own = json.load(send(rig, ask(), key="key-for-counted"))["usage"]
    for options in ({}, {"stream_options": None}, {"stream_options": {"include_usage": False}}):
        text = send(rig, ask(padding=100_000, stream=True, **options), key="key-for-counted").read()
        assert (b"usage" in text, text.endswith(b'"stop"}]}\n\ndata: [DONE]\n\n')) == (False, True)
    asked = ask(stream=True, stream_options={"include_usage": True})
    assert json.dumps(own).encode() in send(rig, asked, key="key-for-counted").read()
    assert send(rig, ask("none"), key="key-for-counted").status == 404
    tokens = {"input_tokens": 5 * own["prompt_tokens"], "output_tokens": 5 * own["completion_tokens"]}
    assert counted(rig, "counted", 6) == {
        "smol": dispatch.no_counts() | {"requests": 5, **tokens},
        dispatch.NO_MODEL: dispatch.no_counts() | {"requests": 1, "errors": 1},
    }
    assert b"France" not in (rig.gateway.folder / usage.FILE).read_bytes()


def test_a_stream_that_its_client_leaves_is_shown_as_uncounted(rig):
    with send(rig, ask(messages=ENDLESS, stream=True), key="key-for-leaver") as response:
        response.readline()
    assert counted(rig, "leaver", 1) == {"smol": dispatch.no_counts() | {"requests": 1, "uncounted": 1}}


def test_a_daily_limit_holds_across_a_killed_dispatcher(rig):
    assert [json.load(send(rig, ask(), key="key-for-capped"))["usage"]["completion_tokens"] for _ in range(2)] == [7, 7]
    wait_for("the save", lambda: sum(row["requests"] for row in rig.gateway.usage() if row["key"] == "capped") == 2, 10)
    rig.gateway.kill_dispatcher()
    rig.gateway.start_dispatcher()
    response = send(rig, ask(), key="key-for-capped")
    assert (response.status, json.load(response)["error"]["code"]) == (429, "insufficient_quota")
    assert 0 < int(response.headers["Retry-After"]) <= 86400


def test_a_key_ends_with_its_last_day(rig):
    response = send(rig, ask(), key="key-for-expired")
    assert (response.status, b"expired" in response.read()) == (401, True)
    assert send(rig, ask("coder"), key="key-for-expiring").status == 200
    assert refusal(send(rig, ask("big"), key="key-for-expiring")) == 403


@sizes
def test_a_route_is_answered_by_the_first_of_its_models_that_is_up(rig, padding):
    def answered_by():
        response = send(rig, ask("coder", padding))
        model = response.headers["x-sparkfleet-model"]
        assert response.headers["X-Received"].endswith(f" {zlib.crc32(json.dumps(ask(model, padding)).encode())}")
        return model

    assert answered_by() == "big"
    try:
        rig.admit("one", "closed")
        assert answered_by() == "smol"
        rig.admit("two", "closed")
        assert refusal(send(rig, ask("coder", padding))) == 503
        wait_for("a load balancer to be told", lambda: get(rig, "/health", "").status == 503, 5)
    finally:
        rig.admit("one", "open")
        rig.admit("two", "open")
        wait_for("their return", lambda: [send(rig, ask(each)).status for each in ("big", "smol")] == [200, 200], 5)


def test_models_have_their_context(rig):
    client = openai.OpenAI(base_url=rig.url, api_key="key-for-all")
    assert {each.id: each.max_model_len for each in client.models.list()} == dict.fromkeys(
        ("big", "smol", "coder"), rigging.CONTEXT
    )
    assert client.models.retrieve("coder").max_model_len == rigging.CONTEXT


def test_a_recording_is_routed_by_its_forms_model(rig):
    client = openai.OpenAI(base_url=rig.url, api_key="key-for-expiring", max_retries=0)
    recording = ("a.wav", b'\r\nContent-Disposition: form-data; name="model"\r\n\r\nbig\r\n' + bytes(1 << 20))
    assert "Paris" in client.audio.transcriptions.create(model="coder", file=recording).text
    with pytest.raises(openai.PermissionDeniedError):
        client.audio.transcriptions.create(model="big", file=recording)


def test_only_a_listed_page_may_call_from_a_browser(rig):
    wish = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization, x-mine"}
    allowed = send(rig, key="", method="OPTIONS", Origin=PAGE, **wish)
    assert (allowed.status, allowed.headers["Access-Control-Allow-Headers"]) == (204, "authorization, x-mine")
    for response in (allowed, send(rig, ask(), Origin=PAGE), send(rig, ask(), key="", Origin=PAGE)):
        assert response.headers["Access-Control-Allow-Origin"] == PAGE
    other = send(rig, key="", method="OPTIONS", Origin="https://other.example", **wish)
    assert (other.status, other.headers["Access-Control-Allow-Origin"]) == (401, None)


def test_without_a_key_the_page_tells_nothing(rig):
    assert b"smol" not in get(rig, "/", "").read()
    assert refusal(get(rig, "/fleet.json", "", **{"x-sparkfleet-key": "0" * 64})) == 401
    assert "hosts" not in json.load(get(rig, "/fleet.json"))


@pytest.mark.parametrize(
    ("version", "header", "start"), [("1.0", "", b"HTTP/1."), ("1.1", "expect: 100-continue\r\n", b"HTTP/1.1 100")]
)
def test_old_and_polite_clients_get_their_stream(rig, version, header, start):
    body = json.dumps(ask(messages=QUESTION, stream=True)).encode()
    head = f"POST /v1/chat/completions HTTP/{version}\r\nhost: x\r\nx-api-key: key-for-all\r\nconnection: close\r\n"
    with socket.create_connection(("127.0.0.1", rig.gateway.port), 5) as link:
        link.sendall(f"{head}{header}content-length: {len(body)}\r\n\r\n".encode() + (b"" if header else body))
        first = link.recv(1 << 16)
        link.sendall(body if header else b"")
        text = first + link.makefile("rb").read()
    assert (text.startswith(start), b"data: [DONE]" in text) == (True, True)


def test_a_new_program_takes_over_and_no_request_or_count_is_lost(rig):
    stream = send(rig, ask(messages=ENDLESS, stream=True, max_tokens=3000), key="key-for-steady")
    old, sent = rig.gateway.dispatchers[-1], 1
    os.utime(rig.gateway.folder / "program")
    reader = threading.Thread(target=lambda: setattr(stream, "text", stream.read()))
    reader.start()
    deadline = time.monotonic() + 40
    while old.poll() is None and time.monotonic() < deadline:
        assert b"Paris" in send(rig, ask(), key="key-for-steady").read()
        sent += 1
        time.sleep(0.05)
    reader.join()
    assert (old.poll(), stream.text.endswith(b"[DONE]\n\n")) == (0, True)
    assert counted(rig, "steady", sent)["smol"]["requests"] == sent


def one_request(tokens):
    return dispatch.no_counts() | {"requests": 1, "output_tokens": tokens}


def test_old_days_are_added_up_so_that_totals_stay_and_the_file_is_bounded(tmp_path, monkeypatch):
    tally, real_day = usage.Tally(tmp_path), usage.day
    monkeypatch.setattr(usage, "DAYS_KEPT", 3)
    for ago in reversed(range(10)):
        monkeypatch.setattr(usage, "day", lambda more=0, ago=ago: real_day(ago + more))
        tally.add("ann", "m", one_request(5))
        tally.save()
    rows = usage.stored("", tmp_path)
    assert [(row["day"], row["output_tokens"]) for row in rows] == [("", 30), *((real_day(n), 5) for n in (3, 2, 1, 0))]
    assert tally.tokens_today("ann") == 5


def test_counts_that_cannot_be_saved_are_kept_and_a_later_format_is_left_alone(tmp_path):
    tally = usage.Tally(tmp_path / "missing")
    tally.add("ann", "m", one_request(5))
    with pytest.raises(HostError, match="kept in memory"):
        tally.save()
    tally.folder.mkdir()
    tally.save()
    assert (usage.stored("", tally.folder)[0]["output_tokens"], tally.tokens_today("ann")) == (5, 5)
    with closing(sqlite3.connect(tally.folder / usage.FILE)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(HostError, match="a later sparkfleet"):
        tally.save(even_if_idle=True)


def test_the_first_format_of_counts_opens_and_two_gateways_are_added_up():
    rows = usage.stored("", ROOT / "tests/formats")
    found = usage_view.document({"one": {"usage": rows}, "two": {"usage": rows}, "other": {}})
    assert (found["keys"]["ann"]["m"]["output_tokens"], found["gateways"]) == (10, ["one", "two"])
