"""The kit, installed as a user installs it, deploys from a folder outside the checkout."""

import re
import shutil
import sys

import pytest

from lab import fleet
from lab.common import ROOT
from lab.user import PROGRAMS, execute


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree, so that changes which are not committed yet are tested too."""
    folder = tmp_path_factory.mktemp("source")
    for name in execute("git", "ls-files", "--cached", "--others", "--exclude-standard").text.splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name, follow_symlinks=False)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=lab", "-c", "user.email=lab@invalid", "commit", "-m", "All"],
    ):
        execute("git", *words, cwd=folder)
    return folder


@pytest.mark.parametrize(("kind", "playbook"), [("wheel", "sparkfleet.kit.site"), ("git", "site.yml")])
def test_an_installed_kit_deploys(lab, node, source, tmp_path, kind, playbook):
    if kind == "wheel":
        execute(PROGRAMS / "python", "-m", "build", "--outdir", tmp_path, source)
    package = next(tmp_path.glob("*.whl")) if kind == "wheel" else f"git+file://{source}"
    execute(sys.executable, "-m", "venv", tmp_path / "venv")
    programs, folder = tmp_path / "venv/bin", tmp_path / "fleet"
    execute(
        programs / "pip", "install", "--no-compile", "--constraint", ROOT / "requirements.txt", package, cwd=tmp_path
    )
    assert str(tmp_path / "venv") in "".join(execute(programs / "sparkfleet", "--version", cwd=tmp_path).text.split())

    execute(programs / "sparkfleet", "init", folder, cwd=tmp_path)
    assert "nvidia/Qwen3.6-35B-A3B-NVFP4" in execute(programs / "sparkfleet", "plan", "--offline", cwd=folder).text
    lab.override(args={"installed-from": kind})
    shutil.copy(fleet.INVENTORY, folder / "inventory/hosts.yml")
    # One with no ansible.cfg and the inventory's file, one with init's and so its folder.
    options = ["-i", folder / "inventory/hosts.yml"] if kind == "wheel" else []
    execute(programs / "ansible-playbook", *options, playbook, cwd=tmp_path if options else folder)

    assert kind in node.container()["Args"]
    assert "Paris" in node.answer()
    assert (folder / "sparkfleet.lock").exists()


@pytest.fixture(scope="module")
def uv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uv")
    execute(PROGRAMS / "pip", "install", "--target", folder, "uv")
    # Without its settings, so that only the bounds count that pip reads too.
    return [folder / "bin/uv", "--no-config", "--native-tls"]


@pytest.fixture(scope="module", params=["highest", "lowest-direct"])
def quietly(request, source, uv, tmp_path_factory):
    """Run a program of a fresh install at one end of its bounds, and fail if it prints a warning."""
    venv = tmp_path_factory.mktemp(request.param) / "venv"
    execute(*uv, "venv", "--python", sys.executable, venv)
    execute(*uv, "pip", "install", "--python", venv / "bin/python", "--resolution", request.param, source)

    def run(program, *words, cwd):
        # Or a copy of the collection in ~/.ansible would be run in place of the installed one.
        text = execute(venv / "bin" / program, *words, cwd=cwd, ANSIBLE_HOME=str(venv / "home")).text
        assert not re.search(r"\w*Warning:|\[(DEPRECATION )?WARNING\]|Traceback", text), text
        return text

    return run


def test_commands_are_quiet_at_each_end_of_the_bounds(quietly, tmp_path):
    folder, pasted = tmp_path / "fleet", tmp_path / "pasted"
    pasted.write_text("vllm serve org/model --max-model-len 4096\n")
    quietly("sparkfleet", "init", folder, cwd=tmp_path)
    assert "nvidia/Qwen3.6-35B-A3B-NVFP4" in quietly("sparkfleet", "plan", "--offline", cwd=folder)
    assert "all-minilm-l6-v2" in quietly("sparkfleet", "recipes", cwd=folder)
    assert "org/model" in quietly("sparkfleet", "import", pasted, cwd=folder)
    assert "site.yml" in quietly("ansible-playbook", "--syntax-check", "site.yml", cwd=folder)


def test_a_deployment_is_quiet_at_each_end_of_the_bounds(lab, node, quietly, tmp_path):
    folder = tmp_path / "fleet"
    quietly("sparkfleet", "init", folder, cwd=tmp_path)
    lab.override(args={"installed-in": tmp_path.name})
    shutil.copy(fleet.INVENTORY, folder / "inventory/hosts.yml")
    quietly("ansible-playbook", "site.yml", cwd=folder)
    assert tmp_path.name in node.container()["Args"]
    assert "lab-01" in quietly("sparkfleet", "status", cwd=folder)
    assert "Paris" in quietly("sparkfleet", "ask", "What is the capital of France?", cwd=folder)
