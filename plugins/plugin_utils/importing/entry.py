"""Turns one launch into a model's entry, with notes on whatever did not come along."""

import posixpath
import re
from typing import Any, TypedDict, cast

from ..findings import BadInput
from ..planning.model import SECRET_NAME
from ..planning.schema import NAME_PATTERN
from . import holes
from .flags import AS_FLAGS, SECRET_VALUE, Flags, typed
from .launch import Launch
from .paths import Paths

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
    r"|OLLAMA_(HOST|MODELS)|NVIDIA_DRIVER_CAPABILITIES|(VLLM|SGLANG)_HOST_IP"
)
_LINK_VARIABLES = re.compile(
    r"\w+_(SOCKET_IFNAME|IF_NAME)|NCCL_IB_(HCA|DISABLE)|UCX_NET_DEVICES|OMPI_MCA_btl_tcp_if_include"
)
_SNAPSHOT = re.compile(r"/models--([\w.-]{1,96}?)--([\w.-]{1,96})/snapshots/([0-9a-f]{40})/?(.*)")
_EMBEDDING_MODEL = re.compile(r"(?i)embed(?!ded)|minilm|mpnet|(^|[_-])(bge|gte|e5)([-_:]|$)")
_TASKS_BY_NAME = {"rerank": r"(?i)rerank|^cross-encoder/", "transcription": r"(?i)whisper|[-_]asr([-_]|$)"}
_MAX_MODEL_LENGTH = 4096


class Entry(TypedDict, total=False):
    engine: str
    image: str
    patches: list[str]
    model: str
    revision: str
    aliases: list[str]
    task: str
    port: int | None
    gpus: list[str | int | float]
    nodes: int | None
    on_demand: bool
    idle_minutes: float
    mounts: list[str]
    args: dict[str, Any]
    env: dict[str, str]


def _untemplated(value: Any) -> Any:
    """Escapes a user's braces, which Ansible would take for its own."""
    if isinstance(value, dict):
        return {key: _untemplated(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_untemplated(item) for item in value]
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", value) if isinstance(value, str) else value


class Converter:
    def __init__(self, launch: Launch) -> None:
        self.launch, self.variables = launch, dict(launch.env)
        self.notes: list[str] = []
        self.flags, self.paths = Flags(launch, self.notes), Paths(launch, self.notes)
        self.revision = launch.revision

    def named_model(self, repository: list[str]) -> str:
        """Gives the model as the command names it."""
        flags = self.flags
        named = [*repository, *flags.before[:1], *flags.take("model", "model-from-path", "model-path")]
        if not named and {"models-dir", "models-preset"} & set(flags.values):
            raise BadInput(
                "it starts llama.cpp as a router, which loads several models on demand. "
                "Each model needs an entry of its own: import `llama-server -m FILE` for each."
            )
        if not named and "config" in flags.values:
            raise BadInput("its model is in the file that --config names. Add the model to the command.")
        model = "".join((named or flags.take_stray_model())[:1])
        if not model.strip():
            raise BadInput("its command names no model. Paste all of its lines.")
        if len(flags.before) > 1:
            self.notes.append(f"{len(flags.before) - 1} words after the model belong to no flag, and are left out.")
        if len(model) > _MAX_MODEL_LENGTH or re.search(r"[*\n]|^[{\[]", model) or model.strip(". ") == "":
            raise BadInput("its model is a pattern or other text, not a name or a path. Write the model's own.")
        return model

    def model(self) -> str:
        url = "".join(self.flags.take("model-url"))
        if match := re.search(r"huggingface\.co/([^/\0]+/[^/\0]+)/resolve/[^/]+/([^?\0]+)(\?|$)", url):
            return f"{match[1]}:{match[2]}"
        repository, file = self.flags.take("hf-repo"), self.flags.take("hf-file")
        if repository and not {"mmproj", "no-mmproj"} & set(self.flags.values):
            self.notes.append(
                "-hf also fetches a projector, if there is one. For image input, add mmproj: true to args."
            )
        model = self.named_model(repository)
        if repository and file:
            model = f"{model.partition(':')[0]}:{file[0]}"
        is_path = model.startswith(("/", ".", "\0", "~")) or (self.launch.engine == "llamacpp" and not repository)
        if holes.has_hole(posixpath.basename(model.rstrip("/")) if is_path else model):
            raise BadInput(
                f"its model is {holes.shown(model)}, which the text does not set. Add that line, or write the name."
            )
        return self.local_model(model) if is_path else model

    def local_model(self, path: str) -> str:
        if (match := _SNAPSHOT.search(path)) and not holes.has_hole(match[4]):
            self.revision = match[3]
            return f"{match[1]}/{match[2]}" + (f":{match[4]}" if match[4] else "")
        return self.paths.model(path)

    def names(self, model: str) -> list[str]:
        names = self.flags.take("served-model-name", "model-name", "alias")
        if self.launch.engine == "llamacpp":
            names = [name for each in names for name in each.split(",")]
        names = list(dict.fromkeys(self.launch.names or names))
        usable = [name for name in names if re.fullmatch(NAME_PATTERN, name, re.ASCII)]
        unusable = [name for name in names if not re.fullmatch(NAME_PATTERN, name, re.ASCII)]
        if not usable:
            own = posixpath.basename(model).removesuffix(".gguf") if model.startswith("/") else model
            usable = [re.sub(r"[^\w.:/@+-]", "-", own, flags=re.ASCII).lstrip("_.:/@+-")[:128] or "model"]
        for name in unusable:
            self.notes.append(f"the name {holes.shown(name)!r} cannot be used. Clients ask for {usable[0]}.")
        return usable

    def port(self) -> int | None:
        stated, ports = "".join(self.flags.take("port")[-1:]), self.launch.ports
        usual = {"llamacpp": "8080", "ollama": "11434", "sglang": "30000"}.get(self.launch.engine, "8000")
        port = ports.get(stated, stated) if stated else ports.get(usual, next(iter(ports.values()), ""))
        if holes.has_hole(port):
            self.notes.append(f"the text does not set the port, {holes.shown(port)}, so sparkfleet picks one.")
        return int(port) if re.fullmatch(r"[0-9]{1,5}", port) and port != "8000" else None

    def move_secrets(self) -> None:
        for variable, names in _OUR_SECRETS.items():
            for name in names:
                is_flag = self.flags.values.pop(name, None) is not None
                if self.variables.pop(name, "") or is_flag:
                    self.notes.append(
                        f"{name} is left out, as it is a secret. If you need it, put {variable} in Ansible Vault."
                    )

    def env(self, nodes: int) -> dict[str, str]:
        found, unknown = {}, []
        for name, value in self.variables.items():
            if name in AS_FLAGS or _OUR_VARIABLES.fullmatch(name) or (nodes > 1 and _LINK_VARIABLES.fullmatch(name)):
                continue
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                self.notes.append("a variable with no usable name is left out.")
            elif SECRET_NAME.search(name) or SECRET_VALUE.search(value):
                found[name] = f"{{{{ lookup('env', '{name}') }}}}"
                self.notes.append(
                    f"env.{name} is a secret, and is now read from your environment. Or use Ansible Vault."
                )
            elif holes.has_hole(value) or "\n" in value:
                unknown.append(name)
            else:
                found[name] = _untemplated(value)
        if unknown:
            self.notes.append(f"left out of env, as the text gives no value of one line: {', '.join(unknown)}.")
        return found

    def gpus(self) -> list[str | int | float]:
        visible = [self.variables.pop(f"{kind}_VISIBLE_DEVICES", "") for kind in ("NVIDIA", "CUDA")]
        given = map(holes.settled, (self.launch.gpus, *visible))
        chosen = next((each for each in given if each not in ("", "all")), "")
        if holes.has_hole(chosen):
            self.notes.append("the text does not settle which GPUs it uses. If that matters, set gpus.")
        return [typed(each) for each in chosen.split(",") if re.fullmatch(r"\d+|GPU-[0-9a-f-]+", each)]

    def nodes(self) -> int:
        stated = "".join(self.flags.take("nnodes"))
        nodes = int(stated) if re.fullmatch(r"[1-9][0-9]?", stated) else self.launch.nodes
        if holes.has_hole(stated):
            self.notes.append(f"the text does not set --nnodes, {holes.shown(stated)}. Set nodes.")
        if nodes > 1:
            self.flags.take("node-rank", "master-addr", "master-port", "headless", "dist-init-addr", "nccl-init-addr")
            self.notes.append(
                f"it runs on {nodes} hosts, by the engine's own mode and without Ray. Give each this entry."
            )
        return nodes

    def image(self) -> str:
        image = self.launch.image
        if holes.has_hole(image):
            self.notes.append(
                f"the image {holes.shown(image)} is not set by the text, so the engine's default is used."
            )
            return ""
        if self.launch.is_built or (image and "/" not in image.removeprefix("localhost/")):
            self.notes.append(
                f"INCOMPLETE: the image {image or 'of the service'} seems to exist only where it was built. "
                "Set image_from to the host that has it, push it to a registry, "
                "or remove image to use the engine's default."
            )
        return image

    def task(self, model: str, args: dict[str, Any]) -> str:
        name = posixpath.basename(model)
        if args.get("reranking") or args.get("rerank") or args.get("task") == "score":
            return "rerank"
        for task, pattern in _TASKS_BY_NAME.items():
            if re.search(pattern, model):
                self.notes.append(
                    f"by its name this model is for {task}, so it has that task. If it chats, remove that."
                )
                return task
        if args.get("runner") == "pooling" or args.get("task") == "embed" or args.get("convert") == "embed":
            return "embedding"
        if args.get("embedding") or args.get("embeddings") or args.get("is-embedding"):
            return "embedding"
        if not (_EMBEDDING_MODEL.search(name) or model.startswith("sentence-transformers/")):
            return ""
        self.notes.append(
            "by its name this is an embedding model, so it has task: embedding. If it chats, remove that."
        )
        return "embedding"

    def convert(self) -> tuple[str, Entry]:
        if "omni" in self.flags.values:
            raise BadInput("it is for vLLM-Omni, whose images, sound and video sparkfleet cannot verify.")
        model = self.model()
        self.move_secrets()
        self.flags.drop_stray_words()
        name, *aliases = self.names(model)
        port, gpus, nodes = self.port(), self.gpus(), self.nodes()
        revision = "".join(self.flags.take("revision")[:1]) or self.revision
        if holes.has_hole(revision):
            self.notes.append(f"the text does not set the revision, {holes.shown(revision)}, so the newest is used.")
        if any(host not in ("127.0.0.1", "localhost") for host in self.flags.take("host", "bind")):
            self.notes.append(
                "it will listen on loopback. For other machines, use a gateway or sparkfleet_open_to_lan."
            )
        self.flags.take("require-auth")
        args = {flag: self.paths.argument(flag, value) for flag, value in self.flags.args().items()}
        entry = Entry(
            engine=self.launch.engine,
            image=self.image(),
            patches=self.launch.patches,
            model=model,
            revision="" if holes.has_hole(revision) else revision,
            aliases=aliases,
            task=self.task(model, args),
            port=port,
            gpus=gpus,
            nodes=nodes if nodes > 1 else None,
            on_demand=self.launch.on_demand,
            idle_minutes=self.launch.idle_minutes,
            mounts=self.paths.mounts(args),
            args=args,
        )
        self.paths.warn_of_placeholders()
        whole = _untemplated(entry) | {"env": self.env(nodes)}
        return name, cast(Entry, {key: value for key, value in whole.items() if value})
