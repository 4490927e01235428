"""Preparing hosts on the systems, and beside the vendors' packages, that users have today."""

import re
import shutil
import subprocess

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.probing import machine
from ansible_collections.sparkfleet.kit.plugins.plugin_utils import kit

from tests.support import facts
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
    steps, findings = decide(bare(FORKY, {"linux-image-amd64": "1"}), ["driver"], allow_reboot=True)
    assert [(each.level, "repository for Debian 13" in each.message) for each in findings.items] == [("warning", True)]
    assert steps["driver"]["repository"]["key_url"].endswith("/debian13/x86_64/8793F200.pub")
    assert steps["driver"]["pin"] == "nvidia-driver-pinning-595"


def test_no_server_is_ordered_after_the_unit_that_toolkit_1_19_0_starts_last():
    (after,) = re.findall(r"(?m)^After=(.*)", kit.render("units/sparkfleet-server@.service.j2", program="p"))
    assert "docker.service" in after.split()
    assert "nvidia-cdi-refresh.service" not in after.split()


def test_forky_gets_docker_from_trixies_suite_since_docker_has_none_for_it():
    steps, findings = decide(bare(FORKY, {}), ["docker"])
    assert "Suites: trixie\n" in steps["docker"]["repository"]["content"]
    assert "Docker's packages for trixie" in findings.text()


def needrestart_file(packages):
    files = decide(facts(packages=packages), ["agent"])[0]["agent"]["files"]
    return "".join(each["content"] for each in files if each["path"].startswith("/etc/needrestart/conf.d/"))


@pytest.mark.skipif(not shutil.which("perl"), reason="needrestart's settings are Perl")
def test_needrestart_leaves_alone_what_must_not_be_interrupted():
    kept = ["server@qwen3.6-35b", "job-0a1b2c", "link", "recover", "gitops", "upgrade"]
    units = [f"sparkfleet-{name}.service" for name in (*kept, "proxy", "guard", "connector")]
    installed = machine.packages("Package: needrestart\nStatus: install ok installed\nVersion: 3.11")
    script = f"use strict; my %nrconf; {needrestart_file(installed)}"
    script += "my $rules = $nrconf{override_rc};"
    script += 'for my $unit (@ARGV) { $unit =~ $_ and print "$unit=$rules->{$_} " for keys %$rules }'
    printed = subprocess.check_output(["perl", "-e", script, *units], text=True)
    assert printed.split() == [f"sparkfleet-{name}.service=0" for name in kept]
    assert needrestart_file({}) == ""
