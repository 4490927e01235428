"""Each engine has a module here, a place below, defaults in data/engines.yml and a template in templates/serve."""

from ...module_utils.contract.fetching import GpuProbe
from ...module_utils.contract.release import Release
from .atlas import Atlas
from .base import Engine
from .container import Container
from .external import External
from .llamacpp import LlamaCpp
from .ollama import Ollama
from .sglang import Sglang
from .vllm import Vllm

ENGINES: dict[str, Engine] = {
    engine.name: engine for engine in (Vllm(), LlamaCpp(), Sglang(), Ollama(), Atlas(), Container(), External())
}


def default_for(model: str) -> Engine:
    """Choose the engine for an entry that names none."""
    return ENGINES[LlamaCpp.name if "gguf" in model.lower() else Vllm.name]


def gpu_probes(releases: list[Release]) -> dict[str, GpuProbe]:
    """Return, by release id, the tests that prove that an engine can use the GPUs which it is given."""
    probes = {each["id"]: ENGINES[each["engine"]].gpu_probe(each) for each in releases if each["devices"]}
    return {release_id: probe for release_id, probe in probes.items() if probe}
