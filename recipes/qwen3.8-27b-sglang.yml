---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.8-27B in NVFP4 on SGLang, with its own MTP head.
source: >-
  Spark: MiaAI-Lab/Qwen3.8-27B-SGLang-DGX-Spark, with the share that issue 35860 of sgl-project/sglang found stable.
  RTX: issue 35777 there, with a context and a number of requests of ours, and no speculation.
engine: sglang
image: lmsysorg/sglang:qwen38-27b
min_version: 0.5.19
model: RadixArk/Qwen3.8-27B-NVFP4
size: 22000000000
geometry: {layers: 16, kv_heads: 4, head_dim: 256, context: 262144, state_bytes: 153944064}
heads: 24
published:
  dgx-spark: {tok_s: 24, source: "MiaAI-Lab, the low end of 24 to 35 for one stream"}
args:
  attention-backend: flashinfer
  kv-cache-dtype: fp8_e4m3
  reasoning-parser: qwen3
  tool-call-parser: qwen3_coder
checks: {tools: warn}
variants:
  dgx-spark:
    args:
      mem-fraction-static: 0.5
      chunked-prefill-size: 8192
      disable-flashinfer-autotune: true
      speculative-algorithm: EAGLE
      speculative-num-steps: 3
      speculative-eagle-topk: 1
      speculative-num-draft-tokens: 4
  rtx-5090:
    args: {mem-fraction-static: 0.92, chunked-prefill-size: 2048, context-length: 65536, max-running-requests: 4}
