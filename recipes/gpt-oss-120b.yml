---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: gpt-oss-120b in MXFP4. Its first start fetches a vocabulary from OpenAI.
source: >-
  The parsers of models/openai/gpt-oss-120b.yaml in vllm-project/recipes at 8959cf6. The shares are ours. A community
  nightly has frozen a Spark with this model, so it uses the stable image.
engine: vllm
image: vllm/vllm-openai:latest
min_version: 0.10.0
model: openai/gpt-oss-120b
size: 65250000000
geometry: {layers: 18, kv_heads: 8, head_dim: 64, context: 131072, window: 128, window_values: 18432, active_share: 0.044}
args:
  max-model-len: 131072
  max-num-seqs: 8
  reasoning-parser: openai_gptoss
  tool-call-parser: openai
  enable-auto-tool-choice: true
env: {TIKTOKEN_RS_CACHE_DIR: /root/.cache/tiktoken}
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.75}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.92}}
