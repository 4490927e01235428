"""Patches and images from a host: what is read, what is pinned, and who builds."""

import base64
import gzip
import hashlib
import io
import tarfile

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.fetching import layers
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import lockfile, made, patches

from tests.support import PLAIN, ROOT, pinned, plan


def folder_with(place, **files):
    (folder := place / "mods/fix").mkdir(parents=True)
    for name, content in ({"run.sh": b"#!/bin/sh\ntrue\n"} | files).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return place


def test_litter_and_a_windows_editor_start_no_build_and_a_changed_file_does(tmp_path):
    def hash_of(name, **files):
        return patches.read("mods/fix", folder_with(tmp_path / name, **files)).hash

    saved_on_windows = {"run.sh": b"\xef\xbb\xbf#!/bin/sh\r\ntrue\r\n", ".DS_Store": b"", "__pycache__/a.pyc": b"1"}
    assert hash_of("clean") == hash_of("littered", **saved_on_windows) != hash_of("more", diff=b"+")


def test_scripts_arrive_executable_whatever_their_mode(tmp_path):
    files = patches.read("./mods/fix/run.sh", folder_with(tmp_path, tool=b"#!/bin/python", diff=b"+")).packed()["files"]
    assert {name: each["is_executable"] for name, each in files.items()} == {
        "run.sh": True,
        "tool": True,
        "diff": False,
    }
    assert base64.b64decode(files["diff"]["content"]) == b"+"


@pytest.mark.parametrize(
    ("given", "message"),
    [("mods/fxi", "is no folder"), ("mods", "has no run.sh"), ("../other/mods/fix", "outside the fleet folder")],
)
def test_a_wrong_path_is_named_with_its_host(tmp_path, given, message):
    folder_with(tmp_path / "other")
    text = plan({**PLAIN, "patches": [given]}, folder_with(tmp_path / "fleet"))[1].text()
    assert text.startswith("error: one: m: ")
    assert message in text


def test_a_link_cannot_bring_in_a_file_from_elsewhere(tmp_path):
    (tmp_path / "secret").write_text("x")
    (folder_with(tmp_path) / "mods/fix/link").symlink_to(tmp_path / "secret")
    with pytest.raises(BadInput, match="out of its patch"):
        patches.read("mods/fix", tmp_path)


@pytest.mark.parametrize("moved", ["image", "weights"])
def test_an_image_is_built_again_when_what_it_is_made_of_moves(tmp_path, moved):
    model, lock = plan({**PLAIN, "patches": ["mods/fix"]}, folder_with(tmp_path))[0].models["m"], pinned()
    assert made.lacking(model, "arm64", lock) == [model.image_key]
    made.await_patched(model, "arm64", lock)
    assert made.without_stand_ins(lock, pinned()) == pinned()
    lock.images[model.image_key]["arm64"].digest = f"sha256:{'f' * 64}"
    assert (made.lacking(model, "arm64", lock), made.lacking(model, "amd64", lock)) == ([], [model.image_key])
    if moved == "image":
        lock.images[model.base_key]["arm64"].digest = f"sha256:{'9' * 64}"
    else:
        lock.models[model.pin_key].commit = "9" * 40
    assert made.lacking(model, "arm64", lock) == [model.image_key]


def test_a_lock_with_a_made_image_has_format_4_and_opens_whole():
    stored = lockfile.load(ROOT / "tests/formats/lock-4")
    assert [pins["arm64"].made_of for pins in stored.images.values() if pins["arm64"].made_of] == ["0123456789abcdef"]
    assert stored.text() == (ROOT / "tests/formats/lock-4" / lockfile.NAME).read_text()
    assert ("format: 4" in stored.text(), "format: 2" in pinned().text()) == (True, True)


def test_a_layer_has_what_changed_and_hides_what_was_removed(tmp_path):
    (root := folder_with(tmp_path / "root")).joinpath("untouched").write_text("")
    layer, unpacked = layers.store_changes(root, ["/mods/fix/run.sh", "/mods/gone", "/mods"], tmp_path)
    plain = gzip.decompress(layers.path_of(tmp_path, layer["digest"]).read_bytes())
    assert unpacked == f"sha256:{hashlib.sha256(plain).hexdigest()}"
    with tarfile.open(fileobj=io.BytesIO(plain)) as archive:
        assert archive.getnames() == ["mods", "mods/fix/run.sh", "mods/.wh.gone"]
