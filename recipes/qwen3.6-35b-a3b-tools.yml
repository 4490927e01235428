---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.6-35B-A3B in NVFP4 without MTP, for long runs of tool calls.
source: >-
  NVIDIA's playbook without its speculation, as issue 89 of NVIDIA/dgx-spark-playbooks advises.
engine: vllm
min_version: 0.24.0
model: nvidia/Qwen3.6-35B-A3B-NVFP4
size: 23462482761
geometry: {layers: 10, kv_heads: 2, head_dim: 256, context: 262144, state_bytes: 64389120, active_share: 0.086}
args:
  kv-cache-dtype: fp8
  enable-prefix-caching: true
  reasoning-parser: qwen3
  tool-call-parser: qwen3_xml
  enable-auto-tool-choice: true
  trust-remote-code: true
  moe-backend: marlin
  attention-backend: flashinfer
  max-model-len: 262144
  max-num-seqs: 4
  max-num-batched-tokens: 8192
checks: {tools: fail}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.4, load-format: fastsafetensors}}
  rtx-5090: {args: {gpu-memory-utilization: 0.92, max-model-len: 131072}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.9}}
