import json

import pytest

from lab import engine, engines, weights
from lab.common import PRIVATE_REGISTRY, REGISTRY, STATE
from lab.standins.hub import TOKEN


def planned(lab):
    return json.loads(lab.cli("plan", "--offline", "--json"))["hosts"]["lab-01"]["models"]["smol"]


def test_the_lock_pins_each_architecture_and_the_commit(lab):
    lab.lock.unlink(missing_ok=True)
    lab.converge()
    model = planned(lab)
    assert model["digests"] == engines.publish(engine.start(), "fake")
    assert model["digests"]["amd64"] != model["digests"]["arm64"]
    assert model["commit"] == json.loads((weights.FOLDER / "lab/filler/.listing.json").read_text())["commit"]


def test_planning_changes_no_host(lab):
    assert not any(host.infra.file("/var/lib/sparkfleet").exists for host in lab.hosts)


def test_plan_and_check_never_write_the_lock(lab):
    lab.lock.unlink(missing_ok=True)
    assert "amd64" in lab.cli("plan")
    assert "would deploy" in lab.site("--check")
    assert not lab.lock.exists()


def test_all_bad_input_is_reported_together_and_no_host_is_contacted(lab):
    lab.set("lab-01", modles={}, overrides={"smol": {"prot": 1}})
    lab.set("lab-02", models={"smol": {"recipe": "qwen3.6-35b"}})
    text = lab.site(ok=False)
    for expected in ("Did you mean sparkfleet_models?", "Did you mean port?", "Did you mean qwen3.6-35b-a3b?"):
        assert expected in text
    assert "Inspect hosts" not in text
    assert "Traceback" not in text


def test_a_misspelt_mode_and_a_hook_that_ansible_cannot_load_are_refused(lab):
    assert "Did you mean upgrade?" in lab.site("-e", "plan_mode=upgarde", ok=False)
    (STATE / "hook.yml").write_text("- ansible.builtin.debgu: {}")
    lab.set(hooks={"after_switch": "hook.yml"})
    text = lab.site(ok=False)
    assert "sparkfleet_hooks.after_switch" in text
    assert "Inspect hosts" not in text


def test_a_contradicted_hardware_is_an_error(lab):
    lab.set(hardware="RTX-5090")
    text = lab.converge(ok=False)
    assert "lab-01: sparkfleet_hardware is rtx-5090, but the host has no NVIDIA GPU" in text
    assert "lab-02: sparkfleet_hardware is rtx-5090, but the host has dgx-spark" in text


def test_an_image_for_another_architecture_is_refused(lab):
    engines.publish(engine.start(), "llamacpp")
    lab.override(image=f"{REGISTRY}/lab/llamacpp:nightly")
    assert "is built for amd64, and this host is arm64" in lab.converge(ok=False)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"image": f"{REGISTRY}/lab/fake:nightlyy"}, "has no such image or tag"),
        ({"image": f"{PRIVATE_REGISTRY}/lab/fake:nightly"}, "could not be trusted"),
        ({"model": "lab/absent"}, "has no model lab/absent"),
        ({"revision": "v9"}, "has no revision v9"),
        ({"model": weights.GATED}, "is gated"),
    ],
)
def test_what_cannot_be_pinned_is_explained(lab, entry, message):
    lab.override(**entry)
    assert message in lab.cli("plan", ok=False)


def test_a_wrong_password_is_explained(lab):
    (STATE / "ca.pem").write_text(lab.on_services("cat /srv/tls/cert.pem"))
    lab.set(
        registries={PRIVATE_REGISTRY: {"username": "lab", "password": "wrong", "ca_file": "ca.pem"}}, hf_token=TOKEN
    )
    lab.override(image=f"{PRIVATE_REGISTRY}/lab/fake:nightly")
    assert "refused access" in lab.cli("plan", ok=False)
