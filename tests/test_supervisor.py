"""What a host does by itself between rollouts: the restart budget, the watchdog, and ranks that follow each other."""

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.state import Failure
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.base.records import Records
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import guard, server

from tests.simulation.fleet import Fleet, release, shared

pytestmark = pytest.mark.usefixtures("simulated_paths")


@pytest.fixture
def fleet():
    made = Fleet()
    made.switch(release("a", 1))
    return made


@pytest.fixture
def pair():
    made = Fleet(2)
    made.switch_all([[shared(release("a", 1), rank)] for rank in (0, 1)])
    return made


def ledger(host):
    return Records(host.observer).ledger("a")


def crash(fleet, times, seconds_apart=20):
    for _ in range(times):
        fleet.host.engine_of("a").exit(0)
        fleet.world.run(seconds_apart)


def test_an_engine_that_exits_with_0_is_restarted_and_admitted_again(fleet):
    crash(fleet, 1)
    fleet.assert_sound()
    assert (ledger(fleet.host)["restarts"], fleet.history()[-1]) == (1, "restarted")


def test_a_crash_loop_ends_at_the_budget_even_across_a_boot_and_a_run_tries_again(fleet):
    crash(fleet, 4)
    assert "its budget of 3 restarts is spent" in ledger(fleet.host)["incident"]["why"]
    fleet.host.cut_power()
    fleet.world.run(60)
    assert (fleet.running(), len(fleet.host.launches)) == ({}, 4)
    fleet.switch(release("a", 1))
    fleet.assert_sound()


def test_half_an_hour_of_service_renews_the_budget(fleet):
    crash(fleet, 3)
    fleet.world.run(1900)
    crash(fleet, 3)
    fleet.assert_sound()


def test_a_start_that_freezes_the_host_counts_against_the_budget(fleet):
    fleet.host.on_launch = lambda engine: setattr(engine, "fault", "freezes-host")
    crash(fleet, 1, seconds_apart=300)
    assert (fleet.host.boots, fleet.running()) == (3, {})


def test_a_start_that_the_guard_ended_is_not_repeated(fleet):
    crash(fleet, 1, seconds_apart=3.6)
    server.last_good(fleet.host.observer)["a"].kill(Failure.GUARDED, guard.reason(3 << 30, 4 << 30))
    fleet.world.run(60)
    assert (fleet.running(), len(fleet.host.launches)) == ({}, 2)
    assert "sparkfleet_memory_floor_gib" in ledger(fleet.host)["incident"]["why"]


def test_servers_start_one_after_another_at_boot(fleet):
    """The simulated host fails the test if two load at once."""
    fleet.switch(*(release(name, 1) for name in "abc"))
    fleet.host.cut_power()
    fleet.assert_sound()
    assert len(fleet.host.launches) == 6


def test_a_frozen_engine_loses_its_clients_at_once_and_is_replaced_after_the_limit(fleet):
    fleet.host.engine_of("a").is_frozen = True
    fleet.world.run(45)
    assert (fleet.admitted(fleet.host), len(fleet.host.launches)) == (set(), 1)
    fleet.world.run(200)
    fleet.assert_sound()
    assert "the watchdog ended it: no tokens for 90 s" in ledger(fleet.host)["incident"]["why"]


def test_an_idle_engine_that_cannot_answer_is_found_out(fleet):
    fleet.host.engine_of("a").is_wedged = True
    fleet.world.run(800)
    fleet.assert_sound()
    assert len(fleet.host.launches) == 2


def test_a_saturated_engine_is_left_alone_and_an_idle_one_seldom_asked(fleet):
    fleet.host.take_care(probation_hours=0)
    engine = fleet.host.engine_of("a")
    engine.busy_until, asked = fleet.world.now + 600, engine.tokens
    fleet.world.run(600 + 1300)
    assert fleet.host.launches == ["a1-none"]
    assert engine.tokens - asked == 2


def test_a_changed_watchdog_applies_without_a_restart(fleet):
    fleet.switch(release("a", 1, watchdog={"stall_seconds": 0}))
    fleet.host.engine_of("a").is_frozen = True
    fleet.world.run(600)
    assert fleet.host.launches == ["a1-none"]


def test_the_watchdog_outlives_a_lost_release_record(fleet):
    (path,) = [each for each in fleet.host.files if "/releases/" in each]
    good = fleet.host.files.pop(path)
    fleet.world.run(40)
    fleet.host.files[path], fleet.host.engine_of("a").is_frozen = good, True
    fleet.world.run(250)
    assert len(fleet.host.launches) == 2
    assert "is missing or damaged" in fleet.host.journal[0]


@pytest.mark.parametrize("victim", [0, 1])
def test_ranks_start_again_together_and_only_the_one_that_failed_pays(pair, victim):
    pair.hosts[victim].engine_of("a").exit(1)
    pair.world.run(30)
    pair.assert_sound()
    assert [len(host.launches) for host in pair.hosts] == [2, 2]
    assert [ledger(host)["strikes"] for host in pair.hosts] == [victim == 0, victim == 1]


def test_ranks_end_when_their_link_is_cut_and_return_with_it(pair):
    pair.host.is_linked = False
    pair.world.run(100)
    assert [pair.running(host) for host in pair.hosts] == [{}, {}]
    pair.host.is_linked = True
    pair.assert_sound()


@pytest.mark.parametrize("is_sour", [True, False])
def test_after_a_failed_request_a_server_loses_its_clients_only_while_it_fails_a_probe(fleet, is_sour):
    fleet.host.take_care(probation_hours=0)
    engine = fleet.host.engine_of("a")
    engine.is_wedged = is_sour
    fleet.host.failed_ports.add(8000)
    fleet.world.run(20)
    assert fleet.admitted(fleet.host) == (set() if is_sour else {"a"})
    engine.is_wedged = False
    fleet.world.run(3)
    assert (fleet.admitted(fleet.host), len(fleet.host.launches)) == ({"a"}, 1)
