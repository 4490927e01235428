"""Preparing hosts on the systems, and beside the vendors' packages, that users have today."""

import re

from ansible_collections.sparkfleet.kit.plugins.plugin_utils import kit

from tests.test_prepare import bare, decide

RESOLUTE = {"id": "ubuntu", "version": "26.04", "codename": "resolute", "kernel": "7.0.0-14-generic"}
# Debian's os-release has no VERSION_ID until the release.
FORKY = {"id": "debian", "version": "", "codename": "forky", "kernel": "6.19.8+deb14-amd64"}


def test_a_bare_ubuntu_26_04_gets_everything():
    steps, findings = decide(bare(RESOLUTE, {"linux-image-generic": "1"}), allow_reboot=True)
    assert findings.items == []
    assert "linux-modules-nvidia-580-server-open-generic" in steps["driver"]["packages"]
    assert "Suites: resolute\n" in steps["docker"]["repository"]["content"]
    assert "nvidia-container-toolkit" in steps["container_toolkit"]["packages"]


def test_forky_gets_the_driver_made_for_debian_13_and_is_told():
    steps, findings = decide(bare(FORKY, {"linux-image-amd64": "1"}), allow_reboot=True)
    assert [(each.level, "repository for Debian 13" in each.message) for each in findings.items] == [("warning", True)]
    assert steps["driver"]["repository"]["key_url"].endswith("/debian13/x86_64/8793F200.pub")
    assert steps["driver"]["pin"] == "nvidia-driver-pinning-595"


def test_no_server_is_ordered_after_the_unit_that_toolkit_1_19_0_starts_last():
    (after,) = re.findall(r"(?m)^After=(.*)", kit.render("units/sparkfleet-server@.service.j2", program="p"))
    assert "docker.service" in after.split()
    assert "nvidia-cdi-refresh.service" not in after.split()
