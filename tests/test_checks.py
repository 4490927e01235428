import json

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract import check_names
from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint import checks, garbage
from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint.client import Endpoint, Reply
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.main import main
from hypothesis import given
from hypothesis import strategies as st

ALL = {name: {} for name in checks.CHECKS}


def verify(url, chosen=ALL, **session):
    return checks.verify(checks.Session(Endpoint(url, timeout=1), "smol", **session), chosen)


@pytest.mark.parametrize("fault", ["none", "thinks"])
def test_a_sound_server_passes_every_check(fake, fault):
    assert {result["name"]: result["status"] for result in verify(fake(fault))} == dict.fromkeys(ALL, "pass")


@pytest.mark.parametrize(
    ("fault", "check", "detail"),
    [
        ("never-ready", "listed", "gave 503"),
        ("unlisted", "listed", "is not listed"),
        ("on-cpu", "on_gpu", "30% of the model on the CPU"),
        ("garbage", "answer", "the content repeats '! '"),
        ("repeats", "answer", "the content repeats"),
        ("reasoning-garbage", "answer", "the reasoning repeats '!'"),
        ("reasoning-content-garbage", "answer", "the reasoning repeats '!'"),
        ("answer-in-reasoning", "answer", "check the reasoning parser"),
        ("empty", "answer", "is empty"),
        ("wrong-answer", "answer", "expected 'Paris'"),
        ("wrong-model", "answer", "came from the model 'other'"),
        ("stalls", "stream", "stalled"),
        ("ends-early", "stream", "ended early"),
        ("bad-json", "json", "no JSON object"),
        ("bad-tools", "tools", "step 3, not streamed"),
        ("bad-streamed-tools", "tools", "step 3, streamed"),
        ("bad-embeddings", "embeddings", "no closer"),
        ("ranks-backwards", "rerank", "is not ranked first"),
        ("deaf", "transcription", "it heard ''"),
        ("blind", "image", "expected 'red'"),
        ("truncates", "context", "expected 'marigold'"),
    ],
)
def test_a_healthy_but_wrong_server_is_refused(fake, fault, check, detail):
    last = verify(fake(fault))[-1]
    assert (last["name"], last["status"]) == (check, "fail")
    assert detail in last["detail"]


def test_running_out_of_tokens_while_thinking_is_told_from_being_broken(fake):
    results = verify(fake("thinks-for-ever"), {})
    assert "fail" not in [result["status"] for result in results]
    assert "ran out of tokens while thinking" in results[1]["detail"]


@pytest.mark.parametrize(
    ("before", "settings", "status"), [(1, {}, "pass"), (1e9, {}, "fail"), (1e9, {"min_ratio": 0}, "warn")]
)
def test_speed_is_held_against_the_last_good_release(fake, before, settings, status):
    assert verify(fake(), {"speed": settings}, last_good_tok_s=before)[3]["status"] == status


def test_a_server_that_is_slow_under_other_peoples_requests_is_not_refused(fake):
    assert verify(fake(), {}, last_good_tok_s=1e9, is_shared=lambda: True)[3]["status"] == "warn"


def test_a_check_can_warn_with_advice_or_be_off(fake):
    results = verify(fake("bad-tools"), {"tools": {"level": "warn", "advice": "Drop MTP"}, "json": {"level": "off"}})
    assert [result["name"] for result in results] == ["listed", "answer", "stream", "speed", "tools"]
    assert results[-1]["status"] == "warn"
    assert results[-1]["detail"].endswith("Drop MTP")


@pytest.mark.parametrize(
    "text", ["!" * 20, "multi" + "mult" * 9, "a " * 12, "It is Paris. " * 6, "Pa\ufffd\ufffd\ufffdris", "the 的 на של"]
)
def test_garbage(text):
    assert garbage.flaw(text)


@pytest.mark.parametrize(
    "text",
    ["", "Paris.", "A heading\n" + "-" * 40 + "\nand the text below it", str(list(range(99))), "Paris (Париж, 巴黎)"],
)
def test_language(text):
    assert not garbage.flaw(text)


@given(st.lists(st.text(max_size=5)))
def test_a_reply_is_the_same_however_it_is_cut(pieces):
    reply = Reply()
    for piece in pieces:
        reply.add(
            {"choices": [{"delta": {"content": piece, "tool_calls": [{"index": 0, "function": {"arguments": piece}}]}}]}
        )
    assert reply.content == reply.calls.get(0, {"arguments": ""})["arguments"] == "".join(pieces)


@pytest.mark.parametrize(("fault", "key", "status"), [("bad-tools", "k", 0), ("none", "wrong", 1), ("garbage", "k", 1)])
def test_the_verify_command(fake, monkeypatch, capsys, fault, key, status):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    assert main(["verify", "--url", fake(fault, "k"), "--model", "smol", "--json"]) == status
    assert json.loads(capsys.readouterr().out)["ok"] == (status == 0)


def test_the_verify_command_with_tools_and_with_bad_input(fake):
    assert main(["verify", "--url", fake("bad-tools"), "--model", "smol", "--tools"]) == 1
    assert main(["verify", "--url", "127.0.0.1:8000", "--model", "smol"]) == 2


def test_an_adapter_that_is_not_served_fails(fake):
    result = verify(fake("none"), {"loras": {}}, loras=["tuned"])[-1]
    assert (result["status"], "tuned" in result["detail"]) == ("fail", True)


def test_the_planner_knows_the_name_of_every_check():
    assert set(checks.CHECKS) == check_names.BUILT_IN
