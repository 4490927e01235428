"""Users' published start-up logs of vLLM, against the fit estimate. `python -m lab.start_logs` prints the errors."""

from statistics import fmean
from typing import Any, NamedTuple

from ansible_collections.sparkfleet.kit.plugins.plugin_utils.fit.estimate import Estimate, Gpu, Workload
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.fit.shares import by_share
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.schema import Geometry

SPARK, RTX_5090, L40S = Gpu(121.69, unified=True), Gpu(31.4), Gpu(44.39)
QWEN_35B = Geometry(layers=10, kv_heads=2, head_dim=256, context=262144, state_bytes=64389120)
QWEN_27B = Geometry(layers=16, kv_heads=4, head_dim=256, context=262144, state_bytes=153944064)
QWEN_1_7B = Geometry(layers=28, kv_heads=8, head_dim=128, context=40960)
GEMMA_31B = Geometry(layers=10, kv_heads=4, head_dim=512, context=262144, window=1024, window_values=409600)


class Log(NamedTuple):
    name: str
    gpu: Gpu
    geometry: Geometry
    share: float
    weights_gib: float
    args: dict[str, Any]
    kv_gib: float
    started: bool = True

    def estimate(self) -> Estimate:
        load = Workload(
            "vllm", self.weights_gib, self.geometry, self.args, ranks=self.args.get("tensor-parallel-size", 1)
        )
        return by_share(load, self.gpu, self.share)


def _args(length: int | None, sequences: int = 0, batch: int = 0, draft: str = "", **more: Any) -> dict[str, Any]:
    speculation = {"method": draft, "num_speculative_tokens": 2} if draft else None
    given = {"max-model-len": length, "max-num-seqs": sequences, "max-num-batched-tokens": batch}
    given |= {name.replace("_", "-"): value for name, value in {"speculative_config": speculation, **more}.items()}
    return {name: value for name, value in given.items() if value}


LOGS = [
    Log("35B NVFP4 with MTP", SPARK, QWEN_35B, 0.85, 21.93, _args(262144, 5, 8192, "mtp", kv_cache_dtype="fp8"), 73.13),
    Log("35B NVFP4 with a draft model", SPARK, QWEN_35B, 0.8, 21.96, _args(32768, 4, 65536, "dflash"), 59.88),
    Log("27B NVFP4 with MTP", SPARK, QWEN_27B, 0.8, 21.97, _args(262144, draft="mtp"), 66.12),
    Log("35B BF16", SPARK, QWEN_35B, 0.7, 65.53, _args(8192, enforce_eager=True), 15.58),
    Log("35B BF16, too low a share", SPARK, QWEN_35B, 0.5, 65.53, _args(8192, enforce_eager=True), -8.93, False),
    Log("Qwen3-1.7B", SPARK, QWEN_1_7B, 0.08, 3.22, _args(8192), 2.85),
    # noonghunna/club-3090, issues 612 and 1087. The first gives no weights, so these are its files.
    Log("35B NVFP4", RTX_5090, QWEN_35B, 0.92, 21.85, _args(131072, 1, 8192, kv_cache_dtype="fp8"), 5.98),
    Log("27B FP8 on two cards", RTX_5090, QWEN_27B, 0.92, 30.06, _args(None, tensor_parallel_size=2), 12.26),
    Log("27B FP8 with MTP", L40S, QWEN_27B, 0.9, 34.39, _args(32768, draft="mtp", kv_cache_dtype="fp8"), 2.46),
    Log(
        "27B FP8, too low a share",
        L40S,
        QWEN_27B,
        0.85,
        34.39,
        _args(32768, draft="mtp", kv_cache_dtype="fp8"),
        0.24,
        False,
    ),
    Log("Gemma-4-31B FP8", L40S, GEMMA_31B, 0.9, 30.63, _args(16384), 5.37),
]


def main() -> None:
    errors: dict[str, list[float]] = {"Sparks": [], "cards": []}
    for log in LOGS:
        found = log.estimate()
        low, centre, high = found.kv or (0, 0, 0)
        errors["Sparks" if log.gpu.unified else "cards"].append(abs(centre - log.kv_gib))
        print(
            f"{log.name:30} {log.kv_gib:6.2f} GiB; estimated {centre:6.2f} ({low:.2f} to {high:.2f}), {found.verdict}"
        )
    for kind, each in errors.items():
        print(f"On {kind}, in {len(each)} logs: mean error {fmean(each):.1f} GiB, largest {max(each):.1f} GiB.")


if __name__ == "__main__":
    main()
