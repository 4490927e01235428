"""Measures one model's speed and quality."""

from ..contract.benchmarks import BenchSettings, Measurement
from ..contract.errors import HostError
from ..contract.words import Say
from . import load, quality
from .client import Endpoint, Fault


def of_endpoint(endpoint: Endpoint, model: str, task: str, settings: BenchSettings, say: Say) -> Measurement:
    """Measure each load, and then ask the cases, if there are any."""
    try:
        found = load.measure(endpoint, model, task, settings, say)
    except Fault as fault:
        raise HostError(f"{model} could not be measured: {fault}") from fault
    if settings["cases"] and task == "chat":
        found["quality"] = quality.run(endpoint, model, settings["cases"], say, found["notes"])
    elif settings["cases"]:
        found["notes"].append("quality was not measured: the cases are for chat models")
    return found
