"""What starting a model on demand costs beyond the engines' own work, with real llama.cpp."""

import json
import statistics
import time

import openai

from . import fleet
from .clients import ANN, client
from .user import Lab

SWAPS, REQUESTS = 7, 300


def _seconds(through: openai.OpenAI, model: str) -> float:
    began = time.monotonic()
    through.completions.create(model=model, prompt="One", max_tokens=1)
    return time.monotonic() - began


def main() -> None:
    fleet.up(["cpu"], "llamacpp")
    lab = Lab()
    lab.site()
    own = [json.loads(lab.hosts[0].sh("python3 /opt/lab/stopwatch.py own")) for _ in range(5)]
    stop, start = (statistics.median(run[part] for run in own) for part in ("stop", "start"))
    lazy = {name: {**lab.entry, "on_demand": True, "port": port} for name, port in (("a", 8001), ("b", 8002))}
    lab.set(models={"smol": lab.entry, **lazy}, open_to_lan=True, gateway_keys={"ann": ANN})
    lab.site()
    through, swaps = client(lab.hosts[0].address), []
    _seconds(through, "b")
    for name in ("a", "b") * SWAPS:
        # Until the running one counts as idle.
        time.sleep(2)
        swaps.append(_seconds(through, name) - _seconds(through, name))
    swap = statistics.median(swaps)
    print(f"A swap takes {swap:.2f} s. The engine stops in {stop:.2f} s and starts in {start:.2f} s,")
    print(f"so sparkfleet adds {swap - stop - start:.2f} s (at most 1 s).")
    time.sleep(2)
    pairs = [(_seconds(through, "smol"), _seconds(through, "b")) for _ in range(REQUESTS)]
    always, running = (statistics.median(each) * 1000 for each in zip(*pairs, strict=True))
    print(
        f"A request takes {running:.1f} ms for a running model on demand, and {always:.1f} for one that is always on."
    )
