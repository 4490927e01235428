"""reboot and update-os: GRUB's menu, the choice of kernel, apt's plan, the order, and the pause."""

import random
from types import SimpleNamespace

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.errors import HostError
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.units import boot_id
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.maintaining import boots, grub, updates
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import upkeep
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare import agent
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import maintenance, planner, rollout
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs.terms import Phase

from tests.simulation.fleet import Fleet, Mishap, release, shared
from tests.support import PLAIN, begun, facts

OLD, NEW = "6.17.0-1032-nvidia", "7.0.0-1019-nvidia"
REQUEST = {"by": "test", "has_gpu": True, "units": [], "boot": None, "secrets": {"proxy": {}}}


def entry(title, name, kernel):
    quoted = title.replace("'", "'\\''")
    return f"menuentry '{quoted}' --class os $menuentry_id_option '{name}' {{\n\tlinux\t/boot/vmlinuz-{kernel} ro\n}}\n"


def menu_text(kernels, default="0", title="Ubuntu", has_submenu=True):
    head = f'if [ "${{next_entry}}" ] ; then\n set default="${{next_entry}}"\nelse\n set default="{default}"\nfi\n'
    each = "".join(entry(f"{title}, with Linux {name}", f"gnulinux-{name}-advanced-U", name) for name in kernels)
    if has_submenu:
        submenu = "submenu 'Advanced' $menuentry_id_option 'gnulinux-advanced-U' {\n"
        each = f"{entry(title, 'gnulinux-simple-U', kernels[0])}{submenu}{each}}}\n"
    return f"{head}function load_video {{\n insmod vga\n}}\n{each}menuentry 'Windows' {{\n chainloader /x.efi\n}}\n"


class Machine:
    """A host's boot files, with update-grub and grub-reboot as they behave."""

    def __init__(self, folder, monkeypatch):
        self.kernels, self.with_module, self.default, self.running, self.once = [NEW, OLD], {OLD, NEW}, "0", OLD, ""
        monkeypatch.setattr(grub, "MENU", folder / "grub.cfg")
        monkeypatch.setattr(grub, "PIN", folder / "zz.cfg")
        monkeypatch.setattr(grub, "ENVIRONMENT", str(folder / "grubenv"))
        monkeypatch.setattr(grub.system, "run", self.run)
        monkeypatch.setattr(boots, "EFI", folder)
        monkeypatch.setattr(boots, "running_kernel", lambda: self.running)
        monkeypatch.setattr(boots.driver, "module", lambda kernel: kernel in self.with_module)
        monkeypatch.setattr(boots.upkeep, "pause", lambda *_: {})
        self.heeds_pin = True

    def run(self, program, *words, **_):
        if program == "update-grub":
            pinned = grub.PIN.read_text().split("'")[1] if grub.is_pinned() and self.heeds_pin else ""
            grub.MENU.write_text(menu_text(self.kernels, pinned or self.default))
        else:
            self.once = words[0] if program == "grub-reboot" else ""

    def prepare(self):
        self.run("update-grub")
        return boots.prepare(REQUEST, print)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("default", "saved", "kernel"),
    [
        ("0", "", NEW),
        ("1>1", "", OLD),
        (f"Advanced>Ubuntu, with Linux {OLD}", "", OLD),
        (f"gnulinux-advanced-U>gnulinux-{OLD}-advanced-U", "", OLD),
        ("${saved_entry}", "1>1", OLD),
        ("${saved_entry}", "", NEW),
        ("a kernel that is gone", "", NEW),
        ("2", "", ""),
    ],
)
def test_grubs_default_is_found_by_number_title_or_id(machine, tmp_path, default, saved, kernel):
    grub.MENU.write_text(menu_text([NEW, OLD], default))
    (tmp_path / "grubenv").write_text(f"# GRUB Environment Block\nsaved_entry={saved}\n####")
    assert grub.read().default.kernel == kernel


@pytest.mark.parametrize("seed", range(30))
def test_each_kernels_entry_is_found_again_by_its_name(seed):
    chance = random.Random(seed)
    kernels = [f"6.{minor}.0-{chance.randrange(99)}-generic" for minor in range(chance.randint(1, 5))]
    title = "".join(chance.choices("ab '\"{}$é#", k=8))
    entries = grub.parse(menu_text(kernels, title=title, has_submenu=chance.random() < 0.5))
    menu = grub.Menu(entries, entries[0])
    for kernel in kernels:
        assert [each.kernel for each in entries if each.is_called(menu.entry_of(kernel).name)] == [kernel]


def test_a_new_kernel_is_booted_once_while_the_running_one_stays_the_default(machine):
    assert machine.prepare()["boot"]["kernel"] == NEW
    assert (machine.once, grub.read().default.kernel) == (f"gnulinux-advanced-U>gnulinux-{NEW}-advanced-U", OLD)


def test_a_kernel_with_no_module_is_refused_and_kept_from_a_power_cut_too(machine):
    machine.with_module = {OLD}
    with pytest.raises(HostError, match=f"{NEW} has no NVIDIA module"):
        machine.prepare()
    assert (machine.once, grub.read().default.kernel) == ("", OLD)


def test_the_owners_choice_of_kernel_stands(machine):
    machine.default, machine.with_module = "1>1", {OLD}
    assert machine.prepare()["boot"]["kernel"] == OLD
    assert (machine.once, grub.is_pinned()) == ("", False)


def test_a_pin_that_grub_ignores_is_an_error(machine):
    machine.heeds_pin = False
    with pytest.raises(HostError, match="cannot keep the running kernel"):
        machine.prepare()


@pytest.mark.parametrize("capsule", ["UpdateCapsule/ec.cap", "ubuntu/fw/fwupd-1.cap"])
def test_no_reboot_writes_firmware(machine, tmp_path, capsule):
    (tmp_path / capsule).parent.mkdir(parents=True)
    (tmp_path / capsule).touch()
    with pytest.raises(HostError, match="never touches firmware"):
        machine.prepare()


@pytest.mark.parametrize(("leaves", "complaint"), [(boot_id(), "did not reboot"), ("another", f"came back with {OLD}")])
def test_a_boot_that_went_otherwise_fails(machine, leaves, complaint):
    with pytest.raises(HostError, match=complaint):
        boots.confirm({**REQUEST, "boot": {"kernel": NEW, "leaves": leaves}}, print)


@pytest.mark.parametrize(
    ("running", "with_module", "goes_back"), [(NEW, {OLD}, True), (NEW, {}, False), (OLD, {OLD}, False)]
)
def test_a_failed_trial_goes_back_only_to_a_kernel_that_has_the_gpu(machine, running, with_module, goes_back):
    machine.prepare()
    machine.running, machine.with_module = running, with_module
    assert (boots.give_up(REQUEST, print)["changed"], machine.once) == (goes_back, "")


def test_an_update_that_would_remove_docker_is_refused(monkeypatch):
    plan = "Inst libc6 [2.39] (2.40 Ubuntu [amd64])\nRemv docker-ce [5:28]\nRemv libold1 [1]\nConf libc6 (2.40)"
    assert str(updates.read_simulation(plan)) == "1 updated or new (libc6); removed: docker-ce, libold1"
    monkeypatch.setattr(updates.system, "attempt", lambda *_, **__: (0, plan))
    with pytest.raises(HostError, match="would remove docker-ce, so nothing was installed"):
        updates.fetch(REQUEST, print)


def installed(*releases, **changes):
    servers = {each["name"]: {"release": each, "health": "healthy"} for each in releases}
    found = facts(servers=servers, **changes)
    found["files"]["/usr/local/bin/sparkfleet-host"] = agent.version()
    return found


def planned(folder, found, mode="reboot", current=(), **variables):
    """Return the run's batches and its findings."""
    given = {name: {"hardware": None, "models": {"m": PLAIN}, **variables} for name in found}
    run, findings = begun(folder, arguments={"mode": mode}, **given), Findings()
    for name, each in found.items():
        run.facts[name] = each
        run.see(name, each)
    planner.decide(run, given, findings, dry=False)
    for name in current:
        run.up_to_date[name] = True
    if not findings.failed:
        maintenance.order(run)
    return SimpleNamespace(batches=rollout.batches(run, Phase.MAINTAIN), said=findings.text())


M = release("m", 1)


def test_the_canary_goes_alone_and_hosts_that_can_verify_nothing_go_last(tmp_path):
    found = {"idle": installed(), **{name: installed(M) for name in "abcde"}}
    assert planned(tmp_path, found).batches == [["a"], ["b"], ["c"], ["d"], ["e"], ["idle"]]
    assert planned(tmp_path, found, batch_size="2").batches == [["a"], ["b", "c"], ["d", "e"], ["idle"]]
    assert planned(tmp_path, found, "update_os", current=["a", "c", "d", "idle"]).batches == [["b"], ["e"]]


def test_hosts_with_different_models_still_wait_for_each_other(tmp_path):
    assert planned(tmp_path, {"a": installed(M), "b": installed(release("n", 1))}).batches == [["a"], ["b"]]


def test_hosts_that_share_a_model_reboot_together_or_not_at_all(tmp_path):
    found = {"one": installed(shared(M, 0)), "two": installed(shared(M, 1))}
    assert [set(each) for each in planned(tmp_path, found, "update_os", current=["one"]).batches] == [{"one", "two"}]
    assert "can only go down together" in planned(tmp_path, {"one": found["one"]}).said


@pytest.mark.parametrize(
    ("changes", "mode", "variables", "said"),
    [
        ({"os": {"dgx": "7.6.0"}}, "update_os", {"allow_dgx_packages": True}, "sparkfleet_allow_dgx_update: true"),
        ({"os": {"dgx": "7.6.0"}}, "update_os", {"allow_dgx_update": True}, ""),
        ({"os": {"dgx": "7.6.0"}}, "reboot", {}, ""),
        ({"os": {"id": "fedora"}, "packages": {}}, "update_os", {}, "knows only apt"),
        ({"boot": boot_id()}, "reboot", {}, "the machine that runs this command"),
    ],
)
def test_refusals(tmp_path, changes, mode, variables, said):
    run = planned(tmp_path, {"a": installed(M, **changes)}, mode, **variables)
    assert said in run.said
    assert run.batches == ([] if said else [["a"]])


@pytest.fixture
def fleet(simulated_paths):
    fleet = Fleet()
    fleet.switch(release("a", 1))
    return fleet


def test_after_a_pause_and_a_boot_no_client_is_let_in_before_the_checks(fleet):
    fleet.jobs(upkeep.pause, [{}])
    fleet.host.cut_power()
    fleet.world.run(60)
    assert (fleet.running(), fleet.admitted(fleet.host)) == ({}, set())
    assert "error" not in fleet.jobs(upkeep.resume, [{}])[0]
    assert fleet.admitted(fleet.host) == {"a"}


def test_a_host_whose_run_has_died_serves_again_by_itself(fleet):
    fleet.host.take_care()
    fleet.jobs(upkeep.pause, [{}])
    fleet.world.run(60)
    fleet.assert_sound()
    assert fleet.admitted(fleet.host) == {"a"}


@pytest.mark.parametrize("step", range(16))
def test_a_host_that_cannot_start_after_its_reboot_keeps_trying(fleet, step):
    fleet.host.take_care()
    fleet.jobs(upkeep.pause, [{}])
    fleet.plant(Mishap.ERROR, after_steps=step)
    fleet.jobs(upkeep.resume, [{}])
    fleet.world.run(200)
    assert (fleet.planted, fleet.running(), fleet.admitted(fleet.host)) == ({}, {"a": "a1-none"}, {"a"})


def test_the_servers_are_not_among_the_units_that_a_boot_has_to_bring():
    found = installed(M)
    running = {"exists": True, "active": True, "enabled": True}
    found["units"] |= dict.fromkeys(["sparkfleet-server@m.service", "sparkfleet-proxy.service", agent.RECOVER], running)
    assert maintenance.lasting_units(found) == ["sparkfleet-proxy.service"]


@pytest.mark.parametrize("jobs", [(upkeep.stop, upkeep.pause), (upkeep.pause, upkeep.stop)])
def test_a_host_that_someone_stopped_stays_stopped(fleet, jobs):
    for job in jobs:
        fleet.jobs(job, [{}])
    assert "no inference was verified" in fleet.jobs(upkeep.resume, [{}])[0]["warnings"][0]
    assert fleet.running() == {}


def test_a_drain_for_a_shutdown_closes_the_door_until_it_is_taken_back(fleet):
    for step, admitted in ((upkeep.drain, set()), (upkeep.undrain, {"a"})):
        fleet.jobs(lambda _, __, platform, step=step: step(platform) or {"changed": True}, [{}])
        assert fleet.admitted(fleet.host) == admitted
