"""The controller's decisions, with a real Git repository and scripted runs."""

import json
import shutil

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.access import network
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput, Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.gitops import loop, places, setup
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.fleet import plan_fleet
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import status, work
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs.state import Run

from lab.common import run
from lab.standins import hub
from tests.support import QWEN, ROOT, access, facts, pinned, rendered

GOOD = (0, {"switched": ["a"], "off": []})
BAD, PASSING = (1, {"errors": "garbage", "final": True}), (1, {"errors": "lost", "final": False})


def seen(**hosts):
    host = {"state": "up", "models": {}, "drift": [], "is_shared": False}
    return 1, {"hosts": {name: host | changes for name, changes in hosts.items()}}


class Fleet:
    def __init__(self, folder, **settings):
        self.origin, self.home = folder / "origin", folder
        run("git", "init", "-b", "main", self.origin)
        own = {"repository": str(self.origin), "branch": "main", "signed": False, "inventory": "inventory"}
        own |= {"format": 1, "interval_seconds": 60, "drift": "report", **settings}
        (folder / "settings.json").write_text(json.dumps(own))

    def push(self, *options):
        identity = ["-c", "user.name=lab", "-c", "user.email=lab@invalid"]
        run("git", "-C", self.origin, *identity, *options, "commit", "--allow-empty", "-m", "Change")

    def look(self, *results):
        """The runs that one look made, which got these results, and the events that it told of."""
        pending, runs = list(results), []

        def launch(playbook, _folder, _inventory, **changes):
            runs.append(" ".join(filter(None, [playbook, changes.get("limit"), changes.get("skip_tags")])))
            return pending.pop(0)

        controller = loop.Controller(self.home, launch)
        controller.send = lambda: None
        controller.save(unsent=[])
        controller.look()
        self.state = controller.state
        return runs, [each["event"] for each in controller.state["unsent"]]


def test_a_passing_fault_is_tried_again_after_longer_and_longer_pauses(tmp_path, monkeypatch):
    fleet, pauses = Fleet(tmp_path), []
    fleet.push()
    monkeypatch.setattr(loop.time, "time", lambda: sum(pauses))
    for number in range(7):
        assert fleet.look(PASSING) == (["deploy"], [] if number else ["retrying"])
        assert fleet.look() == ([], [])
        pauses.append(fleet.state["retry_at"] - sum(pauses))
    assert pauses == [120, 240, 480, 960, 1920, 3600, 3600]
    assert fleet.look(GOOD) == (["deploy"], ["deployed"])


def test_after_a_bad_commit_repairs_follow_the_good_one_but_bring_back_no_key(tmp_path):
    fleet = Fleet(tmp_path, drift="repair")
    for result in (GOOD, BAD):
        fleet.push()
        fleet.look(result)
    assert fleet.look(seen(a={"drift": [status.UNPUBLISHED]})) == (["status"], [])
    drifted = seen(a={"drift": ["edited"]}, b={"state": "lost", "why": "no route"})
    assert fleet.look(drifted, GOOD) == (["status", "deploy a publish"], ["drift", "repaired"])
    assert (
        run("git", "-C", tmp_path / "fleet", "rev-parse", "HEAD").strip()
        == fleet.state["good"]
        != fleet.state["commit"]
    )
    assert fleet.look(drifted) == (["status"], ["drift"])


def test_a_host_that_was_off_catches_up_though_drift_is_only_reported(tmp_path):
    fleet, behind = Fleet(tmp_path), {"drift": ["behind"]}
    fleet.push()
    fleet.look((0, {"switched": ["a"], "off": ["b"]}))
    assert fleet.look(seen(a=behind, b={"state": "off"})) == (["status"], ["drift"])
    assert fleet.look(seen(a=behind, b=behind, gw={"is_shared": True}), GOOD)[0] == ["status", "deploy b,gw"]
    assert fleet.look(seen(a=behind, b={}))[0] == ["status"]
    assert fleet.state["off"] == []


def test_a_repository_that_cannot_be_fetched_is_told_once_and_the_fleet_is_still_watched(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.push()
    fleet.look(GOOD)
    shutil.rmtree(fleet.origin)
    assert [fleet.look(seen(a={})) for _ in range(2)] == [(["status"], ["unreachable"]), (["status"], [])]


@pytest.mark.skipif(not shutil.which("gpg"), reason="needs gpg")
def test_a_pgp_signature_counts_only_from_a_listed_key(tmp_path, monkeypatch):
    fleet = Fleet(tmp_path, signed=True)
    (keyring := tmp_path / "g").mkdir(0o700)
    monkeypatch.setenv("GNUPGHOME", str(keyring))
    try:
        for name in ("listed", "other"):
            run("gpg", "--batch", "--passphrase", "", "--quick-generate-key", name, "ed25519")
        (tmp_path / "signers.asc").write_text(run("gpg", "--armor", "--export", "listed"))
        for name, events in (("other", ["refused"]), ("listed", ["deployed"])):
            fleet.push("-c", "commit.gpgSign=true", "-c", f"user.signingKey={name}")
            assert fleet.look(GOOD)[1] == events
    finally:
        run("gpgconf", "--kill", "gpg-agent")


@pytest.mark.skipif(not shutil.which("gpg"), reason="needs gpg")
def test_pgp_keys_that_cannot_be_read_are_named_as_the_cause(tmp_path):
    fleet = Fleet(tmp_path, signed=True)
    (tmp_path / "signers.asc").write_text("-----BEGIN PGP PUBLIC KEY BLOCK-----\ncut off")
    fleet.push()
    assert fleet.look() == ([], ["refused"])
    assert "The PGP keys there could not be read: gpg:" in fleet.state["unsent"][0]["text"]


def test_an_unattended_runs_warnings_reach_the_webhook_also_after_it_was_down(tmp_path, serve, capsys):
    fleet = Fleet(tmp_path)
    fleet.push()
    (tmp_path / "webhook").write_text("http://127.0.0.1:1/secret")
    warned = {**GOOD[1], "warnings": ["a: the arguments were not checked"]}
    assert loop.Controller(tmp_path, lambda *_, **__: (0, warned)).act(upgrade=False)
    assert "the webhook failed (Connection refused); it is kept" in capsys.readouterr().out
    (tmp_path / "webhook").write_text(serve(hub.Hub(("127.0.0.1", 0), tmp_path, tmp_path)))
    assert loop.Controller(tmp_path, lambda *_, **__: seen(a={})).act(upgrade=False)
    posted = json.loads((tmp_path / "webhook.log").read_text())
    assert posted["event"] == "deployed"
    assert posted["text"].endswith("Change (changed a)\nwarning: a: the arguments were not checked")
    assert json.loads((tmp_path / "state.json").read_text())["unsent"] == []


def test_an_error_that_comes_back_is_told_again(tmp_path, capsys):
    Fleet(tmp_path)  # with no commit to fetch
    for upgrade in (True, True, False, True):
        assert loop.Controller(tmp_path, None).act(upgrade) != upgrade
    assert capsys.readouterr().out.count("sparkfleet: error: git failed") == 2


@pytest.mark.parametrize(("text", "message"), [("{", "is damaged"), ("[]", "is damaged"), ('{"format": 2}', "Upgrade")])
def test_a_state_that_cannot_be_read_is_explained(tmp_path, text, message):
    Fleet(tmp_path)
    (tmp_path / "state.json").write_text(text)
    with pytest.raises(BadInput, match=message):
        loop.Controller(tmp_path, None)


def test_a_stored_state_is_saved_as_it_was_read(tmp_path):
    Fleet(tmp_path)
    shutil.copy(stored := ROOT / "tests/formats/controller-state.json", tmp_path / "state.json")
    loop.Controller(tmp_path, None).save()
    assert json.loads((tmp_path / "state.json").read_text()) == json.loads(stored.read_text()) | {"waiting": []}


def test_a_stored_state_opens(tmp_path):
    Fleet(tmp_path)
    shutil.copy(ROOT / "tests/formats/controller-state.json", tmp_path / "state.json")
    assert loop.Controller(tmp_path, None).state["outcome"] == "bad"


def test_a_changed_driver_is_drift_and_the_model_is_checked_again():
    release = rendered(QWEN)
    found = facts(servers={"m": {"release": release, "health": "healthy", "enabled": True, "withheld": False}})
    for driver, verbs in (("580.178.04", {}), ("580.95.05", {"m": "checked"})):
        found["state"]["verified"] = {"m": {"policy": release["policy_id"], "driver": driver}}
        assert work.changes([release], found) == verbs
    assert "went from 580.95.05 to 580.178.04" in work.new_driver("m", found)


def test_a_restart_is_explained_by_what_changed():
    changed = rendered({**QWEN, "args": {"max-model-len": 1024, "seed": 1}, "env": {"A": "b"}})
    assert status.differences(rendered(QWEN), changed) == "--max-model-len, --seed, env A, the environment or key"


def decided(tmp_path, monkeypatch, gitops):
    """The role's steps for a controller, a server that once was one, and a machine with no job."""
    monkeypatch.setattr(setup.wheel, "build", lambda folder: folder / "kit.whl")
    hosts = {"ctl": {"gitops": gitops}, "spark": {"models": {"m": QWEN}}, "laptop": {}}
    found = {name: facts(packages={"python3": "3.12.3", "git": "2"}) for name in hosts}
    found["spark"]["files"][places.UNIT_FILES[0]] = "a hash"
    findings, state = Findings(), Run(tmp_path)
    plan = plan_fleet(hosts, tmp_path, pinned(), findings)
    state.asked.put({"hosts": list(hosts)})
    state.network.put(network.describe(plan))
    state.access["spark"] = access(host_keys=["ssh-ed25519 KEY"], address="192.0.2.7")
    setup.decide(state, plan, found, findings)
    return {name: state.work[name]["steps"]["controller"] for name in hosts}, findings


def test_the_controller_gets_settings_that_it_can_read_and_a_login_where_there_is_a_job(tmp_path, monkeypatch):
    steps, findings = decided(tmp_path, monkeypatch, {"repository": "/srv/fleet.git", "upgrade_schedule": "daily"})
    files = {each["path"].rpartition("/")[2]: each["content"] for each in steps["ctl"]["own_files"]}
    (tmp_path / "settings.json").write_text(files["settings.json"])
    assert not findings.failed
    assert loop.Controller(tmp_path, None).repository.url == "/srv/fleet.git"
    assert files["spark.known_hosts"] == "spark ssh-ed25519 KEY\n"
    assert steps["ctl"]["install"]["packages"] == ["openssh-client", "python3-venv"]
    assert steps["ctl"]["units"]["restart"] == places.TIMERS
    assert {name: each["login"] for name, each in steps.items()} == {"ctl": True, "spark": True, "laptop": False}
    assert str(places.VAULT_PASSWORD) in steps["spark"]["leftovers"]


def test_with_no_controller_every_login_is_taken_away(tmp_path, monkeypatch):
    steps = decided(tmp_path, monkeypatch, None)[0]
    assert [(each["login"], str(places.HOME) in each["leftovers"]) for each in steps.values()] == [(False, True)] * 3
