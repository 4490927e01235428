---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: A small English embedding model, with 384 dimensions.
source: >-
  sentence-transformers/all-MiniLM-L6-v2 on the hub. The shares are ours.
engine: vllm
min_version: 0.10.1
model: sentence-transformers/all-MiniLM-L6-v2
task: embedding
size: 90868376
# An encoder keeps no cache.
geometry: {layers: 0, kv_heads: 12, head_dim: 32, context: 512, float32: true}
args:
  runner: pooling
  max-num-seqs: 32
  enforce-eager: true
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.06}}
  rtx-5090: {args: {gpu-memory-utilization: 0.05}}
  rtx-4090: {args: {gpu-memory-utilization: 0.06}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.02}}
  nvidia: {args: {gpu-memory-utilization: 0.1}}
  cpu: {}
