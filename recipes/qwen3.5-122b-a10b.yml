---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.5-122B-A10B in 4 bits, on one GPU.
source: >-
  Intel's checkpoint with the parsers of eugr/spark-vllm-docker's recipe, which uses two Sparks. The size is what a
  user's log says is loaded, and the shares are ours.
engine: vllm
min_version: 0.17.0
model: Intel/Qwen3.5-122B-A10B-int4-AutoRound
size: 67270000000
geometry: {layers: 12, kv_heads: 2, head_dim: 256, context: 262144, state_bytes: 153649152, active_share: 0.082}
args:
  kv-cache-dtype: fp8
  enable-prefix-caching: true
  reasoning-parser: qwen3
  tool-call-parser: qwen3_xml
  enable-auto-tool-choice: true
  trust-remote-code: true
  max-model-len: 262144
  max-num-seqs: 4
  max-num-batched-tokens: 8192
env: {VLLM_MARLIN_USE_ATOMIC_ADD: "1"}
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.75}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.92}}
