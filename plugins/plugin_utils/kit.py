"""The kit's own files: templates and data."""

import functools
import hashlib
import json
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

# Jinja and YAML are imported where they are used. A command that only starts a playbook needs neither.
if TYPE_CHECKING:
    import jinja2

ROOT = Path(__file__).resolve().parents[2]


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ROOT / "templates"),
        undefined=jinja2.StrictUndefined,
        autoescape=lambda name: ".html" in str(name),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(quote=shlex.quote, words=shlex.join)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def read_yaml(path: Path) -> Any:
    import yaml

    return yaml.load(path.read_text(encoding="utf-8"), Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@functools.cache
def data(name: str) -> Any:
    return read_yaml(Path(__file__).parent / "data" / f"{name}.yml")


def canonical(document: object) -> str:
    """Write JSON in the one form that ids are a hash of."""
    return json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)


def slug(name: str) -> str:
    """Make a name safe for a unit, a container or a proxy's configuration."""
    safe = re.sub(r"[^A-Za-z0-9_.-]", "-", name)
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def short_hash(document: object, length: int) -> str:
    return hashlib.sha256(canonical(document).encode(errors="replace")).hexdigest()[:length]


@functools.lru_cache(maxsize=64)
def slow_hash(text: str) -> str:
    """Hash text that holds a secret. Ids and versions are printed, so guessing the secret from one has to be dear."""
    return hashlib.pbkdf2_hmac("sha256", text.encode(errors="replace"), b"sparkfleet release", 20_000).hex()
