---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.8-Flash-Next on one Spark, with its n-gram table left on disk, on a community fork of vLLM.
source: >-
  The README of eugr/spark-vllm-docker, of autumn 2026, with only its main variables. The sizes are owners' reports.
engine: vllm
image: eugr/spark-vllm-b12x:latest
min_version: 0.27.1
model: local-inference-lab/Qwen3.8-Flash-Next-NVFP4
size: 105000000000
size_on_disk: 28900000000
io_uring: true
args:
  load-format: b12x
  moe-backend: b12x
  linear-backend: b12x
  dtype: bfloat16
  kv-cache-dtype: fp8
  quantization: modelopt_mixed
  mamba-cache-mode: align
  enable-flashinfer-autotune: false
  block-size: 16
  gdn-decode-kernel: b12x
  max-model-len: 262144
  max-num-seqs: 8
  max-num-batched-tokens: 4096
  reasoning-parser: qwen3
  tool-call-parser: qwen3_xml
  enable-auto-tool-choice: true
  speculative-config: {method: mtp, num_speculative_tokens: 4}
env:
  CUTE_DSL_ARCH: sm_121a
  VLLM_USE_V2_MODEL_RUNNER: "1"
  VLLM_SSM_CONV_STATE_LAYOUT: DS
  VLLM_USE_AOT_COMPILE: "1"
  VLLM_USE_MEGA_AOT_ARTIFACT: "1"
  VLLM_PLE_TABLE_MEMORY: disk
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.8}}
