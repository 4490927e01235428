"""Images that are in no registry, with real llama.cpp. Only lab-02 has the containerd store."""

import pytest

from lab import weights
from lab.common import STATE

# It wraps the server, so that its chat template turns one country into another.
PATCH = """#!/bin/sh
set -e
server=$(command -v llama-server)
mv "$server" "$server.real"
printf '#!/bin/sh\\nLLAMA_ARG_CHAT_TEMPLATE_FILE=/opt/chat.jinja exec %s.real "$@"\\n' "$server" > "$server"
chmod +x "$server"
cp chat.jinja /opt/
rm /etc/issue
cat /proc/sys/kernel/random/uuid > /opt/build
"""
TEMPLATE = """{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content | replace('Atlantis', 'COUNTRY') }}<|im_end|>
{% endfor %}<|im_start|>assistant
"""
WITH_EACH_STORE = pytest.mark.parametrize("maker", ["lab-01", "lab-02"], ids=["older store", "containerd store"])


def write_patch(country, script=PATCH):
    (folder := STATE / "mods/atlas").mkdir(parents=True, exist_ok=True)
    (folder / "run.sh").write_text(script)
    (folder / "chat.jinja").write_text(TEMPLATE.replace("COUNTRY", country))


def all_say(lab, capital):
    return all(capital in host.answer(country="Atlantis") for host in lab.hosts)


def builds(lab):
    return {host.sh("docker exec sparkfleet-smol cat /opt/build") for host in lab.hosts}


def in_one_line(text):
    return " ".join(text.split())


def test_a_patch_is_built_once_rolls_out_and_rolls_back_with_no_network(lab):
    write_patch("Japan")
    # With this bare template, llama.cpp does not keep to JSON mode.
    lab.override(patches=["mods/atlas"], checks={"json": "off"})
    text = in_one_line(lab.site())
    assert text.rpartition("PLAY [Report]")[2].count("the patch atlas changed /etc/issue, /opt/build") == 1
    assert "It used no network" in text
    assert all_say(lab, "Tokyo")
    (first,) = builds(lab)
    assert not any(host.succeeds("docker exec sparkfleet-smol test -e /etc/issue") for host in lab.hosts)
    assert "changed=0" in lab.site()

    # Now the other store builds, and the rest take it from there.
    write_patch("Italy")
    assert "the patch atlas changed" in lab.site("--limit", "lab-02")
    assert "the patch atlas changed" not in lab.site()
    assert all_say(lab, "Rome")
    assert len(builds(lab) - {first}) == 1

    # Those were two rollouts, and a rollback undoes one.
    with lab.registry_and_hub_off():
        assert "the patch atlas" not in lab.cli("rollback", "lab-01", "lab-03") + lab.cli("rollback", "lab-02")
    assert all_say(lab, "Tokyo")
    assert builds(lab) == {first}
    lab.cli("unhold")


@WITH_EACH_STORE
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo no such hunk; exit 3", "exited with status 3. It said: no such hunk"),
        ("sed -i s/absent/x/ /etc/passwd; touch /etc/group /tmp/log", "changed no file"),
    ],
    ids=["fails", "changes nothing"],
)
def test_a_bad_patch_stops_no_server(lab, maker, script, cause):
    if not lab.named[maker].answer():
        lab.site()
    before = lab.containers(), lab.lock.read_text()
    write_patch("Japan", script)
    lab.override(patches=["mods/atlas"])
    assert f"the patch atlas {cause}" in in_one_line(lab.site("--limit", maker, ok=False))
    assert (lab.containers(), lab.lock.read_text()) == before


@WITH_EACH_STORE
def test_an_image_that_one_host_has_is_served_by_all(lab, maker):
    host, name = lab.named[maker], f"home-built:{maker}"
    host.sh(f"docker run --name built --entrypoint sh {lab.entry['image']} -c 'echo {maker} > /opt/build'")
    host.sh(f"docker commit built {name} && docker rm built")
    lab.override(image=name, image_from=maker)
    lab.site()
    assert builds(lab) == {maker}
    assert all("Paris" in each.answer() for each in lab.hosts)
    assert "changed=0" in lab.site()


def test_any_server_runs_as_a_container_with_the_same_checks(lab, node):
    command = "llama-server --model {model} --alias {name} --port {port} --ctx-size 2048 --threads 1"
    entry = {"engine": "container", "image": lab.entry["image"], "model": weights.SMOL_GGUF, "command": command}
    lab.set("lab-01", models={"smol": entry})
    lab.site("--limit", "lab-01")
    assert "Paris" in node.answer()
    lab.override("lab-01", command=command.replace("{name}", "another"))
    assert "is back, and verified" in lab.site("--limit", "lab-01", ok=False)
    assert "Paris" in node.answer()
