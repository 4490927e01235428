---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: GLM-5.3-Flash on two Sparks, on a community fork of vLLM. It leaves the system very little memory.
source: >-
  recipes/glm-5.3-flash.yaml in eugr/spark-vllm-docker, of autumn 2026, with only its main variables, and with a share
  of 0.85 for its 0.87 and a shorter context. Owners report 1 to 2 GiB free, which is below the memory guard's floor.
engine: vllm
image: eugr/spark-vllm-b12x:latest
min_version: 0.27.1
model: local-inference-lab/GLM-5.3-Flash-NVFP4-Spark
size: 187582696653
nodes: 2
args:
  tensor-parallel-size: 2
  load-format: b12x
  moe-backend: b12x
  linear-backend: b12x
  dtype: bfloat16
  kv-cache-dtype: fp8
  quantization: modelopt_mixed
  mamba-cache-mode: align
  enable-flashinfer-autotune: false
  attention-backend: B12X
  block-size: 256
  max-model-len: 131072
  max-num-seqs: 4
  max-num-batched-tokens: 4096
  reasoning-parser: glm45
  tool-call-parser: glm47
  enable-auto-tool-choice: true
  speculative-config: {method: mtp, num_speculative_tokens: 5, moe_backend: humming, attention_backend: B12X}
env:
  CUTE_DSL_ARCH: sm_121a
  VLLM_USE_V2_MODEL_RUNNER: "1"
  VLLM_SSM_CONV_STATE_LAYOUT: DS
  VLLM_USE_AOT_COMPILE: "1"
  VLLM_USE_MEGA_AOT_ARTIFACT: "1"
  VLLM_ENABLE_ROCE_ALLREDUCE: "1"
  VLLM_ROCE_ALLREDUCE_MAX_SIZE: 2MB
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.85}}
