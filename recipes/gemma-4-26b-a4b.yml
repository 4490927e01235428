---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Gemma-4-26B-A4B in NVFP4. In BF16 it has frozen Sparks.
source: >-
  The variant nvidia_nvfp4 of models/Google/gemma-4-26B-A4B-it.yaml in vllm-project/recipes at 8959cf6, without
  fastsafetensors and with a lower share on a Spark.
engine: vllm
min_version: 0.19.1
model: nvidia/Gemma-4-26B-A4B-NVFP4
size: 18800000000
geometry: {layers: 5, kv_heads: 2, head_dim: 512, context: 262144, window: 1024, window_values: 102400, active_share: 0.15}
args:
  kv-cache-dtype: fp8
  max-num-seqs: 8
  max-num-batched-tokens: 8192
  enable-prefix-caching: true
  reasoning-parser: gemma4
  tool-call-parser: gemma4
  enable-auto-tool-choice: true
env: {VLLM_USE_V2_MODEL_RUNNER: "1"}
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.5}}
  rtx-5090: {args: {gpu-memory-utilization: 0.9, max-num-seqs: 4, max-num-batched-tokens: 4096}}
  rtx-pro-6000: {args: {gpu-memory-utilization: 0.9}}
