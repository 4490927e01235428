import json
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint import benchmark, comparison, load, quality
from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint.client import Endpoint, Reply
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.main import main
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.measuring import options, report, selftest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import measurements, tune
from hypothesis import given
from hypothesis import strategies as st

from tests.support import GIB, PLAIN, QWEN, ROOT, begun, card, facts, pinned, plan, rendered

GOOD = {
    "basic reasoning": "84 - 59 - 4 = **21**.",
    "code generation": "```python\ndef run_lengths(text):\n    for mark in text:\n        pass\n    return []\n```",
    "debugging": "```\ndef largest(numbers):\n    return max(numbers)\n```",
    "explaining an algorithm": "It halves a sorted list, in O(log n). " + "Then again. " * 20,
    "multi-step reasoning": "550 litres by 9:15, and 350 more at 35 a minute: 25",
    "content generation": "Dear residents, on Tuesday please use the stairs. " + "Thank you. " * 12,
    "edge cases": "2100 is no leap year, so 3",
    "long context": "Crate 7741.",
    "structured output": '{"order": 5512, "item": "chair", "quantity": 3, "paid": false}',
    "following instructions": "fig;pear;banana\n",
    "trick question": "3 hours",
    "reasoning about code": "1,510",
    "faithful summary": "The ferry starts on 14 May, as dredging is late.",
    "world knowledge": "The James Webb, around L2.",
}


def stream(first, later, pieces, usage=True):
    """The first piece comes after 100 ms with `first` tokens, and then one every 20 ms with `later`."""
    sizes = [first, *[later] * pieces]
    counted = {"completion_tokens": sum(sizes)} if usage else {}
    return Reply(
        arrivals=[0.1 + 0.02 * at for at in range(pieces + 1)], lengths=[4 * each for each in sizes], usage=counted
    )


@pytest.mark.parametrize(("first", "later"), [(1, 1), (1, 4), (4, 4)])
def test_tokens_are_counted_from_usage_however_many_a_piece_holds(first, later):
    found = load.summary([stream(first, later, 10)] * 3, seconds=2)
    assert (found["ttft_ms_p50"], found["decode_tok_s_p50"], found["itl_ms_p99"]) == (100, 50 * later, 20 / later)
    assert found["total_tok_s"] == 3 * (first + 10 * later) / 2


def test_tokens_with_no_text_at_the_end_take_time_too():
    reply = stream(1, 1, 50)
    reply.usage, reply.finished = {"completion_tokens": 101}, reply.arrivals[-1] + 1
    found = load.summary([reply], 1)
    assert (found["decode_tok_s_p50"], found["itl_ms_p50"]) == pytest.approx((50, 20), rel=0.02)


def test_a_reply_in_one_piece_has_no_rate():
    assert load.summary([stream(9, 0, 0)], 1)["decode_tok_s_p50"] is None
    assert [load.percentile([4, 1, 3, 2], rank) for rank in (0, 50, 100)] == [1, 2.5, 4]


def bench(capsys, url, *words, status=0):
    assert (
        main(["bench", "--url", url, "--model", "smol", "--output-tokens", "8", "--json", *map(str, words)]) == status
    )
    return json.loads(capsys.readouterr().out)


def test_the_command_gives_the_fixed_keys_and_counts_reasoning(fake, capsys):
    found = bench(capsys, fake("thinks"), "--concurrency", 2, "--requests", 4)
    assert (found["requests"], found["output_tokens"]) == (4, 32)
    assert found["ttft_ms_p50"] > 0 < found["decode_tok_s_p50"]


def test_a_server_that_fails_gives_1_and_bad_flags_2(fake, capsys):
    assert "ended early" in bench(capsys, fake("ends-early"), status=1)["error"]
    assert main(["bench", "--url", "http://127.0.0.1:9/v1", "--model", "m", "--concurrency", "0"]) == 2
    assert "--concurrency must be greater" in capsys.readouterr().err


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


@given(
    st.lists(st.sampled_from(["<script>", "</pre>", '"', "<img src=x onerror=y>", "|", "\n", "[a](b)", "&amp;"])).map(
        "".join
    )
)
def test_what_a_model_or_server_says_stays_text(text):
    made = report.load(ROOT / "tests/formats/bench.json")
    (result,) = made["results"]
    result["quality"]["cases"][0] |= {"answer": text, "error": text, "name": text}
    result["notes"], result["model"], result["deployments"][0]["command"] = [text], text, text
    pages = report.pages(made)
    page = Page(pages["html"])
    assert text in page.text
    assert not page.tags & {"script", "img", "onerror", "src", "href"}
    assert not any(mark in pages["md"].replace("\\<", "").replace("\\[", "") for mark in "<[")


def result(rate, noise=0.01, release="r"):
    point = {"concurrency": 1, "prompt_tokens": 9, "cached": False, "errors": 0, "decode_tok_s_p50": rate}
    point["noise"] = {"decode_tok_s": noise}
    return {"points": [point], "notes": [], "deployments": [{"release": release, "hardware": "dgx-spark"}]}


def test_only_a_loss_beyond_the_limit_and_the_noise_is_worse():
    assert "from 100 to 80" in comparison.losses(result(100), result(80), 10)
    assert [comparison.losses(result(100), each, 10) for each in (result(95), result(150), result(80, noise=0.3))] == [
        ""
    ] * 3


def test_compare_exits_by_what_it_finds(tmp_path, capsys):
    before = ROOT / "tests/formats/bench.json"
    slower = json.loads(before.read_text())
    slower["results"][0]["points"][0]["total_tok_s"] /= 3
    (tmp_path / "slower").write_text(json.dumps(slower))
    (tmp_path / "other").write_text("[]")
    assert [
        main(["compare", str(before), str(each)]) for each in (before, tmp_path / "slower", tmp_path / "other")
    ] == [0, 1, 2]
    assert "WORSE" in capsys.readouterr().out


def test_each_case_passes_a_right_answer_and_fails_a_wrong_one():
    cases = options.suite()
    assert len(cases) == 15
    for case in cases:
        call = {0: {"name": "book_room", "arguments": '{"people": 6, "room": "Cedar"}'}}
        right = Reply(calls=call) if case["tools"] else Reply(content=GOOD[case["name"]])
        assert quality.score(right, case["rules"]) == {"score": 1, "failed": []}, case["name"]
        assert quality.score(Reply(content="I think it is 4!"), case["rules"])["failed"], case["name"]
        assert quality.score(Reply(), case["rules"])["score"] == 0


def test_code_in_an_answer_is_never_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')\ndef f(x):\n    return x"
    assert quality.score(Reply(content=code), {"python": "f(x)"})["score"] == 1
    assert quality.score(Reply(content="(" * 9999), {"python": "f(x)", "json": 1})["score"] == 0
    assert list(tmp_path.iterdir()) == []


def test_users_add_cases_of_their_own(fake, capsys, tmp_path):
    (path := tmp_path / "cases.yml").write_text(
        "format: 1\ncases: [{prompt: 'Capital of Japan?', rules: {has: tokyo}}]"
    )
    assert bench(capsys, fake(), "--concurrency", 1, "--cases", path)["results"][0]["quality"]["passed"] == 1
    path.write_text("cases: [{prompt: a, rules: {matches: '('}}]")
    with pytest.raises(BadInput, match=r"case 1: rules\.matches must be a regular expression"):
        options.settings(options.Bench(cases=[str(path)]))


def tried(entry, **variables):
    lock = pinned()
    lock.models["nvidia/Qwen3.6-35B-A3B-NVFP4@main"].files[0].size = 23_462_482_761
    host = plan(entry, lock=lock, **variables)[0]
    return [each["changes"] for each in tune.request(host, lock, facts(), options.Tune(model="m"))["grid"].values()]


def test_tune_tries_only_what_the_planner_allows():
    assert {"max-num-batched-tokens": 16384} in tried(
        {**QWEN, "args": {"gpu-memory-utilization": 0.9}}, hardware="rtx-5090"
    )
    close = tried({**QWEN, "args": {"gpu-memory-utilization": 0.847}}, hardware="rtx-5090")
    assert [{"max-num-batched-tokens": size} in close for size in (2048, 16384)] == [True, False]
    gguf = {"engine": "llamacpp", "model": "org/model", "args": {"parallel": 1, "ctx-size": 1000}}
    assert {"parallel": 4, "ctx-size": 4000} in tried(gguf)
    with_mtp = tried({**gguf, "args": gguf["args"] | {"spec-type": "draft-mtp"}})
    assert {"spec-draft-n-max": 2} in with_mtp
    assert not any("parallel" in each for each in with_mtp)


def test_selftest_fails_a_stuck_clock_and_a_wrong_estimate_and_names_no_one():
    entry = {"model": "org/model", "image": "mirror.invalid/vllm:x"}
    server = {"release": {**rendered(entry), "expected_kv_gib": [10, 12, 14]}}
    seen = facts(servers={"secret-name": server}, driver={"cards": [card(total=int(31.8 * GIB))]})
    found = {"checks": {"answer": True, "image": False}, "clock": [700, 3000], "kv_gib": 20}
    made = selftest.document(
        {"my-host": seen}, {"my-host": {"container_sees_gpu": True, "servers": {"secret-name": found}}}
    )
    assert [row["row"] for row in made["hosts"][0] if row["result"] == "FAIL"] == [
        "server 1: clock under load",
        "server 1: KV cache",
    ]
    assert [
        word for word in ("my-host", "secret-name", "org/model", "mirror", "GPU-0") if word in json.dumps(made)
    ] == []


def test_a_run_asks_for_trials_and_words_their_result(tmp_path):
    run = begun(tmp_path, "a", arguments={"mode": "tune", "options": {"model": "m", "trials": 2}})
    (tmp_path / "sparkfleet.lock").write_text(pinned().text())
    run.facts["a"] = facts()
    request = measurements.tuning_request(replace(plan(PLAIN, lock=pinned())[0], name="a"), run, {"by": "me"})
    assert (request["by"], request["model"], request["settings"]["trials"]) == ("me", "m", 2)
    choice = [1] + [0] * (len(request["sizes"]) - 1)
    trial = {"choice": choice, "rates": [20, 20], "discarded": ""}
    run.results["a"] = {"original": [[10, 10], [10, 10]], "trials": [trial], "best": choice}
    text = measurements.conclude(run, {}, None, print)["text"]
    assert "For 100% more tokens a second" in text
    assert yaml.safe_load(text.rpartition("\n\n")[2]) == {"sparkfleet_overrides": {"m": {"args": {"max-num-seqs": 8}}}}


def test_a_run_reports_a_hosts_benchmark_in_the_stored_format(tmp_path, fake):
    run = begun(tmp_path, "a", arguments={"mode": "bench", "options": {"concurrency": [1], "output_tokens": 8}})
    settings = measurements.bench_request(run, {})["settings"]
    run.results["a"] = {"results": {"m": benchmark.of_endpoint(Endpoint(fake()), "smol", "chat", settings, print)}}
    host = plan(PLAIN, lock=pinned())[0]
    seen = facts(servers={"m": {"release": rendered(PLAIN), "health": "healthy"}})
    made = measurements.conclude(run, {"a": seen}, SimpleNamespace(hosts={"a": host}, lock=pinned()), print)["report"]
    stored = report.load(ROOT / "tests/formats/bench.json")
    for part in (lambda each: each, lambda each: each["results"][0], lambda each: each["results"][0]["deployments"][0]):
        assert set(part(made)) - {"summary"} == set(part(stored))
