---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.6-35B-A3B in 4 bits with MTP, for one user. Text only.
source: >-
  GPUwerk's guide of 2026-10-11, after Unsloth's notes. The size is the guide's, and the lengths are ours.
engine: llamacpp
model: unsloth/Qwen3.6-35B-A3B-MTP-GGUF:UD-Q4_K_XL
min_version: b9222
size: 22900000000
geometry: {layers: 10, kv_heads: 2, head_dim: 256, context: 262144, state_bytes: 64389120, active_share: 0.086}
args:
  n-gpu-layers: 99
  flash-attn: "on"
  jinja: true
  parallel: 1
  ctx-size: 262144
  spec-type: draft-mtp
  spec-draft-n-max: 2
checks: {tools: warn}
variants:
  dgx-spark: {}
  rtx-5090: {args: {ctx-size: 131072}}
  rtx-pro-6000: {}
