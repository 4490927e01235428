"""The link beside an owner's own network settings, and after its cable is reseated."""

import json
import re
import socket
import threading

import pytest
import yaml
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.errors import HostError
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import link
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.access import network
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare import link as role
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare.common import Situation

from tests.support import facts
from tests.test_nodes import SPARK, fleet

ONE, TWO = "enp1s0f1np1", "enP2p1s0f1np1"
# What the second host gets by default.
OURS = {ONE: "192.168.100.11/24", TWO: "192.168.101.11/24"}
REVERSED = {ONE: "192.168.100.10/24", TWO: "192.168.101.10/24"}
ELSEWHERE = {ONE: "10.9.0.2/24", TWO: "10.9.1.2/24"}


def ports(owners=None, added=None, mtu=1500):
    found = dict(SPARK)
    for name in (ONE, TWO):
        theirs, ours = (owners or {}).get(name), (added or {}).get(name, "")
        found[name] = SPARK[name] | {"addresses": [at for at in (theirs, ours) if at], "added": ours, "mtu": mtu}
    return found


def decide(interfaces, running=None, **links):
    """The second host's link.json, and its findings. `links` has sparkfleet_link by host."""
    made, findings = fleet(**{name: {"link": each} for name, each in links.items()})[0], Findings()
    host, found = made.hosts["b"], facts(interfaces=interfaces, packages={"iptables": "1"}, link=running)
    here = Situation(host.settings, found, host.hardware, findings, name="b", fleet=network.describe(made))
    return json.loads(role.decide(here)["files"][1]["content"]), findings


@pytest.mark.parametrize(("owners", "peers"), [(REVERSED, OURS), (ELSEWHERE, {ONE: "10.9.0.1/24"})])
def test_other_addresses_stop_the_run_and_the_printed_setting_keeps_them(owners, peers):
    (finding,) = decide(ports(owners))[1].items
    assert finding.level == "error"
    setting = yaml.safe_load(re.search("`(.*)`", finding.message)[1])["sparkfleet_link"]
    config, findings = decide(ports(owners), a={"addresses": list(peers.values()), "mtu": 1500}, b=setting)
    assert (config, findings.items) == ({"host": "b", "addresses": owners, "mtu": 1500, "adopted": [ONE, TWO]}, [])


def test_the_same_addresses_are_adopted_with_their_mtu_unless_one_is_given():
    config, findings = decide(ports(OURS))
    assert (config, findings.items) == ({"host": "b", "addresses": OURS, "mtu": 1500, "adopted": [ONE, TWO]}, [])
    assert decide(ports(OURS), a={"mtu": 9000}, b={"mtu": 9000})[0]["mtu"] == 9000
    # The owner's addresses did not outlast a reboot, and the service has added them.
    assert decide(ports(added=OURS), running=config)[0] == config


@pytest.mark.parametrize(("owners", "levels"), [(None, []), (REVERSED, ["warning"]), (ELSEWHERE, ["warning"])])
def test_a_link_that_is_in_use_keeps_its_settings(owners, levels):
    running = {"host": "b", "addresses": OURS, "mtu": 9000}
    config, findings = decide(ports(owners, OURS, 9000), running)
    assert (config, [each.level for each in findings.items]) == (running, levels)


@pytest.mark.parametrize(("owners", "level"), [(ELSEWHERE, "warning"), (REVERSED, "error")])
def test_an_address_that_is_asked_for_is_added_unless_the_port_has_a_peers(owners, level):
    (finding,) = decide(ports(owners), b={"addresses": list(OURS.values())})[1].items
    assert finding.level == level


def test_neither_a_link_local_address_nor_the_links_former_one_is_the_owners():
    assert decide(ports({ONE: "169.254.3.4/16"}, ELSEWHERE))[1].items == []


def test_the_link_follows_a_cable_that_is_moved_to_the_other_port():
    moved = {name: each | {"has_cable": not name.endswith("np1")} for name, each in ports(added=OURS).items()}
    config, findings = decide(moved, {"host": "b", "addresses": OURS, "mtu": 9000})
    assert (list(config["addresses"]), findings.items) == (["enp1s0f0np0", "enP2p1s0f0np0"], [])


def test_a_link_that_is_half_way_up_keeps_both_ports():
    running = {"host": "b", "addresses": OURS, "mtu": 9000}
    assert decide(ports(added={ONE: OURS[ONE]}), running)[0] == running


class Cable:
    """The service on loopback, with the programs that it runs written down and not run."""

    def __init__(self, monkeypatch, tmp_path, has_address=True, **config):
        self.index, self.has_address, self.commands = 5, has_address, []
        monkeypatch.setattr(link, "CONFIG", tmp_path / "link.json")
        link.CONFIG.write_text(json.dumps({"host": "b", "addresses": {ONE: "127.0.0.1/8"}, "mtu": 1500, **config}))
        monkeypatch.setattr(link.network, "ADDED", tmp_path / "added.json")
        monkeypatch.setattr(link, "STATE_PORT", 0)
        monkeypatch.setattr(link, "WATCH_SECONDS", 0.01)
        monkeypatch.setattr(link, "interfaces", lambda: ports({ONE: "127.0.0.1/8"} if self.has_address else {}))
        monkeypatch.setattr(link, "_has", lambda address: self.has_address)
        monkeypatch.setattr(link.shutil, "which", lambda name: name)
        monkeypatch.setattr(link.system, "attempt", lambda *argv, **_: (self.commands.append(" ".join(argv)) or 0, ""))
        monkeypatch.setattr(socket, "if_nameindex", lambda: [(self.index, ONE)])

    def serve_through(self, **changes):
        """Run the service, change the port under it, and return the error with which it ends."""
        errors = []

        def serve():
            try:
                link.serve()
            except HostError as error:
                errors.append(str(error))

        service = threading.Thread(target=serve, daemon=True)
        service.start()
        service.join(0.1)
        assert service.is_alive()
        vars(self).update(changes)
        service.join(5)
        return "".join(errors)


@pytest.mark.parametrize("changes", [{"index": 6}, {"has_address": False}], ids=["made anew", "flushed"])
def test_the_service_ends_when_its_port_changes_so_that_systemd_starts_it_again(monkeypatch, tmp_path, changes):
    assert f"{ONE} was removed or has lost 127.0.0.1/8" in Cable(monkeypatch, tmp_path).serve_through(**changes)


def test_an_adopted_port_stays_with_networkmanager_while_its_address_is_on_the_way(monkeypatch, tmp_path):
    cable = Cable(monkeypatch, tmp_path, has_address=False, adopted=[ONE])
    # Once the service has set the MTU, the port is made anew, to end it.
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(len(cable.commands), ONE)])
    assert "was removed" in cable.serve_through(has_address=True)
    assert f"ip link set {ONE} mtu 1500 up" in cable.commands
    assert [each for each in cable.commands if each.startswith(("nmcli", "ip address"))] == []


def test_the_proof_warns_of_two_mtus(monkeypatch, tmp_path):
    Cable(monkeypatch, tmp_path)
    monkeypatch.setattr(type(link.LOCAL), "ask", lambda self, address: {"host": "a", "mtu": 9000})
    monkeypatch.setattr(link, "interfaces", dict)
    monkeypatch.setattr(link.link_rate, "megabits", lambda address: 900)
    result = link.prove({"peers": {"a": "127.0.0.1"}}, print)
    assert result["warnings"] == ["its link has MTU 1500, and a's has 9000. Set sparkfleet_link.mtu on both."]


@pytest.mark.parametrize(("rates", "is_sick"), [([98_000], False), ([13_000, 13_400], True), ([9_000, 90_000], False)])
def test_a_link_that_twice_carries_far_less_than_it_shows_is_reported(monkeypatch, rates, is_sick):
    measured, warnings = iter(rates), []
    monkeypatch.setattr(link.link_rate, "megabits", lambda address: next(measured))
    assert link._measure({"a": "127.0.0.1"}, "200000", warnings) == f"{max(rates) / 1000:.1f} Gbit/s from a"
    assert ("carries only 13.40 of the 200 Gbit/s" in "".join(warnings)) == is_sick
