---
# The lowest layer of every model's settings, in the form of a recipe.
vllm:
  image: vllm/vllm-openai:nightly
  env:
    HF_HUB_OFFLINE: "1"
    HF_HUB_CACHE: /hub
    VLLM_NO_USAGE_STATS: "1"
    VLLM_HOST_IP: 127.0.0.1
    # /root/.cache outlives the container.
    TRITON_CACHE_DIR: /root/.cache/triton
    CUDA_CACHE_PATH: /root/.cache/cuda
  variants:
    # vLLM's own share, 0.92, leaves a Spark's operating system too little.
    dgx-spark: {args: {gpu-memory-utilization: 0.5}}
    cpu: {image: vllm/vllm-openai-cpu:latest}
llamacpp:
  # CUDA 12.8. The CUDA 13 image has newer driver libraries than most hosts, which GeForce cards refuse to load.
  image: ghcr.io/ggml-org/llama.cpp:server-cuda
  args:
    # The watchdog and the drain read them.
    metrics: true
  env:
    CUDA_CACHE_PATH: /root/.cache/cuda
  variants:
    # CUDA 12.8 does not know the GB10.
    dgx-spark: {image: ghcr.io/ggml-org/llama.cpp:server-cuda13}
    cpu: {image: ghcr.io/ggml-org/llama.cpp:server}

sglang:
  image: lmsysorg/sglang:latest
  args:
    # The watchdog and the drain read them.
    enable-metrics: true
  env:
    HF_HUB_OFFLINE: "1"
    HF_HUB_CACHE: /hub
    # Or each look at /health makes a token, takes a second, and fails behind a long prompt.
    SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION: "0"
    CUDA_CACHE_PATH: /root/.cache/cuda
  variants:
    # Shares from 0.6 have frozen Sparks.
    dgx-spark: {image: lmsysorg/sglang:latest-cu130, args: {mem-fraction-static: 0.5}}

ollama:
  image: ollama/ollama:latest
  env:
    # Its own default depends on the GPU, and longer prompts are cut short without an error.
    OLLAMA_CONTEXT_LENGTH: "32768"
    OLLAMA_NUM_PARALLEL: "1"
    OLLAMA_KEEP_ALIVE: "-1"
    OLLAMA_LOAD_TIMEOUT: 30m
    OLLAMA_NOPRUNE: "1"
    OLLAMA_NO_CLOUD: "1"
  checks: {on_gpu: fail}
  # It has no counters, so the watchdog's question has to wait behind the longest reply.
  watchdog: {stall_seconds: 1800}
  variants:
    cpu: {checks: {on_gpu: "off"}}

atlas:
  # Never the PyPI package of that name, which its makers do not mention.
  image: avarok/atlas-gb10:latest
  # Its own share, 0.9, leaves the operating system too little.
  args: {gpu-memory-utilization: 0.8}
  watchdog: {stall_seconds: 1800}

container:
  # It may have no counters, so the watchdog's question has to wait behind the longest reply.
  watchdog: {stall_seconds: 1800}
  checks: {json: warn}

external:
  timeouts: {start: 20}
  # LM Studio takes a schema, but not the plain JSON mode.
  checks: {json: warn}
