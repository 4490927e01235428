"""lab-01 is the cache. lab-02 keeps images in containerd's store, and lab-03 in Docker's own."""

import io
import json
import random
import re
import tarfile
import urllib.request

import pytest

from lab import engine, engines, fleet, registry, systems, weights
from lab.common import CACHE, REGISTRY, file_sha256, run
from lab.engines import ARCHITECTURE
from lab.user import PROGRAMS, execute

BOTH_STORES = ("--limit", "lab-02,lab-03")
BALLAST_MIB = 48


def ballast(number):
    """A layer that takes room, which is made once."""
    folder = CACHE / "layers" / f"ballast-{number}"
    if not list(folder.glob("*.tar")):
        folder.mkdir(exist_ok=True)
        entry = tarfile.TarInfo("ballast")
        entry.size = BALLAST_MIB << 20
        with tarfile.open(folder / "partial", "w") as archive:
            archive.addfile(entry, io.BytesIO(random.Random(number).randbytes(entry.size)))
        (folder / "partial").rename(folder / f"{file_sha256(folder / 'partial')}.tar")
    return next(folder.glob("*.tar"))


def publish_heavy(number):
    """Publish the fake engine with a layer of its own as lab/heavy:NUMBER, and return its digest."""
    url = f"http://{REGISTRY}/v2/lab/fake/manifests/{engines.publish(engine.start(), 'fake')[ARCHITECTURE]}"
    request = urllib.request.Request(url, headers={"Accept": "application/vnd.oci.image.manifest.v1+json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        layers = [next(CACHE.glob(f"layers/*/{each['digest'][7:]}.tar")) for each in json.load(response)["layers"]]
    config = {"Entrypoint": ["llama-server"], "Env": [engines.PATH]}
    return registry.publish(f"lab/heavy:{number}", [*layers, ballast(number)], config, [ARCHITECTURE])[ARCHITECTURE]


def used_mib(host):
    folders = "/var/lib/docker /var/lib/containerd"
    return int(host.sh(f"du --summarize --one-file-system --total -m {folders} 2>/dev/null | tail -1").split()[0])


def test_the_two_hosts_have_different_stores(lab):
    assert ["io.containerd.snapshotter" in host.sh("docker info") for host in lab.hosts[1:3]] == [True, False]


def test_two_current_hosts_serve_real_llamacpp_and_the_second_needs_no_registry(lab):
    first, second = lab.hosts[:2]
    digest = engines.publish(engine.start(), "llamacpp", system=systems.CURRENT)[ARCHITECTURE]
    weights.publish("llamacpp")
    lab.set(models={"smol": {**fleet.MODELS["llamacpp"], "image": f"{REGISTRY}/lab/llamacpp:nightly"}})
    lab.site("--limit", first.name)
    assert digest[7:] not in second.sh("docker images")
    with lab.registry_and_hub_off():
        assert "came from" not in lab.site("--limit", f"{first.name},{second.name}")
    for host in (first, second):
        assert host.is_current
        assert host.container()["Config"]["Image"].endswith(digest[7:])
        assert "Paris" in host.answer()


@pytest.mark.full
def test_after_three_releases_prune_leaves_two_images_and_frees_the_disk(lab, node):
    hosts, digests = lab.hosts[1:3], [publish_heavy(number) for number in (1, 2, 3)]
    lab.override(image=f"{REGISTRY}/lab/heavy:1")
    lab.converge()
    assert "came from" not in lab.site(*BOTH_STORES)

    lab.override(image=f"{REGISTRY}/lab/heavy:2")
    lacking = f"heavy:2 came from {REGISTRY}, because the fleet's cache at http://{node.address}:4003 failed: it lacks"
    assert lacking in " ".join(lab.site(*BOTH_STORES).split())

    lab.override(image=f"{REGISTRY}/lab/heavy:3")
    node.sh("iptables -I INPUT -p tcp --dport 4003 -j DROP")
    try:
        assert "its firewall lets port 4003 through" in " ".join(lab.site(*BOTH_STORES).split())
    finally:
        node.sh("iptables -D INPUT -p tcp --dport 4003 -j DROP")

    before = [used_mib(host) for host in hosts]
    report = lab.cli("prune", *BOTH_STORES)
    assert report.count(digests[0][:19]) == 2
    assert "stays" not in report
    for host, was in zip(hosts, before, strict=True):
        assert len(set(host.sh("docker images --all --quiet").split())) == 2
        assert set(re.findall("[0-9a-f]{64}", host.sh("docker images --format '{{.Tag}}'"))) == {
            digest[7:] for digest in digests[1:]
        }
        assert was - used_mib(host) >= BALLAST_MIB
        assert "Paris" in host.answer()


@pytest.mark.full
def test_a_bundle_deploys_a_fleet_with_no_internet(lab, tmp_path):
    """The first three hosts have the bundle. The fourth gets its content from the cache."""
    lab.lock.unlink()
    execute(PROGRAMS / "sparkfleet", "bundle", tmp_path / "bundle", "-i", fleet.INVENTORY, "--limit", "lab-01")
    run("tar", "-C", tmp_path, "-cf", tmp_path / "bundle.tar", "bundle")
    lab.cli("uninstall", "--yes")
    assert [host.sh("docker images -aq; ls /var/lib | grep sparkfleet; true") for host in lab.hosts] == [""] * 4
    for host in lab.hosts[:3]:
        fleet.container(host.name).put_archive("/root", (tmp_path / "bundle.tar").read_bytes())
        lab.set(host.name, bundle="/root/bundle")
    with lab.registry_and_hub_off():
        assert "came from" not in lab.site(*BOTH_STORES)
        assert "came from" not in lab.site()
    assert ["Paris" in host.answer() for host in lab.hosts] == [True] * 4
