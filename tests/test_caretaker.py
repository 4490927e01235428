"""After the commit: probation, retries, events and a sick host, with no controller."""

import itertools

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.state import Failure, is_proven, kept_releases
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.base.records import Records
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import housekeeping, server, upkeep

from tests.simulation.engines import LATE
from tests.simulation.fleet import BRIEF_MISHAPS, Fleet, Mishap, release, shared

pytestmark = pytest.mark.usefixtures("simulated_paths")

PROBATION_SECONDS = 900
GOOD, CRASHING = release("a", 1), release("a", 9, "crashes-late")


def cared_for(size=1):
    fleet = Fleet(size)
    for host in fleet.hosts:
        host.take_care(probation_hours=PROBATION_SECONDS / 3600)
    return fleet


def serve_out_probation(fleet):
    fleet.world.skip(PROBATION_SECONDS)
    fleet.world.run(5)


def proven():
    fleet = cared_for()
    fleet.switch(GOOD)
    serve_out_probation(fleet)
    return fleet


@pytest.fixture
def fleet():
    return proven()


def await_event(fleet, event, seconds=700):
    assert fleet.world.run(seconds, lambda: event in told(fleet)), fleet.history()


def told(fleet):
    return [message["event"] for message in fleet.messages]


def crash(fleet, times):
    for _ in range(times):
        assert fleet.world.run(60, lambda: fleet.admitted(fleet.host))
        fleet.host.engine_of("a").exit(1)
        fleet.world.run(1)


def test_a_release_is_proven_by_its_time_in_service_across_a_boot():
    fleet = cared_for()
    fleet.switch(GOOD)
    fleet.world.skip(610)
    fleet.world.run(31)
    fleet.host.cut_power()
    fleet.world.run(20)
    assert not is_proven(fleet.state(), "a")
    fleet.world.skip(300)
    await_event(fleet, "proven", 10)
    assert is_proven(fleet.state(), "a")


@pytest.mark.parametrize("fault", LATE)
def test_a_release_that_fails_twice_is_quarantined_and_the_host_goes_back(fleet, fault):
    rollout = fleet.state()["rollout"]
    assert "error" not in fleet.switch(bad := release("a", 2, fault))
    await_event(fleet, "fell back")
    fleet.assert_sound()
    assert (fleet.running(), fleet.state()["rollout"], fleet.state()["previous"]) == ({"a": "a1-none"}, rollout, {})
    assert fleet.state()["quarantine"][bad["id"]]["fell_back_to"] == {"a": "a1-none"}
    assert fleet.messages[-1]["text"].startswith(f"one: back at a a1-none; a {bad['id']} failed twice on probation")
    assert "is quarantined" in fleet.switch(bad)["error"]


def test_one_failure_is_forgiven_and_a_proven_release_is_only_restarted(fleet):
    fleet.switch(release("a", 2))
    crash(fleet, 1)
    fleet.come_to_rest()
    serve_out_probation(fleet)
    crash(fleet, 2)
    fleet.assert_sound()
    assert fleet.running() == {"a": "a2-none"}


def test_the_way_back_ends_at_the_proven_release_however_many_came_since(fleet):
    for each in (release("a", 2), release("a", 3), CRASHING):
        fleet.switch(each)
    assert "a1-none" in kept_releases(fleet.state())
    await_event(fleet, "fell back")
    assert fleet.running() == {"a": "a1-none"}


def test_with_none_proven_it_is_the_release_before():
    fleet = cared_for()
    for each in (GOOD, release("a", 2), CRASHING):
        fleet.switch(each)
    await_event(fleet, "fell back")
    assert fleet.running() == {"a": "a2-none"}


def test_only_the_failing_model_goes_back(fleet):
    fleet.switch(CRASHING, release("b", 1))
    await_event(fleet, "fell back")
    assert (fleet.running(), fleet.host.launches.count("b1-none")) == ({"a": "a1-none", "b": "b1-none"}, 1)


def test_a_model_that_replaced_another_gives_way_to_it(fleet):
    fleet.switch(release("b", 1, "crashes-late"))
    await_event(fleet, "fell back")
    fleet.assert_sound()
    assert fleet.running() == {"a": "a1-none"}


@pytest.mark.parametrize("how", ["probation is off", "a person rolled back to it"])
def test_there_is_no_fall_back_where(fleet, how):
    if how == "probation is off":
        fleet.host.take_care(probation_hours=0)
    fleet.switch(CRASHING, hold=how != "probation is off")
    await_event(fleet, "halted")
    assert (fleet.state()["last_good"], fleet.state()["quarantine"]) == ({"a": CRASHING["id"]}, {})


def test_if_the_old_release_fails_in_the_same_way_the_quarantine_is_lifted(fleet):
    fleet.switch(release("a", 2))
    crash(fleet, 2)
    await_event(fleet, "fell back")
    crash(fleet, 2)
    await_event(fleet, "cleared", 10)
    assert fleet.state()["quarantine"] == {}
    assert "the machine is at fault" in fleet.messages[-1]["text"]


def test_if_the_old_release_fails_in_another_way_the_quarantine_stays(fleet):
    fleet.switch(release("a", 2, "babbles-late"))
    await_event(fleet, "fell back")
    crash(fleet, 2)
    fleet.assert_sound()
    assert list(fleet.state()["quarantine"]) == ["a2-babbles-late"]


def test_if_the_way_back_does_not_start_nothing_is_quarantined_and_it_is_tried_again(fleet):
    fleet.switch(CRASHING)
    fleet.host.on_launch = lambda engine: engine.release["id"] == GOOD["id"] and setattr(engine, "fault", "no-start")
    await_event(fleet, "failed")
    assert fleet.state()["quarantine"] == {}
    fleet.host.on_launch = None
    await_event(fleet, "fell back")


def test_a_busy_engine_passes_its_probation(fleet):
    fleet.switch(release("a", 2))
    fleet.host.engine_of("a").busy_until = fleet.world.now + 300
    fleet.world.run(300)
    assert fleet.host.launches == ["a1-none", "a2-none"]


def test_restarts_of_docker_are_not_the_releases_failures(fleet):
    fleet.switch(release("a", 2))
    for _ in range(2):
        fleet.host.restart_docker()
        fleet.world.run(15)
    fleet.assert_sound()
    assert fleet.running() == {"a": "a2-none"}


@pytest.mark.parametrize("seconds", [0.5, 1.6])
def test_a_restart_of_docker_during_a_start_quarantines_nothing(fleet, seconds):
    def once(_):
        fleet.host.on_launch = None
        fleet.world.after(seconds, fleet.host.restart_docker)

    fleet.host.on_launch = once
    result = fleet.switch(release("a", 2), soak=5)
    assert "Docker stopped or restarted during the switch" in result["warnings"][0]
    fleet.assert_sound()
    assert fleet.state()["quarantine"] == {}


@pytest.mark.parametrize("victims", [(0, 0), (1, 1), (0, 1)])
def test_a_model_on_two_hosts_goes_back_on_both_whichever_ranks_fail(victims):
    fleet = cared_for(2)
    for version in (1, 2):
        fleet.switch_all([[shared(release("a", version), rank)] for rank in (0, 1)])
    for victim in victims:
        fleet.assert_sound()
        fleet.hosts[victim].engine_of("a").exit(1)
        fleet.world.run(3)
    assert fleet.world.run(200, lambda: told(fleet).count("fell back") == 2)
    fleet.assert_sound()
    assert [fleet.running(host) for host in fleet.hosts] == [{"a": "a1-none-rank0"}, {"a": "a1-none-rank1"}]


@pytest.mark.parametrize("mishap", BRIEF_MISHAPS, ids=lambda each: each.value)
def test_whichever_step_of_a_fall_back_is_struck_the_host_ends_on_the_proven_release(mishap):
    def failed_twice():
        fleet = proven()
        fleet.switch(release("a", 2))
        crash(fleet, 1)
        fleet.come_to_rest()
        fleet.host.engine_of("a").exit(1)
        fleet.world.run(0.01)
        return fleet

    rehearsal = failed_twice()
    before = len(rehearsal.steps)
    await_event(rehearsal, "fell back")
    for number in range(len(rehearsal.steps) - before):
        fleet = failed_twice()
        fleet.plant(mishap, number)
        for _ in range(20):
            fleet.world.run(5)
            if fleet.state()["last_good"] == {"a": "a1-none"}:
                break
        fleet.world.run(25)
        assert fleet.come_to_rest() == "", fleet.steps[before + number]
        assert (fleet.running(), fleet.admitted(fleet.host)) == ({"a": "a1-none"}, {"a"}), fleet.steps[before + number]
        assert list(fleet.state()["quarantine"]) == ["a2-none"]


def test_after_a_spent_budget_the_host_tries_again_at_growing_intervals(fleet):
    starts = []
    fleet.host.on_launch = lambda engine: starts.append(fleet.world.now) or setattr(engine, "fault", "no-start")
    crash(fleet, 1)
    fleet.world.run(900)
    assert [round((later - earlier) / 60) for earlier, later in itertools.pairwise(starts[2:])] == [2, 4, 8]
    assert told(fleet) == ["proven", "restarted", "halted", "retried"]
    fleet.host.on_launch = None
    fleet.world.skip(1000)
    fleet.assert_sound()


@pytest.mark.parametrize("danger", ["guard", "freeze"])
def test_a_start_that_endangered_the_host_is_left_to_a_person(fleet, danger):
    def endanger(engine):
        if danger == "freeze":
            engine.fault = "freezes-host"
        else:
            fleet.world.after(1, lambda: server.last_good(fleet.host.observer)["a"].kill(Failure.GUARDED, "no memory"))

    fleet.host.on_launch = endanger
    crash(fleet, 1)
    await_event(fleet, "halted")
    starts, fleet.host.on_launch = len(fleet.host.launches), None
    fleet.world.skip(86400)
    fleet.world.run(30)
    assert len(fleet.host.launches) == starts
    fleet.jobs(upkeep.start, [{}])
    fleet.assert_sound()


def test_a_server_that_a_person_stopped_by_hand_stays_stopped(fleet):
    fleet.host.run_until_done("person", lambda platform: platform.stop_unit("sparkfleet-server@a.service") or 1, id)
    fleet.world.run(10)
    fleet.world.skip(86400)
    fleet.world.run(30)
    assert fleet.running() == {}


def test_events_wait_for_a_webhook_that_is_down_even_across_a_boot(fleet):
    fleet.is_webhook_down = True
    crash(fleet, 1)
    fleet.world.run(20)
    fleet.host.cut_power()
    fleet.is_webhook_down = False
    await_event(fleet, "restarted", 20)
    assert {"host": "one", "event": "restarted"}.items() <= fleet.messages[-1].items()


def test_repeats_are_counted_and_not_sent(fleet):
    crash(fleet, 3)
    fleet.world.run(10)
    fleet.world.skip(4000)
    fleet.world.run(35)
    crash(fleet, 1)
    fleet.world.run(10)
    assert told(fleet) == ["proven", "restarted", "restarted"]
    assert "and 2 more like it" in fleet.messages[-1]["text"]


def test_whenever_the_disk_fills_during_a_switch_the_host_serves_once_there_is_room():
    rehearsal = proven()
    before = len(rehearsal.steps)
    rehearsal.switch(release("a", 2))
    for number in range(len(rehearsal.steps) - before):
        fleet = proven()
        fleet.plant(Mishap.FULL_DISK, number)
        fleet.switch(release("a", 2))
        await_event(fleet, "low disk", 30)
        fleet.host.is_full = False
        assert fleet.come_to_rest(300) == "", fleet.steps[before + number]
        fleet.world.run(25)
        fleet.assert_sound()
        assert fleet.state()["quarantine"] == {}
        assert not Records(fleet.host.observer).store.waiting()


def test_a_crashed_engine_restarts_although_no_record_can_be_written(fleet):
    fleet.host.is_full, fleet.host.docker_has_own_disk = True, True
    crash(fleet, 1)
    fleet.assert_sound()
    assert "takes no writes" in Records(fleet.host.observer).damage(fleet.state())[0]
    assert "restarted" in fleet.history()


@pytest.mark.parametrize("text", ["", '{"last_good": {"a', "\0" * 64, "[]"])
def test_whichever_stored_file_is_damaged_the_host_boots_serves_and_rolls_back(text):
    def used():
        fleet = proven()
        fleet.switch(release("a", 2))
        fleet.switch(release("a", 3, "garbage"))
        return fleet

    stored = [path for path in used().host.files if path.startswith("/var/lib/")]
    assert len(stored) > 8
    for path in stored:
        fleet = used()
        fleet.host.files[path] = text
        fleet.host.cut_power()
        fleet.world.run(10)
        fleet.assert_sound()
        assert (fleet.running(), list(fleet.state()["quarantine"])) == ({"a": "a2-none"}, ["a3-garbage"]), path
        assert Records(fleet.host.observer).damage(fleet.state()) == []
        if path.endswith(("sparkfleet/state.json", "releases/a1-none.json")):
            assert "damaged" in told(fleet)
        assert "error" not in fleet.switch({"id": "a1-none"})


@pytest.mark.parametrize("name", ["state.json", "releases/a2-none.json", "releases/a1-none.json"])
def test_a_record_that_has_no_spare_blocks_no_run(name):
    fleet = Fleet()
    for version in (1, 2):
        fleet.switch(release("a", version))
    fleet.host.files = {path: text for path, text in fleet.host.files.items() if "/spares/" not in path}
    fleet.host.files[f"/var/lib/sparkfleet/{name}"] = ""
    assert name in Records(fleet.host.observer).damage(fleet.state())[0]
    assert fleet.state()["last_good"] == {"a": "a2-none"}
    assert "error" not in fleet.switch(release("a", 2))
    fleet.assert_serving()


def test_history_quarantine_and_logs_are_bounded(fleet, monkeypatch):
    monkeypatch.setattr(housekeeping, "QUARANTINES_KEPT", 2)
    monkeypatch.setattr(housekeeping, "HISTORY_KEPT", 2)
    for version in range(2, 7):
        fleet.switch(release("a", version, "garbage"))
    fleet.world.run(25)
    assert list(fleet.state()["quarantine"]) == ["a5-garbage", "a6-garbage"]
    assert len([path for path in fleet.host.files if "/logs/" in path]) == 2
    assert len(fleet.history()) <= 4
