"""Who waits for a canary's time, and what the controller does after a host has gone back."""

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.state import empty_state
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import lockfile
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import aftercare, canary, work

from lab.common import run
from tests.simulation.fleet import release, shared
from tests.test_gitops import GOOD, Fleet, seen

OLD, NEW = release("a", 1), release("a", 2)
HOUR = 3600


def host(serves=OLD, wants=NEW, hours=2, served=0, health="healthy", failures=0, **state):
    server = {"release": serves, "health": health, "served_seconds": served, "failures": failures}
    servers = {"a": server | {"enabled": True, "withheld": False}} if serves else {}
    whole = empty_state() | {"verified": {"a": {"policy": OLD["policy_id"]}}} | state
    releases = [wants] if wants else []
    changes = work.changes(releases, {"servers": servers, "state": whole, "driver": None}) if wants else {}
    return canary.Candidate(whole, servers, releases, changes, hours)


def on(kind, whole):
    return {**whole, "hardware": kind}


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        pytest.param([host(), host(), host()], [1, 2], id="the first is the canary"),
        pytest.param([host(hours=0), host(hours=0)], [], id="no canary time"),
        pytest.param([host(), host(NEW, served=HOUR)], [0], id="another is the canary already"),
        pytest.param([host(), host(NEW, served=2 * HOUR)], [], id="its time is over"),
        pytest.param([host(), host(NEW, served=9 * HOUR, health="down")], [0], id="the canary is down"),
        pytest.param([host(), host(NEW, wants=None, served=HOUR)], [0], id="the canary is outside the run"),
        pytest.param([host(), host(health="down"), host(None)], [0], id="those with nothing to lose go"),
        pytest.param([host(), host(previous={"a": NEW["id"]})], [0], id="one that has served it before goes"),
        pytest.param([host(), host(on("rtx", OLD), on("rtx", NEW))], [], id="each kind has its canary"),
    ],
)
def test_who_waits(hosts, expected):
    assert list(canary.waiting({str(number): each for number, each in enumerate(hosts)})) == list(map(str, expected))


def test_the_reason_names_the_canary_and_the_time_left():
    (why,) = canary.waiting({"x": host(NEW, served=HOUR / 2), "y": host()}).values()
    assert why == "it waits for a a2-none, which x has to serve for another 90 min"


def test_the_hosts_of_a_shared_model_go_or_wait_together():
    def rank(number, names):
        return host(*({**shared(each, number), "hosts": names} for each in (OLD, NEW)))

    hosts = {name: rank(number, names) for names in (["w", "x"], ["y", "z"]) for number, name in enumerate(names)}
    assert list(canary.waiting(hosts)) == ["y", "z"]


@pytest.mark.parametrize(
    ("first", "behind"),
    [(host(NEW), "y"), (host(NEW, served=9 * HOUR), "y"), (host(), ""), (host(NEW, failures=2), "")],
)
def test_an_upgrade_moves_no_pin_while_hosts_have_yet_to_follow_a_sound_canary(first, behind):
    assert canary.is_under_way({"x": first, "y": host()}) == behind


def test_a_release_that_a_follower_has_quarantined_holds_up_no_upgrade():
    follower = host()
    follower.state["quarantine"][NEW["id"]] = {"hardware": NEW["hardware"], "policy": None, "why": "the host went down"}
    assert canary.is_under_way({"x": host(NEW, served=9 * HOUR), "y": follower, "z": host()}) == ""


@pytest.mark.parametrize(("wanted", "is_put_back"), [(NEW, True), ({**NEW, "argv": ["serve", "--fast"]}, False)])
def test_only_a_change_of_the_image_alone_can_be_put_back(wanted, is_put_back):
    state = empty_state() | {"quarantine": {NEW["id"]: {"why": "it crashed", "fell_back_to": {"a": OLD["id"]}}}}
    found = aftercare.fell_back(wanted, {"state": state, "servers": {"a": {"release": OLD}}})
    assert found["image"] == (OLD["image"] if is_put_back else None)
    assert ("sparkfleet upgrade" in aftercare.advice(found)) == is_put_back


def test_the_controller_carries_on_when_the_time_is_over_though_it_only_reports_drift(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.push()
    fleet.look((0, {"switched": ["a"], "waiting": ["b"]}))
    assert fleet.look(seen(a={}, b={"waiting": "for a"})) == (["status"], [])
    due = seen(a={}, b={"models": {"m": {"action": "changed", "drift": "the image"}}})
    assert fleet.look(due, (0, {"switched": ["b"]})) == (["status", "deploy b"], ["deployed"])
    assert fleet.look(due) == (["status"], ["drift"])


def test_the_controller_puts_the_pin_back_and_pushes_that(tmp_path):
    fleet, good, bad = Fleet(tmp_path), "sha256:" + "1" * 64, "sha256:" + "2" * 64
    lock = lockfile.Lock(images={"engine:nightly": {kind: {"digest": bad, "size": 2} for kind in ("amd64", "arm64")}})
    lockfile.save(fleet.origin, lock.text())
    run("git", "-C", fleet.origin, "config", "receive.denyCurrentBranch", "updateInstead")
    run("git", "-C", fleet.origin, "add", ".")
    fleet.push()
    fleet.look(GOOD)
    image = {"name": "engine:nightly", "digest": good, "size": 1, "created": "", "cuda": ""}
    model = {
        "action": "changed",
        "drift": "it went back",
        "fell_back": {"release": "x", "why": "crash", "image": image},
    }
    code, outcome = seen(a={"architecture": "arm64", "models": {"m": model}})
    (clone,) = [path.parent for path in tmp_path.glob("*/sparkfleet.lock") if path.parent != fleet.origin]
    assert fleet.look((code, outcome | {"folder": str(clone)})) == (["status"], ["put back"])
    pins = lockfile.load(fleet.origin).images["engine:nightly"]
    assert (pins["arm64"].digest, pins["amd64"].digest) == (good, bad)
    assert fleet.look(GOOD) == (["deploy"], ["deployed"])
