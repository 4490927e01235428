"""Packs the running kit as a wheel, so that the controller runs the very version that set it up."""

import base64
import hashlib
import zipfile
from importlib import metadata
from pathlib import Path

from .. import kit
from ..findings import BadInput

FOLDERS = ("meta", "playbooks", "plugins", "recipes", "roles", "templates")
PACKAGE = "ansible_collections/sparkfleet/kit"


def _kit_files() -> dict[str, bytes]:
    paths = [path for name in FOLDERS for path in sorted((kit.ROOT / name).rglob("*")) if path.is_file()]
    return {
        f"{PACKAGE}/{path.relative_to(kit.ROOT)}": path.read_bytes()
        for path in paths
        if "__pycache__" not in path.parts
    }


def _metadata(installed: metadata.Distribution, version: str) -> dict[str, str]:
    needs = [f"Requires-Dist: {each}\n" for each in installed.requires or [] if "extra ==" not in each]
    return {
        "METADATA": f"Metadata-Version: 2.1\nName: sparkfleet\nVersion: {version}\n{''.join(needs)}",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": installed.read_text("entry_points.txt") or "",
    }


def _record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(data)}\n"


def build(folder: Path) -> Path:
    """Write the wheel into a folder. Its version ends in a hash of its files, so pip installs it only if it differs."""
    try:
        installed = metadata.distribution("sparkfleet")
    except metadata.PackageNotFoundError:
        raise BadInput("sparkfleet is not installed here. Run `pip install .` in its clone first.") from None
    files = _kit_files()
    version = f"{installed.version.partition('+')[0]}+h{hashlib.sha256(repr(files).encode()).hexdigest()[:12]}"
    info = f"sparkfleet-{version}.dist-info"
    files |= {f"{info}/{name}": text.encode() for name, text in _metadata(installed, version).items()}
    record = "".join(_record_line(name, data) for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(target := folder / f"sparkfleet-{version}-py3-none-any.whl", "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return target
