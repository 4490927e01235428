"""Turns one launch into a model's entry, with notes on whatever did not come along."""

import contextlib
import re
from pathlib import PurePosixPath
from typing import Any

from ...module_utils.contract.legacy import Doc
from ..engines import ENGINES
from ..engines.llamacpp import REPEATED
from ..findings import BadInput
from ..planning.model import SECRET_NAME
from ..planning.schema import NAME_PATTERN
from ..reading import parse_json
from .launch import Launch
from .shell import UNKNOWN, shown

PLACEHOLDER = "CHANGE-ME"
_IS_FLAG = re.compile(r"--?[A-Za-z][\w.+-]*(=|$)")
_SECRET_VALUE = re.compile(r"\b(hf_|sk-|nvapi-|ghp_|github_pat_)[\w-]{8,}|://[^/\s]+:[^/\s]+@")
_OUR_SECRETS = {
    "sparkfleet_hf_token": ("hf-token", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HUGGINGFACE_TOKEN", "HF_HUB_TOKEN"),
    "sparkfleet_api_key": (
        "api-key",
        "api-key-file",
        "auth-token",
        "auth-tokens-file",
        "VLLM_API_KEY",
        "LLAMA_API_KEY",
    ),
}
_OUR_VARIABLES = re.compile(
    r"HF_(HOME|HUB_CACHE|HUB_OFFLINE|HUB_ENABLE_HF_TRANSFER)|(TRANSFORMERS|LLAMA|HUGGINGFACE_HUB)_CACHE|PATH|LLAMA_ARG_HOST"
    r"|OLLAMA_(HOST|MODELS)|NVIDIA_DRIVER_CAPABILITIES|VLLM_HOST_IP"
)
_LINK_VARIABLES = re.compile(
    r"\w+_(SOCKET_IFNAME|IF_NAME)|NCCL_IB_(HCA|DISABLE)|UCX_NET_DEVICES|OMPI_MCA_btl_tcp_if_include"
)
_AS_FLAGS = {
    f"LLAMA_ARG_{flag.upper().replace('-', '_')}": flag for flag in ("model", "hf-repo", "hf-file", "port", "alias")
}
_CACHES = re.compile(r"/\.(cache|triton|ollama|nv)(/|$)|huggingface|^/dev/shm")
_SNAPSHOT = re.compile(r"/models--([\w.-]+?)--([\w.-]+)/snapshots/([0-9a-f]{40})/?(.*)")


def _flags(launch: Launch) -> tuple[list[str], dict[str, list[str]]]:
    """What stands before the first flag, and each flag's values by its long name. The last of two wins."""
    short = ENGINES[launch.engine].short_flags
    before: list[str] = []
    flags = {flag: [launch.env[name]] for name, flag in _AS_FLAGS.items() if name in launch.env}
    values = before
    for word in launch.words:
        if level := re.fullmatch(r"-O=?(\d)", word):
            word = f"--optimization-level={level[1]}"
        if not _IS_FLAG.match(word):
            values.append(word)
            continue
        name, has_value, value = word.lstrip("-").partition("=")
        flag, dot, keys = name.partition(".")
        flag = flag.replace("_", "-")
        name = short.get(flag, flag) + dot + keys
        adds_up = name.endswith("+") or (launch.engine == "llamacpp" and name in REPEATED)
        flags.pop(name.removeprefix("no-") if name.startswith("no-") else f"no-{name}", None)
        values = flags[name] = (flags.get(name, []) if adds_up else []) + [value] * len(has_value)
    return before, flags


def _typed(text: str) -> Any:
    """A number only if it would be written back as the same text."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            if re.fullmatch(r"-?[0-9.]{1,20}", text) and str(kind(text)) == text:
                return kind(text)
    return text


def _untemplated(value: Any) -> Any:
    """Ansible must not take a user's braces for its own."""
    if isinstance(value, dict):
        return {key: _untemplated(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_untemplated(item) for item in value]
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", value) if isinstance(value, str) else value


class Converter:
    def __init__(self, launch: Launch) -> None:
        self.launch, self.engine = launch, ENGINES[launch.engine]
        self.before, self.flags = _flags(launch)
        self.notes: list[str] = []
        self.revision = launch.revision
        self.model_volume = ""

    def take(self, *names: str) -> list[str]:
        return [value for name in names for value in self.flags.pop(name, [])]

    def host_path(self, path: str) -> str:
        if not path.startswith("/") or UNKNOWN in path:
            home = re.sub(rf"^({UNKNOWN}\$HOME|~)", f"/home/{PLACEHOLDER}", path)
            whole = re.sub(rf"{UNKNOWN}\$(\w+|\(\.\.\.\))", PLACEHOLDER, home.removeprefix("./"))
            whole = (
                whole
                if whole.startswith("/")
                else "/" + (whole if whole.startswith(PLACEHOLDER) else f"{PLACEHOLDER}/{whole}")
            )
            self.notes.append(f"{shown(path)} depends on the host's user or folder. Correct {whole} to its whole path.")
            return whole
        return path

    def local_model(self, path: str) -> str:
        if match := _SNAPSHOT.search(path):
            self.revision = match[3]
            return f"{match[1]}/{match[2]}" + (f":{match[4]}" if match[4] else "")
        targets = [target for target in self.launch.volumes if PurePosixPath(path).is_relative_to(target)]
        if targets:
            self.model_volume = max(targets, key=len)
            return self.host_path(self.launch.volumes[self.model_volume] + path.removeprefix(self.model_volume))
        if self.launch.in_container:
            self.notes.append(
                f"no volume holds {shown(path)}. Set model to its Hugging Face id, or its path on the host."
            )
        return self.host_path(path)

    def stray_model(self) -> list[str]:
        """vLLM also takes the model after its flags."""
        for flag, values in self.flags.items():
            is_switch = re.match(r"(enable|disable|no|trust|enforce|async)-", flag)
            if values and (is_switch or len(values) > 1) and "/" in values[-1] and "name" not in flag:
                return [values.pop()]
        return []

    def model(self) -> str:
        if url := re.search(r"huggingface\.co/([^/]+/[^/]+)/resolve/[^/]+/([^?]+)", "".join(self.take("model-url"))):
            return f"{url[1]}:{url[2]}"
        repository, file = self.take("hf-repo"), self.take("hf-file")
        if repository and not {"mmproj", "no-mmproj"} & set(self.flags):
            self.notes.append(
                "-hf also fetches a projector, if there is one. For image input, add mmproj: true to args."
            )
        named = [*repository, *self.before[:1], *self.take("model", "model-from-path")] or self.stray_model()
        if not named:
            raise BadInput("its command names no model. Paste all of its lines.")
        if len(self.before) > 1:
            self.notes.append(f"{len(self.before) - 1} words after the model belong to no flag, and are left out.")
        model = f"{named[0].partition(':')[0]}:{file[0]}" if repository and file else named[0]
        if UNKNOWN in model and "/" not in model.rpartition(UNKNOWN)[2]:
            raise BadInput(
                f"its model is {shown(model)}, which the text does not set. Add that line, or write the name."
            )
        is_path = model.startswith(("/", ".", UNKNOWN)) or (self.launch.engine == "llamacpp" and not repository)
        return self.local_model(model) if is_path else model

    def names(self, model: str) -> list[str]:
        given = self.take("served-model-name", "model-name", "alias")
        names = [name for each in given for name in (each.split(",") if self.launch.engine == "llamacpp" else [each])]
        usable = [name for name in names if re.fullmatch(NAME_PATTERN, name, re.ASCII)]
        own = PurePosixPath(model).name.removesuffix(".gguf") if model.startswith("/") else model
        fallback = re.sub(r"[^\w.:/@+-]", "-", own, flags=re.ASCII).lstrip("_.:/@+-")[:128] or "model"
        for name in set(names) - set(usable):
            self.notes.append(f"the name {shown(name)!r} cannot be used. Clients ask for {(usable or [fallback])[0]}.")
        return list(dict.fromkeys(usable)) or [fallback]

    def port(self) -> int | None:
        stated, ports = "".join(self.take("port")[-1:]), self.launch.ports
        port = ports.get(stated, stated) if stated else next(iter(ports.values()), "")
        return int(port) if re.fullmatch(r"[0-9]{1,5}", port) and port != "8000" else None

    def move_secrets(self) -> None:
        for variable, names in _OUR_SECRETS.items():
            for name in [name for name in names if name in self.flags or name in self.launch.env]:
                self.flags.pop(name, None)
                self.launch.env.pop(name, None)
                self.notes.append(
                    f"{name} is left out, as it is a secret. If you need it, put {variable} in Ansible Vault."
                )

    def value(self, flag: str, values: list[str]) -> Any:
        if len(values) == 1 and re.fullmatch(self.engine.json_flags, flag) and values[0].lstrip().startswith("{"):
            try:
                return parse_json(values[0])
            except BadInput as error:
                raise BadInput(f"--{flag} has {error}") from None
        if (
            len(values) == 1
            and re.fullmatch(self.engine.numeric_flags, flag)
            and re.fullmatch(r"0?\.[0-9]+", values[0])
        ):
            return float(values[0])
        return [_typed(value) for value in values] if len(values) > 1 else _typed(values[0]) if values else True

    def args(self) -> Doc:
        found: Doc = {}
        for flag, values in self.flags.items():
            if flag.endswith("+"):
                found[flag[:-1]] = [_typed(each) for value in values for each in value.split(",")]
            elif any(map(_SECRET_VALUE.search, values)) or (
                values and re.search(r"(^|[.-])(api[_-]?key|password|secret)$", flag)
            ):
                self.notes.append(f"--{flag} is left out, as it seems to hold a secret, and arguments show in ps.")
            elif flag in self.engine.reserved or flag == "download-dir":
                self.notes.append(f"--{flag} is left out, as sparkfleet sets that itself.")
            elif unset := [
                value for value in values if UNKNOWN in value and not re.match(rf"{UNKNOWN}\$(HOME|PWD)/", value)
            ]:
                variables = re.findall(rf"{UNKNOWN}(\$\w+|\$\(\.\.\.\))", " ".join(unset))
                self.notes.append(
                    f"--{flag} is left out, as the text does not set {', '.join(variables)}. Add it to args."
                )
            elif flag.startswith("no-") and not values:
                found[flag.removeprefix("no-")] = False
            else:
                found[flag] = self.value(flag, [self.host_path(each) if UNKNOWN in each else each for each in values])
        return found

    def env(self, nodes: int) -> dict[str, str]:
        found = {}
        for name, value in self.launch.env.items():
            if name in _AS_FLAGS or _OUR_VARIABLES.fullmatch(name) or (nodes > 1 and _LINK_VARIABLES.fullmatch(name)):
                continue
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                self.notes.append("a variable with no usable name is left out.")
            elif SECRET_NAME.search(name) or _SECRET_VALUE.search(value):
                found[name] = f"{{{{ lookup('env', '{name}') }}}}"
                self.notes.append(
                    f"env.{name} is a secret, and is now read from your environment. Or use Ansible Vault."
                )
            elif UNKNOWN in value or "\n" in value:
                self.notes.append(f"env.{name} is left out, as the text does not give it one line as its value.")
            else:
                found[name] = _untemplated(value)
        return found

    def mounts(self, args: Doc) -> list[str]:
        if not self.launch.in_container:
            values = [each.get("model") if isinstance(each, dict) else each for each in args.values()]
            return sorted({each for each in values if isinstance(each, str) and re.fullmatch(r"(/[^/:\n]+){2,}", each)})
        found = []
        for target, source in self.launch.volumes.items():
            is_named = target in str(args)
            if not is_named and (_CACHES.search(target) or target == self.model_volume):
                continue
            if re.fullmatch(r"\w[\w.-]*", source):
                self.notes.append(f"the Docker volume {source} is not carried over. If {target} is needed, set mounts.")
            else:
                found.append(f"{self.host_path(source)}:{target}")
        return found

    def gpus(self) -> list[Any]:
        visible = [self.launch.env.pop(f"{kind}_VISIBLE_DEVICES", "") for kind in ("NVIDIA", "CUDA")]
        chosen = next((each for each in (self.launch.gpus, *visible) if each not in ("", "all")), "").split(",")
        return [_typed(each) for each in chosen if re.fullmatch(r"\d+|GPU-[0-9a-f-]+", each)]

    def convert(self) -> tuple[str, Doc]:
        launch, model = self.launch, self.model()
        name, *aliases = self.names(model)
        port, gpus, revision = self.port(), self.gpus(), self.take("revision")
        self.move_secrets()
        if any(host not in ("127.0.0.1", "localhost") for host in self.take("host", "bind")):
            self.notes.append(
                "it will listen on loopback. For other machines, use a gateway or sparkfleet_open_to_lan."
            )
        self.take("require-auth")
        stated = "".join(self.take("nnodes"))
        nodes = int(stated) if re.fullmatch(r"[1-9][0-9]?", stated) else launch.nodes
        if nodes > 1:
            self.take("node-rank", "master-addr", "master-port", "headless")
            self.notes.append(f"it runs on {nodes} hosts, by vLLM's own mode and without Ray. Give each this entry.")
        if UNKNOWN in launch.image:
            self.notes.append(
                f"the image {shown(launch.image)} is not set by the text, so the engine's default is used."
            )
        args = self.args()
        embeds = (
            args.get("runner") == "pooling" or args.get("task") == "embed" or {"embedding", "embeddings"} & set(args)
        )
        entry = {
            "engine": launch.engine,
            "image": "" if UNKNOWN in launch.image else launch.image,
            "model": model,
            "revision": next((each for each in (*revision, self.revision) if UNKNOWN not in each), ""),
            "aliases": aliases,
            "task": "embedding" if embeds else "",
            "port": port,
            "gpus": gpus,
            "nodes": nodes if nodes > 1 else None,
            "mounts": self.mounts(args),
            "args": args,
        }
        entry = _untemplated(entry) | {"env": self.env(nodes)}
        return name, {key: value for key, value in entry.items() if value}
