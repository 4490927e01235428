"""A year of nightlies on eight simulated hosts, with the real decisions of the hosts and of the controller."""

import random

from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import (
    caretaker,
    housekeeping,
    server,
    survey,
    transaction,
)
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import aftercare, canary, preflight, work

from tests.simulation.engines import BAD, LATE
from tests.simulation.fleet import Fleet, release

HOUR = 3600
# Longer than a night, so that nightlies come faster than a canary can pass them.
CANARY_HOURS, PROBATION_HOURS = 30, 36
LOOKS_A_DAY = 2
# This one crashes once between any two looks.
SLOW_TO_FAIL = "crashes-in-hours"
FAULTS = (*BAD, *LATE, SLOW_TO_FAIL)


class Controller:
    """Stands for the playbooks and the timers. Every decision is the kit's."""

    def __init__(self, fleet):
        self.fleet, self.lock, self.known = fleet, None, {}

    def facts(self, host):
        servers = server.last_good(host.observer)
        surveyed = {name: survey.of_server(each, each.unit in host.units) for name, each in servers.items()}
        return {"state": self.fleet.state(host), "servers": surveyed, "driver": None}

    def candidates(self, facts, wanted):
        return {
            name: canary.Candidate(each["state"], each["servers"], [wanted], work.changes([wanted], each), CANARY_HOURS)
            for name, each in facts.items()
        }

    def deploy(self, facts, wanted):
        """Say whether the run passed."""
        self.known[wanted["image"]["digest"]] = wanted
        hosts, findings = self.candidates(facts, wanted), Findings()
        waiting = canary.waiting(hosts)
        due = [host for host in self.fleet.hosts if hosts[host.name].changes and host.name not in waiting]
        if any(hosts[host.name].brought() for host in due):
            preflight.check_quarantine(wanted, {name: each["state"] for name, each in facts.items()}, findings)
        if findings.failed:
            return False
        results = self.fleet.jobs(transaction.switch, [{"releases": [wanted]}] * len(due), due) if due else []
        return all(result and "error" not in result for result in results)

    def look(self, nightly=None):
        facts = {host.name: self.facts(host) for host in self.fleet.hosts}
        for each in facts.values():
            if found := aftercare.fell_back(self.lock, each):
                self.lock = self.known[found["image"]["digest"]]
        if nightly and not canary.is_under_way(self.candidates(facts, self.lock)):
            self.lock = nightly if self.deploy(facts, nightly) else self.lock
        else:
            self.deploy(facts, self.lock)


def engines(fleet):
    return [host.engine_of("a") for host in fleet.hosts]


def let_it_settle(fleet):
    """Run until every host serves, and none serves a release that is about to show its fault."""
    for _ in range(30):
        assert fleet.come_to_rest(300) == ""
        if not any(each.fault in LATE for each in engines(fleet)):
            return
        fleet.world.run(30)
    raise AssertionError("a bad release is still serving")


def stored_bytes(fleet):
    return max(sum(len(text) for path, text in host.files.items()) for host in fleet.hosts)


def test_a_year_of_nightlies(simulated_paths, monkeypatch):
    monkeypatch.setattr(caretaker, "LOOK_SECONDS", 10)
    monkeypatch.setattr(caretaker, "CHORE_SECONDS", 100)
    # Small, so that the limits are reached within the first month.
    monkeypatch.setattr(housekeeping, "HISTORY_KEPT", 10)
    monkeypatch.setattr(housekeeping, "QUARANTINES_KEPT", 3)
    chance, fleet = random.Random(2026), Fleet(8)
    for host in fleet.hosts:
        host.take_care(probation_hours=PROBATION_HOURS, folders=["/data"])
    controller = Controller(fleet)
    controller.lock = release("a", 0)
    controller.look()
    tried, arrived, sizes, away_until = {}, {}, [], 0

    for day in range(1, 366):
        least_tried = min(FAULTS, key=lambda fault: sum(each.endswith(fault) for each in tried))
        fault = least_tried if chance.random() < 1 / 3 else "none"
        if chance.random() < 0.02:
            away_until = day + chance.randint(1, 5)
        for look in range(LOOKS_A_DAY):
            if chance.random() < 0.05:
                fleet.world.after(chance.uniform(0, 8), chance.choice(fleet.hosts).cut_power)
            if day > away_until:
                controller.look(release("a", day, fault) if look == 0 else None)
            fleet.world.run(10)
            let_it_settle(fleet)
            fleet.world.skip(24 * HOUR / LOOKS_A_DAY)
            for engine in engines(fleet):
                if engine.fault == SLOW_TO_FAIL:
                    engine.exit(1)
                    fleet.world.run(30)
            let_it_settle(fleet)
            assert all(fleet.admitted(host) == {"a"} for host in fleet.hosts), f"a model is down on day {day}"
        for host in fleet.hosts:
            for release_id in host.launches:
                tried.setdefault(release_id, set()).add(host.name)
            host.launches.clear()
        if len({each.release["id"] for each in engines(fleet)}) == 1:
            arrived.setdefault(engines(fleet)[0].release["id"], day)
        sizes.append(stored_bytes(fleet))

    bad = {release_id: hosts for release_id, hosts in tried.items() if not release_id.endswith("-none")}
    assert {each.partition("-")[2] for each in bad} == set(FAULTS)
    assert {release_id: hosts for release_id, hosts in bad.items() if len(hosts) > 1} == {}
    days = sorted(arrived.values())
    assert len(days) > 365 / 3
    assert max(later - earlier for earlier, later in zip(days, [*days[1:], 365], strict=True)) <= 14
    assert max(sizes[30:]) < 1.3 * max(sizes[:30])
