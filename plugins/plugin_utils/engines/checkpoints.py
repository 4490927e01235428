"""What vLLM and its kin have in common."""

from fnmatch import fnmatch
from typing import ClassVar

from ...module_utils.contract.words import FreeForm
from ..findings import BadInput
from .base import Engine, Need, Problem, Source

SHARE = "gpu-memory-utilization"
WEIGHT_FILES = (".safetensors", ".bin", ".pt", ".pth")
_OTHER_FORMATS = ("*.gguf", "*.onnx", "*.h5", "*.msgpack", "*.ot", "*.tflite", "*.md", "*.png", "*.jpg", ".git*")
_OTHER_FOLDERS = ("original/*", "onnx/*", "openvino/*", "metal/*", "coreml/*", "runs/*")
_PICKLED = ("pytorch_model*.bin", "training_args.bin", "*.pth")


class CheckpointEngine(Engine):
    """An engine that loads a Hugging Face checkpoint, and takes a fixed share of the GPU's memory."""

    default_share: ClassVar[float]
    template_arguments_flag = "default-chat-template-kwargs"
    json_flags = r"(?!(generation|hf)-config$).+-(config|kwargs)|hf-overrides|limit-mm-per-prompt|default-mm-loras"
    docker_options = ("--shm-size", "16g")

    def words(self, flag: str, value: bool | list[str]) -> list[str]:
        # Its parser would take such a value for a flag, and rewrite the underscores in it.
        if isinstance(value, list) and len(value) == 1 and value[0].startswith("-") and not value[0][1:].isdigit():
            return [f"--{flag}={value[0]}"]
        return super().words(flag, value)

    def problems(self, args: FreeForm, source: Source) -> list[Problem]:
        found = []
        if not 0 < (share := self.share(args)) <= 1:
            text = f"args.{self.share_flag} is {share}. It is a share of memory: give a number between 0 and 1."
            found.append(Problem(f"args.{self.share_flag}", text))
        if source.selector:
            found.append(Problem("model", "model names a GGUF file or quantization. Set engine: llamacpp for those."))
        return found

    def choose_files(self, names: list[str], source: Source) -> list[str]:
        pickled = _PICKLED if any(fnmatch(name, "*.safetensors") for name in names) else ()
        unwanted = (*_OTHER_FORMATS, *_OTHER_FOLDERS, *pickled)
        chosen = [name for name in names if not any(fnmatch(name, pattern) for pattern in unwanted)]
        if source.role == "tokenizer":
            return [name for name in chosen if not name.endswith(WEIGHT_FILES)]
        if not any(name.endswith(WEIGHT_FILES) for name in chosen):
            raise BadInput(
                f"{source.repository} has no weights that {self.name} loads. For GGUF, set engine: llamacpp."
            )
        return chosen

    def memory(self, args: FreeForm, weight_bytes: int, on_gpu: bool) -> Need:
        return Need(self.share(args) if on_gpu else 0, weight_bytes, self.ranks(args))

    def share(self, args: FreeForm) -> float:
        share: float = args.get(self.share_flag, self.default_share)
        return share
