---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Speech to text. Its image needs vLLM's audio libraries; if it lacks them, a patch can install them.
source: models/Qwen in vllm-project/recipes. The shares and the context are ours.
engine: vllm
min_version: 0.12.0
model: Qwen/Qwen3-ASR-1.7B
task: transcription
size: 4700000000
args:
  max-model-len: 8192
  max-num-seqs: 8
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.12}}
  rtx-5090: {args: {gpu-memory-utilization: 0.3}}
  rtx-4090: {args: {gpu-memory-utilization: 0.4}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.1}}
