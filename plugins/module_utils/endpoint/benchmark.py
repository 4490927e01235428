"""Measures one model's speed and quality."""

from ..contract.errors import HostError
from ..contract.legacy import Doc
from ..contract.words import Say
from . import load, quality
from .client import Endpoint, Fault


def of_endpoint(endpoint: Endpoint, model: str, task: str, settings: Doc, say: Say) -> Doc:
    try:
        found = load.measure(endpoint, model, task, settings, say)
    except Fault as fault:
        raise HostError(f"{model} could not be measured: {fault}") from fault
    cases = settings.get("cases") if task == "chat" else None
    return {**found, "quality": quality.run(endpoint, model, cases, say) if cases else None}
