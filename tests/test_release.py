import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import lockfile
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.folder import fleet_folder
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.schema import Vaulted
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.reading import parse_yaml, read_text

from tests.support import PLAIN, QWEN, ROOT, pinned, rendered


@pytest.mark.parametrize(
    "change",
    [
        {"args": {"seed": 1}},
        {"env": {"A": "1"}},
        {"env": {"A_TOKEN": "1"}},
        {"gpus": [0]},
        {"port": 1},
        {"aliases": ["x"]},
    ],
)
def test_what_decides_a_server_changes_its_release(change):
    assert rendered({**PLAIN, **change})["id"] != rendered(PLAIN)["id"]


def test_so_do_the_key_and_the_digest():
    assert len({rendered(PLAIN)["id"], rendered(PLAIN, api_key="k")["id"], rendered(PLAIN, "amd64")["id"]}) == 3


@pytest.mark.parametrize(
    "change", [{"checks": {"json": "off"}}, {"watchdog": {"restarts": 9}}, {"image": "mirror.invalid/vllm:x"}]
)
def test_what_surrounds_a_server_does_not(change):
    assert rendered({**PLAIN, **change})["id"] == rendered(PLAIN)["id"]


def test_a_release_holds_no_secret_and_vaulting_a_value_restarts_nothing():
    vaulted = rendered({**PLAIN, "env": {"A": Vaulted("hidden"), "B_KEY": "hidden"}}, api_key="hidden")
    assert "hidden" not in str(vaulted)
    assert vaulted["id"] == rendered({**PLAIN, "env": {"A": "hidden", "B_KEY": "hidden"}}, api_key="hidden")["id"]


def test_ids_stay_the_same_from_one_sparkfleet_to_the_next():
    """If this fails, upgrading sparkfleet would restart every server. Settings may change: the lock keeps those."""
    lock = lockfile.load(ROOT / "tests/formats")
    ids = [rendered(entry, lock=lock)["id"] for entry in (QWEN, {**PLAIN, "engine": "llamacpp"})]
    assert ids == ["eaf0ce2036f7", "59d5e87dea8a"]


def test_a_lock_of_each_format_opens_whole():
    first, second = (lockfile.load(ROOT / "tests/formats" / folder) for folder in ("", "lock-2"))
    assert [pin.geometry for pin in first.models.values()] == [None, None]
    assert second.models["org/model@main"].geometry.layers == 30
    assert second.text() == (ROOT / "tests/formats/lock-2" / lockfile.NAME).read_text()


def test_the_lock_reads_back_also_with_crlf_and_a_bom(tmp_path):
    (tmp_path / lockfile.NAME).write_text("\ufeff" + pinned().text(), newline="\r\n")
    assert lockfile.load(tmp_path) == pinned()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format: 2", "format: 5", "Upgrade sparkfleet"),
        ("#| models:", "<<<<<<< HEAD", "perhaps from a merge"),
        ("m.gguf", "../m.gguf", "is damaged at models"),
        ("format: 2", "format: [", "not valid YAML"),
    ],
)
def test_a_bad_lock_is_explained(tmp_path, old, new, message):
    (tmp_path / lockfile.NAME).write_text(pinned().text().replace(old, new))
    with pytest.raises(BadInput, match=message):
        lockfile.load(tmp_path)


@pytest.mark.parametrize(
    ("file", "folder"), [("inventory/hosts.yml", ""), ("prod/hosts", "prod"), ("lab/inventory", "lab")]
)
def test_the_fleet_folder_is_the_same_for_a_file_and_its_folder(tmp_path, file, folder):
    (path := tmp_path / file).parent.mkdir()
    path.touch()
    for source in (path, path.parent):
        assert fleet_folder([str(tmp_path / "only/variables.yml"), str(source)], [str(path)]) == tmp_path / folder


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))


@pytest.mark.parametrize("text", ["[" * 50 + "]" * 50, "&a [*a]", BOMB], ids=["deep", "endless", "huge"])
def test_yaml_beyond_the_limits_is_refused(text):
    with pytest.raises(BadInput, match="nests deeper"):
        parse_yaml(text, "it")


def test_a_file_beyond_the_limit_is_refused(tmp_path):
    (tmp_path / "big").write_bytes(b" " * (2 << 20))
    with pytest.raises(BadInput, match="limit of 1 MiB"):
        read_text(tmp_path / "big")
