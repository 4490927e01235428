---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: DeepSeek V4.1 Flash on four Sparks, with its tables left on disk, on a community fork of vLLM.
source: >-
  recipes/4x-spark-cluster in eugr/spark-vllm-docker, of autumn 2026, with only its main variables, and with a share of
  0.8 for its 0.87. The sizes are owners' reports. A start takes 12 to 13 minutes.
engine: vllm
image: eugr/spark-vllm-b12x:latest
min_version: 0.27.1
model: deepseek-ai/DeepSeek-V4.1-Flash
size: 511101108224
size_on_disk: 202937204736
heads: 64
io_uring: true
nodes: 4
args:
  tensor-parallel-size: 4
  load-format: b12x
  moe-backend: b12x
  linear-backend: b12x
  dtype: bfloat16
  attention-backend: B12X
  block-size: 256
  engram-config: {cpu_offload: false, table_memory: disk}
  max-model-len: auto
  max-num-seqs: 2
  max-num-batched-tokens: 4096
  reasoning-parser: deepseek_v41
  tool-call-parser: deepseek_v41
  enable-auto-tool-choice: true
  speculative-config: {method: dspark, num_speculative_tokens: 7, attention_backend: B12X}
env:
  CUTE_DSL_ARCH: sm_121a
  VLLM_USE_V2_MODEL_RUNNER: "1"
  VLLM_ENABLE_ROCE_ALLREDUCE: "1"
  VLLM_ROCE_ALLREDUCE_MAX_SIZE: 2MB
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.8}}
