"""SGLang, any other server, adapters, and rings."""

import ipaddress

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import addresses
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.schema import Link
from hypothesis import given
from hypothesis import strategies as st

from tests.support import PLAIN, argv, plan, rendered, reviewed

SGLANG = {**PLAIN, "engine": "sglang", "image": "mirror.invalid/vllm:x"}
OTHER = {**SGLANG, "engine": "container"}


def test_sglang_takes_its_short_flags_and_keeps_its_key_out_of_its_command():
    words = rendered({**SGLANG, "args": {"tensor-parallel-size": 1}}, api_key="hidden")["argv"]
    assert " ".join(words).startswith("python3 -m sglang.launch_server --model-path org/model --served-model-name m")
    assert ("--tp-size" in words, "--config" in words, "hidden" in str(words)) == (True, True, False)


@pytest.mark.parametrize(
    "command", ["serve {model} --port={port} {name}", ["serve", {"model": None}, "--port={port}", "{name}"]]
)
def test_a_containers_command_is_filled_in_as_a_line_or_as_yaml_reads_a_list(command):
    program, model, *rest = argv({**OTHER, "command": command})
    assert (program, model.startswith("/"), rest) == ("serve", True, ["--port=8000", "m"])


@given(
    st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Zl", "Zp"]), min_size=1).map(
        lambda text: f"a{text}z"
    )
)
def test_any_other_word_of_that_command_stays_as_it_is(word):
    assert argv({**OTHER, "command": ["serve", "{port}", word]})[2] == word


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (OTHER, "it needs a command"),
        ({**OTHER, "command": "serve --host=0.0.0.0 --port {port}"}, "listens on every address"),
        ({**SGLANG, "aliases": ["a:b"]}, "what follows a colon"),
        ({**SGLANG, "loras": {"tuned": "org/lora"}}, "loras"),
        ({**PLAIN, "command": "serve"}, "needs a recipe or an image"),
        ({**PLAIN, "image": "mine:1", "image_from": "nowhere"}, "nowhere"),
    ],
)
def test_what_cannot_work_is_refused(entry, message):
    findings = plan(entry)[1]
    assert findings.failed
    assert message in findings.text()


def test_an_adapter_is_served_under_its_name():
    words = argv({**PLAIN, "loras": {"tuned": "/srv/lora"}})
    assert "--enable-lora" in words
    assert words[words.index("--lora-modules") + 1].startswith("tuned=/")


@pytest.mark.parametrize(("args", "is_refused"), [({}, True), ({"pipeline-parallel-size": 3}, False)])
def test_heads_that_three_sparks_cannot_share_are_refused(args, is_refused):
    findings = reviewed({**PLAIN, "heads": 32, "nodes": 3, "args": args}, hosts=3)[1]
    assert ("cannot be divided among 3 GPUs" in findings.text()) == is_refused


@pytest.mark.parametrize("count", range(3, 9))
def test_in_a_ring_each_host_reaches_each_other_and_is_answered_the_same_way(count):
    link = Link(ring=True)
    ports = [list(map(ipaddress.ip_interface, addresses.of_rank(link, rank, count))) for rank in range(count)]
    owners = {str(port.ip): rank for rank, own in enumerate(ports) for port in own}
    assert len(owners) == 4 * count

    def way(start, end):
        passed, target = [start], str(ports[end][0].ip)
        while passed[-1] != end and len(passed) <= count:
            hop = addresses.routes(link, passed[-1], count).get(target, target)
            assert any(ipaddress.ip_address(hop) in port.network for port in ports[passed[-1]])
            passed.append(owners[hop])
        return passed

    for start in range(count):
        for end in range(start):
            assert way(start, end) == way(end, start)[::-1]
