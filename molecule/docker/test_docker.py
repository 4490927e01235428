import json

import pytest

from lab.common import APT, REGISTRY

DAEMON_JSON = "/etc/docker/daemon.json"


def test_docker_comes_from_the_signed_repository_where_it_was_missing(node):
    assert node.infra.package("docker-ce").is_installed
    assert node.infra.service("docker").is_running
    assert node.infra.file("/etc/apt/sources.list.d/sparkfleet-docker.sources").contains(
        "^Signed-By: /etc/apt/keyrings/"
    )


def test_settings_are_merged_into_the_users_and_are_live(lab):
    for host in lab.hosts:
        assert json.loads(host.sh(f"cat {DAEMON_JSON}")) == {
            "labels": ["owner=me"],
            "features": {"buildkit": True, "cdi": True},
            "insecure-registries": ["mine.invalid", REGISTRY],
        }
        assert host.infra.file(DAEMON_JSON).mode == 0o600
        assert "/var/run/cdi" in host.sh("docker info")


def test_settings_that_docker_refuses_change_nothing(lab, node):
    before = node.sh(f"cat {DAEMON_JSON}")
    lab.set(docker_daemon={"no-such-option": 1})
    assert "so it is unchanged" in lab.converge("--limit", "lab-01", ok=False)
    assert node.sh(f"cat {DAEMON_JSON}") == before


@pytest.fixture
def theirs(node):
    """Someone else's container. Afterwards Docker is as it was."""
    node.sh(f"cp -p {DAEMON_JSON} /root/")
    node.sh(f"docker run -d --network none --name theirs --init --entrypoint sleep {REGISTRY}/lab/fake:nightly 600")
    yield
    node.sh(f"docker rm -f theirs && cp -p /root/daemon.json {DAEMON_JSON}")
    node.sh("systemctl reset-failed docker && systemctl restart docker")


def test_other_peoples_containers_need_consent_for_a_restart(lab, node, theirs):
    lab.set("lab-01", docker_daemon={"log-driver": "local"})
    assert "would stop the containers theirs" in lab.converge(ok=False)
    assert node.sh("docker ps --format '{{.Names}}'") == "theirs"
    lab.set(allow_docker_restart=True)
    lab.converge()
    assert node.sh("docker info --format '{{.LoggingDriver}}'") == "local"


def test_a_good_docker_is_kept_and_once_it_is_gone_the_hosts_own_apt_entry_is_used(lab):
    host = lab.hosts[1]
    assert host.infra.package("docker.io").is_installed
    assert not host.infra.package("docker-ce").is_installed
    host.sh("systemctl stop docker.socket docker && apt-get remove -y docker.io")
    entry = f"deb [signed-by=/srv/apt/key.asc] {APT}/docker/debian {host.system.codename} stable\n"
    host.write("/etc/apt/sources.list.d/mine.list", entry)
    lab.converge()
    assert host.infra.package("docker-ce").is_installed
    assert not host.infra.package("containerd").is_installed
    assert host.sh("ls /etc/apt/sources.list.d") == "mine.list"
