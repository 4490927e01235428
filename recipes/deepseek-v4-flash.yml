---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: DeepSeek V4 Flash on two Sparks, on a community image.
source: >-
  models/deepseek-ai/DeepSeek-V4-Flash.yaml in vllm-project/recipes at 8959cf6, with a share of 0.8 for its 0.85 and a
  shorter context: longer prompts have reset Sparks (issue 97 of NVIDIA/dgx-spark-playbooks).
engine: vllm
image: eugr/spark-vllm-b12x:latest
min_version: 0.25.0
model: deepseek-ai/DeepSeek-V4-Flash-0731
# It has no geometry: its attention is compressed, and the formula for the cache does not apply.
size: 167000000000
nodes: 2
args:
  tensor-parallel-size: 2
  trust-remote-code: true
  kv-cache-dtype: fp8
  block-size: 256
  max-model-len: 65536
  max-num-seqs: 8
  max-num-batched-tokens: 8192
  enable-prefix-caching: true
  tokenizer-mode: deepseek_v4
  reasoning-parser: deepseek_v4
  reasoning-config: {reasoning_parser: deepseek_v4, reasoning_start_str: "", reasoning_end_str: ""}
  tool-call-parser: deepseek_v4
  enable-auto-tool-choice: true
  default-chat-template-kwargs: {thinking: true, reasoning_effort: high}
checks: {tools: warn}
variants:
  dgx-spark:
    args:
      gpu-memory-utilization: 0.8
      load-format: instanttensor
      moe-backend: b12x
      linear-backend: b12x
      attention-backend: B12X_MLA_SPARSE
      max-cudagraph-capture-size: 64
      compilation-config: {cudagraph_mode: FULL_AND_PIECEWISE, custom_ops: [all]}
    env:
      PYTORCH_CUDA_ALLOC_CONF: expandable_segments:True
      CUTE_DSL_ARCH: sm_121a
      VLLM_USE_AOT_COMPILE: "1"
      VLLM_USE_BREAKABLE_CUDAGRAPH: "0"
      VLLM_USE_MEGA_AOT_ARTIFACT: "-1"
      VLLM_MEMORY_PROFILE_INCLUDE_ATTN: "1"
      VLLM_USE_FLASHINFER_SAMPLER: "1"
      VLLM_USE_B12X_WO_PROJECTION: "1"
      VLLM_USE_B12X_MHC: "1"
      VLLM_USE_B12X_FP8_GEMM: "1"
      VLLM_USE_B12X_MOE: "1"
      VLLM_USE_B12X_SPARSE_INDEXER: "1"
      VLLM_USE_V2_MODEL_RUNNER: "1"
      B12X_MLA_SM120_UNIFIED: "1"
      B12X_MOE_FORCE_A8: "1"
