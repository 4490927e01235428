"""Settings for each client, as shell text to paste. `sparkfleet clients` and the fleet's page both show these."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable, Mapping
from typing import NamedTuple

# Stands for the client's key, which stays in a variable of the user's shell.
KEY = '"$KEY"'
_LONGEST_REPLY = 32000


class Target(NamedTuple):
    # Without /v1.
    url: str
    model: str
    # In tokens; 0 if it is not known.
    context: int

    @property
    def output(self) -> int:
        """The longest reply to ask for. Engines refuse a request whose prompt and reply cannot both fit."""
        return min(self.context // 4, _LONGEST_REPLY)


def _exports(values: Mapping[str, object]) -> list[str]:
    return [f"export {name}={KEY if value is KEY else shlex.quote(str(value))}" for name, value in values.items()]


def _claude_code(target: Target) -> list[str]:
    values: dict[str, object] = {"ANTHROPIC_BASE_URL": target.url, "ANTHROPIC_AUTH_TOKEN": KEY}
    values["ANTHROPIC_MODEL"] = target.model
    # Or `--model sonnet` and its helpers send names that the gateway does not know.
    values |= {f"ANTHROPIC_DEFAULT_{name}_MODEL": target.model for name in ("HAIKU", "SONNET", "OPUS", "FABLE")}
    if target.context:
        values |= {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": target.context, "CLAUDE_CODE_MAX_OUTPUT_TOKENS": target.output}
    # The attribution line changes the start of the prompt, and so defeats the engine's prefix cache.
    values |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1, "CLAUDE_CODE_ATTRIBUTION_HEADER": 0}
    return _exports(values)


def _codex(target: Target) -> list[str]:
    provider = f'{{name="fleet",base_url={json.dumps(f"{target.url}/v1")},env_key="FLEET_KEY",wire_api="responses"}}'
    settings = [f"model={json.dumps(target.model)}", "model_provider=fleet", f"model_providers.fleet={provider}"]
    settings.append("web_search=disabled")
    if target.context:
        settings.append(f"model_context_window={target.context}")
    options = [f"    -c {shlex.quote(each)} \\" for each in settings]
    return [*_exports({"FLEET_KEY": KEY}), "codex() {", "  command codex \\", *options, '    "$@"', "}"]


def _opencode(target: Target) -> list[str]:
    model = {"limit": {"context": target.context, "output": target.output}} if target.context else {}
    options = {"baseURL": f"{target.url}/v1", "apiKey": "{env:FLEET_KEY}"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {target.model: model}}
    configuration = json.dumps({"model": f"fleet/{target.model}", "provider": {"fleet": provider}}, ensure_ascii=False)
    return _exports({"FLEET_KEY": KEY, "OPENCODE_CONFIG_CONTENT": configuration, "OPENCODE_DISABLE_MODELS_FETCH": 1})


def _aider(target: Target) -> list[str]:
    name = f"openai/{target.model}"
    lines = _exports({"AIDER_OPENAI_API_BASE": f"{target.url}/v1", "AIDER_OPENAI_API_KEY": KEY, "AIDER_MODEL": name})
    if target.context:
        limits = {"max_input_tokens": target.context - target.output, "max_output_tokens": target.output}
        known = json.dumps({name: {**limits, "litellm_provider": "openai", "mode": "chat"}})
        lines.append('export AIDER_MODEL_METADATA_FILE="$HOME/.aider.fleet.json"')
        lines.append(f'printf %s {shlex.quote(known)} > "$AIDER_MODEL_METADATA_FILE"')
    return lines


def _openai(target: Target) -> list[str]:
    return _exports({"OPENAI_BASE_URL": f"{target.url}/v1", "OPENAI_API_KEY": KEY})


def _anthropic(target: Target) -> list[str]:
    return _exports({"ANTHROPIC_BASE_URL": target.url, "ANTHROPIC_AUTH_TOKEN": KEY})


def _open_webui(target: Target) -> list[str]:
    values = {"OPENAI_API_BASE_URL": f"{target.url}/v1", "OPENAI_API_KEY": KEY, "DEFAULT_MODELS": target.model}
    note = "# Its first visitor becomes its administrator, unless you set WEBUI_ADMIN_EMAIL and WEBUI_ADMIN_PASSWORD."
    return [*_exports({**values, "ENABLE_OLLAMA_API": "false"}), note]


class Client(NamedTuple):
    title: str
    lines: Callable[[Target], list[str]]
    # Whether it assumes a context of its own, which is too long for most local models.
    needs_context: bool = False


CLIENTS = {
    "claude-code": Client("Claude Code", _claude_code, needs_context=True),
    "codex": Client("Codex", _codex, needs_context=True),
    "opencode": Client("OpenCode", _opencode, needs_context=True),
    "aider": Client("Aider", _aider, needs_context=True),
    "openai": Client("The OpenAI SDKs", _openai),
    "anthropic": Client("The Anthropic SDKs", _anthropic),
    "open-webui": Client("Open WebUI", _open_webui),
}


def text(name: str, target: Target) -> str:
    """Write one client's settings."""
    client = CLIENTS[name]
    lines = [f"# {client.title}, for the model {target.model}. Put your key in KEY first."]
    if client.needs_context and not target.context:
        lines.append("# The model's context size is not known, so these settings lack it.")
    return "\n".join([*lines, *client.lines(target)])


def for_task(task: str, target: Target) -> dict[str, str]:
    """Write the settings of each client that can use such a model, by its title."""
    return {CLIENTS[name].title: text(name, target) for name in (CLIENTS if task == "chat" else ["openai"])}
