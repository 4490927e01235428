---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.6-35B-A3B in Q8_0, with four slots of 16,384 tokens.
source: >-
  GPUwerk's guide of 2026-10-11, without --no-mmap, which llama.cpp has removed. The size is the guide's.
engine: llamacpp
model: unsloth/Qwen3.6-35B-A3B-GGUF:Q8_0
min_version: b10884
size: 36900000000
geometry: {layers: 10, kv_heads: 2, head_dim: 256, context: 262144, state_bytes: 64389120, active_share: 0.086}
args:
  n-gpu-layers: 99
  flash-attn: "on"
  jinja: true
  parallel: 4
  ctx-size: 65536
  cache-type-k: q8_0
  cache-type-v: q8_0
  cache-ram: 0
checks: {tools: warn}
variants:
  # Mapped weights would also fill the page cache, which is the GPU's memory too.
  dgx-spark: {args: {load-mode: none}}
  rtx-pro-6000: {}
