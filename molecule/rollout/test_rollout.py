import pytest

from lab import fleet
from lab.common import wait_for

pytestmark = pytest.mark.usefixtures("deployed")


@pytest.fixture
def quarantined(lab):
    """Set a release that lab-01 has quarantined, now or in an earlier test."""
    lab.break_template()
    assert "is quarantined" in lab.site(ok=False)


def test_a_removed_flag_never_stops_the_old_server(lab):
    before = lab.containers()
    lab.override(args={"gpu-layers-of-old": 1})
    assert "error: invalid argument: --gpu-layers-of-old" in lab.site(ok=False)
    assert lab.containers() == before


def test_a_release_that_starts_and_fails_is_undone_on_the_canary_with_no_network(lab, node):
    before, good = lab.containers(), node.state()["last_good"]
    lab.break_template()
    lab.override(chat_template="deaf.jinja", args={"seed": 1})  # a release that no other test has tried
    with lab.registry_and_hub_off():
        text = lab.site(ok=False)
    assert "wrong answer: expected 'Paris'" in text
    assert "The last good release of smol is back, and verified." in text
    assert text.count("not switched") == 3
    assert lab.containers()[1:] == before[1:]
    assert node.state()["last_good"] == good
    assert "Paris" in node.answer()


@pytest.mark.parametrize("options", [(), ("--limit", "lab-03")])
def test_a_quarantined_release_causes_no_second_outage_there_or_on_like_hosts(lab, quarantined, options):
    before = lab.containers()
    assert "is quarantined: on lab-01" in lab.site(*options, ok=False)
    assert lab.containers() == before


def test_a_quarantined_release_is_tried_again_on_request(lab, quarantined):
    assert "wrong answer" in lab.site("-e", "sparkfleet_retry=true", ok=False)


def test_a_good_release_goes_canary_first_and_a_second_rollout_is_told_who_holds_the_lock(lab, node):
    before = lab.containers()
    lab.override(args={"ctx-size": 1024})
    lab.set(soak_seconds=5)
    first = lab.start_site()
    wait_for("the lock", lambda: node.succeeds("test -e /var/lib/sparkfleet/rollout-lock.json"))
    assert "another rollout holds the lock on lab-01: " in lab.site(ok=False)
    text = first.communicate()[0]
    assert first.returncode == 0, text
    assert "Order: lab-01 (canary); then lab-02, lab-03; then lab-04" in text
    assert not set(lab.containers()) & set(before)


def test_rollback_needs_no_registry_and_no_hub(lab):
    lab.override(args={"ctx-size": 1536})
    lab.site()
    with lab.registry_and_hub_off():
        assert lab.cli("rollback").count("rolled back") == 4
    for host in lab.hosts:
        assert "2048" in host.container()["Args"]
        assert "Paris" in host.answer()
    lab.cli("unhold")


def test_a_lost_host_stops_the_rollout(lab):
    before = lab.containers()
    lab.override(args={"ctx-size": 768})
    run = lab.start_site()
    wait_for("lab-02's turn", lambda: lab.hosts[1].succeeds("grep -q '\"step\"' /var/lib/sparkfleet/state.json"))
    fleet.container("lab-02").kill()
    text = run.communicate()[0]
    fleet.container("lab-02").start()
    assert run.returncode != 0
    assert "LOST" in text
    assert lab.hosts[3].container()["Id"] == before[3]
    wait_for("lab-02 to serve", lambda: "Paris" in lab.hosts[1].answer())


@pytest.mark.full
def test_real_llamacpp_passes_twenty_times_of_twenty(lab):
    for _ in range(20):
        assert "5 passed" in lab.verify("lab-01")
