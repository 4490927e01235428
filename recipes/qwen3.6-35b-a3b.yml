---
# yaml-language-server: $schema=../docs/recipe.schema.json
format: 1
description: Qwen3.6-35B-A3B in NVFP4 with NVIDIA's settings. Thinks by default; tools and images.
source: >-
  Spark: NVIDIA's playbook, build.nvidia.com/spark/vllm/agent-ready-qwen35b.
  RTX: models/Qwen/Qwen3.6-35B-A3B.yaml in vllm-project/recipes at 0bf3e11.
engine: vllm
image: vllm/vllm-openai:nightly
min_version: 0.24.0
model: nvidia/Qwen3.6-35B-A3B-NVFP4
size: 23462482761
geometry: {layers: 10, kv_heads: 2, head_dim: 256, context: 262144, state_bytes: 64389120, active_share: 0.086}
published:
  dgx-spark: {tok_s: 97.9, source: "SMF Works, 2026-06-24: the median of 15 prompts, thinking off"}
args:
  max-num-seqs: 4
  max-num-batched-tokens: 8192
  kv-cache-dtype: fp8
  attention-backend: flashinfer
  moe-backend: marlin
  tensor-parallel-size: 1
  reasoning-parser: qwen3
  enable-auto-tool-choice: true
  enable-prefix-caching: true
  enable-chunked-prefill: true
  async-scheduling: true
  trust-remote-code: true
variants:
  dgx-spark:
    args:
      gpu-memory-utilization: 0.4
      max-model-len: 262144
      speculative-config: {method: mtp, num_speculative_tokens: 3, moe_backend: triton}
      load-format: fastsafetensors
      tool-call-parser: qwen3_xml
    checks:
      tools:
        level: warn
        advice: >-
          MTP with prefix caching can corrupt multi-step tool calls (NVIDIA/dgx-spark-playbooks issue 89).
          To avoid it, at some cost in speed, set args: {speculative-config: null}
  # About 23 of the card's 31.4 GiB go to weights and overhead, so there is no room for MTP.
  rtx-5090:
    args:
      <<: &sm120
        quantization: modelopt_fp4
        block-size: 128
        attention-config: {use_trtllm_attention: true}
        skip-mm-profiling: true
        tool-call-parser: qwen3_coder
      gpu-memory-utilization: 0.85
      max-model-len: 65536
    env: {VLLM_HAS_FLASHINFER_CUBIN: "1"}
    checks: {tools: warn}
  rtx-pro-6000:
    args:
      <<: *sm120
      gpu-memory-utilization: 0.9
      max-model-len: 262144
      max-num-seqs: 8
    env: {VLLM_HAS_FLASHINFER_CUBIN: "1"}
    checks: {tools: warn}
