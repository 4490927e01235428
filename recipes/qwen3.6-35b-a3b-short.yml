---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.6-35B-A3B in NVFP4 with 32,768 tokens, which leaves room for other models.
source: >-
  The context length of Tokios's guides of 2026-10-24. Their share of 0.9 is unsafe on a Spark, so the shares are
  ours, from the fit estimate.
engine: vllm
min_version: 0.24.0
model: nvidia/Qwen3.6-35B-A3B-NVFP4
size: 23462482761
geometry: {layers: 10, kv_heads: 2, head_dim: 256, context: 262144, state_bytes: 64389120, active_share: 0.086}
args:
  kv-cache-dtype: fp8
  enable-prefix-caching: true
  reasoning-parser: qwen3
  tool-call-parser: qwen3_coder
  enable-auto-tool-choice: true
  trust-remote-code: true
  moe-backend: marlin
  max-model-len: 32768
  max-num-seqs: 4
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.3}}
  rtx-5090: {args: {gpu-memory-utilization: 0.85}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.35}}
