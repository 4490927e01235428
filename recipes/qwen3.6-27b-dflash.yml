---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.6-27B with a DFlash draft model, on AEON's own build of vLLM.
source: >-
  The README of AEON-7/vllm-ultimate-dgx-spark at f5d8022, with NVIDIA's checkpoint in place of AEON's fine-tune.
engine: vllm
image: ghcr.io/aeon-7/aeon-vllm-ultimate:latest
min_version: 0.27.1
model: nvidia/Qwen3.6-27B-NVFP4
size: 21925800000
geometry: {layers: 16, kv_heads: 4, head_dim: 256, context: 262144, state_bytes: 153944064}
draft_size: 3300000000
args:
  kv-cache-dtype: fp8_e4m3
  enable-prefix-caching: true
  reasoning-parser: qwen3
  tool-call-parser: qwen3_coder
  enable-auto-tool-choice: true
  trust-remote-code: true
  attention-backend: TRITON_ATTN
  # The draft model does not inherit the backend.
  speculative-config:
    {method: dflash, model: z-lab/Qwen3.6-27B-DFlash, num_speculative_tokens: 12, attention_backend: TRITON_ATTN}
  max-model-len: 229376
  max-num-seqs: 16
  max-num-batched-tokens: 32768
  generation-config: vllm
env: {VLLM_USE_FLASHINFER_SAMPLER: "1"}
checks: {tools: warn}
variants:
  dgx-spark: {args: {gpu-memory-utilization: 0.6}}
