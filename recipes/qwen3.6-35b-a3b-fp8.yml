---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.6-35B-A3B in Qwen's own FP8.
source: >-
  The variant fp8 of models/Qwen/Qwen3.6-35B-A3B.yaml in vllm-project/recipes at 8959cf6. The Spark's share is ours,
  from the fit estimate.
engine: vllm
min_version: 0.17.0
model: Qwen/Qwen3.6-35B-A3B-FP8
size: 37500000000
geometry: {layers: 10, kv_heads: 2, head_dim: 256, context: 262144, state_bytes: 64389120, active_share: 0.086}
args:
  kv-cache-dtype: fp8
  enable-prefix-caching: true
  reasoning-parser: qwen3
  tool-call-parser: qwen3_coder
  enable-auto-tool-choice: true
  trust-remote-code: true
  max-model-len: 262144
  max-num-seqs: 8
  max-num-batched-tokens: 8192
env: {VLLM_USE_DEEP_GEMM: "0"}
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.55}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.9}}
