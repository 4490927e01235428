"""Fills the lab's model hub: SmolLM2 as published, the same as a GGUF, and filler for the fake engine."""

import json
import random
import shutil
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import registry
from .common import CACHE, say
from .standins.hub import write_listing

FOLDER = CACHE / "hub"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOL_COMMIT = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
SMOL_GGUF = "lab/SmolLM2-135M-Instruct-GGUF"
SMOL_SPLIT = "lab/SmolLM2-split-GGUF"
SMOL_IN_LIBRARY = "smol:135m"
# Its twelve heads divide by two, which SmolLM2's nine do not.
PAIR_MODEL = "distilbert/distilgpt2"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
LISTENER = "openai/whisper-tiny"
ADAPTER = "lab/SmolLM2-lora"
FILLER = "lab/filler"
GATED = "lab/gated"


def _repository(name: str, fill: Callable[[Path], None]) -> Path:
    folder = FOLDER / name
    if not (folder / ".listing.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        fill(folder)
        write_listing(folder)
    return folder


def _download_smol(folder: Path) -> None:
    from huggingface_hub import snapshot_download

    say(f"downloading {SMOL} (once, 270 MB)")
    wanted = ["config.json", "generation_config.json", "*token*.json", "model.safetensors"]
    snapshot_download(SMOL, revision=SMOL_COMMIT, local_dir=folder, allow_patterns=wanted)
    shutil.rmtree(folder / ".cache", ignore_errors=True)


def publish_small(name: str) -> None:
    """Put a small public model in the hub, as its makers published it."""

    def download(folder: Path) -> None:
        from huggingface_hub import snapshot_download

        say(f"downloading {name} (once)")
        wanted = ["*.json", "*.txt", "model.safetensors"]
        snapshot_download(
            name,
            local_dir=folder,
            allow_patterns=wanted,
            ignore_patterns=["coreml/*", "openvino/*", "data_config.json"],
        )
        shutil.rmtree(folder / ".cache", ignore_errors=True)

    _repository(name, download)


def _write_adapter(folder: Path) -> None:
    """Write a LoRA of random numbers, which are large enough to change SmolLM2's odds and not its sense."""
    import numpy as np

    rank, width, chance = 8, 576, np.random.default_rng(0)
    layers = [f"base_model.model.model.layers.{number}.self_attn.o_proj" for number in range(30)]
    shapes = {"lora_A": (rank, width), "lora_B": (width, rank)}
    header, data = {}, b""
    for name, shape in ((f"{layer}.{half}.weight", shape) for layer in layers for half, shape in shapes.items()):
        tensor = chance.normal(0, 0.05, shape).astype(np.float32).tobytes()
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + len(tensor)]}
        data += tensor
    described = json.dumps(header).encode()
    (folder / "adapter_model.safetensors").write_bytes(struct.pack("<Q", len(described)) + described + data)
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": ["o_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))


def publish_adapter() -> None:
    _repository(ADAPTER, _write_adapter)


def publish_split() -> None:
    """Put SmolLM2's GGUF in the hub again, in three parts."""
    _repository(SMOL_SPLIT, lambda folder: _convert_smol(folder, tensors_per_file=100))


def _publish_in_library(gguf: Path) -> None:
    chatml = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
    layers = {"model": gguf.read_bytes(), "template": chatml.encode(), "params": b'{"stop": ["<|im_end|>"]}'}
    registry.publish_model(f"library/{SMOL_IN_LIBRARY}", layers)


def _describe_smol(writer: Any, source: Path, config: dict[str, Any]) -> None:
    import gguf

    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)


def _convert_smol(folder: Path, tensors_per_file: int = 0) -> None:
    import gguf
    import numpy as np

    source = _repository(SMOL, _download_smol)
    config = json.loads((source / "config.json").read_text())
    writer = gguf.GGUFWriter(folder / "SmolLM2-135M-Instruct-Q8_0.gguf", "llama", split_max_tensors=tensors_per_file)
    _describe_smol(writer, source, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    data = (source / "model.safetensors").read_bytes()
    start = 8 + struct.unpack("<Q", data[:8])[0]
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, entry in json.loads(data[8:start]).items():
        if name == "__metadata__":
            continue
        first, last = entry["data_offsets"]
        bfloat16 = np.frombuffer(data[start + first : start + last], np.uint16)
        tensor = (bfloat16.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
        if ".q_proj." in name or ".k_proj." in name:
            # llama.cpp rotates neighbouring pairs, where Transformers rotates a head's two halves.
            tensor = tensor.reshape(-1, 2, half_head, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _filler(folder: Path) -> None:
    for name in ("filler.gguf", "model.safetensors"):
        (folder / name).write_bytes(random.Random(folder.name + name).randbytes(4 << 20))
    (folder / "config.json").write_text("{}")


def publish_filler(name: str) -> None:
    """Put filler in the hub under a real model's name."""
    _repository(name, _filler)


def publish(engine: str) -> None:
    _repository(FILLER, _filler)
    _repository(GATED, _filler)
    if engine == "vllm":
        _repository(SMOL, _download_smol)
    elif engine == "llamacpp":
        _repository(SMOL_GGUF, _convert_smol)
    elif engine == "ollama":
        _publish_in_library(next(_repository(SMOL_GGUF, _convert_smol).glob("*.gguf")))
