"""Reads vLLM's, llama.cpp's and SGLang's metrics under names that they share."""

import re

_SAMPLE = re.compile(r"^(?:vllm|llamacpp|sglang):(\w+)(?:\{.*\})? (\S+)$", re.MULTILINE)
_SUMS = {
    "running": ("num_requests_running", "requests_processing", "num_running_reqs"),
    "waiting": ("num_requests_waiting", "requests_deferred", "num_queue_reqs"),
    "generated": ("generation_tokens_total", "tokens_predicted_total"),
    "prompted": ("prompt_tokens_total",),
    # The KV cache's usage is the only figure that moves during one long prompt.
    "work": ("generation_tokens_total", "prompt_tokens_total", "kv_cache_usage_perc", "n_decode_total", "token_usage"),
}


def read(text: str) -> dict[str, float]:
    """Sum an engine's samples under our names. The result is empty if it has none of them."""
    samples = _SAMPLE.findall(text)
    sums = {key: sum(float(value) for name, value in samples if name in names) for key, names in _SUMS.items()}
    return sums if samples else {}
