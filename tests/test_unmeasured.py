"""What could not be checked or measured is said, and never shown as passed."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint import benchmark, checks
from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint.client import Fault, Reply
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.measuring import metrics
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.measuring import selftest as host_selftest
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import gate
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.main import main
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.measuring import options, selftest

from tests.support import GIB, ROOT, card, facts, rendered

REPORT = ROOT / "tests/formats/bench.json"
SMALL = {"concurrency": [1], "prompt_tokens": [8], "output_tokens": 8, "cases": []}


class Scripted:
    """An endpoint that gives a fault to the requests that `refuses` picks."""

    def __init__(self, refuses=lambda body: None, arrivals=(0.1, 0.2)):
        self.refuses, self.arrivals = refuses, list(arrivals)

    def data(self, path):
        return [{"id": "m"}]

    def complete(self, body):
        if fault := self.refuses(body):
            raise fault
        return Reply(content="Paris", finish="stop", usage={"completion_tokens": 8}, arrivals=self.arrivals)


def notes(endpoint, task="chat", **settings):
    return " ".join(benchmark.of_endpoint(endpoint, "m", task, SMALL | settings, lambda _: None)["notes"])


def test_a_reply_in_one_piece_does_not_pass_the_speed_check():
    session = checks.Session(Scripted(arrivals=[9]), "m", "completion", last_good_tok_s=50)
    speed = checks.verify(session, {})[-1]
    assert (speed["name"], speed["status"]) == ("speed", "warn")
    assert "could not be measured" in speed["detail"]


def test_a_refusal_is_told_by_its_status_and_the_second_try_is_noted():
    assert "refuses ignore_eos" in notes(Scripted(lambda body: "ignore_eos" in body and Fault("no", 422)))
    with pytest.raises(Exception, match="could not be measured"):
        notes(Scripted(lambda body: "ignore_eos" in body and Fault("it gave 500: upstream gave 400", 500)))
    short = Scripted(lambda body: body["max_tokens"] > 256 and Fault("no", 400))
    assert "max_tokens of 2 cases" in notes(short, cases=options.suite()[:2])


def test_cases_that_a_model_cannot_take_are_noted():
    assert "quality was not measured" in notes(Scripted(), "completion", cases=options.suite())


@pytest.mark.parametrize(("length", "passes"), [(8, True), (9, False)])
def test_the_gate_passes_only_what_it_compared(monkeypatch, length, passes):
    point = {"concurrency": 1, "prompt_tokens": 8, "cached": False, "errors": 0, "noise": {}}
    point |= dict.fromkeys(("decode_tok_s_p50", "total_tok_s", "ttft_ms_p50"), 50)
    runs = iter([{"points": [point]}, {"points": [point | {"prompt_tokens": length}]}])
    monkeypatch.setattr(gate, "measure", lambda *_: next(runs))
    server = SimpleNamespace(name="m", is_worker=False, release={"task": "chat"})
    judge = gate.Gate({"max_slowdown": 10}, print)
    judge.measure_old([server])
    judge.judge(server)
    assert (bool(judge.notes), bool(judge.warnings)) == (passes, not passes)


def test_compare_names_what_only_one_report_has(tmp_path, capsys):
    other = json.loads(REPORT.read_text())
    other["results"][0]["quality"] = None
    (tmp_path / "other").write_text(json.dumps(other))
    assert main(["compare", str(REPORT), str(tmp_path / "other")]) == 0
    assert "the quality suite (only one of the two runs has it)" in capsys.readouterr().out


def test_verify_names_the_checks_that_did_not_run(fake, capsys):
    assert main(["verify", "--url", fake(), "--model", "smol", "--skip", "json"]) == 0
    assert "Not run: json." in capsys.readouterr().out


def test_selftest_has_a_row_for_what_it_could_not_check():
    server = {"release": {**rendered({"model": "org/model"}), "expected_kv_gib": [10, 12, 14]}}
    seen = facts(servers={"m": server}, driver={"cards": [card(total=int(31.8 * GIB))]})
    found = {"checks": {"answer": True}, "clock": [None, None], "kv_gib": None}
    (rows,) = selftest.document({"a": seen}, {"a": {"container_sees_gpu": True, "servers": {"m": found}}})["hosts"]
    unchecked = [row["row"] for row in rows if row["result"] == "not checked"]
    assert unchecked == ["server 1: clock under load", "server 1: KV cache"]


def test_selftest_gives_the_cause_of_a_failed_check_and_takes_no_idle_clock(monkeypatch):
    monkeypatch.setattr(host_selftest.gpus, "cards", lambda: host_selftest.gpus.Reading([card()]))
    server = SimpleNamespace(
        name="m",
        release={"task": "completion", "aliases": [], "devices": ["nvidia.com/gpu=all"]},
        policy={"timeouts": {"request": 1}},
        endpoint=lambda _: Scripted(lambda _: Fault("out of memory", 500)),
        status=dict,
        log=lambda *_: "",
    )
    found = host_selftest._of_server(server, lambda _: None, warnings := [])
    assert "m: the check answer did not pass: out of memory" in warnings
    assert found["clock"] == [None, None]


def test_the_exporter_tells_a_failed_driver_from_no_gpu(monkeypatch):
    monkeypatch.setattr(metrics.gpus, "pci_ids", lambda: ["2e12"])
    monkeypatch.setattr(metrics.gpus, "cards", lambda: metrics.gpus.Reading([], "no driver"))
    assert "sparkfleet_gpu_up{} 0.0" in metrics.text(metrics._gpus())
