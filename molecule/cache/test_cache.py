"""lab-01 is the cache."""

import json
import os
import re

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import lockfile

from lab import engine, engines, fleet, registry, weights
from lab.common import REGISTRY, file_sha256
from lab.engines import ARCHITECTURE
from lab.standins.hub import TOKEN

BLOB = f"/var/lib/sparkfleet/blobs/{file_sha256(weights.FOLDER / 'lab/filler/filler.gguf')}"
FLEETING = f"{REGISTRY}/lab/fleeting:nightly"


def forget_weights(host):
    host.sh("rm -rf /var/lib/sparkfleet/weights /var/lib/sparkfleet/blobs/*")


@pytest.fixture
def filled(lab):
    """The cache has what the scenario's inventory needs."""
    lab.converge()


@pytest.fixture
def serving(lab):
    """Every host serves what the scenario's inventory says."""
    lab.site()


def empty(lab, *hosts):
    """Make these hosts as new."""
    if used := [host.name for host in hosts if host.succeeds("test -e /var/lib/sparkfleet/state.json")]:
        lab.cli("uninstall", "--yes", "--limit", ",".join(used))


@pytest.mark.usefixtures("filled")
def test_hosts_deploy_from_the_cache_alone(lab):
    empty(lab, *lab.hosts[1:])
    with lab.registry_and_hub_off():
        lab.site("--limit", "!lab-04")
    assert ["Paris" in host.answer() for host in lab.hosts] == [True, True, True, False]
    assert lab.hosts[0].sh("ps -o user:30= -p $(systemctl show -P MainPID sparkfleet-cache)") == "sparkfleet-cache"


@pytest.mark.usefixtures("filled")
def test_a_nightly_moves_only_its_new_layer_and_a_host_added_after_its_deletion_gets_it(lab):
    digest = engines.publish(engine.start(), "fake", "lab/fleeting:nightly", news="nightly")[ARCHITECTURE]
    empty(lab, late := lab.hosts[3])
    del lab.group["hosts"]["lab-04"]
    lab.override(image=FLEETING)
    fleet.INVENTORY.write_text(f"# My fleet\n{fleet.INVENTORY.read_text()}")
    before = lab.upstream_bytes()
    lab.site()
    assert lab.upstream_bytes() - before < engines.NEWS_BYTES + 200_000
    running = [host.container()["Id"] for host in lab.hosts[:3]]

    registry.delete("lab/fleeting")
    assert "it cannot be reached" in lab.cli("add", "nobody@lab-04", "--address", late.address, ok=False)
    assert "Added lab-04 (cpu) to lab" in lab.cli("add", "lab-04", "--address", late.address)
    assert fleet.INVENTORY.read_text().startswith("# My fleet\n")
    preview = lab.cli("plan")
    assert "lab-04: smol would start" in preview
    assert re.findall(r"(\S+): would download at most \d{3} MiB", preview) == ["lab-04"]
    lab.site()
    assert late.container()["Config"]["Image"].endswith(digest.removeprefix("sha256:"))
    assert "Paris" in late.answer()
    assert [host.container()["Id"] for host in lab.hosts[:3]] == running


@pytest.mark.full
@pytest.mark.usefixtures("serving")
def test_a_file_that_has_rotted_in_the_cache_is_replaced(lab, node):
    node.sh(f"cp -p {BLOB} /root/was && echo junk | dd of={BLOB} conv=notrunc && touch -r /root/was {BLOB}")
    forget_weights(lab.hosts[1])
    lab.site()
    assert [host.sh(f"sha256sum {BLOB}")[:64] for host in lab.hosts[:2]] == [os.path.basename(BLOB)] * 2
    assert node.sh("cat /var/lib/sparkfleet/weights/*/snapshots/*/filler.gguf | sha256sum")[:64] == os.path.basename(
        BLOB
    )


@pytest.mark.usefixtures("serving")
def test_a_full_disk_is_refused_with_the_old_release_still_serving(lab, node):
    before = lab.containers()
    node.sh("mount -t tmpfs -o size=1g none /var/lib/sparkfleet/blobs")
    try:
        lab.override(model=weights.GATED)
        assert "with 2.0 GiB to spare" in lab.site(ok=False, HF_TOKEN=TOKEN)
    finally:
        node.sh("umount /var/lib/sparkfleet/blobs")
    assert lab.containers() == before
    assert "Paris" in node.answer()


@pytest.mark.full
@pytest.mark.usefixtures("serving")
def test_a_host_that_may_be_off_blocks_nothing_and_catches_up(lab):
    lab.override("lab-04", args={"seed": 1})
    fleet.container("lab-04").kill()
    lab.set("lab-04", may_be_off=True)
    assert "skipped" in lab.site()
    assert [(found := lab.status())["exit"], found["hosts"]["lab-04"]["state"]] == [0, "off"]
    fleet.container("lab-04").start()
    fleet.await_boot("lab-04")
    assert "lab-04: smol would restart: the inventory changes --seed" in lab.cli("plan")
    lab.site()
    assert "--seed" in lab.hosts[3].container()["Args"]


@pytest.mark.full
@pytest.mark.usefixtures("serving")
def test_status_names_each_kind_of_drift_and_a_run_repairs_it(lab):
    one, two, three, four = lab.hosts
    one.sh("echo Nice=5 >> /etc/systemd/system/sparkfleet-server@.service")
    two.sh("systemctl stop sparkfleet-server@smol")
    image = three.container()["Image"]
    three.sh("systemctl stop sparkfleet-server@smol")
    three.sh(f"docker run -d --name sparkfleet-smol --network host {image} --port 8000")
    four.write(
        "/etc/systemd/system/sparkfleet-server@smol.service.d/mine.conf", "[Service]\nExecStart=\nExecStart=/bin/true\n"
    )
    found = lab.status()
    assert found["exit"] == 1
    signs = ["server@.service differs", "service is stopped", "container was swapped", "mine.conf overrides"]
    assert [sign in json.dumps(host) for sign, host in zip(signs, found["hosts"].values(), strict=True)] == [True] * 4
    lab.site()
    assert lab.cli("status").count("healthy") == 4


@pytest.mark.full
@pytest.mark.usefixtures("serving")
def test_retiring_stops_a_host_and_removes_its_line(lab):
    assert "Give that job to another host" in lab.cli("retire", "lab-01", ok=False)
    lab.cli("retire", "lab-04")
    try:
        assert "lab-04" not in fleet.INVENTORY.read_text()
        assert lab.hosts[3].sh("docker ps -q") == ""
    finally:
        lab.restore()
        lab.cli("start", "--limit", "lab-04")


@pytest.mark.usefixtures("filled")
def test_prune_keeps_the_pins_that_the_inventory_uses(lab, node):
    lab.cli("prune", "--limit", "lab-01")
    node.sh(f"touch /var/lib/sparkfleet/blobs/{'0' * 64}")
    before = set(node.sh("ls /var/lib/sparkfleet/blobs").split())
    lab.cli("prune", "--limit", "lab-01")
    assert before - set(node.sh("ls /var/lib/sparkfleet/blobs").split()) == {"0" * 64}
    pinned = lockfile.load(lab.lock.parent).images[lab.entry["image"]][ARCHITECTURE].digest
    assert {pinned.removeprefix("sha256:"), os.path.basename(BLOB)} <= before
