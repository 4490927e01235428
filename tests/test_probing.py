"""Reading a host: against the stand-in programs, and against captures from real GPUs."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.errors import HostError
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.services import merge_settings
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.probing import (
    daemon_json,
    docker,
    driver,
    gpus,
    memory,
    network,
)
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import hardware
from hypothesis import given, settings
from hypothesis import strategies as st

from lab import gpu_capture
from lab.standins import machine
from tests.support import GIB, PLAIN, ROOT, facts, rendered
from tests.test_prepare import decide

VERSION = "595.91.07"
QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A stand-in RTX 5090, on a PATH that has none of this machine's own system programs."""
    gpu_capture.lay_out_stand_in(tmp_path, "rtx-5090", VERSION)
    (tmp_path / "bin").mkdir()
    for name in ("nvidia-smi", "modinfo"):
        shutil.copy(machine.HERE / "gpu" / name, tmp_path / "bin")
    for name in ("sh", "cat"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("LAB_ROOT", str(tmp_path))
    monkeypatch.setattr(driver, "newest_kernel", lambda running: running)
    return tmp_path


def program(root, name, script):
    (root / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (root / "bin" / name).chmod(0o755)


def findings_of_driver(**changes):
    unread = []
    found = driver.facts(machine.KERNEL, unread) | {"cdi": {}, "run_installer": False, "secure_boot": False}
    return decide(facts({"kernel": machine.KERNEL}, found, unread=unread, **changes), ["driver"], allow_reboot=True)


@pytest.mark.parametrize("name", ["nvidia", "nvidia-current", "nvidia-current-open"])
def test_the_module_is_found_under_debians_names_and_a_reboot_is_allowed(root, name):
    (root / "usr/lib/lab-nvidia/module-name").write_text(f"{name}\n")
    assert findings_of_driver()[1].items == []
    # By its exit status, whatever the words.
    (root / "run/lab/error").write_text("Fehler\n")
    assert findings_of_driver()[0]["driver"]["reboot"]


def test_a_kernel_with_no_module_is_still_reported(root):
    (root / "usr/lib/lab-nvidia/module").unlink()
    assert "has no NVIDIA module" in findings_of_driver()[1].text()


def test_without_modinfo_the_module_is_unknown_and_no_reboot_is_risked(root):
    (root / "bin/modinfo").unlink()
    text = findings_of_driver()[1].text()
    assert "could not be looked up: modinfo: No such file" in text
    assert "has no NVIDIA module" not in text
    (root / "run/lab/error").write_text("Driver/library version mismatch\n")
    steps, findings = findings_of_driver()
    assert (steps, findings.failed) == ({}, True)


def test_a_module_without_nvidia_smi_gets_the_driver(root):
    (root / "bin/nvidia-smi").unlink()
    assert findings_of_driver()[0]["driver"]["why"] == "the driver lacks nvidia-smi"


def test_a_failed_list_of_the_gpus_processes_is_reported(root):
    program(
        root, "nvidia-smi", f"[ $1 = {gpus.CARDS_QUERY} ] && exec cat {root}/run/lab/cards; echo Unknown Error; exit 9"
    )
    assert "which processes hold the GPU, because nvidia-smi says: Unknown Error" in findings_of_driver()[1].text()


def test_a_start_says_when_it_could_not_check_the_gpus_memory(root, capsys):
    (root / "run/lab/cards").unlink()
    assert memory.lacking(rendered(PLAIN, "amd64", hardware="rtx-5090")) == ""
    assert "free memory is not checked, because nvidia-smi says: NVIDIA-SMI has failed" in capsys.readouterr().out


@pytest.mark.parametrize(("status", "is_restarted"), [(0, False), (3, True)], ids=["running", "stopped"])
def test_a_docker_that_runs_but_is_silent_is_not_restarted_unasked(root, monkeypatch, status, is_restarted):
    program(root, "systemctl", f"exit {status}")
    program(root, "dockerd", "")
    monkeypatch.setattr(docker.containers, "ask", lambda path: None)
    found = facts(docker=docker.facts(True, []) | {"snap": False})
    assert decide(found, ["docker"])[1].failed != is_restarted
    assert decide(found, ["docker"], allow_docker_restart=True)[0]["docker"]["service"] == "restarted"


@pytest.mark.parametrize("script", ["echo 'Cannot open netlink socket'; exit 1", "echo 'Cannot open netlink socket'"])
@pytest.mark.parametrize("reading", [network.interfaces, network.wired_addresses])
def test_a_failed_ip_is_not_taken_for_a_host_without_interfaces(root, reading, script):
    program(root, "ip", script)
    with pytest.raises(HostError, match="Cannot open netlink socket"):
        reading()


def test_a_daemon_json_that_cannot_be_read_is_not_taken_for_an_empty_one(tmp_path, monkeypatch):
    monkeypatch.setattr(daemon_json, "PATH", tmp_path)
    assert "cannot be read (Is a directory)" in daemon_json.compare({"a": 1})["error"]


@pytest.mark.parametrize("text", ['\ufeff{"a": [1]}\r\n', '\n{"a": [2, 1]}'])
def test_a_daemon_json_is_read_as_editors_save_it(tmp_path, monkeypatch, text):
    monkeypatch.setattr(daemon_json, "PATH", tmp_path / "daemon.json")
    daemon_json.PATH.write_bytes(text.encode())
    assert daemon_json.compare({"a": [1], "b": 2}) == {"lacks": ["b"], "error": ""}


KEYS = st.sampled_from("abc")
VALUES = st.recursive(st.integers(0, 3) | st.lists(st.integers(0, 3), max_size=3), lambda v: st.dictionaries(KEYS, v))


@QUICK
@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES))
def test_merging_keeps_the_users_keys_and_a_second_time_changes_nothing(current, wanted):
    merged = merge_settings(current, wanted)
    assert merge_settings(merged, wanted) == merged
    assert all(merged[key] == value for key, value in current.items() if key not in wanted)


@QUICK
@given(st.lists(st.sampled_from(["[N/A]", "", "inf", "nan", "7", "1.5", "4 MiB", "x"]), max_size=11))
def test_no_line_from_nvidia_smi_hides_a_card(cells):
    output = ", ".join(cells) + "\n" + machine.card_line("A, B", VERSION, "32607, 32100")
    assert gpus.parse_cards(output)[-1]["name"] == "A, B"


def check_capture(taken):
    """Hold what is read from nvidia-smi against what the kernel said on the same machine."""
    outputs = {query: answer["output"] for query, answer in taken["answers"].items()}
    cards, kinds = gpus.parse_cards(outputs[gpus.CARDS_QUERY]), hardware.detect(taken["pci"])
    assert 1 <= len(cards) <= len(taken["pci"])
    assert set(gpus.parse_loads(outputs[gpus.LOADS_QUERY])) == {card["index"] for card in cards}
    holders = gpus.parse_holders(outputs[gpus.HOLDERS_QUERY])
    assert {holder["uuid"] for holder in holders} <= {card["uuid"] for card in cards}
    record = hardware.record(kinds[0])
    for card in cards:
        assert card["driver"] == taken["loaded_driver"]
        assert card["uuid"].startswith("GPU-00000000-")
        assert (card["total"] is None) == record["unified"]
        assert record["unified"] or 0 <= card["free"] <= card["total"]
        if record["gib"] and len(kinds) == 1:
            assert (card["total"] or taken["system_memory"]) == pytest.approx(record["gib"] * GIB, rel=0.05)


@pytest.mark.parametrize("path", sorted(gpu_capture.FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_a_real_gpus_answers_are_read(path):
    """Skipped until someone has run `python3 -m lab.gpu_capture` on a GPU."""
    check_capture(json.loads(path.read_text()))


def run_capture(root):
    """Without site-packages, as on a machine where nothing is installed."""
    argv = [sys.executable, "-S", "-m", "lab.gpu_capture", "--folder", root / "saved"]
    return subprocess.run(argv, cwd=ROOT, env={**os.environ, "PYTHONPATH": ""}, capture_output=True, text=True)


def test_the_capture_has_no_uuid_and_names_what_the_stand_in_gets_wrong(root):
    cards = root / "run/lab/cards"
    cards.write_text(cards.read_text().replace("32607", "32768").replace("2400", "[N/A]"))
    done = run_capture(root)
    assert "31.3 GiB of 32.0 GiB free" in done.stdout, done.stderr
    assert "differs in 2 places" in done.stdout
    assert "memory.total is 32768 here, and 32607 in the stand-in" in done.stdout
    assert "clocks.sm is [N/A] here, and 2400 in the stand-in" in done.stdout
    (path,) = (root / "saved").iterdir()
    assert machine.UUID not in path.read_text() + done.stdout
    taken = json.loads(path.read_text()) | {"pci": ["2b85"], "loaded_driver": VERSION}
    check_capture(taken)
    with pytest.raises(AssertionError):
        check_capture(taken | {"pci": ["2684"]})


def test_without_a_gpu_nothing_is_captured(root):
    (root / "bin/nvidia-smi").unlink()
    done = run_capture(root)
    assert (done.returncode, (root / "saved").exists()) == (1, False)
    assert "no working GPU" in done.stderr
