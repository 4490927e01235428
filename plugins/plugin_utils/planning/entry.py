"""What a model's entry and a recipe may hold."""

import re
import shlex
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from ..engines import ENGINES
from .values import (
    Gpu,
    Line,
    Lower,
    Many,
    Map,
    Name,
    Part,
    Seconds,
    Strict,
    Whole,
    Word,
    as_list,
    as_mapping,
    as_section,
    shaped,
    unpacked,
)


def _check(value: Any) -> Any:
    value = unpacked(value)
    if value is None or isinstance(value, bool):
        return {"level": "fail" if value else "off"}
    return {"level": value} if isinstance(value, str) else value


class Check(Strict):
    level: Annotated[
        Literal["fail", "warn", "off"], BeforeValidator(lambda value: "off" if value is False else value)
    ] = Field("fail", description="What a failure of this check does to the release.")
    advice: str | None = Field(None, description="Shown when the check fails.")
    prompt: str | None = Field(None, description="For a check of your own: the question.")
    expect: Line | None = Field(None, description="For a check of your own: text in the answer, in any letter case.")
    min_ratio: float | None = Field(None, ge=0, le=1, description="For `speed`: the share of the last good rate.")


class Timeouts(Strict):
    start: Seconds = Field(1800, gt=0, description="Seconds that the engine may take to answer after its start.")
    request: Seconds = Field(180, gt=0, description="Seconds of silence after which a check has stalled.")
    memory: Seconds = Field(300, description="Seconds to wait for memory and the port before a start.")
    drain: Seconds = Field(30, description="Seconds to wait for open requests before a stop.")
    finish: Seconds = Field(600, description="Seconds before that, for requests through the front door to end.")
    stop: Seconds = Field(30, le=240, description="Seconds between SIGTERM and SIGKILL.")


class Watchdog(Strict):
    interval_seconds: Seconds = Field(30, gt=0, description="Time between looks at the server.")
    stall_seconds: Seconds = Field(300, description="Time with no token after which it is restarted; 0 for never.")
    restarts: Whole = Field(
        3, ge=0, description="Restarts before it stays stopped. Half an hour's service renews them."
    )


class Geometry(Strict):
    """What decides the size of a model's KV cache."""

    layers: Whole = Field(ge=0, le=10_000, description="Layers with full attention.")
    kv_heads: Whole = Field(ge=1, le=10_000, description="Their key/value heads.")
    head_dim: Whole = Field(ge=1, le=100_000, description="The size of one head.")
    context: Whole = Field(ge=1, le=1 << 32, description="The longest context that the model was made for.")
    latent: bool = Field(False, description="One compressed vector stands for both key and value (MLA).")
    window: Whole = Field(0, ge=0, le=1 << 32, description="Tokens that a sliding-window layer keeps.")
    window_values: Whole = Field(0, ge=0, le=1 << 32, description="Values for one token, over all such layers.")
    state_bytes: Whole = Field(0, ge=0, le=1 << 40, description="Linear attention's state for one sequence.")
    cache_bits: Literal[8, 16] = Field(16, description="The cache's precision if the arguments name none.")
    float32: bool = Field(False, description="The files hold 32-bit weights, which load at half their size.")
    active_share: float = Field(1, gt=0, le=1, description="The share of the weights that one token reads.")


class Published(Strict):
    tok_s: float = Field(gt=0)
    source: str


def _nodes(value: Any) -> int | list[str]:
    value = unpacked(value)
    if isinstance(value, int | str) and re.fullmatch(r"[1-9]\d?", str(value)):
        return int(value)
    names = as_list(value)
    if isinstance(names, list) and names and all(isinstance(name, str) for name in names):
        return list(dict.fromkeys(names))
    raise ValueError("must be a number of hosts below 100, or a list of their names.")


def _words(value: Any) -> Any:
    """Take a command as a list, or as one line. Unquoted in a list, YAML reads {port} as a mapping."""
    value = unpacked(value)
    if isinstance(value, str):
        return shlex.split(value)
    if isinstance(value, list):
        is_placeholder = [isinstance(each, dict) and len(each) == 1 and not any(each.values()) for each in value]
        return [f"{{{next(iter(each))}}}" if is_it else each for each, is_it in zip(value, is_placeholder, strict=True)]
    return value


Nodes = Annotated[int | list[str], PlainValidator(_nodes, json_schema_input_type=int | list[str])]
Mount = Annotated[
    str,
    shaped(r"/[^\0\n:]+(:/[^\0\n:]+)?", "must be /PATH or /PATH:/IN/CONTAINER; ~ and $HOME are not expanded."),
]
Bytes = Annotated[Whole, Field(ge=1, le=1 << 50)]
_ENGINE_NAMES = ", ".join(f"`{name}`" for name in ENGINES)


class Layer(Strict):
    engine: Annotated[str, Lower] | None = Field(
        None, description=f"One of {_ENGINE_NAMES}. By default `llamacpp` for a GGUF, and else `vllm`."
    )
    image: Word | None = Field(None, description="The engine's image, by tag or digest. The lock file pins a tag.")
    image_from: Word | None = Field(None, description="The host whose Docker has `image`, if it is in no registry.")
    patches: Many[Line] | None = Field(
        None,
        description="Folders with a `run.sh`, in the fleet folder, that [patch the image](../how-to/images.md).",
    )
    command: Annotated[list[Line], BeforeValidator(_words)] | None = Field(
        None, description="For `engine: container`: what to run, with `{port}`, `{model}` and `{name}` filled in."
    )
    model: Line | None = Field(
        None,
        description="A Hugging Face id, or an absolute path on the host. For GGUF: `ORG/NAME:QUANT` or "
        "`ORG/NAME:FILE.gguf`. For Ollama also a name in its library, such as `qwen3.6:35b`.",
    )
    revision: Word | None = Field(None, description="A branch, tag or commit of the model. The lock file pins it.")
    aliases: Many[Name] | None = Field(None, description="Further names that the server answers to.")
    loras: Annotated[dict[Name, Line], BeforeValidator(as_mapping)] | None = Field(
        None, description="For vLLM: LoRA adapters, each a name for clients with a hub id or a path on the host."
    )
    port: Whole | None = Field(None, ge=1, le=65535, description="On loopback. 8000 for a host's only model.")
    gpus: Many[Gpu] | None = Field(None, description="GPU numbers or UUIDs. All of them by default.")
    args: Map[Any] = Field({}, description="The engine's flags; see [Models](models.md#arguments).")
    env: Map[Line | None] = Field({}, description="The engine's environment. `null` removes a variable.")
    chat_template: Line | None = Field(None, description="A template file, relative to the fleet folder.")
    thinking: bool | None = Field(None, description="`false` makes a thinking model answer directly.")
    task: Literal["chat", "completion", "embedding", "rerank", "transcription"] | None = Field(
        None, description="What the model does, which chooses its checks. `chat` by default."
    )
    checks: Map[Annotated[Check, BeforeValidator(as_section), BeforeValidator(_check)]] = Field(
        {}, description="Each check's name with `fail`, `warn`, `off` or its settings."
    )
    timeouts: Part[Timeouts] | None = Field(None, description="See below.")
    watchdog: Part[Watchdog] | None = Field(None, description="See below.")
    mounts: Many[Mount] | None = Field(None, description="Paths on the host that the engine may read.")
    io_uring: bool | None = Field(
        None, description="Lifts Docker's filter on system calls, for an engine that reads weights with io_uring."
    )
    nodes: Nodes | None = Field(
        None,
        description="For [one model on several hosts](../how-to/pairs.md): how many, or their names, leader first.",
    )
    on_demand: bool | None = Field(None, description="[Started by a request](../how-to/on-demand.md).")
    idle_minutes: Seconds | None = Field(
        None, description="With `on_demand`: stop it after so long with no request. By default only to make room."
    )
    allow: Many[Word] | None = Field(None, description="Overrules `fit`, or [known traps](fit.md#known-traps) by name.")
    size: Bytes | None = Field(None, description="Bytes of weights, for the estimate until the lock file has them.")
    size_on_disk: Bytes | None = Field(
        None, description="Of those, the bytes that the engine reads from disk as it goes."
    )
    draft_size: Bytes | None = Field(None, description="The same for a draft model.")
    heads: Whole | None = Field(None, ge=1, description="Its attention heads. By default from the model's own files.")
    geometry: Part[Geometry] | None = Field(None, description="See below. By default from the model's own files.")


class Entry(Layer):
    recipe: Word | None = Field(None, description="A bundled recipe, or one of your own.")


class Recipe(Layer):
    format: Literal[1, "1"] = 1
    description: str = Field("", description="One line for `sparkfleet recipes`.")
    source: str = Field("", description="Where the settings come from.")
    min_version: Annotated[str, shaped(r"b?\d+(\.\d+)*", "must be a version, such as 0.24.0 or b9222.")] | None = Field(
        None, description="The oldest engine that runs it."
    )
    published: Map[Part[Published]] = Field({}, description="For each hardware: someone's `tok_s`, and its `source`.")
    variants: Map[Part[Layer]] = Field({}, description="Changes for each hardware that it fits.")
