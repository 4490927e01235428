---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: GLM-4.5-Air in 4 bits.
source: >-
  The parsers of models/zai-org/GLM-4.5.yaml in vllm-project/recipes at 8959cf6, with a community checkpoint. Its size
  is approximate, and the shares are ours.
engine: vllm
min_version: 0.11.0
model: cyankiwi/GLM-4.5-Air-AWQ-4bit
size: 63000000000
geometry: {layers: 46, kv_heads: 8, head_dim: 128, context: 131072, active_share: 0.113}
args:
  kv-cache-dtype: fp8
  max-model-len: 131072
  max-num-seqs: 4
  reasoning-parser: glm45
  tool-call-parser: glm45
  enable-auto-tool-choice: true
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.75}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.92}}
