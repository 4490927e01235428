---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3-Coder-30B-A3B in FP8. It does not think.
source: >-
  Qwen's checkpoint, with the parser that issue 26561 of vllm-project/vllm calls for. The shares are ours.
engine: vllm
min_version: 0.10.0
model: Qwen/Qwen3-Coder-30B-A3B-Instruct-FP8
size: 31000000000
geometry: {layers: 48, kv_heads: 4, head_dim: 128, context: 262144, active_share: 0.108}
args:
  max-model-len: 262144
  max-num-seqs: 32
  kv-cache-dtype: fp8
  tool-call-parser: qwen3_coder
  enable-auto-tool-choice: true
env: {VLLM_USE_DEEP_GEMM: "0"}
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.6}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.9}}
