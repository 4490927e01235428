import pytest

from lab import engine, engines, registry, weights
from lab.common import HUB, PRIVATE_REGISTRY, REGISTRY, STATE, file_sha256
from lab.standins.hub import TOKEN

STORED = "/var/lib/sparkfleet/weights/*/snapshots/*/filler.gguf"
SHA256 = file_sha256(weights.FOLDER / "lab/filler/filler.gguf")


@pytest.fixture
def downloads(lab, node):
    """Empties the host's store, and gives the offsets at which the hub was then asked for the weights."""
    node.sh("rm -rf /var/lib/sparkfleet/weights /var/lib/sparkfleet/blobs")
    lab.on_services(": > /run/hub/requests.log")
    return lambda: [int(line.split()[1]) for line in lab.on_services("cat /run/hub/requests.log").splitlines()]


def stored_hash(node):
    return node.sh(f"sha256sum {STORED}").split()[0]


@pytest.fixture
def staged(lab, node):
    """The host has the scenario's weights, and no others."""
    if node.sh(f"sha256sum {STORED} 2>/dev/null | cut -c-64") != SHA256:
        node.sh("rm -rf /var/lib/sparkfleet/weights")
        lab.converge()


@pytest.mark.usefixtures("staged")
def test_image_and_weights_are_there_and_nothing_runs(node):
    digest = engines.publish(engine.start(), "fake")["amd64"]
    assert digest in node.sh("docker inspect $(docker images -q)")
    assert stored_hash(node) == SHA256
    assert node.sh("docker ps -aq") == ""


@pytest.mark.parametrize(("fault", "offsets"), [("stall", [0, 2 << 20]), ("cut", [0, 2 << 20]), ("corrupt", [0, 0])])
def test_a_spoilt_download_resumes_or_starts_again(lab, node, downloads, fault, offsets):
    lab.on_services(f"echo {fault} > /run/hub/fault")
    lab.set(stall_seconds=7 if fault == "stall" else 60)
    text = lab.converge()
    assert downloads() == offsets
    assert stored_hash(node) == SHA256
    assert fault != "stall" or "2 MiB of 4 MiB" in text


@pytest.mark.usefixtures("staged")
def test_a_damaged_file_is_replaced(lab, node):
    node.sh(f"echo junk | dd of=$(ls {STORED}) conv=notrunc")
    lab.converge()
    assert stored_hash(node) == SHA256


def test_the_users_own_cache_is_reused(lab, node, downloads):
    theirs = f"/home/lab/.cache/huggingface/hub/models--lab--filler/blobs/{SHA256}"
    node.sh(f"curl -sf -r 0- --create-dirs -o {theirs} {HUB}/lab/filler/resolve/main/filler.gguf")
    lab.converge()
    assert downloads() == [0]  # curl's
    assert node.sh(f"stat -c %i {STORED}") == node.sh(f"stat -c %i {theirs}")
    node.sh("rm -r /home/lab/.cache")


def test_a_full_disk_is_refused_before_the_download(lab, node, downloads):
    node.sh("mkdir /small && mount -t tmpfs -o size=1g none /small")
    lab.set(data_dir="/small")
    assert "needs 4 MiB in /small/blobs" in lab.converge(ok=False)
    assert downloads() == []


def test_room_for_an_image_is_sought_on_the_disk_that_docker_fills(lab, node):
    folder = "/var/lib/containerd" if node.is_current else "/var/lib/docker"
    engines.publish(engine.start(), "fake", "lab/unpulled:1", ("UNPULLED=1",))
    lab.override(image=f"{REGISTRY}/lab/unpulled:1")
    node.sh(f"mount -t tmpfs -o size=1g none {folder}")
    try:
        assert f"MiB in {folder}, with 2.0 GiB to spare" in lab.converge(ok=False)
    finally:
        node.sh(f"umount {folder}")


def test_a_deleted_image_names_the_way_out(lab):
    engines.publish(engine.start(), "fake", "lab/deleted:1", ("DELETED=1",))
    lab.override(image=f"{REGISTRY}/lab/deleted:1")
    lab.cli("pin")
    registry.delete("lab/deleted")
    assert "`sparkfleet upgrade` pins the current one" in lab.converge(ok=False)


def test_a_private_mirror_and_a_gated_model_work_and_show_no_secret(lab, node):
    digest = engines.publish(engine.start(), "fake", "lab/private:1", ("PRIVATE=1",))["amd64"]
    (STATE / "ca.pem").write_text(lab.on_services("cat /srv/tls/cert.pem"))
    login = {"username": "lab", "password": "lab-only-password", "ca_file": "ca.pem"}
    # The upstream is a closed port of the lab's own, so the image can only have come from the mirror.
    upstream = REGISTRY.replace(":5000", ":5001")
    lab.set(registries={upstream: {"mirrors": [PRIVATE_REGISTRY]}, PRIVATE_REGISTRY: login})
    lab.override(image=f"{upstream}/lab/private:1", model=weights.GATED)
    shown = lab.converge("-vvv", HF_TOKEN=TOKEN) + node.sh("journalctl") + lab.lock.read_text()
    assert f"{PRIVATE_REGISTRY}/lab/private@{digest}" in node.sh("docker inspect $(docker images -q)")
    assert file_sha256(weights.FOLDER / "lab/gated/filler.gguf") in node.sh(f"sha256sum {STORED}")
    assert TOKEN not in shown
    assert "lab-only-password" not in shown
