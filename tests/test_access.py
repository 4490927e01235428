"""The decisions about gateways and connectors. No host is contacted."""

import json
import re

import pytest
import yaml
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.access import proxy as on_host
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.access import clients, network, publishing
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli import keys
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput, Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.fleet import plan_fleet
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.place import PLACE, Place
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.schema import NAME_PATTERN
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare import gateway
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import publishers, work
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs.state import Run
from hypothesis import given
from hypothesis import strategies as st

from lab.standins.tokios import connector as vendor
from lab.user import PROGRAMS, execute
from tests.support import PLAIN, QWEN, ROOT, access, facts, pinned, rendered

SECRET = "sk-secret-0123456789abcdef"
TOKIOS = {"id": "con_1", "token": SECRET, "program": {"arm64": {"url": "https://example.org/c", "sha256": "a" * 64}}}
ONE, OTHER = on_host.new_identity(), on_host.new_identity()


def fleet(gateways=("gw",), **hosts):
    findings = Findings()
    variables = {name: {PLACE: Place(list(gateways)), **own} for name, own in hosts.items()}
    return plan_fleet(variables, ROOT / "tests", pinned(), findings), findings


def publication(service, host, seen):
    return publishing.publication(service, host, seen, ROOT / "tests")


def looked_at(tmp_path, plan, **hosts):
    """A run that has inspected these hosts. Each serves its models, and has these facts of access."""
    run = Run(tmp_path)
    run.reset()
    run.asked.put({"scope": "all", "folder": str(tmp_path), "hosts": list(hosts)})
    run.network.put(network.describe(plan))
    for name, own in hosts.items():
        release = rendered(QWEN) if plan.hosts[name].models else None
        servers = {"m": {"release": release, "health": "healthy", "withheld": False}} if release else {}
        run.access[name] = access(**{"certificate": f"of {name}", "haproxy": "2.8.5", **own})
        run.sightings[name] = {"servers": servers}
    return publishers.network_of(run)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"gateway_keys": {"a": {"models": "m"}}}, "sparkfleet_gateway_keys.a.key is missing."),
        ({"gateway_keys": {"a": ""}}, "sparkfleet_gateway_keys.a.key must be printable ASCII with no spaces, and not"),
        ({"gateway_keys": {"a": {"key": SECRET, "model": "m"}}}, "Did you mean models?"),
        ({"gateway_keys": {"a b": SECRET}}, "sparkfleet_gateway_keys.a b must start with a letter"),
        ({"gateway_keys": [SECRET]}, "sparkfleet_gateway_keys must be a mapping"),
        ({"gateway_keys": {"a": SECRET, "b": SECRET}}, "a and b have the same key"),
        ({"gateway_keys": {"a": SECRET}, "issued_keys": {"a": "x"}}, "was also made by `sparkfleet key`"),
        ({"gateway_port": 8000}, "sparkfleet_models.m.port and sparkfleet_gateway_port are both port 8000"),
        ({"gateway_certificate": SECRET}, "is neither PEM text nor a readable file"),
        ({"gateway_certificate": on_host.certificate(ONE)}, "_key must be the certificate's private key"),
        ({"gateway_certificate": ONE, "gateway_certificate_key": OTHER}, "does not belong to the first certificate"),
        ({"address": "a b\nc"}, "sparkfleet_address must be a host's name or IP address"),
        ({"tunnel": {"relay": "vps"}}, "sparkfleet_tunnel.relay must be a host in the inventory"),
        ({"tokios": {"token": SECRET}}, "needs id, token and program"),
        ({"tokios": {**TOKIOS, "program": {"x64": {"file": "c", "sha256": "a" * 64}}}}, "write amd64 or arm64"),
        ({"tokios": {**TOKIOS, "deployments": {"mm": "x"}}}, "deployments.mm is not a model. Did you mean m?"),
        ({"tokios": {**TOKIOS, "gateway_key": "nobody"}}, "gateway_key must be the name of a key"),
    ],
)
def test_bad_input_gets_one_message_with_no_secret(variables, message):
    findings = fleet(gw={"models": {"m": PLAIN}, **variables})[1]
    (error,) = [each for each in findings.items if each.level == "error"]
    assert (error.host, message in error.message) == ("gw", True), error.message
    assert SECRET not in findings.text()
    assert "PRIVATE" not in findings.text()


def test_warnings_of_plain_http_a_weak_key_and_a_pattern_that_matches_nothing():
    own = {"gateway_keys": {"a": {"key": 1234, "models": "qwen*, mm"}}, "models": {"m": PLAIN}}
    findings = fleet(gw=own)[1]
    assert not findings.failed
    for part in ("plain HTTP on all its addresses", "short enough to guess", "pattern qwen*", "Did you mean m?"):
        assert part in findings.text()
    assert fleet(gw={**own, "gateway_keys": {"a": SECRET}, "gateway_certificate": ONE})[1].items == []


def test_two_tunnels_cannot_share_a_relays_port():
    tunnel = {"tunnel": {"relay": "vps"}, "models": {"m": PLAIN}}
    text = fleet((), a=tunnel, b=tunnel, vps={"tunnel": {"relay": "vps"}})[1].text()
    assert "error: vps: sparkfleet_tunnel.port of a and sparkfleet_tunnel.port of b are both port 4000" in text


@pytest.mark.parametrize(
    ("chosen", "ssh", "used"),
    [
        (None, "10.0.0.5", "10.0.0.5"),
        (None, "ssh-alias", "10.9.9.9"),
        (None, "127.0.0.1", "10.9.9.9"),
        ("a.lan", "10.0.0.5", "a.lan"),
    ],
)
def test_the_address_at_which_a_gateway_reaches_a_host(tmp_path, chosen, ssh, used):
    plan = fleet(gw={}, a={"models": {"m": QWEN}, "address": chosen, PLACE: Place(["gw"], ssh)})[0]
    made = publication("proxy", plan.hosts["gw"], looked_at(tmp_path, plan, gw={}, a={"address": "10.9.9.9"}))
    assert f"server a {used}:4001 " in made.files["haproxy.cfg"]


def test_a_host_that_is_not_looked_at_keeps_its_routes_until_it_leaves_the_inventory(tmp_path):
    serving = {"models": {"m": QWEN}}
    plan = fleet(gw={}, a=serving, b=serving)[0]
    whole = publication("proxy", plan.hosts["gw"], looked_at(tmp_path, plan, gw={}, a={}, b={}))
    assert whole.summary == "routes m to a, b\n"
    remembering = {"bundles": {"proxy": {"peers": whole.peers}}}
    assert publication("proxy", plan.hosts["gw"], looked_at(tmp_path, plan, gw=remembering)) == whole
    plan = fleet(gw={}, a=serving)[0]
    assert (
        publication("proxy", plan.hosts["gw"], looked_at(tmp_path, plan, gw=remembering)).summary == "routes m to a\n"
    )


@pytest.mark.parametrize(("haproxy", "is_told"), [("2.4.30-0ubuntu1", False), ("3.0.11-1", False), ("3.2.9-1", True)])
def test_a_new_haproxy_is_told_how_to_pass_booleans_before_it_loads_lua(tmp_path, haproxy, is_told):
    plan = fleet(gw={})[0]
    made = publication("proxy", plan.hosts["gw"], looked_at(tmp_path, plan, gw={"haproxy": haproxy}))
    before, _, after = made.files["haproxy.cfg"].partition("lua-load")
    assert ("\n  tune.lua.bool-sample-conversion normal\n" in before, "bool-sample" in after) == (is_told, False)


def test_the_proof_of_tokios_waits_for_a_model_to_be_up(tmp_path):
    plan = fleet((), a={"models": {"m": QWEN}, "tokios": {**TOKIOS, "client_key": SECRET}})[0]
    host, seen = plan.hosts["a"], looked_at(tmp_path, plan, a={})
    made = publication("connector", host, seen)
    seen.access("a")["bundles"]["connector"] |= {"version": made.version, "intact": True}
    assert (publishing.is_due(made, host, seen), publishing.proof(made, host, seen)["deployments"]) == (True, ["m"])
    seen.all_servers("a")["m"]["health"] = "down"
    assert (publishing.is_due(made, host, seen), publishing.proof(made, host, seen)["postponed"]) == (False, True)


@pytest.mark.parametrize(
    ("seen", "changes", "chosen", "warning"),
    [
        ("gw a b vps", {}, "", ""),
        ("gw a b vps", {"a": {"switch": True}}, "gw a", ""),
        ("gw a b vps", {"b": {"switch": True}}, "gw b vps", ""),
        ("gw a b vps", {"gw": {"steps": {"gateway": {}}}}, "gw a b vps", ""),
        ("a", {"a": {"switch": True, "changes": {"m": "new"}}}, "a", "this gateway is not in the run"),
        ("gw b", {"b": {"steps": {"connector": {}}}}, "gw b", "its relay vps is not in the run"),
    ],
)
def test_the_hosts_that_publish_are_those_that_a_change_can_reach(tmp_path, seen, changes, chosen, warning):
    serving = {"models": {"m": QWEN}}
    plan, findings = fleet(gw={}, a=serving, b={**serving, "tunnel": {"relay": "vps"}}, vps={})[0], Findings()
    published = {"bundles": {"proxy": {"version": "1"}}}
    looked_at(tmp_path, plan, **dict.fromkeys(seen.split(), published))
    run = Run(tmp_path)
    for name in seen.split():
        run.work[name] = {"steps": {}, "changes": {}, "switch": False, **changes.get(name, {})}
    assert publishers.choose(run, [], findings) == chosen.split()
    assert (warning in findings.text(), len(findings.items)) == (True, bool(warning))


def test_a_key_changes_only_the_file_that_needs_no_reload(tmp_path):
    made = []
    for key in (SECRET, SECRET + "2"):
        plan = fleet(gw={"gateway_keys": {"a": key}, "models": {"m": QWEN}})[0]
        made.append(publication("proxy", plan.hosts["gw"], looked_at(tmp_path, plan, gw={})))
    assert (made[0].files, list(made[0].secrets)) == (made[1].files, ["access"])
    assert made[0].version != made[1].version
    assert SECRET not in repr(made)


def test_the_tokios_configuration_is_in_the_vendors_schema_and_the_guides_example_is_not(tmp_path):
    plan = fleet((), a={"models": {"m": {**QWEN, "args": {"max-num-seqs": 16}}}, "tokios": TOKIOS})[0]
    document = json.loads(
        publication("connector", plan.hosts["a"], looked_at(tmp_path, plan, a={})).secrets["tokios.json"]
    )
    document["Connector"]["Upstreams"]["m"]["ApiKey"] = "which the host fills in"
    assert {"/chat/completions", "/responses", "/messages"} < set(vendor.routes(document)["m"]["AllowedPaths"])
    assert document["Connector"]["ConcurrencyCap"] == 32
    assert "the deployment m, for the upstream model m" in clients.overview(plan, ["a"])
    with pytest.raises(ValueError, match="upstream is not a setting"):
        vendor.routes({"upstream": "http://127.0.0.1:8000/v1"})


@pytest.mark.parametrize(("consent", "refused"), [({}, True), ({"allow_dgx_haproxy": True}, False)])
def test_haproxy_is_added_to_dgx_os_only_with_consent(consent, refused):
    host, findings = fleet(gw=consent)[0].hosts["gw"], Findings()
    steps = gateway.decide(
        work.situation(host, facts(os={"dgx": "7.2"}, packages={"openssl": "3"}), ROOT, findings, {})
    )
    assert (steps["packages"], "sparkfleet_allow_dgx_haproxy" in findings.text()) == (["haproxy"], refused)


class Tolerant(yaml.SafeLoader):
    pass


Tolerant.add_constructor("!vault", lambda _, node: node.value)


@given(
    st.dictionaries(
        st.from_regex(re.compile(NAME_PATTERN, re.ASCII), fullmatch=True),
        st.lists(st.text("*?[]!:@a", min_size=1), max_size=2),
        max_size=3,
    ),
    st.sampled_from(["", "---\n# mine\nx: 1", "x: |\n  text\n"]),
)
def test_stored_keys_come_back_as_written_beside_the_users_text(tmp_path_factory, patterns, own):
    (folder := tmp_path_factory.mktemp("inventory") / "group_vars").mkdir()
    (folder / "all.yml").write_text(own)
    for name, models in patterns.items():
        store = keys.Store(folder.parent)
        store.entries[name] = keys.entry(name, "$ANSIBLE_VAULT;1.1;AES256\n6162\n", models, None)
        store.save()
    text = (folder / "all.yml").read_text()
    assert text.startswith(own)
    assert {
        name: each["models"] for name, each in (yaml.load(text, Tolerant) or {}).get(keys.VARIABLE, {}).items()
    } == patterns


@pytest.mark.parametrize("own", ['{"x": 1}', "$ANSIBLE_VAULT;1.1;AES256\n6162\n", "sparkfleet_issued_keys: {}\n"])
def test_a_file_that_cannot_take_keys_is_left_alone(tmp_path, own):
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/all.yml").write_text(own)
    with pytest.raises(BadInput, match="Move it into a folder called all"):
        keys.Store(tmp_path).save()
    assert (tmp_path / "group_vars/all.yml").read_text() == own


def test_the_key_command_stores_a_key_encrypted_and_lists_it(tmp_path):
    def key(*words, ok=True):
        return execute(PROGRAMS / "sparkfleet", "key", *words, "-i", "hosts.yml", cwd=tmp_path, ok=ok).text

    (tmp_path / "hosts.yml").write_text("gateways: {hosts: {gw: }}")
    (tmp_path / "password").write_text("x")
    assert "--ask-vault-pass" in key("add", "ann", ok=False)
    vault = ["--vault-password-file", "password"]
    (made,) = re.findall(r"sk-\w{48}", key("add", "ann", "--models", "qwen*", "--rate-limit", "60", *vault))
    assert made not in (tmp_path / "group_vars/all/sparkfleet_keys.yml").read_text()
    assert key("list", *vault).splitlines()[-1].split() == ["ann", "qwen*", "60", "sparkfleet_issued_keys"]


@pytest.mark.parametrize(
    ("routes", "message"),
    [
        ({"coder": ["big", "smal"]}, "has smal, which is no host's model. Did you mean small?"),
        ({"big": ["small"]}, "has the name of a model, which it would hide"),
        ({"a": ["b"], "b": ["big"]}, "A route cannot lead to a route"),
        ({"coder": ["big", "embed"]}, "has models for chat and embedding"),
    ],
)
def test_a_route_that_cannot_work_is_refused(routes, message):
    models = {"big": PLAIN, "small": PLAIN | {"port": 8001}, "embed": PLAIN | {"port": 8002, "task": "embedding"}}
    findings = fleet(gw={"routes": routes}, a={"hardware": "cpu", "models": models})[1]
    assert message in findings.text()
    assert findings.failed
