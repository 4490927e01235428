---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.6-27B, a dense model, in NVFP4.
source: >-
  models/Qwen/Qwen3.6-27B.yaml in vllm-project/recipes at 8959cf6.
engine: vllm
min_version: 0.24.0
model: nvidia/Qwen3.6-27B-NVFP4
size: 21925800000
geometry: {layers: 16, kv_heads: 4, head_dim: 256, context: 262144, state_bytes: 153944064}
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
checks: {tools: warn}
variants:
  dgx-spark:
    args:
      gpu-memory-utilization: 0.5
      speculative-config: {method: mtp, num_speculative_tokens: 3}
      load-format: fastsafetensors
  rtx-5090:
    args:
      gpu-memory-utilization: 0.95
      max-model-len: 131072
      max-num-seqs: 4
      max-num-batched-tokens: 4096
      attention-backend: flashinfer
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.9}}
