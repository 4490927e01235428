import os
import re
from contextlib import closing

import pytest
import tomllib
import yaml
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.access import proxy
from ansible_collections.sparkfleet.kit.plugins.plugin_utils import kit
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.measuring import options
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import catalog
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare import metrics

from lab import manual, reference, transcript
from lab.common import LabError
from tests.support import QWEN, ROOT
from tests.test_command import plan

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_generated_files_are_current():
    assert [path for path, text in reference.files().items() if path.read_text() != text] == [], "run make reference"


def test_every_role_is_described_and_has_a_scenario_with_tests():
    assert {path.name for path in ROOT.glob("roles/*")} == {*reference.ROLES, "common"}
    scenarios = {path.parent.name for path in ROOT.glob("molecule/*/molecule.yml")}
    # Molecule passes a scenario in which it finds no test.
    assert set(reference.ROLES) <= scenarios == {path.parent.name for path in ROOT.glob("molecule/*/test_*.py")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
            anchor
        )


def test_the_pages_name_every_recipe_trap_and_alert():
    def page(name):
        return next(ROOT.glob(f"docs/*/{name}")).read_text()

    names = {"recipes.md": list(catalog.bundled()), "fit.md": [rule["id"] for rule in kit.data("traps")["rules"]]}
    names["metrics.md"] = re.findall(r"alert: (\w+)", metrics.alerts(15))
    assert [each for name in names for each in names[name] if f"`{each}`" not in page(name)] == []


def examples(kind):
    """Variables for a host, whole inventories, recipes or cases."""

    def kind_of(document):
        if all(name.startswith("sparkfleet_") for name in document):
            return "variables"
        return "cases" if "cases" in document else "recipe" if "model" in document else "inventory"

    blocks = [block for page in PAGES for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    found = [block for block in blocks if kind_of(yaml.safe_load(block)) == kind]
    assert found
    return found


def test_every_example_of_variables_or_a_recipe_passes_plan(tmp_path):
    usual = {"sparkfleet_hardware": "dgx-spark", "sparkfleet_models": {"qwen36-35b": QWEN}}
    hosts = {f"h{number}": usual | yaml.safe_load(block) for number, block in enumerate(examples("variables"))}
    (tmp_path / "recipes").mkdir()
    for number, block in enumerate(examples("recipe")):
        (tmp_path / f"recipes/r{number}.yml").write_text(block)
        hosts[f"r{number}"] = usual | {"sparkfleet_models": {"m": {"recipe": f"r{number}"}}}
    for name in ("fullchain.pem", "privkey.pem"):
        (tmp_path / name).write_text(
            proxy.new_identity() if name == "fullchain.pem" else (tmp_path / "fullchain.pem").read_text()
        )
    vault = dict.fromkeys(
        re.findall(r"vault_\w+(?= }})", "".join(examples("variables"))), "https://from-the-vault.invalid"
    )
    groups = {"gateways": {"hosts": [name for name, each in hosts.items() if "sparkfleet_gateway_" in str(each)]}}
    groups["gateways"]["hosts"] = dict.fromkeys(groups["gateways"]["hosts"])
    inventory = {"all": {"hosts": hosts | {"vps": None}, "vars": vault, "children": groups}}
    (tmp_path / "hosts.yml").write_text(yaml.safe_dump(inventory))
    assert set(plan(tmp_path / "hosts.yml")["hosts"]) == {*hosts, "vps"}


@pytest.mark.parametrize("block", examples("inventory"), ids=range(len(examples("inventory"))))
def test_so_does_every_whole_inventory(tmp_path, block):
    (tmp_path / "hosts.yml").write_text(block)
    found = plan(tmp_path / "hosts.yml")
    assert (found["findings"], len(found["hosts"])) == ([], 2)


def test_the_example_of_cases_is_read(tmp_path):
    (tmp_path / "cases.yml").write_text(*examples("cases"))
    assert options.settings(options.Bench(cases=[str(tmp_path / "cases.yml")]))["cases"][0]["name"] == "refunds"


def test_the_first_steps_name_what_a_fresh_system_lacks():
    steps = (ROOT / "README.md").read_text().partition("## Try it")[0]
    oldest = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"].removeprefix(">=")
    for need in (f"Python {oldest} or later", "apt install python3-venv", "macOS", "sparkfleet_allow_reboot"):
        assert need in steps


def test_every_page_with_a_session_is_run_in_the_lab():
    with_sessions = {page for page in PAGES if "```console" in page.read_text()}
    assert with_sessions == set(map(manual.path_of, manual.PAGES))


def test_a_transcript_notices_changed_words_and_a_wrong_status_but_not_new_numbers(tmp_path):
    page = "```yml\n# a/b.yml\nport: 81 is open\n```\n```console\n$ cd a\n$ cat b.yml\nport: 80 is STATE\n```"
    with closing(transcript.Shell(tmp_path, dict(os.environ))) as shell:
        fresh, (stale,) = transcript.play(page.replace("STATE", "shut"), shell, str)
        assert stale.startswith("`cat b.yml` no longer prints shut:")
        assert fresh == page.replace("80 is STATE", "81 is open")
        assert transcript.play(page.replace("STATE", "open"), shell, str)[1] == []
        with pytest.raises(LabError, match="status 0"):
            shell.run("true   # exits 1")


def test_every_dependency_names_its_oldest_version():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert [each for each in needed if ">=" not in each] == []
