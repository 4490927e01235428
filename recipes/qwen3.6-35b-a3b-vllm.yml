---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.6-35B-A3B in NVFP4 with the vLLM project's settings.
source: >-
  models/Qwen/Qwen3.6-35B-A3B.yaml in vllm-project/recipes at 8959cf6, with the Spark's settings from its guide.
engine: vllm
min_version: 0.24.0
model: nvidia/Qwen3.6-35B-A3B-NVFP4
size: 23462482761
geometry: {layers: 10, kv_heads: 2, head_dim: 256, context: 262144, state_bytes: 64389120, active_share: 0.086}
published:
  dgx-spark: {tok_s: 97.7, source: "second-hand, through GPUwerk: vLLM 0.28.0"}
args:
  kv-cache-dtype: fp8
  enable-prefix-caching: true
  reasoning-parser: qwen3
  tool-call-parser: qwen3_coder
  enable-auto-tool-choice: true
  trust-remote-code: true
  moe-backend: marlin
  max-num-batched-tokens: 8192
  enable-chunked-prefill: true
checks: {tools: warn}
variants:
  dgx-spark:
    args:
      gpu-memory-utilization: 0.5
      max-model-len: 262144
      max-num-seqs: 8
      async-scheduling: true
      speculative-config: {method: mtp, num_speculative_tokens: 3, moe_backend: triton}
      load-format: fastsafetensors
  rtx-5090: {args: {gpu-memory-utilization: 0.95, max-num-seqs: 4}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.9, max-num-seqs: 8}}
