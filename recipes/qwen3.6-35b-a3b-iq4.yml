---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.6-35B-A3B in IQ4_XS, which fits an RTX 4090.
source: >-
  Unsloth's quantization, whose size users report. The lengths are ours, from the fit estimate.
engine: llamacpp
model: unsloth/Qwen3.6-35B-A3B-GGUF:UD-IQ4_XS
min_version: b9222
size: 17700000000
geometry: {layers: 10, kv_heads: 2, head_dim: 256, context: 262144, state_bytes: 64389120, active_share: 0.086}
args:
  n-gpu-layers: 99
  flash-attn: "on"
  jinja: true
  parallel: 1
  ctx-size: 262144
  cache-type-k: q8_0
  cache-type-v: q8_0
checks: {tools: warn}
variants:
  dgx-spark: {}
  rtx-4090: {args: {ctx-size: 131072}}
  rtx-5090: {}
  rtx-pro-6000: {}
