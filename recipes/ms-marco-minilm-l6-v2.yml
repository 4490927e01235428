---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: A small English reranker.
source: cross-encoder/ms-marco-MiniLM-L6-v2 on the hub. The shares are ours.
engine: vllm
min_version: 0.10.1
model: cross-encoder/ms-marco-MiniLM-L6-v2
task: rerank
size: 90870598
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
  cpu: {}
