"""Real clients for the lab: coding agents, Open WebUI and a browser. Each is installed at its first use."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from .common import CACHE, SUBNET, require, run, say
from .rig import free_port

AGENTS = {"@anthropic-ai/claude-code": "2.1.358", "@openai/codex": "0.177.3", "opencode-ai": "1.19.5"}
OPEN_WEBUI = "0.12.4"
# Only for models that it would run itself, and gigabytes with CUDA.
_UNWANTED = ("torch", "sentence-transformers", "accelerate", "faster-whisper", "colbert")


def agents() -> Path:
    """Return the folder that has the agents' programs."""
    folder = CACHE / f"agents-{'-'.join(AGENTS.values())}"
    if not (folder / "node_modules/.bin/opencode").exists():
        require({"npm": "npm"})
        say("installing the coding agents (once)")
        run("npm", "install", "--prefix", folder, *(f"{name}@{version}" for name, version in AGENTS.items()))
    return folder / "node_modules/.bin"


def open_webui() -> Path:
    """Return the folder that has Open WebUI's program."""
    folder = CACHE / f"open-webui-{OPEN_WEBUI}"
    if not (folder / "installed").exists():
        say("installing Open WebUI (once)")
        run(sys.executable, "-m", "venv", folder)
        install = (folder / "bin/pip", "install", "--no-compile")
        run(*install, "--no-deps", f"open-webui=={OPEN_WEBUI}")
        needs = metadata.Distribution.at(next(folder.glob("lib/*/site-packages/open_webui-*.dist-info"))).requires
        run(*install, *(each for each in needs or [] if "extra ==" not in each and not each.startswith(_UNWANTED)))
        (folder / "installed").touch()
    return folder / "bin"


def confined(home: Path, programs: Path, key: str) -> dict[str, str]:
    """Return the environment of a new user with a key, from which a client reaches nothing but the lab."""
    nowhere = f"http://127.0.0.1:{free_port()}"
    lab = ",".join(["127.0.0.1", "localhost", *(SUBNET.replace("0/24", str(last)) for last in (11, 12, 250))])
    proxies = {"http_proxy": nowhere, "https_proxy": nowhere, "no_proxy": lab}
    proxies |= {name.upper(): value for name, value in proxies.items()}
    return {"HOME": str(home), "PATH": f"{programs}:{os.environ['PATH']}", "KEY": key, **proxies}


def shell(script: str, environment: dict[str, str]) -> "subprocess.Popen[str]":
    """Start a script in the user's home folder, with its output in the file `output` there."""
    with Path(environment["HOME"], "output").open("w") as output:
        command = ["bash", "-ec", script]
        return subprocess.Popen(
            command,
            cwd=environment["HOME"],
            env=environment,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )


@contextmanager
def browser() -> Iterator[Browser]:
    require({"chromium": "chromium"})
    with sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        try:
            yield started
        finally:
            started.close()
