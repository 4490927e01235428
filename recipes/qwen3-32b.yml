---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3-32B, a dense model, in AWQ.
source: >-
  models/Qwen/Qwen3-32B.yaml in vllm-project/recipes at 8959cf6. The size is approximate, and the shares are ours.
engine: vllm
min_version: 0.8.5
model: Qwen/Qwen3-32B-AWQ
size: 19300000000
geometry: {layers: 64, kv_heads: 8, head_dim: 128, context: 40960}
args:
  max-model-len: 40960
  max-num-seqs: 8
  kv-cache-dtype: fp8
  reasoning-parser: qwen3
  tool-call-parser: hermes
  enable-auto-tool-choice: true
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.45}}
  rtx-5090: {args: {gpu-memory-utilization: 0.92}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.9}}
