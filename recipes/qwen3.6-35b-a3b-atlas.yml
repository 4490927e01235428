---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.6-35B-A3B in NVFP4 on Atlas.
source: >-
  Avarok's atlas-recipes, with a share of 0.8 in place of its 0.88, and a 16-bit cache, which needs no calibration.
engine: atlas
model: nvidia/Qwen3.6-35B-A3B-NVFP4
size: 23462482761
geometry: {layers: 10, kv_heads: 2, head_dim: 256, context: 262144, state_bytes: 64389120, active_share: 0.086}
args:
  max-seq-len: 131072
  kv-cache-dtype: bf16
  speculative: true
  mtp-quantization: bf16
  scheduling-policy: slai
  tool-call-parser: qwen3_coder
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.8}}
