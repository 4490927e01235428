"""An engine is one module here, its defaults in data/engines.yml, and one template in templates/serve."""

from .atlas import Atlas
from .base import Engine
from .external import External
from .llamacpp import LlamaCpp
from .ollama import Ollama
from .vllm import Vllm

ENGINES: dict[str, Engine] = {
    "vllm": Vllm(),
    "llamacpp": LlamaCpp(),
    "ollama": Ollama(),
    "atlas": Atlas(),
    "external": External(),
}
