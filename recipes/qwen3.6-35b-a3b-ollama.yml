---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.6-35B-A3B from Ollama's library, one request at a time.
source: >-
  ollama.com/library/qwen3.6, whose size users report. Ollama gives this architecture one slot (server/sched.go).
engine: ollama
model: qwen3.6:35b
min_version: 0.24.0
size: 24000000000
geometry: {layers: 10, kv_heads: 2, head_dim: 256, context: 262144, state_bytes: 64389120, active_share: 0.086}
env: {OLLAMA_CONTEXT_LENGTH: "131072"}
checks: {tools: warn}
variants:
  dgx-spark: {}
  rtx-5090: {env: {OLLAMA_CONTEXT_LENGTH: "65536"}}
  rtx-pro-6000: {}
