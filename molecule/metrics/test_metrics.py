"""Real Prometheus on lab-01, reading real llama.cpp there and on lab-02, whose GPU is simulated."""

import json
import shlex

import pytest

from lab import dashboard
from lab.clients import ANN, ask, client
from lab.common import wait_for


@pytest.fixture
def served(lab):
    lab.set(gateway_keys={"ann": ANN})
    lab.set("lab-02", open_to_lan=True)
    # The lab's build has no CUDA, and would be refused on a host with a GPU.
    lab.set(models={"smol": {**lab.entry, "args": {**lab.entry["args"], "device": "none"}}})
    if not all(host.succeeds("systemctl is-active sparkfleet-exporter") and host.answer() for host in lab.hosts):
        lab.site()
    wait_for("the scrapes", lambda: len(query(lab, "sparkfleet_engine_up == 1")) == 2)
    return lab


def query(lab, expression):
    reply = lab.hosts[0].sh(
        f"curl -sf 127.0.0.1:9090/api/v1/query --data-urlencode {shlex.quote('query=' + expression)}"
    )
    return json.loads(reply)["data"]["result"]


def firing(lab):
    return {(each["metric"]["alertname"], each["metric"]["host"]) for each in query(lab, 'ALERTS{alertstate="firing"}')}


def rollout_alerts(lab):
    """Those that another test's failed rollout has left."""
    return {"RolloutFailed"} if any(host.state()["quarantine"] for host in lab.hosts) else set()


def test_every_target_of_the_inventory_is_scraped(served):
    targets = {(each["metric"]["job"], each["metric"]["host"]) for each in query(served, "up == 1")}
    assert targets == {(job, host) for job in ("hosts", "engines") for host in ("lab-01", "lab-02")}
    assert len(query(served, "llamacpp:tokens_predicted_total > 0")) == 2
    assert served.status()["exit"] == 0


def test_every_panel_has_data(served):
    """Those of vLLM's own metrics are in the scenario `vllm`."""
    assert "Paris" in ask(client(served.hosts[1].address)).text
    for expression in [each for each in dashboard.queries() if "vllm:" not in each]:
        wait_for(expression, lambda: query(served, expression), 15)  # noqa: B023


def test_metrics_reach_no_one_but_the_monitor_and_it_reaches_no_model(served):
    monitor, other = served.hosts
    for port in (4004, 4005, 9090):
        assert not other.succeeds(f"curl -s -m 3 {monitor.address}:{port}/metrics")
    assert not monitor.succeeds(f"curl -s -m 3 {other.address}:4004/metrics")
    assert not monitor.succeeds(f"curl -sk -m 3 https://{other.address}:4001/metrics")
    assert not monitor.succeeds(f"curl -sf -H 'Authorization: Bearer {ANN}' {other.address}:4000/metrics")
    as_monitor = f"curl -sfk --cert /etc/sparkfleet/proxy/identity.pem https://{other.address}:4001"
    assert "sparkfleet_release_info" in monitor.sh(f"{as_monitor}/metrics")
    assert not monitor.succeeds(f"{as_monitor}/ready -H 'x-sparkfleet-model: smol'")


def test_a_frozen_engine_fires_its_alert(served):
    assert {name for name, _ in firing(served)} <= {"DiskFull"} | rollout_alerts(served)
    served.hosts[1].sh("docker pause sparkfleet-smol")
    try:
        wait_for("the alert", lambda: ("EngineStalled", "lab-02") in firing(served), 60)
        assert ("EngineStalled", "lab-01") not in firing(served)
    finally:
        served.hosts[1].sh("docker unpause sparkfleet-smol")
    wait_for("the alert to end", lambda: ("EngineStalled", "lab-02") not in firing(served), 60)


@pytest.mark.full
def test_a_failed_rollout_fires_its_alert(served):
    served.break_template()
    served.site(ok=False)
    wait_for("the alert", lambda: "RolloutFailed" in {name for name, _ in firing(served)}, 30)


@pytest.mark.full
def test_without_the_group_nothing_is_left_running(served):
    del served.inventory["all"]["children"]["sparkfleet_monitors"]
    served.set()
    served.site()
    assert not any(host.succeeds("ss -Hltn | grep -E ':(4001|4004|4005|9090) '") for host in served.hosts)
