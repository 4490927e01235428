---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.8-27B in NVFP4 on the vLLM project's image. Dense; thinks by default; tools and images.
source: >-
  models/Qwen/Qwen3.8-27B.yaml in vllm-project/recipes at 8959cf6, which ran it on an RTX 5090.
  The shares, and the Spark's context and sequences, are ours.
engine: vllm
image: vllm/vllm-openai:qwen38
min_version: 0.17.0
model: Inferact/Qwen3.8-27B-NVFP4
size: 26381249312
geometry: {layers: 16, kv_heads: 4, head_dim: 256, context: 262144, state_bytes: 153944064}
heads: 24
args:
  kv-cache-dtype: fp8
  max-num-seqs: 8
  reasoning-parser: qwen3
  tool-call-parser: qwen3_coder
  enable-auto-tool-choice: true
checks: {tools: warn}
variants:
  dgx-spark:
    args:
      gpu-memory-utilization: 0.5
      max-model-len: 262144
      speculative-config: {method: mtp, num_speculative_tokens: 3}
  # Capturing CUDA graphs runs out of memory at any share.
  rtx-5090: {args: {gpu-memory-utilization: 0.95, max-model-len: 32768, enforce-eager: true}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.9, max-model-len: 262144}}
