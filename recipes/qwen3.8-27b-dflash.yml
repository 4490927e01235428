---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.8-27B on a Spark with a DFlash draft model, on a community image.
source: The README of eugr/spark-vllm-docker, of autumn 2026. The sizes are estimates.
engine: vllm
image: eugr/spark-vllm:latest
min_version: 0.27.1
model: nvidia/Qwen3.8-27B-NVFP4
size: 22000000000
geometry: {layers: 16, kv_heads: 4, head_dim: 256, context: 262144, state_bytes: 153944064}
heads: 24
draft_size: 3300000000
args:
  kv-cache-dtype: fp8
  load-format: instanttensor
  max-model-len: 262144
  max-num-seqs: 8
  max-num-batched-tokens: 16384
  reasoning-parser: qwen3
  tool-call-parser: qwen3_xml
  enable-auto-tool-choice: true
  speculative-config: {method: dflash, model: z-lab/Qwen3.8-27B-DFlash2, num_speculative_tokens: 8}
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.7}}
